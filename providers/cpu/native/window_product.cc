#include "providers/cpu/native/window_product.h"

#include <algorithm>

namespace ferrite::cpu {
namespace {

// The input under a band of windows is about this many floats, so that it stays in cache.
constexpr int64_t kBandFloats = 24 << 10;

// The pixels of a pointwise product are one line.
WindowProduct::Geometry Flattened(WindowProduct::Geometry geometry) {
  if (geometry.pointwise) {
    int64_t pitch = geometry.input.channels;
    for (int axis = 0; axis < kAxes; ++axis) {
      if (geometry.input.extent[axis] > 1) pitch = geometry.input.strides[axis];
    }
    geometry.input.extent = geometry.output = {1, 1, 1, Volume(geometry.output)};
    geometry.input.strides = {0, 0, 0, pitch};
  }
  return geometry;
}

}  // namespace

bool IsPointwise(const abi::Node& node, const Window& window) {
  const std::vector<int64_t> pads = IntsAttribute(node, "pads");
  return Volume(window.kernel) == 1 && Volume(window.stride) == 1 &&
         std::ranges::count(pads, 0) == std::ssize(pads);
}

WindowProduct::WindowProduct(const Gemm& gemm, const Geometry& geometry, const NativeCall& call,
                             Workspace& workspace)
    : gemm_(gemm),
      call_(call),
      workspace_(workspace),
      geometry_(Flattened(geometry)),
      size_{Volume(geometry.output), geometry.columns,
            Volume(geometry.window.kernel) * geometry.input.channels / geometry.window.groups},
      workers_(WorkersFor(call.threads, size_.Cost() * geometry.window.groups)),
      block_(gemm.Block(size_, workers_, geometry.window.groups)),
      bands_(CutBands()),
      row_offsets_(workspace.Add<int64_t>(geometry.pointwise ? 0 : Volume(bands_.largest()))),
      depth_offsets_(workspace.Add<int64_t>(geometry.pointwise ? 0 : size_.depth)),
      tiles_(workspace.Add<float>(block_.tile_floats(), workers_)),
      buffers_(workspace.Add<float>(bands_.buffer_floats(), workers_)),
      holdings_(workspace, workers_) {}

Bands WindowProduct::CutBands() const {
  const auto& [window, pointwise, x, output, columns] = geometry_;
  // A band larger than a block copies fewer of its neighbours' pixels.
  const int64_t fitting = kBandFloats / (x.channels * Volume(window.stride));
  const int64_t blocks =
      std::min(fitting, size_.rows / TasksFor(workers_, size_.Cost())) / block_.rows;
  return {x,
          {output, window.Origin(x.extent, output), window.stride, window.kernel, window.dilation},
          std::max<int64_t>(blocks, 1) * block_.rows};
}

Rows WindowProduct::ListWindows() const {
  if (geometry_.pointwise) return {nullptr, geometry_.input.strides[kWidthAxis]};
  bands_.ListWindows(workspace_(row_offsets_));
  const Point steps = bands_.TapStrides();
  const int64_t channels = geometry_.input.channels / geometry_.window.groups;
  const int64_t channel_stride = bands_.channel_stride();
  int64_t* offsets = workspace_(depth_offsets_);
  ForEachPoint(geometry_.window.kernel, [&](const Point& tap) {
    const int64_t offset = Dot(tap, steps);
    for (int64_t channel = 0; channel < channels; ++channel) {
      *offsets++ = offset + channel * channel_stride;
    }
  });
  return {nullptr, 0, workspace_(row_offsets_), workspace_(depth_offsets_)};
}

void WindowProduct::MultiplyTaps(const Bands::Band& taps, const Rows& a, const Panels& b,
                                 const Tile& tile, const ProductSize& part) const {
  const Point strides =
      DenseStrides(geometry_.window.kernel, size_.depth / Volume(geometry_.window.kernel));
  Start start;
  ForEachPoint({1, taps.extent[1], taps.extent[2], 1}, [&](const Point& line) {
    const int64_t k = Dot(taps.begin, strides) + Dot(line, strides);
    gemm_.Multiply({a.data, 0, a.row_offsets, a.depth_offsets + k}, gemm_.Below(b, k), tile,
                   {part.rows, part.columns, taps.extent[kWidthAxis] * strides[kWidthAxis]}, start);
    start = AddingTo(tile);
  });
}

void WindowProduct::Run(const Operands& operands, Amend amend) const {
  holdings_.Clear();
  const Picture& x = geometry_.input;
  const int64_t groups = geometry_.window.groups;
  const Rows layout = ListWindows();
  const int64_t column_blocks = DivideUp(size_.columns, block_.columns);
  const int64_t band_tasks = groups * column_blocks;
  const int64_t consumed = x.strides[kWidthAxis] * Volume(geometry_.window.stride);
  const Point output_strides = DenseStrides(geometry_.output);
  RunTasks(call_.threads, workers_, bands_.count() * band_tasks, [&](int64_t task, int worker) {
    const Bands::Band band = bands_[task / band_tasks];
    const int64_t group = task % band_tasks / column_blocks;
    const int64_t column = task % column_blocks * block_.columns;
    const int64_t packed_column = group * RoundUp(size_.columns, gemm_.width()) + column;
    const int64_t output_column = group * size_.columns + column;
    Rows a = layout;
    a.data = bands_.Input(band, operands.input, workspace_(buffers_, worker),
                          holdings_.Take(worker, task / band_tasks), operands.padding) +
             group * (x.channels / groups) * bands_.channel_stride();
    const Panels b = operands.weights.From(packed_column / gemm_.width());
    // Taps that meet only zeros add nothing. Integers are padded with their zero point instead.
    const Bands::Band taps = bands_.TapsInside(band);
    const bool skips_taps = !operands.start && taps.extent != geometry_.window.kernel;
    const Start start{operands.start ? operands.start + packed_column : nullptr};
    const Tile tile{workspace_(tiles_, worker), block_.tile_stride};
    const int64_t rows = Volume(band.extent);
    const int64_t step = std::min(block_.rows, EvenPart(rows, block_.rows, gemm_.tile_rows()));
    for (int64_t row = 0; row < rows; row += step) {
      const int64_t output_row = Dot(band.begin, output_strides) + row;
      const ProductSize part{std::min(step, rows - row),
                             std::min(block_.columns, size_.columns - column), size_.depth};
      Upcoming upcoming{Moved(call_.epilogue.streams, output_row, output_column)};
      if (block_.panels_stay && (task >= band_tasks || row > 0) && x.channel_stride == 1) {
        upcoming.input = operands.input + (geometry_.pointwise ? (output_row + part.rows) * consumed
                                                               : bands_.End(band) + row * consumed);
        upcoming.input_floats = part.rows * consumed;
      }
      if (skips_taps) {
        MultiplyTaps(taps, a.From(row), b, tile, part);
      } else {
        gemm_.Multiply(a.From(row), b, tile, part, start, upcoming);
      }
      amend(worker, a.From(row), tile, part, output_column);
      call_.epilogue.Apply(worker, tile.data, tile.stride, output_row, part.rows, output_column,
                           part.columns);
    }
  });
}

}  // namespace ferrite::cpu
