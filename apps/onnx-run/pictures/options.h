#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace onnx_run {

enum class Filter { kNearest, kBilinear, kBicubic, kLanczos };
enum class ChannelOrder { kRgb, kBgr };
enum class Layout { kChannelsFirst, kChannelsLast };

struct Extent {
  size_t width = 0;
  size_t height = 0;

  bool operator==(const Extent&) const = default;
};

// The values that stand for no light and for full light.
struct PixelRange {
  double black = 0;
  double white = 1;
};

// What is not set follows from the model.
struct PictureOptions {
  std::optional<Extent> resize;
  std::optional<size_t> shorter_side;
  std::optional<Extent> crop;
  Filter filter = Filter::kBilinear;
  std::vector<double> mean;  // One for all channels, or one for each in the model's order.
  std::vector<double> deviation;

  // These three apply to outputs too.
  std::optional<PixelRange> range;
  std::optional<ChannelOrder> order;
  std::optional<Layout> layout;

  std::optional<PixelRange> output_range;
  bool stretches_outputs = false;  // From the least value to the greatest.
};

}  // namespace onnx_run
