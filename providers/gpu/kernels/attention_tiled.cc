// Attention for many queries. A workgroup stages a tile of them, and then each block of keys and
// values. An invocation has the scores of a few queries for a few keys, and the same queries' sums
// for a few features. When the tiles are too few, the keys are split, and a second dispatch merges.

#include <algorithm>

#include "core/kernel/math.h"
#include "providers/gpu/kernels/attention.h"
#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/stage.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

// The invocations that share a query.
constexpr int kAcross = 8;
constexpr int kMostSums = 64;
constexpr int64_t kMostSplits = 16;

int RoundedUp(const Dim& size, int unit) {
  return DivideUp(static_cast<int>(size.constant()), unit) * unit;
}

struct TileLayout {
  TileLayout(const AttentionOperands& operands, const AttentionTile& tile)
      : down(tile.queries / tile.register_queries),
        queries{tile.queries, RoundedUp(operands.keys.depth, 4), true},
        keys{tile.keys, queries.depth, true},
        values{RoundedUp(operands.values.width, kAcross * 4), tile.keys, false, 0},
        weights{tile.queries, tile.keys, true, kAcross},
        exchange{tile.queries, kAcross, true, 0} {
    for (SharedTile* each : Tiles()) {
      each->start = elements;
      elements += each->Elements();
    }
  }

  std::array<SharedTile*, 5> Tiles() { return {&queries, &keys, &values, &weights, &exchange}; }
  int Invocations() const { return down * kAcross; }
  int Rows() const { return queries.lines / down; }  // These three are one invocation's.
  int Keys() const { return keys.lines / kAcross; }
  int Features() const { return values.lines / kAcross; }

  int down;
  SharedTile queries;
  SharedTile keys;
  SharedTile values;
  SharedTile weights;
  SharedTile exchange;  // A value from each invocation for each of its queries.
  int elements = 0;
};

// A NaN reaches the result through its own weight, so the greatest score may drop it.
Expr Greatest(std::span<const Expr> scores) {
  Expr greatest = scores[0];
  for (const Expr& score : scores.subspan(1)) greatest = Select(greatest < score, score, greatest);
  return greatest;
}

// For each split and row: the sums of the features, the greatest score, and the sum of the weights.
struct PartialRows {
  Dim Stride() const { return operands.values.width + 2; }
  Dim At(const Dim& split, const Dim& matrix, const Dim& row) const {
    return ((split * operands.matrices() + matrix) * operands.rows() + row) * Stride();
  }
  Range Memory() const { return {.bytes = At(splits, 0, 0) * int64_t{sizeof(float)}}; }

  const AttentionOperands& operands;
  Dim splits;
};

class Writer {
 public:
  Writer(const NativeNode& node, const TileLayout& layout, const PartialRows& partials)
      : operands_(partials.operands),
        partials_(partials),
        layout_(layout),
        out_(node.device(),
             {operands_.matrices(), partials.splits,
              CeilDiv(operands_.rows(), layout.queries.lines)},
             layout.Invocations()),
        cell_(out_.Local(), layout.down, kAcross),
        matrix_(out_.Group(0)),
        first_row_(out_.Group(2) * layout.queries.lines),
        mask_(operands_.BindMask(out_)) {
    const int buffer = out_.AddWorkgroupBuffer(DType::kFloat32, layout_.elements);
    for (SharedTile* tile : layout_.Tiles()) tile->buffer = buffer;
  }

  StatusOr<Dispatch> Write(int index_bits) {
    const Stage queries(out_, operands_.queries, layout_.queries, layout_.Invocations());
    const Stage keys(out_, operands_.keys, layout_.keys, layout_.Invocations());
    const Stage values(out_, operands_.values, layout_.values, layout_.Invocations());
    queries.Fill(queries.Fetch(matrix_, first_row_, 0));
    const Dim blocks = CeilDiv(operands_.keys.width, partials_.splits * layout_.keys.lines);
    const auto first_key = [&](const Dim& block) {
      return (out_.Group(1) * blocks + block) * layout_.keys.lines;
    };
    const auto fetch = [&](const Dim& block) {
      const Values fetched = out_.ChooseAll(
          Expr(operands_.keys.width) > 0, [&] { return keys.Fetch(matrix_, first_key(block), 0); },
          [&] { return Zeros(keys.Count()); });
      return Concatenated(fetched, values.Fetch(matrix_, 0, first_key(block)));
    };
    // For each row its greatest score, then for each this invocation's weight, and then the sums.
    Values state(layout_.Rows(), Lowest(kernel::Type::kF32));
    state = Concatenated(state, Zeros(layout_.Rows() * (1 + layout_.Features())));
    Store(ForEachStagedPair(out_, keys, values, blocks, fetch, state,
                            [&](const Dim& block, const Values& so_far) {
                              return AddBlock(first_key(block), so_far);
                            }));
    return out_.Conclude(index_bits);
  }

