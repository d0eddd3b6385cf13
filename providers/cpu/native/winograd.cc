#include <algorithm>
#include <cstdlib>
#include <functional>

#include "providers/cpu/native/flushed_denormals.h"
#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/row_kernel.h"
#include "providers/cpu/native/winograd_form.h"

// A worker transforms the input of a block of tiles, and then takes one panel of outputs at a time.
// The filter is transformed as it is needed, a line of points at once, straight into the first
// cache. That costs about what reading a stored transform would, which is four times the size.
namespace ferrite::cpu {
namespace {

using kernel::Expr;
using kernel::Winograd;

constexpr int kMaxPoints = 9;
// Keeps planes whose size is a power of two out of each other's cache sets.
constexpr int64_t kSkew = kCacheLine / kFloatBytes;
// A line of a strip is about this many floats, so that all of its lines stay in the first cache.
constexpr int64_t kStripFloats = 1024;

// The sizes of a worker's arrays, in floats. Kernels have them as constants.
struct Planes {
  explicit Planes(const WinogradForm& form)
      : input_strip(Strip(form, form.slice * form.width.stride)),
        output_strip(Strip(form, form.panel_width)),
        slices(DivideUp(form.channels, form.slice)),
        input_line(form.width.Span(input_strip) * form.slice + kSkew),
        input(form.block_clusters * form.width.dilation * form.slice + kSkew),
        filter(form.slice * form.panel_width + kSkew),
        sums(form.block_clusters * form.width.dilation * form.panel_width + kSkew),
        output_line(output_strip * form.width.cluster() * form.panel_width + kSkew) {}

  // A longer filter needs longer strips, whose ends overlap.
  static int64_t Strip(const WinogradForm& form, int64_t channels) {
    return std::max(kStripFloats / (channels * form.width.cluster()), form.width.pieces);
  }

  int64_t input_strip;  // The most clusters of a row that are transformed at once.
  int64_t output_strip;
  int64_t slices;
  int64_t input_line;   // [pixel][channel], transformed along the height.
  int64_t input;        // [tile][channel], for one point.
  int64_t filter;       // [channel][column], for one point.
  int64_t sums;         // [tile][column], for one point.
  int64_t output_line;  // [pixel][column]
};

// A loop, and how far each round moves in the source and the target.
struct Walk {
  Dim count;
  Dim from;
  Dim to;
};

// Maps `operands.count` values to some others, which lie `operands.to` apart, in each round of the
// nested `loops`. The first of those is the grid. Without `operands.from`, each has its own buffer.
StatusOr<RowKernel> CompileTransform(
    Jit& jit, DType dtype, const Walk& operands, const std::vector<Walk>& loops,
    const std::function<Winograd::Values(const Winograd::Values&)>& map) {
  kernel::Builder b({loops[0].count});
  const int target = b.AddBuffer(DType::kFloat32, true);
  std::vector<int> sources;
  for (int64_t k = 0; k < operands.count.constant(); ++k) {
    sources.push_back(k == 0 || operands.from == 0 ? b.AddBuffer(dtype, false) : sources[0]);
  }
  const std::function<void(size_t, const Expr&, const Expr&)> enter =
      [&](size_t level, const Expr& from, const Expr& to) {
        if (level < loops.size()) {
          const Walk& loop = loops[level];
          return b.ParallelFor(loop.count, [&](const Expr& k) {
            enter(level + 1, from + k * loop.from, to + k * loop.to);
          });
        }
        Winograd::Values values;
        for (int64_t k = 0; k < std::ssize(sources); ++k)
          values.push_back(b.Load(sources[k], from + operands.from * k));
        for (int64_t k = 0; const Expr& value : map(values))
          b.Store(target, to + operands.to * k++, value);
      };
  enter(1, b.GridIndex(0) * loops[0].from, b.GridIndex(0) * loops[0].to);
  return RowKernel::Compile(jit, b);
}

// The buffers of each are its target and then its sources.
struct Transforms {
  static StatusOr<Transforms> Compile(Jit& jit, const WinogradForm& form, const Planes& planes,
                                      DType dtype) {
    const WinogradAxis& h = form.height;
    const WinogradAxis& w = form.width;
    const Dim rows = RowKernel::Size(0);
    const int64_t slice = form.slice;
    const int64_t width = form.panel_width;
    const Walk channels{form.channels % slice == 0 ? Dim(slice) : RowKernel::Size(1), 1, 1};
    const Walk columns{width, 1, 1};
    Transforms t;
    FERRITE_ASSIGN(t.input_down,
                   CompileTransform(jit, DType::kFloat32, {h.points(), 0, planes.input_line},
                                    {{rows, RowKernel::Size(2), slice}, channels},
                                    std::bind_front(&Winograd::Input, h)));
    FERRITE_ASSIGN(
        t.input_across,
        CompileTransform(jit, DType::kFloat32, {w.points(), w.dilation * slice, planes.input},
                         {{rows, w.cluster() * w.stride * slice, w.dilation * slice},
                          {h.points(), planes.input_line, w.points() * planes.input},
                          {w.dilation, slice, slice},
                          channels},
                         std::bind_front(&Winograd::Input, w)));
    for (int line = 0; line < h.points(); ++line) {
      const auto one_line = [&](const Winograd::Values& taps) {
        const Winograd::Values all = kernel::Transformed(taps, std::array<Winograd, 2>{h, w},
                                                         &Winograd::taps, &Winograd::Filter);
        const auto first = all.begin() + ptrdiff_t{line} * w.points();
        return Winograd::Values(first, first + w.points());
      };
      FERRITE_ASSIGN(t.filter[line],
                     CompileTransform(jit, dtype, {form.taps(), width, planes.filter},
                                      {{rows, form.taps() * width, width}, columns}, one_line));
    }
    FERRITE_ASSIGN(
        t.output_across,
        CompileTransform(jit, DType::kFloat32, {w.points(), planes.sums, w.dilation * width},
                         {{rows, w.dilation * width, w.cluster() * width},
                          {h.points(), w.points() * planes.sums, planes.output_line},
                          {w.dilation * width, 1, 1}},
                         std::bind_front(&Winograd::Output, w)));
    FERRITE_ASSIGN(
        t.output_down,
        CompileTransform(jit, DType::kFloat32, {h.points(), planes.output_line, planes.output_line},
                         {{rows, 1, 1}}, std::bind_front(&Winograd::Output, h)));
    return t;
  }

