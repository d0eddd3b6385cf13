#pragma once

#include <span>
#include <vector>

#include "apps/onnx-run/formats/picture.h"
#include "apps/onnx-run/library.h"
#include "apps/onnx-run/pictures/options.h"

// Pictures to a model's input, and from its output.
namespace onnx_run {

// `files` are PNG or JPEG, by the names that messages call them, and make one batch.
StatusOr<Tensor> PicturesToTensor(std::span<const Member> files, const ferrite_port& port,
                                  const Session& session, const PictureOptions& options);

// Nothing when the output does not have the shape of pictures. It says so if many values lie
// outside the range.
StatusOr<std::vector<Picture>> TensorToPictures(const NamedValue& output, const Session& session,
                                                const PictureOptions& options);

}  // namespace onnx_run
