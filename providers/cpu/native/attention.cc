#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/kernel/math.h"
#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/node.h"
#include "providers/cpu/native/row_kernel.h"

// Attention over blocks of queries and keys. Each query keeps its highest score so far and the sum
// of its weights, and rescales what it has gathered when a later block of keys raises that score.
namespace ferrite::cpu {
namespace {

using kernel::Builder;
using kernel::Expr;

constexpr int64_t kBlockQueries = 8 * kTileRows;
constexpr int64_t kBlockKeys = 512;
// Up to this many queries for a head of keys, packing the keys costs more than it saves.
constexpr int64_t kFewQueries = 8;
constexpr int64_t kMaxInPlaceStride = 1 << 20;

enum { kQuery, kKey, kValue, kMask };
enum { kBatchAxis, kHeadAxis, kTokenAxis, kFeatureAxis };

// A size as a row kernel sees it: a constant if it can be, and otherwise given by each run.
Dim KernelSize(const abi::Size* size, int index) {
  return IsFixed(size) ? Dim(size->value()) : RowKernel::Size(index);
}

// Scores a few queries against keys that are read where they lie.
// Sizes: keys, queries, features, and the strides of the keys, the queries and the scores.
StatusOr<RowKernel> CompileDots(Jit& jit, const abi::Node& node) {
  Builder b({RowKernel::Size(0)});
  const int keys = b.AddBuffer(DType::kFloat32, false);
  const int queries = b.AddBuffer(DType::kFloat32, false);
  const int scores = b.AddBuffer(DType::kFloat32, true);
  const Expr key = b.GridIndex(0);
  b.For(RowKernel::Size(1), [&](const Expr& query) {
    const Expr score =
        b.Sum(KernelSize(Input(node, kKey).shape()->Get(kFeatureAxis), 2), [&](const Expr& k) {
          return b.Load(keys, key * RowKernel::Size(3) + k) *
                 b.Load(queries, query * RowKernel::Size(4) + k);
        });
    b.Store(scores, query * RowKernel::Size(5) + key, score);
  });
  return RowKernel::Compile(jit, b);
}

// Turns a block of scores into weights in place, and brings the running state up to date.
// Sizes: rows, keys, the scores' stride, the mask's two strides, features, the sums' stride.
StatusOr<RowKernel> CompileWeigh(Jit& jit, const abi::Node& node, float scale) {
  Builder b({RowKernel::Size(0)});
  const int scores = b.AddBuffer(DType::kFloat32, true);
  const int peaks = b.AddBuffer(DType::kFloat32, true);
  const int totals = b.AddBuffer(DType::kFloat32, true);
  const int sums = b.AddBuffer(DType::kFloat32, true);
  const int mask = b.AddBuffer(DType::kFloat32, false);
  const Expr row = b.GridIndex(0);
  const Expr keys = RowKernel::Size(1);
  const auto place = [&](const Expr& key) { return row * RowKernel::Size(2) + key; };
  const auto score = [&](const Expr& key) {
    const Expr product = b.Load(scores, place(key));
    if (!HasInput(node, kMask)) return product * scale;
    const Dim step = KernelSize(Input(node, kMask).strides()->Get(3), 4);
    return product * scale + b.Load(mask, row * RowKernel::Size(3) + key * step);
  };

  const Expr old_peak = b.Load(peaks, row);
  const Expr peak = kernel::Max(old_peak, b.Reduce(kernel::Op::kMax, keys, score));
  b.ParallelFor(
      keys, [&](const Expr& key) { b.Store(scores, place(key), kernel::Exp(score(key) - peak)); });
  const Expr added = b.Sum(keys, [&](const Expr& key) { return b.Load(scores, place(key)); });
  const Expr decay = kernel::Exp(old_peak - peak);
  b.Store(peaks, row, peak);
  b.Store(totals, row, b.Load(totals, row) * decay + added);
  b.ParallelFor(KernelSize(Input(node, kValue).shape()->Get(kFeatureAxis), 5),
                [&](const Expr& feature) {
                  const Expr index = row * RowKernel::Size(6) + feature;
                  b.Store(sums, index, b.Load(sums, index) * decay);
                });
  return RowKernel::Compile(jit, b);
}

// Divides the sums by the total weight. Sizes: rows, features, the sums' and the output's strides.
StatusOr<RowKernel> CompileNormalise(Jit& jit, const abi::Node& node) {
  Builder b({RowKernel::Size(0)});
  const int sums = b.AddBuffer(DType::kFloat32, false);
  const int totals = b.AddBuffer(DType::kFloat32, false);
  const int output = b.AddBuffer(DType::kFloat32, true);
  const Expr row = b.GridIndex(0);
  const Expr total = b.Load(totals, row);
  Expr factor = 1.0 / total;
  if (IntAttribute(node, "zero_masked_rows", 0)) factor = kernel::Select(total == 0.0, 0.0, factor);
  b.ParallelFor(KernelSize(Input(node, kValue).shape()->Get(kFeatureAxis), 1),
                [&](const Expr& feature) {
                  b.Store(output, row * RowKernel::Size(3) + feature,
                          b.Load(sums, row * RowKernel::Size(2) + feature) * factor);
                });
  return RowKernel::Compile(jit, b);
}

struct Kernels {
  Gemm gemm;
  std::optional<Gemm> unpacked_values;  // When the values can serve as panels where they lie.
  RowKernel dots;
  RowKernel weigh;
  RowKernel normalise;
};

// One run.
class Pass {
 public:
  Pass(const abi::Node& node, const Kernels& kernels, const NativeCall& call)
      : kernels_(kernels),
        gemm_(kernels.gemm),
        call_(call),
        q_(ViewOf(Input(node, kQuery), call.sizes)),
        k_(ViewOf(Input(node, kKey), call.sizes)),
        v_(ViewOf(Input(node, kValue), call.sizes)),
        mask_(HasInput(node, kMask) ? ViewOf(Input(node, kMask), call.sizes) : View{}),
        y_(ViewOf(Output(node, 0), call.sizes)),
        keys_(k_.shape[kTokenAxis]),
        depth_(k_.shape[kFeatureAxis]),
        features_(v_.shape[kFeatureAxis]) {}