  RowKernel input_down;    // Sizes: pixels, channels, and the picture's step from pixel to pixel.
  RowKernel input_across;  // Sizes: clusters, channels.
  std::array<RowKernel, kMaxPoints> filter;  // For each line of points. Sizes: channels.
  RowKernel output_across;                   // Sizes: clusters.
  RowKernel output_down;                     // Sizes: floats.
};

struct WinogradCode {
  WinogradForm form;
  Planes planes;
  Transforms transforms;
  Gemm gemm;
  int64_t filter_element_bytes;
};

// One run.
class WinogradPass {
 public:
  WinogradPass(const WinogradCode& code, const abi::Node& node, const NativeCall& call)
      : code_(code),
        form_(code.form),
        planes_(code.planes),
        call_(call),
        x_(ViewOf(Input(node, 0), call.sizes)),
        output_(Picture(ViewOf(Output(node, 0), call.sizes)).extent),
        origin_(form_.window.Origin(x_.extent, output_)),
        tile_rows_(form_.TileRows(output_)),
        row_clusters_(form_.RowClusters(output_)) {}

  Status Run() {
    const int64_t clusters = output_[0] * tile_rows_ * row_clusters_;
    if (clusters == 0) return OkStatus();
    const int64_t groups = form_.window.groups;
    const int64_t panels = form_.panels();
    const int workers = WorkersFor(
        call_.threads, static_cast<double>(clusters * form_.width.dilation) * form_.points() *
                           form_.pieces() * form_.channels * form_.columns * groups);
    // Workers that share a block would each transform it.
    int64_t blocks = DivideUp(clusters, form_.block_clusters);
    if (groups == 1 && (blocks > 1 || panels < workers))
      blocks = std::min(RoundUp(blocks, workers), clusters);

    const int64_t zero_floats =
        form_.width.Span(planes_.input_strip) * x_.strides[kWidthAxis] + form_.slice;
    const int lines = form_.height.points();
    zeros_ = workspace_.Add<float>(zero_floats);
    lines_ = workspace_.Add<float>(
        std::max(lines * planes_.input_line, (lines + form_.height.tile) * planes_.output_line),
        workers);
    inputs_ = workspace_.Add<float>(
        form_.pieces() * planes_.slices * form_.points() * planes_.input, workers);
    filters_ = workspace_.Add<float>(form_.width.points() * planes_.filter, workers);
    sums_ = workspace_.Add<float>(form_.points() * planes_.sums, workers);
    const Holdings holdings(workspace_, workers);
    FERRITE_TRY(workspace_.Reserve(call_.scratch));
    holdings.Clear();
    std::fill_n(workspace_(zeros_), zero_floats, 0.0f);

    RunTasks(call_.threads, workers, blocks * groups * panels, [&](int64_t task, int worker) {
      const int64_t number = task / panels / groups;
      const Block block{worker, task / panels % groups, task % panels, clusters * number / blocks,
                        clusters * (number + 1) / blocks};
      if (holdings.Take(worker, task / panels)) {
        ForEachStrip(block, planes_.input_strip,
                     [&](const Strip& strip) { TransformInput(block, strip); });
      }
      Multiply(block);
      ForEachStrip(block, planes_.output_strip, [&](const Strip& strip) { Finish(block, strip); });
    });
    return OkStatus();
  }

