// Attention for few queries. A workgroup takes several rows, and its invocations share out the keys
// and read them straight from their buffers.

#include <algorithm>
#include <bit>

#include "core/kernel/math.h"
#include "providers/gpu/kernels/attention.h"
#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

using kernel::Op;
using kernel::Type;

using enum AttentionOperands::Input;
using enum AttentionOperands::Axis;

// Fewer queries than this in a workgroup read the keys too often, however idle the device.
constexpr int kFewQueries = 4;

struct RowLayout {
  int Keys() const { return size * keys_each; }
  // Longer than a block by 16 bytes, so that the queries' scores fall in different banks.
  int ScoreStride() const { return Keys() + 4; }
  int Bytes() const {
    return queries * (depth + ScoreStride() + 1) * int{sizeof(float)} +
           size * DispatchWriter::kReduceBytes;
  }

  int depth;  // Of a query, rounded up to quads.
  int quads;  // In a value.
  int size;
  int queries;
  int keys_each;
};

// Nothing unless a query and a value have fixed sizes that a workgroup can hold.
std::optional<RowLayout> SmallestLayout(const NativeNode& node) {
  const Dim depth = node.Input(kQuery).shape[kFeatureAxis];
  const Dim quads = CeilDiv(node.Input(kValue).shape[kFeatureAxis], 4);
  const int largest = WorkgroupSize(node.device());
  if (!depth.is_constant() || !quads.is_constant() || quads.constant() > largest ||
      depth.constant() > node.device().max_workgroup_bytes) {
    return std::nullopt;
  }
  const int64_t size = std::max<int64_t>(quads.constant(), TuningFor(node.device()).attention_size);
  const RowLayout layout{DivideUp(static_cast<int>(depth.constant()), 4) * 4,
                         static_cast<int>(quads.constant()), PowerOfTwoFor(size, largest), 1, 1};
  if (layout.Bytes() > node.device().max_workgroup_bytes) return std::nullopt;
  return layout;
}

RowLayout ChooseRowLayout(const NativeNode& node, const Dim& matrices, const Dim& rows) {
  const Tuning& tuning = TuningFor(node.device());
  const int64_t keys =
      node.Typical(node.Input(kKey).shape[kTokenAxis], AttentionOperands::kVaryingKeys);
  const int64_t typical_rows = node.Typical(rows, kVaryingWidth);
  RowLayout layout = *SmallestLayout(node);
  const auto grow = [&](int RowLayout::*field, int limit) {
    for (RowLayout larger = layout; (larger.*field *= 2) <= limit; layout = larger) {
      if (larger.Bytes() > node.device().max_workgroup_bytes) break;
    }
  };
  const int64_t spread =
      node.Typical(matrices) * typical_rows * layout.size / tuning.busy_invocations;
  grow(&RowLayout::queries,
       PowerOfTwoFor(std::min(typical_rows, std::max<int64_t>(spread, kFewQueries)),
                     std::min(tuning.attention_queries, layout.size)));
  // So few queries leave the device idle unless more invocations share their keys.
  if (spread == 0) grow(&RowLayout::size, PowerOfTwoFor(keys, WorkgroupSize(node.device())));
  grow(&RowLayout::keys_each, PowerOfTwoFor(DivideUp(keys, layout.size), tuning.attention_keys));
  return layout;
}

class Attention {
 public:
  Attention(const NativeNode& node, const AttentionOperands& operands)
      : node_(node),
        operands_(operands),
        keys_(operands.keys),
        values_(operands.values),
        rows_(operands.rows()),
        layout_(ChooseRowLayout(node, keys_.matrices, rows_)),
        team_(layout_.size / layout_.queries),
        slices_(static_cast<int>(
            std::bit_floor<unsigned>(std::min(layout_.size / layout_.quads, layout_.Keys() / 4)))),
        out_(node.device(), {keys_.matrices, CeilDiv(rows_, layout_.queries)}, layout_.size),
        key_reader_(out_, keys_),
        value_reader_(out_, values_),
        queries_(out_.AddWorkgroupBuffer(DType::kFloat32, layout_.queries * layout_.depth)),
        scores_(out_.AddWorkgroupBuffer(DType::kFloat32, layout_.queries * layout_.ScoreStride())),
        scales_(out_.AddWorkgroupBuffer(DType::kFloat32, layout_.queries)),
        mask_(operands.BindMask(out_)) {}

  StatusOr<Dispatch> Write() {
    StageQueries();
    out_.Barrier();
    // The sums, then this invocation's query's greatest score and its share of that query's weight.
    Values state = Zeros(layout_.queries * 4 + 2);
    state.end()[-2] = Lowest(Type::kF32);
    state =
        out_.Fold(CeilDiv(keys_.width, layout_.Keys()), state, [&](const Expr& block, Values next) {
          const Dim first_key = *block.AsDim() * layout_.Keys();
          Score(first_key);
          out_.Barrier();
          Weigh(next.end()[-2], next.back());
          out_.Barrier();
          std::ranges::copy(AddValues(first_key, {next.begin(), next.end() - 2}), next.begin());
          out_.Barrier();
          return next;
        });
    ShareScale(out_.ReduceTeams(Op::kAdd, state.back(), {team_}));
    StoreResults({state.begin(), state.end() - 2});
    return out_.Conclude(node_.index_bits());
  }

 private:
  Dim Row(const Dim& query) const { return out_.Group(1) * layout_.queries + query; }

  void StageQueries() {
    const FactorReader reader(out_, operands_.queries);
    out_.ForEachShared(Dim(layout_.queries) * layout_.depth, [&](const Dim& at) {
      out_.Store(queries_, at,
                 reader.Block(out_.Group(0), Row(at / layout_.depth), 1, at % layout_.depth, 1)[0]);
    });
  }

