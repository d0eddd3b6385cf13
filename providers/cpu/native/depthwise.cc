#include <algorithm>

#include "providers/cpu/native/depthwise_form.h"
#include "providers/cpu/native/flushed_denormals.h"
#include "providers/cpu/native/microkernel.h"
#include "providers/cpu/native/zero_points.h"

// Convolutions of floats or bytes with a filter for each channel, or for each small group. They
// read their input in place, along whole lines.
namespace ferrite::cpu {
namespace {

// Results are finished once there are this many, while they are still in the first cache.
constexpr int64_t kTileFloats = 2048;
// A line is cut into tasks of this many passes, so that a long signal is shared out too.
constexpr int64_t kSegmentPasses = 32;
// A float holds every sum of this many products of bytes less their zero points.
constexpr int64_t kMaxExactTerms = (1 << 24) / (255 * 255);

class Depthwise final : public NativeOp {
 public:
  Depthwise(const abi::Node& node, const DepthwiseForm& form, const DepthwiseSpec& spec,
            DepthwiseKernel inner, DepthwiseKernel clipped)
      : node_(node), form_(form), spec_(spec), inner_(inner), clipped_(clipped) {}

  Status Run(const NativeCall& call) const override {
    const Picture x(ViewOf(Input(node_, 0), call.sizes));
    const Point output = Picture(ViewOf(Output(node_, 0), call.sizes)).extent;
    if (Volume(output) == 0) return OkStatus();
    const int64_t channels = spec_.channels;
    // Moving the data costs about as much as sixteen more taps.
    const double cost =
        static_cast<double>(Volume(output)) * channels * (spec_.taps * spec_.group + 16);
    const int workers = WorkersFor(call.threads, cost);

    Workspace workspace;
    const Filter filter(node_, form_.packed_floats(), workspace);
    const InputBytes zeros(node_, call, kWeightZeros);
    const int64_t zero_count = WeightZeroCount(node_);
    const bool centres = !zeros.AreZero(zero_count);
    const auto centred = workspace.Add<float>(centres ? form_.packed_floats() : 0);
    const auto tiles = workspace.Add<float>(kTileFloats + spec_.pixels * channels, workers);
    const auto lines = workspace.Add<FilterLine>(spec_.taps / spec_.width, workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    const float* weights =
        filter.Get(call, [&](const Picture& w, const float* source, float* packed) {
          form_.Pack(DType::kFloat32, w, source, packed);
        });
    if (centres) {
      form_.Centre(
          weights, [&](int64_t channel) { return zeros[zero_count > 1 ? channel : 0]; },
          workspace(centred));
      weights = workspace(centred);
    }

    const Point origin = form_.window.Origin(x.extent, output);
    const int64_t width = output[kWidthAxis];
    const int64_t segment_width = kSegmentPasses * spec_.pixels;
    const int64_t line_segments = DivideUp(width, segment_width);
    const int64_t segments = Volume(output) / width * line_segments;
    const int64_t tasks = std::min(segments, TasksFor(workers, cost));
    const int64_t reach = (spec_.pixels - 1) * spec_.stride + form_.window.Span()[kWidthAxis];
    const int64_t passed = spec_.InputsPerPixel() * channels * spec_.input_bytes();

    RunTasks(call.threads, workers, tasks, [&](int64_t task, int worker) {
      const FlushedDenormals flushed;
      DepthwiseArguments arguments{.input = static_cast<const char*>(call.inputs[0]),
                                   .weights = weights,
                                   .lines = workspace(lines, worker),
                                   .input_width = x.extent[kWidthAxis]};
      std::ranges::fill(arguments.zero_point, InputBytes(node_, call, kActivationZero)[0]);
      float* const tile = workspace(tiles, worker);
      const int64_t end = segments * (task + 1) / tasks;
      int64_t held = 0;
      for (int64_t segment = segments * task / tasks; segment < end; ++segment) {
        const int64_t line = segment / line_segments;
        arguments.lines_end = ListLines(x, origin, output, line, workspace(lines, worker));
        // The input that the next line of results is the first to read.
        const char* ahead = arguments.input;
        if (arguments.lines != arguments.lines_end) {
          ahead += arguments.lines_end[-1].input_offset + x.strides[2] * spec_.input_bytes();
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
    ForEachPoint({1, form_.window.kernel[1], form_.window.kernel[2], 1}, [&](const Point& tap) {
      Point source{};
      bool inside = true;
      for (int axis = 0; axis < kWidthAxis; ++axis) {
        source[axis] = origin[axis] + position[axis] * form_.window.stride[axis] +
                       tap[axis] * form_.window.dilation[axis];
        inside &= source[axis] >= 0 && source[axis] < x.extent[axis];
      }
      if (inside) *lines++ = {Dot(source, x.strides) * spec_.input_bytes(), weight_offset};
      weight_offset += spec_.width * spec_.lanes * kFloatBytes;
    });
    return lines;
  }

  const abi::Node& node_;
  DepthwiseForm form_;
  DepthwiseSpec spec_;
  DepthwiseKernel inner_;
  DepthwiseKernel clipped_;
};

Status ClaimDepthwise(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const DepthwiseForm form, DepthwiseForm::Of(isa, node));
  const std::string packing = absl::StrCat("depthwise", form.lanes, " ", form.group);
  if (InputType(node, kWeights) == DType::kFloat32) {
    claim.inputs[kWeights] = Filter::Request(node, packing, form.packed_floats());
  } else {
    if (!IsPackable(Input(node, kWeights))) return Unsupported("its weights are not constant");
    if (form.group * form.taps() > kMaxExactTerms) return Unsupported("its filter is too large");
    if (form.group == form.lanes) return Unsupported("a product is faster");
    FERRITE_TRY(CheckZeroPoints(node));
    claim.inputs[kWeights] = Packed(packing, form.packed_floats());
  }
  claim.takes_epilogue = 1;
  claim.inputs[kActivations] = claim.outputs[0] = ChannelsLast(ViewOf(Output(node, 0)).rank);
  return OkStatus();
}

void PackDepthwise(const Isa& isa, const Threads&, const abi::Node& node, const void* source,
                   int input, void* packed) {
  DepthwiseForm::Of(isa, node)->Pack(InputType(node, input), Picture(ViewOf(Input(node, input))),
                                     source, static_cast<float*>(packed));
}

StatusOr<std::unique_ptr<NativeOp>> CompileDepthwise(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const DepthwiseForm form, DepthwiseForm::Of(jit.isa(), node));
  const abi::Size* width = Output(node, 0).shape()->Get(Output(node, 0).shape()->size() - 1);
  const int most = MaxDepthwisePixels(form.lanes);
  DepthwiseSpec spec{
      .lanes = form.lanes,
      .channels = static_cast<int>(form.channels),
      .pixels = IsFixed(width) ? static_cast<int>(EvenPart(width->value(), most)) : most,
      .width = static_cast<int>(form.window.kernel[kWidthAxis]),
      .stride = static_cast<int>(form.window.stride[kWidthAxis]),
      .dilation = static_cast<int>(form.window.dilation[kWidthAxis]),
      .taps = static_cast<int>(form.taps()),
      .clipped = false,
      .group = static_cast<int>(form.group),
      .input = InputType(node, kActivations)};
  FERRITE_ASSIGN(const auto inner, Assemble<DepthwiseKernel>(jit, spec, EmitDepthwise));
  spec.clipped = true;
  FERRITE_ASSIGN(const auto clipped, Assemble<DepthwiseKernel>(jit, spec, EmitDepthwise));
  return std::make_unique<Depthwise>(node, form, spec, inner, clipped);
}

}  // namespace

constinit const Implementation kDepthwiseConv{"Conv", ClaimDepthwise, PackDepthwise,
                                              CompileDepthwise};
constinit const Implementation kDepthwiseConvInteger{"ConvInteger", ClaimDepthwise, PackDepthwise,
                                                     CompileDepthwise, /*checks_types=*/true};

}  // namespace ferrite::cpu