 private:
  struct Block {
    int worker;
    int64_t group;
    int64_t panel;
    int64_t begin;  // Among the clusters of all pictures.
    int64_t end;
  };
  // Neighbouring clusters in one row of tiles.
  struct Strip {
    int64_t picture;
    int64_t y;  // Of its first result, as is `x`.
    int64_t x;
    int64_t clusters;
    int64_t first_tile;  // In the block.
  };

  template <typename Visit>
  void ForEachStrip(const Block& block, int64_t limit, const Visit& visit) const {
    const WinogradAxis& h = form_.height;
    for (int64_t cluster = block.begin; cluster < block.end;) {
      const int64_t row = cluster / row_clusters_ % tile_rows_;
      const int64_t place = cluster % row_clusters_;
      const int64_t count = std::min({limit, row_clusters_ - place, block.end - cluster});
      visit(Strip{cluster / row_clusters_ / tile_rows_,
                  row / h.dilation * h.cluster() + row % h.dilation, place * form_.width.cluster(),
                  count, (cluster - block.begin) * form_.width.dilation});
      cluster += count;
    }
  }

  int64_t ChannelsIn(int64_t slice) const {
    return std::min(form_.slice, form_.channels - slice * form_.slice);
  }
  float* InputsOf(const Block& block, int64_t piece, int64_t slice) const {
    return workspace_(inputs_, block.worker) +
           (piece * planes_.slices + slice) * form_.points() * planes_.input;
  }

  void TransformInput(const Block& block, const Strip& strip) const {
    const WinogradAxis& h = form_.height;
    const WinogradAxis& w = form_.width;
    const int64_t left = origin_[kWidthAxis] + strip.x * w.stride;
    const int64_t span = w.Span(strip.clusters);
    const int64_t first = std::clamp<int64_t>(-left, 0, span);
    const int64_t last = std::clamp(x_.extent[kWidthAxis] - left, first, span);
    float* const lines = workspace_(lines_, block.worker);
    for (int line = 0; line < h.points(); ++line) {
      float* const pixels = lines + line * planes_.input_line;
      std::fill(pixels, pixels + first * form_.slice, 0.0f);
      std::fill(pixels + last * form_.slice, pixels + span * form_.slice, 0.0f);
    }
    const int64_t corner = strip.picture * x_.strides[0] + (left + first) * x_.strides[kWidthAxis] +
                           block.group * form_.channels;
    for (int64_t down = 0; down < h.pieces; ++down) {
      for (int64_t slice = 0; slice < planes_.slices; ++slice) {
        std::array<const void*, 1 + kMaxPoints> buffers = {lines + first * form_.slice};
        for (int line = 0; first < last && line < h.points(); ++line) {
          const int64_t y =
              origin_[kHeightAxis] + strip.y * h.stride + (down * h.taps() + line) * h.dilation;
          buffers[1 + line] = y < 0 || y >= x_.extent[kHeightAxis]
                                  ? workspace_(zeros_)
                                  : static_cast<const float*>(call_.inputs[0]) + corner +
                                        y * x_.strides[kHeightAxis] + slice * form_.slice;
        }
        if (first < last)
          code_.transforms.input_down.Run(
              buffers.data(), {last - first, ChannelsIn(slice), x_.strides[kWidthAxis]});
        for (int64_t across = 0; across < w.pieces; ++across) {
          code_.transforms.input_across.Run(
              {InputsOf(block, down * w.pieces + across, slice) + strip.first_tile * form_.slice,
               lines + across * w.taps() * w.dilation * form_.slice},
              {strip.clusters, ChannelsIn(slice)});
        }
      }
    }
  }