  Status Run() {
    if (std::ranges::count(std::span(y_.shape).first(4), 0) > 0) return OkStatus();
    FERRITE_TRY(CheckElementCount(k_));
    FERRITE_TRY(CheckElementCount(v_));
    const int64_t key_heads = k_.shape[kHeadAxis];
    const int64_t group = q_.shape[kHeadAxis] / key_heads;
    // With a single token, the heads that share keys are the rows of one product.
    const bool single = q_.shape[kTokenAxis] == 1;
    row_axis_ = single ? kHeadAxis : kTokenAxis;
    const int64_t rows = single ? group : q_.shape[kTokenAxis];
    const int64_t members = single ? 1 : group;
    few_ = rows * members <= kFewQueries;
    pack_values_ = !few_ || !kernels_.unpacked_values;

    const int64_t heads = q_.shape[kBatchAxis] * key_heads;
    const double cost = ProductSize{rows, keys_, depth_ + features_ + 32}.Cost() * heads * members;
    const int workers = WorkersFor(call_.threads, cost);
    const int64_t block_rows = EvenPart(rows, kBlockQueries, kTileRows);
    block_keys_ = EvenPart(keys_, kBlockKeys, gemm_.width());
    score_stride_ = gemm_.TileStride(block_keys_);
    sum_stride_ = gemm_.TileStride(features_);

    const int width = gemm_.width();
    panels_ = workspace_.Add<float>(few_ ? 0 : PackedFloats(width, depth_, keys_), workers);
    values_ =
        workspace_.Add<float>(pack_values_ ? PackedFloats(width, keys_, features_) : 0, workers);
    scores_ = workspace_.Add<float>(block_rows * score_stride_, workers);
    sums_ = workspace_.Add<float>(block_rows * sum_stride_, workers);
    peaks_ = workspace_.Add<float>(block_rows, workers);
    totals_ = workspace_.Add<float>(block_rows, workers);
    const Holdings holdings(workspace_, workers);
    FERRITE_TRY(workspace_.Reserve(call_.scratch));
    holdings.Clear();

    const int64_t blocks = DivideUp(rows, block_rows);
    RunTasks(call_.threads, workers, heads * members * blocks, [&](int64_t task, int worker) {
      const int64_t head = task / (members * blocks);
      const int64_t row = task % blocks * block_rows;
      const Block block{head / key_heads, head % key_heads,
                        head % key_heads * group + task / blocks % members, row,
                        std::min(block_rows, rows - row)};
      if (holdings.Take(worker, head)) PackHead(block, worker);
      Attend(block, worker);
    });
    return OkStatus();
  }

