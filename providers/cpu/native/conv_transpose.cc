#include <algorithm>
#include <vector>

#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/window.h"

// Output pixel q * stride + phase gets the taps that the phase selects, applied to the input around
// pixel q. So each phase is a small convolution, and their results interleave.
namespace ferrite::cpu {
namespace {

// A band's interleaved results are about this many floats.
constexpr int64_t kOutputBandFloats = 32 << 10;
constexpr int64_t kMaxPhases = 4096;
constexpr int64_t kMaxReach = 1 << 16;  // In pixels, which a band's buffer must hold.

struct Tap {
  Point position;  // In the filter.
  Point shift;     // From q to the input pixel.
};

struct Phase {
  Point offset;
  std::vector<Tap> taps;
};

// Phases that read the same input pixels, side by side as the columns of one product.
struct Product {
  std::vector<Phase> phases;
  int64_t depth = 0;
  int64_t first_depth = 0;    // Among those of all products.
  int64_t weight_offset = 0;  // Within a group's packed filter.
};

struct Decomposition {
  Decomposition(int panel_width, const Window& geometry, const Picture& filter)
      : width(panel_width),
        window(geometry),
        inputs(filter.extent[0] / window.groups),
        outputs(filter.channels) {
    ForEachPoint(window.stride, [&](const Point& offset) { Add(PhaseAt(offset)); });
    for (Product& product : products) {
      product.depth = std::ssize(product.phases[0].taps) * inputs;
      product.first_depth = std::exchange(total_depth, total_depth + product.depth);
      product.weight_offset = group_floats;
      group_floats += PackedFloats(width, product.depth, Columns(product));
      widest = std::max(widest, Columns(product));
    }
  }

  int64_t Columns(const Product& product) const { return std::ssize(product.phases) * outputs; }

  // The box of input pixels that the phases of one q read.
  Point Reach() const {
    Point reach;
    for (int axis = 0; axis < kAxes; ++axis) reach[axis] = highest[axis] - lowest[axis] + 1;
    return reach;
  }

  Phase PhaseAt(const Point& offset) {
    Phase phase{offset};
    ForEachPoint(window.kernel, [&](const Point& position) {
      Point shift;
      for (int axis = 0; axis < kAxes; ++axis) {
        const int64_t distance =
            offset[axis] + window.pad[axis] - position[axis] * window.dilation[axis];
        if (distance % window.stride[axis] != 0) return;
        shift[axis] = distance / window.stride[axis];
      }
      phase.taps.push_back({position, shift});
      for (int axis = 0; axis < kAxes; ++axis) {
        lowest[axis] = std::min(lowest[axis], shift[axis]);
        highest[axis] = std::max(highest[axis], shift[axis]);
      }
    });
    return phase;
  }

  void Add(Phase phase) {
    if (products.empty() || !std::ranges::equal(products.back().phases[0].taps, phase.taps, {},
                                                &Tap::shift, &Tap::shift)) {
      products.emplace_back();
    }
    products.back().phases.push_back(std::move(phase));
  }

  void PackFilter(const Threads& threads, const Picture& filter, const float* source,
                  float* packed) const {
    const int64_t count = std::ssize(products);
    threads.ForEach(window.groups * count, [&](int64_t task, int) {
      const Product& product = products[task % count];
      const float* group = source + task / count * inputs * filter.strides[0];
      float* panels = packed + task / count * group_floats + product.weight_offset;
      std::fill_n(panels, PackedFloats(width, product.depth, Columns(product)), 0.0f);
      for (int64_t column = 0; column < Columns(product); ++column) {
        float* target = panels + column / width * width * product.depth + column % width;
        for (const Tap& tap : product.phases[column / outputs].taps) {
          const float* weights =
              group + column % outputs * filter.channel_stride + Dot(tap.position, filter.strides);
          for (int64_t input = 0; input < inputs; ++input, target += width) {
            *target = weights[input * filter.strides[0]];
          }
        }
      }
    });
  }

