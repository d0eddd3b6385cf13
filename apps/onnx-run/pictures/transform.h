#pragma once

#include "apps/onnx-run/formats/picture.h"
#include "apps/onnx-run/pictures/options.h"

// Models are trained on pictures that Pillow prepared, so these give its results.
namespace onnx_run {

// Colour becomes grey by its luma, and alpha is dropped or made opaque.
Picture WithChannels(const Picture& picture, size_t channels);
// A filter widens as the picture shrinks, so that every pixel counts.
StatusOr<Picture> Resized(const Picture& picture, Extent extent, Filter filter);
StatusOr<Picture> CentreOf(const Picture& picture, Extent extent);

}  // namespace onnx_run
