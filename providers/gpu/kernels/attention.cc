// Attention without the score matrix: its operands, and the choice of a kernel.

#include "providers/gpu/kernels/attention.h"

#include <limits>

#include "core/kernel/math.h"
#include "providers/gpu/kernels/product.h"

namespace ferrite::gpu {
namespace {

using enum AttentionOperands::Input;
using enum AttentionOperands::Axis;

// No more queries than this leave most of a tile empty.
constexpr int64_t kFewRows = 8;

Shape KeyHeads(const NativeNode& node) {
  const Shape keys = node.Input(kKey).shape;
  return {keys[kBatchAxis], keys[kHeadAxis]};
}

// The heads that share a key head, and their tokens.
Shape RowAxes(const NativeNode& node) {
  const Shape queries = node.Input(kQuery).shape;
  return {queries[kHeadAxis] / KeyHeads(node)[1], queries[kTokenAxis]};
}

Shape QueryPosition(const NativeNode& node, const Dim& matrix, const Dim& row, const Dim& last) {
  const Shape rows = RowAxes(node);
  const Shape head = Unflatten(matrix, KeyHeads(node));
  const Shape query = Unflatten(row, rows);
  return {head[0], head[1] * rows[0] + query[0], query[1], last};
}

Factor QueriesOf(const NativeNode& node) {
  const Tensor q = node.Input(kQuery);
  return {q.dtype,
          q.range,
          ElementCount(KeyHeads(node)),
          ElementCount(RowAxes(node)),
          q.shape[kFeatureAxis],
          [&node, q](const Dim& matrix, const Dim& row, const Dim& k) {
            return Place{q.Address(QueryPosition(node, matrix, row, k))};
          },
          true,
          q.HasQuads(kFeatureAxis)};
}

Factor HeadsOf(const Tensor& tensor, bool lines_are_tokens) {
  const Shape heads = {tensor.shape[kBatchAxis], tensor.shape[kHeadAxis]};
  return {tensor.dtype,
          tensor.range,
          ElementCount(heads),
          tensor.shape[lines_are_tokens ? kTokenAxis : kFeatureAxis],
          tensor.shape[lines_are_tokens ? kFeatureAxis : kTokenAxis],
          [=](const Dim& matrix, const Dim& line, const Dim& k) {
            Shape at = Unflatten(matrix, heads);
            at.insert(at.end(), {lines_are_tokens ? line : k, lines_are_tokens ? k : line});
            return Place{tensor.Address(at)};
          },
          lines_are_tokens,
          tensor.HasQuads(kFeatureAxis)};
}

Status ClaimAttention(const NativeNode& node, ferrite_claim& claim) {
  if (sdk::FloatsAttribute(node.abi(), "scale").empty()) return Unsupported("it has no scale");
  if (!FitsRowAttention(node)) return Unsupported("its heads are too large, or vary in size");
  if (sdk::HasInput(node.abi(), kMask) && node.Input(kMask).dtype == DType::kFloat64)
    return Unsupported("its mask is float64");
  claim.inputs[kQuery] = claim.inputs[kKey] = claim.inputs[kValue] = sdk::UnitAxis(kFeatureAxis);
  if (sdk::HasInput(node.abi(), kMask)) claim.inputs[kMask] = sdk::Strided();
  // The heads are merged next, which this order makes free.
  claim.outputs[0] = sdk::Ordered({kBatchAxis, kTokenAxis, kHeadAxis, kFeatureAxis});
  return OkStatus();
}

StatusOr<StepDispatches> CompileAttention(const NativeNode& node) {
  const AttentionOperands operands(node);
  std::vector<AttentionPlan> plans;
  if (node.Typical(operands.rows(), kVaryingWidth) > kFewRows)
    plans = PlanTiledAttention(node, operands);
  if (node.choice() > std::ssize(plans)) return Invalid("there is no choice ", node.choice());
  FERRITE_ASSIGN(StepDispatches step, node.choice() < std::ssize(plans)
                                          ? TiledAttention(node, operands, plans[node.choice()])
                                          : RowAttention(node, operands));
  step.choices = static_cast<int>(plans.size()) + 1;
  return step;
}

}  // namespace

AttentionOperands::AttentionOperands(const NativeNode& node)
    : queries(QueriesOf(node)),
      keys(HeadsOf(node.Input(kKey), true)),
      values(HeadsOf(node.Input(kValue), false)),
      node_(node) {
  if (sdk::HasInput(node.abi(), kMask)) mask_.emplace(node.Input(kMask));
}

int AttentionOperands::BindMask(DispatchWriter& out) const {
  return mask_ ? out.Bind(mask_->dtype, false, mask_->range) : -1;
}

Expr AttentionOperands::Score(DispatchWriter& out, int mask, const Dim& matrix, const Dim& row,
                              const Dim& key, const Expr& dot) const {
  Expr score = dot * double{sdk::FloatsAttribute(node_.abi(), "scale")[0]};
  if (mask_) {
    const Shape position = QueryPosition(node_, matrix, Min(row, Max(rows() - 1, 0)),
                                         Min(key, Max(keys.width - 1, 0)));
    score = score + out.Load(mask, mask_->Address(position));
  }
  return Select(Expr(key) < keys.width, score, Lowest(kernel::Type::kF32));
}

int AttentionOperands::BindResult(DispatchWriter& out) const {
  const Tensor y = node_.Output(0);
  return out.Bind(y.dtype, true, y.range);
}

void AttentionOperands::StoreResult(DispatchWriter& out, int result, const Dim& matrix,
                                    const Dim& row, const Dim& feature, const Expr& sum,
                                    const Expr& total) const {
  const Expr unweighted =
      Select(sdk::IntAttribute(node_.abi(), "zero_masked_rows", 0) != 0 || Expr(keys.width) == 0,
             0.0, std::numeric_limits<double>::quiet_NaN());
  out.Store(result, node_.Output(0).Address(QueryPosition(node_, matrix, row, feature)),
            Select(total == 0, unweighted, sum * (1 / total)));
}

Expr ShiftFor(const Expr& peak) { return Select(IsInf(peak) && peak < 0, 0.0, peak); }

constinit const Implementation kAttention{"ferrite.ScaledAttention", ClaimAttention, nullptr,
                                          CompileAttention, kMask};

}  // namespace ferrite::gpu
