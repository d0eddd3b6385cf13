#include "core/passes/known_sequences.h"

#include <algorithm>
#include <optional>

namespace ferrite::passes {
namespace {

using ops::Expansion;

// Each item of a known sequence costs a kernel, and a longer one is better made as it runs.
constexpr int64_t kMaxItems = 128;

// Input k as a position from 0 to `last`, in which a negative one counts from `size`.
std::optional<int64_t> KnownPosition(const Expansion& op, int k, int64_t size, int64_t last) {
  if (!op.HasInput(k)) return last >= 0 ? std::optional(last) : std::nullopt;
  const Tensor& constant = op.InputInfo(k).constant;
  if (!constant.defined() || !IsInteger(constant.dtype()) || constant.element_count() != 1) {
    return std::nullopt;
  }
  const int64_t given = constant.ToInts().front();
  if (given < -size || given > last) return std::nullopt;
  return given < 0 ? given + size : given;
}

void Construct(Expansion& op, KnownSequence sequence) {
  const char* name = sequence.items.empty() ? "SequenceEmpty" : "SequenceConstruct";
  op.SetOutput(0, op.Emit(name, std::move(sequence.items),
                          {{"dtype", static_cast<int64_t>(sequence.dtype)}}));
}

// The sizes of the parts, if their number is fixed and small.
std::optional<Shape> PartSizes(const Expansion& op, const Dim& whole) {
  std::optional<Shape> sizes = op.HasInput(1) ? op.KnownDims(1) : Shape{1};
  if (!sizes || (op.HasInput(1) && op.InputType(1).rank() != 0)) return sizes;
  const Dim& each = sizes->front();
  if (!whole.is_constant() || !each.is_constant() || each.constant() < 1 ||
      whole.constant() / each.constant() > kMaxItems) {
    return std::nullopt;
  }
  Shape parts(whole.constant() / each.constant(), each);
  if (whole % each != 0) parts.push_back(whole % each);
  return parts;
}

void ExpandSplit(Expansion& op) {
  const TensorType type = op.InputType(0);
  const StatusOr<int> axis = Expansion::Axis(op.attributes().Int("axis"), type.rank());
  if (type.dtype == DType::kUndefined || !axis.ok()) return;
  const std::optional<Shape> sizes = PartSizes(op, type.shape[*axis]);
  if (!sizes || sizes->empty() || std::ssize(*sizes) > kMaxItems) return;
  const bool is_list = op.HasInput(1) && op.InputType(1).rank() != 0;
  std::vector<ValueId> parts =
      op.EmitMany("Split", {op.Input(0), is_list ? op.Input(1) : op.Sizes(*sizes)},
                  static_cast<int>(sizes->size()), {{"axis", int64_t{*axis}}});
  if (!op.HasInput(1) && op.attributes().Int("keepdims", 1) == 0) {
    for (ValueId& part : parts) part = op.Emit("Squeeze", {part, op.Ints({*axis})});
  }
  Construct(op, {type.dtype, std::move(parts)});
}

void ExpandConcat(Expansion& op, std::vector<ValueId> items) {
  const int64_t axis = op.attributes().Int("axis");
  if (op.attributes().Int("new_axis") != 0) {
    for (ValueId& item : items) item = op.Emit("Unsqueeze", {item, op.Ints({axis})});
  }
  op.SetOutput(0, op.Emit("Concat", std::move(items), {{"axis", axis}}));
}

}  // namespace

void ExpandSequenceOperator(Expansion& op, const KnownSequence* sequence) {
  const std::string& name = op.node().op;
  if (name == "SplitToSequence") return ExpandSplit(op);
  if (sequence == nullptr || std::ssize(sequence->items) > kMaxItems) return;
  KnownSequence changed = *sequence;
  std::vector<ValueId>& items = changed.items;
  const int64_t size = std::ssize(items);
  if (name == "SequenceLength") {
    op.SetOutput(0, op.Scalar(DType::kInt64, static_cast<double>(size)));
  } else if (name == "ConcatFromSequence" && size > 0) {
    ExpandConcat(op, std::move(items));
  } else if (name == "SequenceAt") {
    if (const auto at = KnownPosition(op, 1, size, size - 1)) op.SetOutput(0, items[*at]);
  } else if (name == "SequenceErase") {
    const auto at = KnownPosition(op, 1, size, size - 1);
    if (!at) return;
    items.erase(items.begin() + *at);
    Construct(op, std::move(changed));
  } else if (name == "SequenceInsert") {
    const auto at = KnownPosition(op, 2, size, size);
    if (!at || size >= kMaxItems || op.InputType(1).dtype != changed.dtype) return;
    items.insert(items.begin() + *at, op.Input(1));
    Construct(op, std::move(changed));
  }
}

}  // namespace ferrite::passes