 private:
  Dim Query(int i) const { return layout_.queries.Line(cell_.row, i); }
  Dim Key(int j) const { return layout_.keys.Line(cell_.column, j); }

  // Gives each row the values of all the invocations that share it.
  std::vector<Values> Exchange(const Values& own) {
    const SharedTile& tile = layout_.exchange;
    for (int i = 0; i < layout_.Rows(); ++i)
      out_.Store(tile.buffer, tile.At(Query(i), cell_.column.number), own[i]);
    out_.Barrier();
    std::vector<Values> rows(layout_.Rows());
    for (int k = 0; k < kAcross; k += 4) {
      const Values block = tile.Read(out_, cell_.row, k);
      for (size_t at = 0; at < block.size(); ++at) rows[at / 4].push_back(block[at]);
    }
    return rows;
  }

  Values AddBlock(const Dim& first_key, Values state) {
    const int rows = layout_.Rows();
    const int count = layout_.Keys();
    Values scores = MultiplyShares(out_, layout_.queries, layout_.keys, cell_, 0,
                                   layout_.queries.depth, Zeros(rows * count));
    Values own;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < count; ++j) {
        Expr& score = scores[i * count + j];
        score =
            operands_.Score(out_, mask_, matrix_, first_row_ + Query(i), first_key + Key(j), score);
      }
      own.push_back(Greatest(std::span(scores).subspan(static_cast<size_t>(i) * count, count)));
    }
    const std::vector<Values> shared = Exchange(own);
    Values sums(state.begin() + ptrdiff_t{2} * rows, state.end());
    for (int i = 0; i < rows; ++i) {
      const Expr peak = Greatest(Concatenated({state[i]}, shared[i]));
      const Expr shift = ShiftFor(peak);
      const Expr rescale = Exp(std::exchange(state[i], peak) - shift);
      Expr& total = state[rows + i];
      total = total * rescale;
      for (int j = 0; j < count; ++j) {
        const Expr weight = Exp(scores[i * count + j] - shift);
        out_.Store(layout_.weights.buffer, layout_.weights.At(Query(i), Key(j)), weight);
        total = total + weight;
      }
      for (int at = i * layout_.Features(); at < (i + 1) * layout_.Features(); ++at)
        sums[at] = sums[at] * rescale;
    }
    out_.Barrier();
    state.resize(size_t{2} * rows);
    return Concatenated(state, MultiplyShares(out_, layout_.weights, layout_.values, cell_, 0,
                                              layout_.keys.lines, sums));
  }

  void Store(const Values& state) {
    const ptrdiff_t rows = layout_.Rows();
    const std::vector<Values> weights = Exchange({state.begin() + rows, state.begin() + 2 * rows});
    const bool whole = partials_.splits == 1;
    const int target =
        whole ? operands_.BindResult(out_) : out_.Bind(DType::kFloat32, true, partials_.Memory());
    const Dim& width = operands_.values.width;
    for (int i = 0; i < rows; ++i) {
      Expr total = weights[i][0];
      for (int k = 1; k < kAcross; ++k) total = total + weights[i][k];
      const Dim row = first_row_ + Query(i);
      const Dim partial = partials_.At(out_.Group(1), matrix_, row);
      out_.If(Expr(row) < operands_.rows(), [&] {
        for (int j = 0; j < layout_.Features(); ++j) {
          const Dim feature = layout_.values.Line(cell_.column, j);
          const Expr& sum = state[2 * rows + static_cast<ptrdiff_t>(i) * layout_.Features() + j];
          out_.If(Expr(feature) < width, [&] {
            if (!whole) return out_.Store(target, partial + feature, sum);
            operands_.StoreResult(out_, target, matrix_, row, feature, sum, total);
          });
        }
        out_.If(!whole && Expr(cell_.column.number) == 0, [&] {
          out_.Store(target, partial + width, state[i]);
          out_.Store(target, partial + width + 1, total);
        });
      });
    }
  }

  const AttentionOperands& operands_;
  const PartialRows& partials_;
  TileLayout layout_;
  DispatchWriter out_;
  GridCell cell_;
  Dim matrix_;
  Dim first_row_;
  int mask_;
};

