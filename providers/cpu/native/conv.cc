#include <algorithm>

#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/window.h"

// A convolution is a product whose rows are windows and whose depth runs over taps, then channels.
namespace ferrite::cpu {
namespace {

// The input under a band of windows is about this many floats, so that it stays in cache.
constexpr int64_t kBandFloats = 24 << 10;
// Up to this many channels, the input is read in whatever order it has.
constexpr int64_t kFewChannels = 4;

// The product of one group, without its rows.
ProductSize GroupSize(const Window& window, const Picture& filter) {
  return {0, filter.extent[0] / window.groups, Volume(window.kernel) * filter.channels};
}

int64_t GroupFloats(int width, const ProductSize& size) {
  return PackedFloats(width, size.depth, size.columns);
}

void PackFilter(const Threads& threads, int width, const Window& window, const Picture& filter,
                const float* source, float* packed) {
  const ProductSize size = GroupSize(window, filter);
  const int64_t panels = DivideUp(size.columns, width);
  threads.ForEach(window.groups * panels, [&](int64_t task, int) {
    const float* group = source + task / panels * size.columns * filter.strides[0];
    float* target = packed + task * size.depth * width;
    ForEachPoint(window.kernel, [&](const Point& tap) {
      const StridedMatrix matrix{group + Dot(tap, filter.strides), filter.channels, size.columns,
                                 filter.channel_stride, filter.strides[0]};
      PackPanels(matrix.Columns(task % panels * width, width), width, target, 0);
      target += filter.channels * width;
    });
  });
}

// Whether each output pixel reads just the input pixel in its place, from a dense input.
bool IsPointwise(const abi::Node& node, const Window& window) {
  const std::vector<int64_t> pads = IntsAttribute(node, "pads");
  return Volume(window.kernel) == 1 && Volume(window.stride) == 1 &&
         std::ranges::count(pads, 0) == std::ssize(pads);
}

class Conv final : public NativeOp {
 public:
  Conv(const abi::Node& node, const Window& window, const Gemm& gemm)
      : node_(node),
        window_(window),
        gemm_(gemm),
        size_(GroupSize(window, Picture(ViewOf(Input(node, 1))))),
        pointwise_(IsPointwise(node, window)) {}

