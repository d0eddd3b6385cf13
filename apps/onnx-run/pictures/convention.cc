#include "apps/onnx-run/pictures/convention.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace onnx_run {
namespace {

constexpr std::pair<std::string_view, PixelRange> kNominalRanges[] = {
    {"NominalRange_0_255", {0, 255}},
    {"Normalized_0_1", {0, 1}},
    {"Normalized_1_1", {-1, 1}},
    {"NominalRange_16_235", {16, 235}}};

PixelRange RangeOf(int32_t dtype, const Session& session) {
  for (const auto& [name, range] : kNominalRanges) {
    if (absl::EqualsIgnoreCase(session.Metadata("Image.NominalPixelRange"), name)) return range;
  }
  if (IsFloat(dtype) || dtype == FERRITE_BOOL) return {0, 1};
  if (dtype == FERRITE_INT8) return {INT8_MIN, INT8_MAX};
  return {0, dtype == FERRITE_UINT16 ? 65535.0 : 255.0};
}

// How likely an axis is to hold the channels. 0 means that it cannot.
int ChannelLikeness(int64_t size, const char* name) {
  if (size < 0) return absl::StrContains(absl::AsciiStrToLower(name), "channel") ? 6 : 1;
  return size == 3 ? 5 : size == 1 ? 4 : size == 4 ? 3 : size == 2 ? 2 : 0;
}

}  // namespace

Shape Convention::shape() const {
  Shape sizes = {height, width};
  if (has_channel_axis) {
    sizes.insert(layout == Layout::kChannelsFirst ? sizes.begin() : sizes.end(), channels);
  }
  if (has_batch_axis) sizes.insert(sizes.begin(), count);
  return sizes;
}

size_t Convention::Offset(size_t picture, size_t pixel, size_t channel) const {
  const auto area = static_cast<size_t>(height * width);
  const auto depth = static_cast<size_t>(channels);
  return (picture * area * depth) +
         (layout == Layout::kChannelsFirst ? (channel * area) + pixel : (pixel * depth) + channel);
}

size_t Convention::ColourOf(size_t channel) const {
  return order == ChannelOrder::kBgr && channels >= 3 && channel < 3 ? 2 - channel : channel;
}

std::optional<Convention> FindConvention(int32_t dtype, std::span<const int64_t> shape,
                                         const char* const* dim_names, const Session& session,
                                         const PictureOptions& options) {
  const size_t rank = shape.size();
  if (dtype == FERRITE_STRING || rank < 2 || rank > 4) return std::nullopt;
  // One row, or a batch of rows.
  if (rank == 2 && (shape[0] == 1 || (shape[0] < 0 && shape[1] >= 0))) return std::nullopt;

  const bool is_bgr =
      absl::StartsWithIgnoreCase(session.Metadata("Image.BitmapPixelFormat"), "bgr");
  Convention convention = {
      .order = options.order.value_or(is_bgr ? ChannelOrder::kBgr : ChannelOrder::kRgb),
      .range = options.range.value_or(RangeOf(dtype, session))};
  if (rank >= 3) {
    const auto likeness = [&](size_t axis) {
      return ChannelLikeness(shape[axis], dim_names != nullptr ? dim_names[axis] : "");
    };
    const int first = likeness(rank - 3);
    const int last = likeness(rank - 1);
    convention.layout =
        options.layout.value_or(first >= last ? Layout::kChannelsFirst : Layout::kChannelsLast);
    const int chosen = convention.layout == Layout::kChannelsFirst ? first : last;
    if (rank == 4 && chosen == 0) return std::nullopt;
    // Three axes with no sign of channels are a batch of grey pictures.
    convention.has_channel_axis = rank == 4 || chosen > (options.layout ? 0 : 1);
    convention.has_batch_axis = rank == 4 || !convention.has_channel_axis;
  }

  auto size = shape.begin();
  const bool channels_lead = convention.layout == Layout::kChannelsFirst;
  if (convention.has_batch_axis) convention.count = *size++;
  if (convention.has_channel_axis && channels_lead) convention.channels = *size++;
  convention.height = *size++;
  convention.width = *size++;
  if (convention.has_channel_axis && !channels_lead) convention.channels = *size;
  if (convention.height == 0 || convention.width == 0) return std::nullopt;
  return convention;
}

}  // namespace onnx_run
