#include <algorithm>

#include "providers/cpu/native/flushed_denormals.h"
#include "providers/cpu/native/microkernel.h"
#include "providers/cpu/native/window.h"

// Convolutions with one filter for each channel, which are read in place along whole lines.
namespace ferrite::cpu {
namespace {

constexpr int kNarrowestLanes = 8;
// Results are finished once there are this many, while they are still in the first cache.
constexpr int64_t kTileFloats = 2048;
// A line is cut into tasks of this many passes, so that a long signal is shared out too.
constexpr int64_t kSegmentPasses = 32;
// These keep the unrolled code small, and its displacements within 32 bits.
constexpr int64_t kMaxFilterWidth = 128;
constexpr int64_t kMaxReachFloats = 1 << 28;

int LanesFor(const Isa& isa, int64_t channels) {
  return channels >= isa.lanes ? isa.lanes : kNarrowestLanes;
}

int64_t FilterFloats(int lanes, const Window& window) {
  return RoundUp(window.groups, lanes) * Volume(window.kernel);
}

void PackTaps(int lanes, const Window& window, const Picture& filter, const float* source,
              float* packed) {
  for (int64_t channel = 0; channel < window.groups; channel += lanes) {
    const float* first = source + std::min(channel, window.groups - lanes) * filter.strides[0];
    ForEachPoint(window.kernel, [&](const Point& tap) {
      for (int lane = 0; lane < lanes; ++lane) {
        *packed++ = first[lane * filter.strides[0] + Dot(tap, filter.strides)];
      }
    });
  }
}

class Depthwise final : public NativeOp {
 public:
  Depthwise(const abi::Node& node, const Window& window, const DepthwiseSpec& spec,
            DepthwiseKernel inner, DepthwiseKernel clipped)
      : node_(node), window_(window), spec_(spec), inner_(inner), clipped_(clipped) {}