StatusOr<Dispatch> Merge(const NativeNode& node, const PartialRows& partials) {
  const AttentionOperands& operands = partials.operands;
  const Dim& width = operands.values.width;
  const Shape box = {operands.matrices(), operands.rows(), width};
  const int size = WorkgroupSize(node.device());
  DispatchWriter out(node.device(), {CeilDiv(ElementCount(box), size)}, size);
  const int source = out.Bind(DType::kFloat32, false, partials.Memory());
  const int result = operands.BindResult(out);
  const Dim element = out.Group(0) * size + out.Local();
  out.If(Expr(element) < ElementCount(box), [&] {
    const Shape at = Unflatten(element, box);
    const auto load = [&](const Expr& split, const Dim& item) {
      return out.Load(source, split * partials.At(1, 0, 0) + (partials.At(0, at[0], at[1]) + item));
    };
    const Expr shift = ShiftFor(out.Reduce(kernel::Op::kMax, partials.splits,
                                           [&](const Expr& split) { return load(split, width); }));
    const Values sums =
        out.Fold(partials.splits, Zeros(2), [&](const Expr& split, const Values& so_far) {
          const Expr rescale = Exp(load(split, width) - shift);
          return Values{MulAdd(load(split, at[2]), rescale, so_far[0]),
                        MulAdd(load(split, width + 1), rescale, so_far[1])};
        });
    operands.StoreResult(out, result, at[0], at[1], at[2], sums[0], sums[1]);
  });
  return out.Conclude(node.index_bits());
}

Dim Tiles(const AttentionOperands& operands, const AttentionTile& tile) {
  return operands.matrices() * CeilDiv(operands.rows(), tile.queries);
}

}  // namespace

std::vector<AttentionPlan> PlanTiledAttention(const NativeNode& node,
                                              const AttentionOperands& operands) {
  const int64_t keys = node.Typical(operands.keys.width, AttentionOperands::kVaryingKeys);
  const int64_t rows = node.Typical(operands.rows(), kVaryingWidth);
  const int64_t matrices = node.Typical(operands.matrices());
  const std::span<const AttentionTile> tiles = TuningFor(node.device()).attention_tiles;
  std::vector<std::pair<double, AttentionPlan>> timed;
  for (int index = 0; index < std::ssize(tiles); ++index) {
    const AttentionTile& tile = tiles[index];
    const TileLayout layout(operands, tile);
    if (!Fits(node.device(), layout.Invocations(), layout.elements * int{sizeof(float)}) ||
        layout.Rows() * layout.Features() > kMostSums) {
      continue;
    }
    const Workload work{.tiles = matrices * DivideUp(rows, tile.queries),
                        .steps = DivideUp(keys, tile.keys),
                        .step_products = int64_t{tile.queries} * tile.keys *
                                         (layout.queries.depth + layout.values.lines),
                        .tile_sums = int64_t{tile.queries} * layout.values.lines};
    const Estimate best = BestSplit(node.device(), tile.pace, work, kMostSplits);
    timed.emplace_back(best.nanoseconds, AttentionPlan{index, best.splits});
  }
  std::ranges::stable_sort(timed, {}, [](const auto& entry) { return entry.first; });
  std::vector<AttentionPlan> plans;
  plans.reserve(timed.size());
  for (const auto& entry : timed) plans.push_back(entry.second);
  return plans;
}

StatusOr<StepDispatches> TiledAttention(const NativeNode& node, const AttentionOperands& operands,
                                        const AttentionPlan& plan) {
  const AttentionTile& tile = TuningFor(node.device()).attention_tiles[plan.tile];
  const PartialRows partials{operands, LimitSplits(node, plan.splits, Tiles(operands, tile))};
  StepDispatches step;
  FERRITE_ASSIGN(step.dispatches.emplace_back(),
                 Writer(node, TileLayout(operands, tile), partials).Write(node.index_bits()));
  if (partials.splits == 1) return step;
  FERRITE_ASSIGN(step.dispatches.emplace_back(), Merge(node, partials));
  step.scratch_bytes = partials.Memory().bytes;
  return step;
}

}  // namespace ferrite::gpu
