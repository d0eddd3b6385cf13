#pragma once

#include <optional>
#include <span>

#include "apps/onnx-run/library.h"
#include "apps/onnx-run/pictures/options.h"

namespace onnx_run {

// How a tensor holds pictures.
struct Convention {
  // Sizes, of which a free one is -1. An axis that the tensor lacks has the size 1.
  int64_t count = 1;
  int64_t channels = 1;
  int64_t height = -1;
  int64_t width = -1;
  bool has_batch_axis = false;
  bool has_channel_axis = false;
  Layout layout = Layout::kChannelsFirst;
  ChannelOrder order = ChannelOrder::kRgb;
  PixelRange range;

  // These need every size to be fixed.
  Shape shape() const;
  size_t Offset(size_t picture, size_t pixel, size_t channel) const;
  // The channel of a Picture that a channel of the tensor holds.
  size_t ColourOf(size_t channel) const;
};

// From the flags, or else from the shape, the element type and ONNX's `Image.` metadata. Nothing
// when the shape cannot be that of pictures. `dim_names` may be null.
std::optional<Convention> FindConvention(int32_t dtype, std::span<const int64_t> shape,
                                         const char* const* dim_names, const Session& session,
                                         const PictureOptions& options);

}  // namespace onnx_run