  int width;
  Window window;
  int64_t inputs;  // Channels of a group, as are the outputs.
  int64_t outputs;
  std::vector<Product> products;
  Point lowest{};  // Bounds on the shifts.
  Point highest{};
  int64_t total_depth = 0;
  int64_t group_floats = 0;
  int64_t widest = 0;
};

class ConvTranspose final : public NativeOp {
 public:
  ConvTranspose(const abi::Node& node, Decomposition parts, const Gemm& gemm)
      : node_(node), parts_(std::move(parts)), gemm_(gemm) {}

  Status Run(const NativeCall& call) const override {
    const Picture x(ViewOf(Input(node_, 0), call.sizes));
    const Picture y(ViewOf(Output(node_, 0), call.sizes));
    if (Volume(y.extent) == 0) return OkStatus();
    const Window& window = parts_.window;
    Bands::Grid grid{.origin = parts_.lowest, .step = {1, 1, 1, 1}, .kernel = parts_.Reach()};
    for (int axis = 0; axis < kAxes; ++axis) {
      grid.extent[axis] = DivideUp(y.extent[axis], window.stride[axis]);
    }
    const int64_t total = Volume(grid.extent);
    const double cost = static_cast<double>(total) * parts_.group_floats * window.groups;
    const int workers = WorkersFor(call.threads, cost);
    const int64_t fitting = kOutputBandFloats / (Volume(window.stride) * y.channels);
    const Bands bands(x, grid,
                      std::min(std::max<int64_t>(fitting, 8 * kTileRows),
                               DivideUp(total, TasksFor(workers, cost))));
    const int64_t windows = Volume(bands.largest());
    const int64_t tile_stride = gemm_.TileStride(parts_.widest);

    Workspace workspace;
    const Filter filter(node_, window.groups * parts_.group_floats, workspace);
    const auto row_offsets = workspace.Add<int64_t>(windows);
    const auto depth_offsets = workspace.Add<int64_t>(parts_.total_depth);
    const auto tiles = workspace.Add<float>(windows * tile_stride, workers);
    const auto results =
        workspace.Add<float>(windows * Volume(window.stride) * y.channels, workers);
    const auto buffers = workspace.Add<float>(bands.buffer_floats(), workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    const float* weights =
        filter.Get(call, [&](const Picture& w, const float* source, float* packed) {
          parts_.PackFilter(call.threads, w, source, packed);
        });
    bands.ListWindows(workspace(row_offsets));
    ListTaps(bands, workspace(depth_offsets));

    RunTasks(call.threads, workers, bands.count(), [&](int64_t task, int worker) {
      const Bands::Band band = bands[task];
      const float* input = bands.Input(band, static_cast<const float*>(call.inputs[0]),
                                       workspace(buffers, worker), true);
      const Tile tile{workspace(tiles, worker), tile_stride};
      for (int64_t group = 0; group < window.groups; ++group) {
        for (const Product& product : parts_.products) {
          const Rows a{input + group * parts_.inputs * bands.channel_stride(), 0,
                       workspace(row_offsets), workspace(depth_offsets) + product.first_depth};
          const float* panels = weights + group * parts_.group_floats + product.weight_offset;
          gemm_.Multiply(a, gemm_.PanelsAt(panels, product.depth), tile,
                         {Volume(band.extent), parts_.Columns(product), product.depth});
          Interleave(product, tile, band.extent, y.channels,
                     workspace(results, worker) + group * parts_.outputs);
        }
      }
      Finish(call.epilogue, worker, band, y, workspace(results, worker));
    });
    return OkStatus();
  }

 private:
  Point Scaled(Point point) const {
    for (int axis = 0; axis < kAxes; ++axis) point[axis] *= parts_.window.stride[axis];
    return point;
  }

  void ListTaps(const Bands& bands, int64_t* offsets) const {
    const Point steps = bands.TapStrides();
    for (const Product& product : parts_.products) {
      for (const Tap& tap : product.phases[0].taps) {
        const int64_t offset = Dot(tap.shift, steps) - Dot(parts_.lowest, steps);
        for (int64_t input = 0; input < parts_.inputs; ++input)
          *offsets++ = offset + input * bands.channel_stride();
      }
    }
  }

  // Moves a product's results to their pixels among the band's.
  void Interleave(const Product& product, const Tile& tile, const Point& extent, int64_t channels,
                  float* results) const {
    const Point strides = DenseStrides(Scaled(extent), channels);
    const Point steps = Scaled(strides);
    const int64_t outputs = parts_.outputs;
    for (int64_t index = 0; index < std::ssize(product.phases); ++index) {
      const float* source = tile.data + index * outputs;
      float* target = results + Dot(product.phases[index].offset, strides);
      ForEachPoint(extent, [&](const Point& q) {
        if (outputs == 1) {
          target[Dot(q, steps)] = *source;
        } else {
          std::copy_n(source, outputs, target + Dot(q, steps));
        }
        source += tile.stride;
      });
    }
  }

  // Runs the epilogue on each line of the band's results, as far as it lies inside the output.
  void Finish(const Epilogue& epilogue, int worker, const Bands::Band& band, const Picture& y,
              const float* results) const {
    const Point corner = Scaled(band.begin);
    Point extent = Scaled(band.extent);
    const Point strides = DenseStrides(extent, y.channels);
    const Point row_strides = DenseStrides(y.extent);
    for (int axis = 0; axis < kAxes; ++axis)
      extent[axis] = std::min(extent[axis], y.extent[axis] - corner[axis]);
    ForEachPoint({extent[0], extent[1], extent[2], 1}, [&](const Point& line) {
      epilogue.Apply(worker, results + Dot(line, strides), y.channels,
                     Dot(corner, row_strides) + Dot(line, row_strides), extent[kWidthAxis], 0,
                     y.channels);
    });
  }

  const abi::Node& node_;
  Decomposition parts_;
  Gemm gemm_;
};

// The packed form depends on the whole geometry.
std::string PackingName(int width, const Window& window) {
  uint64_t hash = window.groups;
  for (const Point& values : {window.stride, window.dilation, window.pad}) {
    for (const int64_t value : values)
      hash = (hash ^ static_cast<uint64_t>(value)) * 0x100000001b3 + 1;
  }
  return absl::StrCat("transposed", width, " ", absl::Hex(hash));
}

Decomposition Decompose(const Isa& isa, const abi::Node& node) {
  return {PanelWidth(isa), *Window::Of(node), Picture(ViewOf(Input(node, 1)))};
}

Status ClaimConvTranspose(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  if (window.padding != Window::Padding::kGiven) return Unsupported("its padding is automatic");
  if (Volume(window.stride) > kMaxPhases) return Unsupported("its strides are too large");
  if (Volume(window.kernel) > kMaxReach) return Unsupported("its filter is too large");
  const Decomposition parts = Decompose(isa, node);
  if (Volume(parts.Reach()) > kMaxReach) return Unsupported("its taps lie too far apart");
  claim.takes_epilogue = 1;
  claim.inputs[0] = claim.outputs[0] = ChannelsLast(ViewOf(Input(node, 1)).rank);
  claim.inputs[1] =
      Filter::Request(node, PackingName(parts.width, window), window.groups * parts.group_floats);
  return OkStatus();
}

void PackConvTranspose(const Isa& isa, const Threads& threads, const abi::Node& node,
                       const void* source, int input, void* packed) {
  Decompose(isa, node).PackFilter(threads, Picture(ViewOf(Input(node, input))),
                                  static_cast<const float*>(source), static_cast<float*>(packed));
}

StatusOr<std::unique_ptr<NativeOp>> CompileConvTranspose(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Gemm gemm, Gemm::Compile(jit, Gemm::Addressing::kListed));
  return std::make_unique<ConvTranspose>(node, Decompose(jit.isa(), node), gemm);
}

}  // namespace

constinit const Implementation kConvTranspose{"ConvTranspose", ClaimConvTranspose,
                                              PackConvTranspose, CompileConvTranspose};

}  // namespace ferrite::cpu