  Status Run(const NativeCall& call) const override {
    const Picture x(ViewOf(Input(node_, 0), call.sizes));
    const Point output = Picture(ViewOf(Output(node_, 0), call.sizes)).extent;
    if (Volume(output) == 0) return OkStatus();
    const int64_t channels = spec_.channels;
    // Moving the data costs about as much as sixteen more taps.
    const double cost = static_cast<double>(Volume(output)) * channels * (spec_.taps + 16);
    const int workers = WorkersFor(call.threads, cost);

    Workspace workspace;
    const Filter filter(node_, FilterFloats(spec_.lanes, window_), workspace);
    const auto tiles = workspace.Add<float>(kTileFloats + spec_.pixels * channels, workers);
    const auto lines = workspace.Add<FilterLine>(spec_.taps / spec_.width, workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    const float* weights =
        filter.Get(call, [&](const Picture& w, const float* source, float* packed) {
          PackTaps(spec_.lanes, window_, w, source, packed);
        });

    const Point origin = window_.Origin(x.extent, output);
    const int64_t width = output[kWidthAxis];
    const int64_t segment_width = kSegmentPasses * spec_.pixels;
    const int64_t line_segments = DivideUp(width, segment_width);
    const int64_t segments = Volume(output) / width * line_segments;
    const int64_t tasks = std::min(segments, TasksFor(workers, cost));
    const int64_t reach = (spec_.pixels - 1) * spec_.stride + window_.Span()[kWidthAxis];
    const int64_t passed = spec_.InputsPerPixel() * channels;

    RunTasks(call.threads, workers, tasks, [&](int64_t task, int worker) {
      const FlushedDenormals flushed;
      DepthwiseArguments arguments{.input = static_cast<const float*>(call.inputs[0]),
                                   .weights = weights,
                                   .lines = workspace(lines, worker),
                                   .input_width = x.extent[kWidthAxis]};
      float* const tile = workspace(tiles, worker);
      const int64_t end = segments * (task + 1) / tasks;
      int64_t held = 0;
      for (int64_t segment = segments * task / tasks; segment < end; ++segment) {
        const int64_t line = segment / line_segments;
        arguments.lines_end = ListLines(x, origin, output, line, workspace(lines, worker));
        // The input that the next line of results is the first to read.
        const float* ahead = arguments.input;
        if (arguments.lines != arguments.lines_end) {
          ahead += arguments.lines_end[-1].input_offset / kFloatBytes + x.strides[2];
        }
        int64_t pixel = segment % line_segments * segment_width;
        const int64_t last = std::min(pixel + segment_width, width);
        while (pixel < last) {
          arguments.first_column = origin[kWidthAxis] + pixel * spec_.stride;
          arguments.output = tile + held * channels;
          arguments.prefetch = ahead + pixel * passed;
          const float* results = Moved(call.epilogue.streams, line * width + pixel, 0)[0].data;
          arguments.results = results ? results : tile;
          const bool inside = arguments.first_column >= 0 &&
                              arguments.first_column + reach <= arguments.input_width;
          (inside ? inner_ : clipped_)(&arguments);
          const int64_t count = std::min<int64_t>(spec_.pixels, last - pixel);
          pixel += count;
          held += count;
          if (held * channels >= kTileFloats || (pixel == last && segment + 1 == end)) {
            call.epilogue.Apply(worker, tile, channels, line * width + pixel - held, held, 0,
                                channels);
            held = 0;
          }
        }
      }
    });
    return OkStatus();
  }

 private:
  // Lists the filter's lines that meet the picture for a line of the output, and returns their end.
  FilterLine* ListLines(const Picture& x, const Point& origin, const Point& output, int64_t line,
                        FilterLine* lines) const {
    const Point position{line / (output[1] * output[2]), line / output[2] % output[1],
                         line % output[2], 0};
    int64_t weight_offset = 0;
    ForEachPoint({1, window_.kernel[1], window_.kernel[2], 1}, [&](const Point& tap) {
      Point source{};
      bool inside = true;
      for (int axis = 0; axis < kWidthAxis; ++axis) {
        source[axis] = origin[axis] + position[axis] * window_.stride[axis] +
                       tap[axis] * window_.dilation[axis];
        inside &= source[axis] >= 0 && source[axis] < x.extent[axis];
      }
      if (inside) *lines++ = {Dot(source, x.strides) * kFloatBytes, weight_offset};
      weight_offset += spec_.width * spec_.lanes * kFloatBytes;
    });
    return lines;
  }

  const abi::Node& node_;
  Window window_;
  DepthwiseSpec spec_;
  DepthwiseKernel inner_;
  DepthwiseKernel clipped_;
};

Status ClaimDepthwise(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  const View filter = ViewOf(Input(node, 1));
  const int64_t channels = window.groups;
  if (filter.shape[0] != channels || filter.shape[1] != 1)
    return Unsupported("it is not depthwise");
  if (channels < kNarrowestLanes) return Unsupported("its channels do not fill a vector");
  const int64_t reach = kMaxDepthwisePixels * window.stride[kWidthAxis] + window.Span()[kWidthAxis];
  if (window.kernel[kWidthAxis] > kMaxFilterWidth ||
      std::max(reach, Volume(window.kernel)) > kMaxReachFloats / channels) {
    return Unsupported("its filter is too large");
  }
  const int lanes = LanesFor(isa, channels);
  claim.takes_epilogue = 1;
  claim.inputs[0] = claim.outputs[0] = ChannelsLast(filter.rank);
  claim.inputs[1] =
      Filter::Request(node, absl::StrCat("depthwise", lanes), FilterFloats(lanes, window));
  return OkStatus();
}

void PackDepthwise(const Isa& isa, const Threads&, const abi::Node& node, const void* source,
                   int input, void* packed) {
  const Window window = *Window::Of(node);
  PackTaps(LanesFor(isa, window.groups), window, Picture(ViewOf(Input(node, input))),
           static_cast<const float*>(source), static_cast<float*>(packed));
}

StatusOr<std::unique_ptr<NativeOp>> CompileDepthwise(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  const abi::Size* width = Output(node, 0).shape()->Get(Output(node, 0).shape()->size() - 1);
  const int64_t pixels =
      IsFixed(width) ? EvenPart(width->value(), kMaxDepthwisePixels) : kMaxDepthwisePixels;
  DepthwiseSpec spec{.lanes = LanesFor(jit.isa(), window.groups),
                     .channels = static_cast<int>(window.groups),
                     .pixels = static_cast<int>(pixels),
                     .width = static_cast<int>(window.kernel[kWidthAxis]),
                     .stride = static_cast<int>(window.stride[kWidthAxis]),
                     .dilation = static_cast<int>(window.dilation[kWidthAxis]),
                     .taps = static_cast<int>(Volume(window.kernel)),
                     .clipped = false};
  FERRITE_ASSIGN(const auto inner, Assemble<DepthwiseKernel>(jit, spec, EmitDepthwise));
  spec.clipped = true;
  FERRITE_ASSIGN(const auto clipped, Assemble<DepthwiseKernel>(jit, spec, EmitDepthwise));
  return std::make_unique<Depthwise>(node, window, spec, inner, clipped);
}

}  // namespace

constinit const Implementation kDepthwiseConv{"Conv", ClaimDepthwise, PackDepthwise,
                                              CompileDepthwise};

}  // namespace ferrite::cpu