 private:
  struct Block {
    int64_t batch;
    int64_t key_head;
    int64_t head;
    int64_t first_row;
    int64_t rows;
  };

  const float* Data(int input) const { return static_cast<const float*>(call_.inputs[input]); }
  int64_t RowOffset(const View& view, const Block& block) const {
    return block.batch * view.strides[kBatchAxis] + block.head * view.strides[kHeadAxis] +
           block.first_row * view.strides[row_axis_];
  }
  static int64_t HeadOffset(const View& view, const Block& block) {
    return block.batch * view.strides[kBatchAxis] + block.key_head * view.strides[kHeadAxis];
  }

  void PackHead(const Block& block, int worker) const {
    const int width = gemm_.width();
    if (!few_) {
      PackPanels<float>(
          {Data(kKey) + HeadOffset(k_, block), depth_, keys_, 1, k_.strides[kTokenAxis]}, width,
          workspace_(panels_, worker), depth_ * width);
    }
    if (pack_values_) {
      PackPanels<float>(
          {Data(kValue) + HeadOffset(v_, block), keys_, features_, v_.strides[kTokenAxis], 1},
          width, workspace_(values_, worker), keys_ * width);
    }
  }

  void Score(const Block& block, int worker, int64_t first_key, int64_t keys,
             const Tile& scores) const {
    const Rows queries{Data(kQuery) + RowOffset(q_, block), q_.strides[row_axis_]};
    if (!few_) {
      return gemm_.Multiply(queries, gemm_.PanelsAt(workspace_(panels_, worker), depth_, first_key),
                            scores, {block.rows, keys, depth_});
    }
    const int64_t step = k_.strides[kTokenAxis];
    kernels_.dots.Run(
        {Data(kKey) + HeadOffset(k_, block) + first_key * step, queries.data, scores.data},
        {keys, block.rows, depth_, step, queries.stride, scores.stride});
  }

  void Gather(const Block& block, int worker, int64_t first_key, int64_t keys, const Rows& weights,
              const Tile& sums) const {
    const ProductSize size{block.rows, features_, keys};
    const int width = gemm_.width();
    if (pack_values_) {
      const Panels values{workspace_(values_, worker) + first_key * width, keys_ * width};
      // The block's output and the next block's queries are scattered among the other heads'.
      const Stream output{static_cast<float*>(call_.outputs[0]) + RowOffset(y_, block),
                          y_.strides[row_axis_]};
      const Stream queries{Data(kQuery) + RowOffset(q_, block) + block.rows * q_.strides[row_axis_],
                           q_.strides[row_axis_]};
      const bool last = first_key + keys == keys_;
      return gemm_.Multiply(weights, values, sums, size, AddingTo(sums),
                            {last ? Streams{output, queries} : Streams{}});
    }
    const Panels values{Data(kValue) + HeadOffset(v_, block) + first_key * v_.strides[kTokenAxis],
                        width};
    kernels_.unpacked_values->Multiply(weights, values, sums, size, AddingTo(sums));
  }