  // Four neighbouring elements from each query's row of a workgroup buffer.
  Values ReadRows(int buffer, int stride, const Dim& first) {
    const Expr base = Base(first);
    Values block;
    for (int at = 0; at < layout_.queries * 4; ++at)
      block.push_back(out_.Load(buffer, base + (at / 4 * stride + at % 4)));
    return block;
  }

  void Score(const Dim& first_key) {
    const auto key_at = [&](int j) { return out_.Local() + Dim(j) * layout_.size; };
    const Values dots = out_.Fold(
        layout_.depth / 4, Zeros(layout_.queries * layout_.keys_each),
        [&](const Expr& step, const Values& sums) {
          const Dim k = *step.AsDim() * 4;
          Values keys;
          for (int j = 0; j < layout_.keys_each; ++j) {
            for (const Expr& x : key_reader_.Block(out_.Group(0), first_key + key_at(j), 1, k, 4))
              keys.push_back(x);
          }
          return Accumulate(sums, ReadRows(queries_, layout_.depth, k), keys, 4);
        });
    for (int at = 0; at < std::ssize(dots); ++at) {
      const int query = at / layout_.keys_each;
      const Dim own = key_at(at % layout_.keys_each);
      out_.Store(
          scores_, own + Dim(query) * layout_.ScoreStride(),
          operands_.Score(out_, mask_, out_.Group(0), Row(query), first_key + own, dots[at]));
    }
  }

  // Turns the scores into weights, with a team of invocations for each query.
  void Weigh(Expr& greatest, Expr& total) {
    const int each = layout_.Keys() / team_;
    const auto at = [&](const Expr& i) {
      return i * team_ + (out_.Local() / team_ * layout_.ScoreStride() + out_.Local() % team_);
    };
    const Expr own =
        out_.Reduce(Op::kMax, each, [&](const Expr& i) { return out_.Load(scores_, at(i)); });
    const Expr peak = Max(greatest, out_.ReduceTeams(Op::kMax, own, {team_}));
    const Expr shift = ShiftFor(peak);
    const Expr rescale = Exp(greatest - shift);
    ShareScale(rescale);
    total = out_.Fold(each, {total * rescale}, [&](const Expr& i, const Values& sum) {
      const Expr weight = Exp(out_.Load(scores_, at(i)) - shift);
      out_.Store(scores_, at(i), weight);
      return Values{sum[0] + weight};
    })[0];
    greatest = peak;
  }

  void ShareScale(const Expr& value) {
    out_.If(Expr(out_.Local() % team_) == 0,
            [&] { out_.Store(scales_, out_.Local() / team_, value); });
  }

  // An invocation sums one quad of features over its slice of the keys, for every query.
  Values AddValues(const Dim& first_key, Values sums) {
    for (int query = 0; query < layout_.queries; ++query) {
      const Expr rescale = out_.Load(scales_, query);
      for (int i = 0; i < 4; ++i) sums[query * 4 + i] = sums[query * 4 + i] * rescale;
    }
    const Dim feature = out_.Local() % layout_.quads * 4;
    const Dim slice = Min(out_.Local() / layout_.quads, slices_ - 1);
    return out_.Fold(
        layout_.Keys() / 4 / slices_, sums, [&](const Expr& round, const Values& state) {
          const Dim start = *round.AsDim() * slices_ * 4;
          out_.BreakIf(Expr(first_key + start) >= keys_.width);
          const Dim key = start + slice * 4;
          const Values values = value_reader_.Block(out_.Group(0), feature, 4, first_key + key, 4);
          return Accumulate(state, ReadRows(scores_, layout_.ScoreStride(), key), values, 4);
        });
  }

  // The slices meet in the scores' memory, one feature of each quad at a time.
  void StoreResults(const Values& sums) {
    const int target = operands_.BindResult(out_);
    out_.For(4, [&](const Expr& lane) {
      for (int query = 0; query < layout_.queries; ++query) {
        out_.Store(scores_, out_.Local() + Dim(query) * layout_.ScoreStride(),
                   Pick(std::span(sums).subspan(query * size_t{4}, 4), lane, 0, 1));
      }
      out_.Barrier();
      out_.ForEachShared(Dim(layout_.queries) * layout_.quads, [&](const Dim& item) {
        const Dim query = item / layout_.quads;
        const Dim quad = item % layout_.quads;
        const Dim feature = quad * 4 + *lane.AsDim();
        out_.If(Expr(Row(query)) < rows_ && Expr(feature) < values_.width, [&] {
          const Expr sum = out_.Sum(slices_, [&](const Expr& slice) {
            return out_.Load(scores_,
                             slice * layout_.quads + (query * layout_.ScoreStride() + quad));
          });
          operands_.StoreResult(out_, target, out_.Group(0), Row(query), feature, sum,
                                out_.Load(scales_, query));
        });
      });
      out_.Barrier();
    });
  }

  const NativeNode& node_;
  const AttentionOperands& operands_;
  const Factor& keys_;
  const Factor& values_;
  Dim rows_;
  RowLayout layout_;
  int team_;
  int slices_;
  DispatchWriter out_;
  FactorReader key_reader_;
  FactorReader value_reader_;
  int queries_;
  int scores_;
  int scales_;  // For each query, what its sums are multiplied or, at the end, divided by.
  int mask_;
};

}  // namespace

bool FitsRowAttention(const NativeNode& node) { return SmallestLayout(node).has_value(); }

StatusOr<StepDispatches> RowAttention(const NativeNode& node, const AttentionOperands& operands) {
  FERRITE_ASSIGN(Dispatch dispatch, Attention(node, operands).Write());
  return StepDispatches{{std::move(dispatch)}};
}

}  // namespace ferrite::gpu