  int64_t ColumnsIn(const Block& block) const {
    return std::min<int64_t>(form_.panel_width, form_.columns - block.panel * form_.panel_width);
  }

  void Multiply(const Block& block) const {
    const PanelKernels kernels =
        code_.gemm.KernelsFor((block.end - block.begin) * form_.width.dilation, ColumnsIn(block));
    const int64_t channel_bytes =
        int64_t{form_.taps()} * form_.panel_width * code_.filter_element_bytes;
    const char* taps = static_cast<const char*>(call_.inputs[1]) +
                       (block.group * form_.panels() + block.panel) * form_.panel_elements() *
                           code_.filter_element_bytes;
    const FlushedDenormals flushed;
    float* const filter = workspace_(filters_, block.worker);
    // The products of each slice fetch the taps of the next.
    const int64_t prefetches = form_.points() * (kernels.tall_tiles + kernels.short_tiles);
    GemmArguments arguments{
        .a_stride = form_.slice,
        .c_stride = form_.panel_width,
        .start_stride = form_.panel_width,
        .prefetch_step = std::min(
            kCacheLine, DivideUp(channel_bytes * code_.gemm.steps_per_prefetch(), prefetches))};
    for (int64_t step = 0; step < form_.pieces() * planes_.slices; ++step) {
      arguments.depth = ChannelsIn(step % planes_.slices);
      const char* const next = taps + arguments.depth * channel_bytes;
      arguments.prefetch = reinterpret_cast<const float*>(next);
      const float* inputs = InputsOf(block, 0, step);
      float* sums = workspace_(sums_, block.worker);
      for (int line = 0; line < form_.height.points(); ++line) {
        code_.transforms.filter[line].Run({filter, taps}, {arguments.depth});
        for (int point = 0; point < form_.width.points(); ++point) {
          arguments.a = inputs;
          arguments.b = filter + point * planes_.filter;
          arguments.c = sums;
          arguments.start = step == 0 ? nullptr : sums;
          kernels.Run(arguments);
          inputs += planes_.input;
          sums += planes_.sums;
        }
      }
      taps = next;
    }
  }

  void Finish(const Block& block, const Strip& strip) const {
    const WinogradAxis& h = form_.height;
    const int64_t width = form_.panel_width;
    float* results = workspace_(lines_, block.worker);
    code_.transforms.output_across.Run(
        {results, workspace_(sums_, block.worker) + strip.first_tile * width}, {strip.clusters});
    const int64_t pixels =
        std::min(strip.clusters * form_.width.cluster(), output_[kWidthAxis] - strip.x);
    if (h.tile > 1) {
      const float* lines = std::exchange(results, results + h.points() * planes_.output_line);
      code_.transforms.output_down.Run({results, lines}, {pixels * width});
    }
    const int64_t end = std::min(strip.y + h.cluster(), output_[kHeightAxis]);
    for (int64_t y = strip.y; y < end; y += h.dilation, results += planes_.output_line) {
      call_.epilogue.Apply(
          block.worker, results, width,
          (strip.picture * output_[kHeightAxis] + y) * output_[kWidthAxis] + strip.x, pixels,
          block.group * form_.columns + block.panel * width, ColumnsIn(block));
    }
  }