  void Attend(const Block& block, int worker) const {
    const Tile scores{workspace_(scores_, worker), score_stride_};
    const Tile sums{workspace_(sums_, worker), sum_stride_};
    float* peaks = workspace_(peaks_, worker);
    float* totals = workspace_(totals_, worker);
    // A finite start gives keys that are masked out the weight 0, even when they come first.
    std::fill_n(peaks, block.rows, std::numeric_limits<float>::lowest());
    std::fill_n(totals, block.rows, keys_ == 0 ? 1.0f : 0.0f);
    std::fill_n(sums.data, block.rows * sums.stride, 0.0f);
    for (int64_t key = 0; key < keys_; key += block_keys_) {
      const int64_t keys = std::min(block_keys_, keys_ - key);
      Score(block, worker, key, keys, scores);
      const float* mask =
          mask_.rank ? Data(kMask) + RowOffset(mask_, block) + key * mask_.strides[3] : nullptr;
      kernels_.weigh.Run({scores.data, peaks, totals, sums.data, mask},
                         {block.rows, keys, scores.stride, mask_.strides[row_axis_],
                          mask_.strides[3], features_, sums.stride});
      Gather(block, worker, key, keys, {scores.data, scores.stride}, sums);
    }
    kernels_.normalise.Run(
        {sums.data, totals, static_cast<float*>(call_.outputs[0]) + RowOffset(y_, block)},
        {block.rows, features_, sums.stride, y_.strides[row_axis_]});
  }

  const Kernels& kernels_;
  const Gemm& gemm_;
  const NativeCall& call_;
  const View q_, k_, v_, mask_, y_;
  const int64_t keys_, depth_, features_;
  int row_axis_ = kTokenAxis;
  bool few_ = false;
  bool pack_values_ = false;
  int64_t block_keys_ = 0;
  int64_t score_stride_ = 0;
  int64_t sum_stride_ = 0;
  Workspace workspace_;
  Workspace::Array<float> panels_{}, values_{}, scores_{}, sums_{}, peaks_{}, totals_{};
};

class Attention final : public NativeOp {
 public:
  Attention(const abi::Node& node, Kernels kernels) : node_(node), kernels_(std::move(kernels)) {}

  Status Run(const NativeCall& call) const override { return Pass(node_, kernels_, call).Run(); }

 private:
  const abi::Node& node_;
  Kernels kernels_;
};

Status ClaimAttention(const Isa&, const abi::Node& node, ferrite_claim& claim) {
  if (FloatsAttribute(node, "scale").empty()) return Unsupported("it has no scale");
  claim.inputs[kQuery] = claim.inputs[kKey] = claim.inputs[kValue] = UnitAxis(kFeatureAxis);
  if (HasInput(node, kMask)) claim.inputs[kMask] = Strided();
  // The heads are merged next, which this order makes free.
  claim.outputs[0] = Ordered({kBatchAxis, kTokenAxis, kHeadAxis, kFeatureAxis});
  return OkStatus();
}

StatusOr<std::unique_ptr<NativeOp>> CompileAttention(Jit& jit, const abi::Node& node) {
  Kernels kernels;
  FERRITE_ASSIGN(kernels.gemm, Gemm::Compile(jit, Gemm::Addressing::kDense));
  const abi::Size* queries = Input(node, kQuery).shape()->Get(kTokenAxis);
  const abi::Size* features = Input(node, kValue).shape()->Get(kFeatureAxis);
  const abi::Size* step = Input(node, kValue).strides()->Get(kTokenAxis);
  if ((!IsFixed(queries) || queries->value() <= kFewQueries) && IsFixed(features) &&
      features->value() % kernels.gemm.width() == 0 && IsFixed(step) && step->value() > 0 &&
      step->value() <= kMaxInPlaceStride) {
    FERRITE_ASSIGN(kernels.unpacked_values,
                   Gemm::Compile(jit, Gemm::Addressing::kDense, DType::kFloat32,
                                 static_cast<int>(step->value())));
  }
  FERRITE_ASSIGN(kernels.dots, CompileDots(jit, node));
  FERRITE_ASSIGN(kernels.weigh, CompileWeigh(jit, node, FloatsAttribute(node, "scale")[0]));
  FERRITE_ASSIGN(kernels.normalise, CompileNormalise(jit, node));
  return std::make_unique<Attention>(node, std::move(kernels));
}

}  // namespace

constinit const Implementation kAttention{"ferrite.ScaledAttention", ClaimAttention, nullptr,
                                          CompileAttention};

}  // namespace ferrite::cpu