  Status Run(const NativeCall& call) const override {
    Picture x(ViewOf(Input(node_, 0), call.sizes));
    Point output = Picture(ViewOf(Output(node_, 0), call.sizes)).extent;
    ProductSize size = size_;
    size.rows = Volume(output);
    if (size.rows == 0) return OkStatus();
    if (pointwise_) {
      x.extent = output = {1, 1, 1, size.rows};
      x.strides = {0, 0, 0, x.channels};
    }

    const int workers = WorkersFor(call.threads, size.Cost() * window_.groups);
    const Blocking block = gemm_.Block(size, workers, window_.groups);
    // A band larger than a block copies fewer of its neighbours' pixels.
    const int64_t fitting = kBandFloats / (x.channels * Volume(window_.stride));
    const int64_t windows = std::max(
        block.rows, std::min(fitting, size.rows / TasksFor(workers)) / block.rows * block.rows);
    const Bands bands(x,
                      {output, window_.Origin(x.extent, output), window_.stride, window_.kernel,
                       window_.dilation},
                      windows);

    Workspace workspace;
    const int64_t group_floats = GroupFloats(gemm_.width(), size);
    const Filter filter(node_, window_.groups * group_floats, workspace);
    const auto row_offsets = workspace.Add<int64_t>(pointwise_ ? 0 : Volume(bands.largest()));
    const auto depth_offsets = workspace.Add<int64_t>(pointwise_ ? 0 : size.depth);
    const auto tiles = workspace.Add<float>(block.tile_floats(), workers);
    const auto buffers = workspace.Add<float>(bands.buffer_floats(), workers);
    const Holdings holdings(workspace, workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    holdings.Clear();
    const float* weights =
        filter.Get(call, [&](const Picture& w, const float* source, float* packed) {
          PackFilter(call.threads, gemm_.width(), window_, w, source, packed);
        });

    const int64_t group_channels = x.channels / window_.groups;
    Rows layout{nullptr, x.channels};
    if (!pointwise_) {
      bands.ListWindows(workspace(row_offsets));
      ListTaps(bands, group_channels, workspace(depth_offsets));
      layout = {nullptr, 0, workspace(row_offsets), workspace(depth_offsets)};
    }

    const int64_t column_blocks = DivideUp(size.columns, block.columns);
    const int64_t band_tasks = window_.groups * column_blocks;
    const Point output_strides = DenseStrides(output);
    RunTasks(call.threads, workers, bands.count() * band_tasks, [&](int64_t task, int worker) {
      const Bands::Band band = bands[task / band_tasks];
      const int64_t group = task % band_tasks / column_blocks;
      const int64_t column = task % column_blocks * block.columns;
      Rows a = layout;
      a.data = bands.Input(band, static_cast<const float*>(call.inputs[0]),
                           workspace(buffers, worker), holdings.Take(worker, task / band_tasks)) +
               group * group_channels * bands.channel_stride();
      const Panels b = gemm_.PanelsAt(weights + group * group_floats, size.depth, column);
      const Tile tile{workspace(tiles, worker), block.tile_stride};
      const int64_t rows = Volume(band.extent);
      const int64_t step = std::min(block.rows, EvenPart(rows, block.rows, kTileRows));
      for (int64_t row = 0; row < rows; row += step) {
        const ProductSize part{std::min(step, rows - row),
                               std::min(block.columns, size.columns - column), size.depth};
        Upcoming upcoming{Moved(call.epilogue.streams, Dot(band.begin, output_strides) + row,
                                group * size.columns + column)};
        if (block.panels_stay && (task >= band_tasks || row > 0) && x.channel_stride == 1) {
          const int64_t consumed = x.channels * Volume(window_.stride);
          upcoming.input = static_cast<const float*>(call.inputs[0]) +
                           (pointwise_ ? (band.begin[3] + row + part.rows) * consumed
                                       : bands.End(band) + row * consumed);
          upcoming.input_floats = part.rows * consumed;
        }
        gemm_.Multiply(a.From(row), b, tile, part, false, upcoming);
        call.epilogue.Apply(worker, tile.data, tile.stride, Dot(band.begin, output_strides) + row,
                            part.rows, group * size.columns + column, part.columns);
      }
    });
    return OkStatus();
  }

 private:
  void ListTaps(const Bands& bands, int64_t channels, int64_t* offsets) const {
    const Point steps = bands.TapStrides();
    const int64_t channel_stride = bands.channel_stride();
    ForEachPoint(window_.kernel, [&](const Point& tap) {
      const int64_t offset = Dot(tap, steps);
      for (int64_t channel = 0; channel < channels; ++channel)
        *offsets++ = offset + channel * channel_stride;
    });
  }

  const abi::Node& node_;
  Window window_;
  Gemm gemm_;
  ProductSize size_;
  bool pointwise_;
};

Status ClaimConv(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  const View filter = ViewOf(Input(node, 1));
  const int width = PanelWidth(isa);
  const bool any_order =
      filter.shape[1] * window.groups <= kFewChannels && !IsPointwise(node, window);
  claim.takes_epilogue = 1;
  claim.inputs[0] = any_order ? Strided() : ChannelsLast(filter.rank);
  claim.inputs[1] =
      Filter::Request(node, absl::StrCat("conv", width, " ", window.groups),
                      window.groups * GroupFloats(width, GroupSize(window, Picture(filter))));
  claim.outputs[0] = ChannelsLast(filter.rank);
  return OkStatus();
}

void PackConv(const Isa& isa, const Threads& threads, const abi::Node& node, const float* source,
              int input, float* packed) {
  PackFilter(threads, PanelWidth(isa), *Window::Of(node), Picture(ViewOf(Input(node, input))),
             source, packed);
}

StatusOr<std::unique_ptr<NativeOp>> CompileConv(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  FERRITE_ASSIGN(const Gemm gemm,
                 Gemm::Compile(jit, IsPointwise(node, window) ? Gemm::Addressing::kDense
                                                              : Gemm::Addressing::kListed));
  return std::make_unique<Conv>(node, window, gemm);
}

}  // namespace

constinit const Implementation kConv{"Conv", ClaimConv, PackConv, CompileConv};

}  // namespace ferrite::cpu