  const WinogradCode& code_;
  const WinogradForm& form_;
  const Planes& planes_;
  const NativeCall& call_;
  const Picture x_;
  const Point output_;
  const Point origin_;
  const int64_t tile_rows_;
  const int64_t row_clusters_;
  Workspace workspace_;
  Workspace::Array<float> zeros_{}, lines_{}, inputs_{}, filters_{}, sums_{};
};

class WinogradConv final : public NativeOp {
 public:
  WinogradConv(const abi::Node& node, WinogradCode code) : node_(node), code_(std::move(code)) {}

  Status Run(const NativeCall& call) const override {
    return WinogradPass(code_, node_, call).Run();
  }

 private:
  const abi::Node& node_;
  WinogradCode code_;
};

Status ClaimWinograd(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const WinogradForm form, WinogradForm::Of(isa, node));
  const int rank = ViewOf(Input(node, 1)).rank;
  const int64_t width = form.panel_width;
  const int64_t piece = form.channels * form.taps() * width;
  Digits digits = {{0, form.columns, form.panels() * form.panel_elements()},
                   {0, width, form.panel_elements()},
                   {0, 1, 1},
                   {1, 1, form.taps() * width},
                   {rank - 1, form.width.taps(), piece},
                   {rank - 1, 1, width}};
  if (rank == 4) {
    digits.insert(digits.end(), {{2, form.height.taps(), form.width.pieces * piece},
                                 {2, 1, form.width.taps() * width}});
  }
  claim.takes_epilogue = 1;
  claim.inputs[0] = sdk::PitchedChannelsLast(rank);
  claim.inputs[1] = Packed(absl::StrCat("pieces", width, " ", form.window.groups),
                           form.window.groups * form.panels() * form.panel_elements(), digits,
                           InputType(node, 1));
  claim.outputs[0] = ChannelsLast(rank);
  return OkStatus();
}

void PackWinograd(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
                  int input, void* packed) {
  const WinogradForm form = *WinogradForm::Of(isa, node);
  const Picture filter(ViewOf(Input(node, input)));
  const int64_t width = form.panel_width;
  const int64_t channel_step = form.taps() * width;
  WithElements(InputType(node, input), source, packed, [&](const auto* from, auto* to) {
    threads.ForEach(form.window.groups * form.panels(), [&](int64_t task, int) {
      auto* const panel = to + task * form.panel_elements();
      std::fill_n(panel, form.panel_elements(), 0);
      const int64_t first = task % form.panels() * width;
      const int64_t columns = std::min(width, form.columns - first);
      ForEachPoint(form.window.kernel, [&](const Point& tap) {
        const auto [down, line] = std::div(tap[kHeightAxis], int64_t{form.height.taps()});
        const auto [across, place] = std::div(tap[kWidthAxis], int64_t{form.width.taps()});
        auto* target = panel + (down * form.width.pieces + across) * form.channels * channel_step +
                       (line * form.width.taps() + place) * width;
        const auto* weights = from +
                              (task / form.panels() * form.columns + first) * filter.strides[0] +
                              Dot(tap, filter.strides);
        for (int64_t c = 0; c < form.channels;
             ++c, target += channel_step, weights += filter.channel_stride) {
          for (int64_t j = 0; j < columns; ++j) target[j] = weights[j * filter.strides[0]];
        }
      });
    });
  });
}

StatusOr<std::unique_ptr<NativeOp>> CompileWinograd(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const WinogradForm form, WinogradForm::Of(jit.isa(), node));
  const Planes planes(form);
  const DType dtype = InputType(node, 1);
  FERRITE_ASSIGN(Transforms transforms, Transforms::Compile(jit, form, planes, dtype));
  FERRITE_ASSIGN(const Gemm gemm, Gemm::Compile(jit, Gemm::Addressing::kDense));
  return std::make_unique<WinogradConv>(node,
                                        WinogradCode{form, planes, std::move(transforms), gemm,
                                                     static_cast<int64_t>(ByteSize(dtype))});
}

}  // namespace

constinit const Implementation kWinogradConv{"ferrite.WinogradConv", ClaimWinograd, PackWinograd,
                                             CompileWinograd, /*checks_types=*/true};

}  // namespace ferrite::cpu
