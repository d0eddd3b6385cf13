#include "providers/cpu/native/window_product.h"

// Convolutions of floats.
namespace ferrite::cpu {
namespace {

// Up to this many channels, the input is read in whatever order it has.
constexpr int64_t kFewChannels = 4;

// The product of one group, without its rows.
ProductSize GroupSize(const Window& window, const Picture& filter) {
  return {0, filter.extent[0] / window.groups, Volume(window.kernel) * filter.channels};
}

int64_t GroupFloats(int width, const ProductSize& size) {
  return PackedFloats(width, size.depth, size.columns);
}

template <typename Element>
void PackFilter(const Threads& threads, int width, const Window& window, const Picture& filter,
                const Element* source, Element* packed) {
  const ProductSize size = GroupSize(window, filter);
  const int64_t panels = DivideUp(size.columns, width);
  threads.ForEach(window.groups * panels, [&](int64_t task, int) {
    const Element* group = source + task / panels * size.columns * filter.strides[0];
    Element* target = packed + task * size.depth * width;
    ForEachPoint(window.kernel, [&](const Point& tap) {
      const Matrix<Element> matrix{group + Dot(tap, filter.strides), filter.channels, size.columns,
                                   filter.channel_stride, filter.strides[0]};
      PackPanels(matrix.Columns(task % panels * width, width), width, target, 0);
      target += filter.channels * width;
    });
  });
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
    const Picture x(ViewOf(Input(node_, 0), call.sizes));
    const Point output = Picture(ViewOf(Output(node_, 0), call.sizes)).extent;
    if (Volume(output) == 0) return OkStatus();

    Workspace workspace;
    const Filter filter(node_, window_.groups * GroupFloats(gemm_.width(), size_), workspace);
    const WindowProduct product(gemm_, {window_, pointwise_, x, output, size_.columns}, call,
                                workspace);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    const float* weights =
        filter.Get(call, [&](const Picture& w, const float* source, float* packed) {
          PackFilter(call.threads, gemm_.width(), window_, w, source, packed);
        });
    product.Run({static_cast<const float*>(call.inputs[0]), gemm_.PanelsAt(weights, size_.depth)},
                [](const auto&...) {});
    return OkStatus();
  }

 private:
  const abi::Node& node_;
  Window window_;
  Gemm gemm_;
  ProductSize size_;
  bool pointwise_;
};

Status ClaimConv(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  const View filter = ViewOf(Input(node, 1));
  FERRITE_TRY(CheckWeightType(node));
  if (InputType(node, 1) == DType::kFloat16 && filter.shape[0] * filter.shape[1] == window.groups) {
    return Unsupported("a depthwise filter is better widened");
  }
  const int width = PanelWidth(isa);
  const bool any_order =
      filter.shape[1] * window.groups <= kFewChannels && !IsPointwise(node, window);
  claim.takes_epilogue = 1;
  claim.inputs[0] = any_order ? Strided() : sdk::PitchedChannelsLast(filter.rank);
  claim.inputs[1] =
      Filter::Request(node, absl::StrCat("conv", width, " ", window.groups),
                      window.groups * GroupFloats(width, GroupSize(window, Picture(filter))),
                      FilterDigits(filter, window.groups, width, 1));
  claim.outputs[0] = ChannelsLast(filter.rank);
  return OkStatus();
}

void PackConv(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
              int input, void* packed) {
  WithElements(InputType(node, input), source, packed, [&](const auto* from, auto* to) {
    PackFilter(threads, PanelWidth(isa), *Window::Of(node), Picture(ViewOf(Input(node, input))),
               from, to);
  });
}

StatusOr<std::unique_ptr<NativeOp>> CompileConv(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  FERRITE_ASSIGN(
      const Gemm gemm,
      Gemm::Compile(
          jit, IsPointwise(node, window) ? Gemm::Addressing::kDense : Gemm::Addressing::kListed,
          InputType(node, 1)));
  return std::make_unique<Conv>(node, window, gemm);
}

}  // namespace

constinit const Implementation kConv{"Conv", ClaimConv, PackConv, CompileConv};
constinit const Implementation kMixedConv{"ferrite.MixedConv", ClaimConv, PackConv, CompileConv,
                                          /*checks_types=*/true};

}  // namespace ferrite::cpu
