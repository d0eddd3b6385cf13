#include "providers/cpu/native/winograd_form.h"

#include <algorithm>
#include <optional>

namespace ferrite::cpu {
namespace {

// These bound the scratch memory.
constexpr int64_t kMaxTileDilation = 32;
constexpr int64_t kMaxFilterPieces = 64;
constexpr int64_t kMaxBlockFloats = 1 << 21;

// A line of the transformed filter stays in the first cache.
constexpr int64_t kSliceFloats = 1024;
// Enough to pay for transforming the filter. Fewer, to fit the second cache, gain nothing.
constexpr int64_t kBlockTiles = 96;

// In multiply-adds of whole vectors: what transforming costs for each vector of points, and what a
// product costs beyond its depth.
constexpr double FilterCost(int lanes) { return lanes == kAvx512.lanes ? 10 : 5; }
constexpr double kInputCost = 11;
constexpr double kOutputCost = 11;
constexpr double kProductCost = 4;
constexpr double kWorthwhile = 0.92;

// Sizes that vary get ordinary values, so that no result depends on which came first.
Point UsualOutput(const abi::Node& node) {
  View view = ViewOf(Output(node, 0));
  for (int axis = 0; axis < view.rank; ++axis) {
    if (IsFixed(Output(node, 0).shape()->Get(axis))) continue;
    view.shape[axis] = axis == 0 ? 1 : view.rank == 3 ? 256 : 32;
  }
  return Picture(view).extent;
}

WinogradAxis AxisOf(const Window& window, int axis, int tile) {
  if (window.kernel[axis] == 1) return {};
  const auto method = window.stride[axis] == 2 ? kernel::Winograd{4, 2} : kernel::Winograd{tile};
  return {method, window.dilation[axis], method.PiecesOf(window.kernel[axis])};
}

int64_t ClusterCount(const WinogradForm& form, const Point& output) {
  return output[0] * form.TileRows(output) * form.RowClusters(output);
}

int64_t BlockClusters(const WinogradForm& form) {
  const int64_t tile_floats = form.points() * (form.pieces() * form.channels + form.panel_width);
  return std::max<int64_t>(
      std::min(kBlockTiles, kMaxBlockFloats / tile_floats) / form.width.dilation, 1);
}

double WinogradCost(const WinogradForm& form, const Point& output, int lanes) {
  const int64_t clusters = ClusterCount(form, output);
  const auto blocks = static_cast<double>(DivideUp(clusters, form.block_clusters));
  const auto tiles = static_cast<double>(clusters * form.width.dilation);
  const auto depth = static_cast<double>(form.pieces() * form.channels);
  const auto slices = static_cast<double>(form.pieces() * DivideUp(form.channels, form.slice));
  const auto inputs = static_cast<double>(form.pieces() * DivideUp(form.channels, lanes));
  const auto outputs = static_cast<double>(DivideUp(form.columns, lanes));
  const double whole_panels = static_cast<double>(form.panels() * form.panel_width) / lanes;
  return form.points() * (std::max(tiles, 4.0) * (depth + kProductCost * slices) * outputs +
                          blocks * depth * whole_panels * FilterCost(lanes) +
                          tiles * (inputs * kInputCost + whole_panels * kOutputCost));
}

double DirectCost(const WinogradForm& form, const Point& output, int lanes) {
  double taps = 1;
  for (const int axis : {kHeightAxis, kWidthAxis}) {
    // Those that lie beyond the picture are skipped.
    taps *= static_cast<double>(std::min(
        form.window.kernel[axis], 2 * DivideUp(output[axis], form.window.dilation[axis]) - 1));
  }
  return static_cast<double>(Volume(output)) * taps *
         static_cast<double>(form.channels * DivideUp(form.columns, lanes));
}

}  // namespace

int64_t WinogradForm::TileRows(const Point& output) const {
  const int64_t rows = output[kHeightAxis];
  return rows / height.cluster() * height.dilation +
         std::min(rows % height.cluster(), height.dilation);
}

StatusOr<WinogradForm> WinogradForm::Of(const Isa& isa, const abi::Node& node) {
  FERRITE_TRY(CheckWeightType(node));
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  const View filter = ViewOf(Input(node, 1));
  if (!IsPackable(Input(node, 1))) return Unsupported("its weights are not constant");
  if (filter.rank > 4) return Unsupported("it has more than two spatial axes");
  for (const int axis : {kHeightAxis, kWidthAxis}) {
    const bool halves =
        window.stride[axis] == 2 && window.kernel[axis] == 3 && window.dilation[axis] == 1;
    if (window.stride[axis] != 1 && !halves) return Unsupported("its strides have no transform");
  }

  const Point output = UsualOutput(node);
  std::optional<WinogradForm> best;
  for (const int tile : {2, 4}) {
    WinogradForm form{window,
                      AxisOf(window, kHeightAxis, tile),
                      AxisOf(window, kWidthAxis, tile),
                      PanelWidth(isa),
                      filter.shape[1],
                      filter.shape[0] / window.groups};
    if (form.width.dilation > kMaxTileDilation || form.pieces() > kMaxFilterPieces) {
      return Unsupported("its filter is too large");
    }
    form.slice =
        EvenPart(form.channels, std::max<int64_t>(kSliceFloats / form.panel_width, 32), isa.lanes);
    form.block_clusters = BlockClusters(form);
    if (!best || WinogradCost(form, output, isa.lanes) < WinogradCost(*best, output, isa.lanes))
      best = form;
  }
  // Depthwise filters, and pictures of a few channels, have quicker ways than DirectCost knows.
  const bool is_faster =
      best->channels >= isa.lanes &&
      WinogradCost(*best, output, isa.lanes) < kWorthwhile * DirectCost(*best, output, isa.lanes);
  if (!is_faster && !IntAttribute(node, "forced", 0))
    return Unsupported("a direct convolution is faster");
  if (HasFixedShape(Output(node, 0))) {
    best->block_clusters = EvenPart(ClusterCount(*best, output), best->block_clusters);
  }
  return *best;
}

}  // namespace ferrite::cpu
