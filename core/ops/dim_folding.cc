// FoldDims: evaluates the operators that exports use to compute sizes, on Dims.
//
// Declining is always safe, because the node then runs as a kernel. So wherever Dim arithmetic
// could differ from a kernel's, by saturating or by not wrapping, the answer is nothing.

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>

#include "core/ops/generators.h"
#include "core/ops/lowering.h"
#include "core/ops/registry.h"

namespace ferrite::ops {
namespace {

using Dims = std::vector<Dim>;
using MaybeDim = std::optional<Dim>;

// Nothing unless the sizes are constants and the elements few.
std::optional<int64_t> SmallCount(const TensorType& type) {
  if (IsFloat(type.dtype) || !std::ranges::all_of(type.shape, &Dim::is_constant)) {
    return std::nullopt;
  }
  const int64_t count = ElementCount(type.shape).constant();
  return count <= kMaxDimElements ? std::optional(count) : std::nullopt;
}

std::optional<Dims> SmallInput(const OpContext& op, int k) {
  return op.HasInput(k) && SmallCount(op.InputType(k)) ? op.KnownDims(k) : std::nullopt;
}

// The position of element number `flat` of a tensor with constant sizes.
std::vector<int64_t> PositionOf(int64_t flat, const Shape& shape) {
  std::vector<int64_t> position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = flat % shape[axis].constant();
    flat /= shape[axis].constant();
  }
  return position;
}

// The element of a tensor of `shape` that broadcasts to `position`.
int64_t NumberOf(std::span<const int64_t> position, const Shape& shape) {
  position = position.last(shape.size());
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    flat = flat * shape[axis].constant() + (shape[axis] == 1 ? 0 : position[axis]);
  }
  return flat;
}

// Runs the lowering of an operator that only moves elements, at constant positions, so that each
// such operator has one definition.
class MovementEvaluator final : public Body {
 public:
  MovementEvaluator(const OpContext& op, const LoweredNode& lowered)
      : Body(Shape()), lowered_(lowered) {
    for (int k = 0; k < op.input_count(); ++k) inputs_.push_back(SmallInput(op, k));
  }

  std::optional<Dims> Elements(LocalId tensor) {
    const TensorType& type = lowered_.tensors[tensor.index()];
    const int64_t count = ElementCount(type.shape).constant();
    Dims elements;
    for (int64_t flat = 0; flat < count; ++flat) {
      const MaybeDim element = Element(tensor, PositionOf(flat, type.shape)).AsDim();
      if (failed_ || !element) return std::nullopt;
      elements.push_back(*element);
    }
    return elements;
  }

  Expr Read(LocalId tensor, std::span<const Expr> at) override {
    std::vector<int64_t> position;
    for (const Expr& index : at) {
      const MaybeDim dim = index.AsDim();
      if (!dim || !dim->is_constant()) return Decline();
      position.push_back(dim->constant());
    }
    return failed_ ? Decline() : Element(tensor, position);
  }
  void Write(LocalId, std::span<const Expr>, const Expr&) override { failed_ = true; }
  void Fail(const std::string&, const Expr&, const Dim&) override { failed_ = true; }

 private:
  Expr Decline() {
    failed_ = true;
    return Dim(0);
  }

  Expr Element(LocalId tensor, const std::vector<int64_t>& position) {
    if (tensor.index() < inputs_.size()) {
      const std::optional<Dims>& input = inputs_[tensor.index()];
      if (!input) return Decline();
      return (*input)[NumberOf(position, lowered_.tensors[tensor.index()].shape)];
    }
    for (const LoweredNode::Stage& stage : lowered_.stages) {
      if (const auto* whole = std::get_if<LoweredNode::Definition>(&stage)) {
        if (whole->tensor != tensor) continue;
        const Dims at(position.begin(), position.end());
        return whole->element(Index(*this, {at.begin(), at.end()}));
      }
      const auto* fill = std::get_if<LoweredNode::Fill>(&stage);
      if (fill == nullptr || fill->tensor != tensor) continue;
      std::vector<Expr> at;
      for (size_t axis = 0; axis < position.size(); ++axis) {
        const Dim offset = position[axis] - fill->origin[axis];
        if (ProvablyAtMost(0, offset) && ProvablyAtMost(offset + 1, fill->shape[axis])) {
          at.emplace_back(offset);
        }
      }
      if (at.size() == position.size()) return fill->element(Index(*this, std::move(at)));
    }
    return Decline();
  }

  const LoweredNode& lowered_;
  std::vector<std::optional<Dims>> inputs_;
  bool failed_ = false;
};

constexpr std::string_view kMovements[] = {
    "Concat", "Expand", "Flatten", "Gather", "GatherElements", "Identity",  "Reshape",
    "Slice",  "Split",  "Squeeze", "Tile",   "Transpose",      "Unsqueeze",
};

std::optional<std::vector<Dims>> FoldMovement(Lowering& op) {
  if (!SmallInput(op, 0) || !FindOperator(op.node().op)->lower(op).ok()) return std::nullopt;
  const StatusOr<LoweredNode> lowered = op.Finish();
  if (!lowered.ok()) return std::nullopt;
  MovementEvaluator evaluator(op, *lowered);
  std::vector<Dims> outputs;
  for (LocalId output : lowered->outputs) {
    std::optional<Dims> elements = output.valid() ? evaluator.Elements(output) : Dims();
    if (!elements) return std::nullopt;
    outputs.push_back(*std::move(elements));
  }
  return outputs;
}

// Whether sums and products of two such Dims are certain not to saturate, and quick to work out.
bool IsModerate(const Dim& dim) {
  constexpr int64_t kMostAtoms = 64;
  if (dim.Complexity() > kMostAtoms) return false;
  const auto moderate = [](int64_t number) { return number > -(1 << 30) && number < (1 << 30); };
  return moderate(dim.constant()) && std::ranges::all_of(dim.terms(), moderate, &Term::coefficient);
}

// The bounds go first, because they compare the extremes of int64 without subtracting them.
bool Less(const OpContext& op, const Dim& a, const Dim& b) {
  if (a.UpperBound() < b.LowerBound()) return true;
  return a.LowerBound() < b.UpperBound() && op.shapes().Less(a, b);
}

bool Equal(const OpContext& op, const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a == b;
  return a.UpperBound() >= b.LowerBound() && b.UpperBound() >= a.LowerBound() &&
         op.shapes().Equal(a, b);
}

bool IsTrue(const OpContext& op, const Dim& a) { return !Equal(op, a, 0); }
Dim Magnitude(const OpContext& op, const Dim& a) { return Less(op, a, 0) ? -a : a; }

MaybeDim TruncatedQuotient(const OpContext& op, const Dim& a, const Dim& b) {
  if (!IsTrue(op, b)) return std::nullopt;
  const Dim quotient = Magnitude(op, a) / Magnitude(op, b);
  return Less(op, a, 0) == Less(op, b, 0) ? quotient : -quotient;
}

MaybeDim Remainder(const OpContext& op, const Dim& a, const Dim& b) {
  if (!IsTrue(op, b)) return std::nullopt;
  if (op.attributes().Int("fmod") == 0) return a % b;
  const Dim rest = Magnitude(op, a) % Magnitude(op, b);
  return Less(op, a, 0) ? -rest : rest;
}

MaybeDim Extreme(const OpContext& op, const Dims& x, bool least) {
  Dim result = x[0];
  for (const Dim& next : x) {
    if (IsModerate(result) && IsModerate(next)) {
      result = least ? Min(result, next) : Max(result, next);
    } else if (Less(op, next, result) == least) {
      result = next;
    }
  }
  return result;
}

// One element of the result, from one element of each input.
struct ElementRule {
  std::string_view op;
  bool arithmetic = false;  // Needs moderate inputs.
  MaybeDim (*apply)(const OpContext&, const Dims&) = nullptr;
};

using FoldedOp = const OpContext&;

constexpr ElementRule kElementRules[] = {
    {"Abs", true, [](FoldedOp op, const Dims& x) { return MaybeDim(Magnitude(op, x[0])); }},
    {"Add", true, [](FoldedOp, const Dims& x) { return MaybeDim(x[0] + x[1]); }},
    {"And", false, [](FoldedOp op, const Dims& x) { return MaybeDim(IsTrue(op, x[0] * x[1])); }},
    {"Cast", false, [](FoldedOp, const Dims& x) { return MaybeDim(x[0]); }},
    {"Div", true, [](FoldedOp op, const Dims& x) { return TruncatedQuotient(op, x[0], x[1]); }},
    {"Equal", false, [](FoldedOp op, const Dims& x) { return MaybeDim(Equal(op, x[0], x[1])); }},
    {"Greater", false, [](FoldedOp op, const Dims& x) { return MaybeDim(Less(op, x[1], x[0])); }},
    {"GreaterOrEqual", false,
     [](FoldedOp op, const Dims& x) { return MaybeDim(!Less(op, x[0], x[1])); }},
    {"Less", false, [](FoldedOp op, const Dims& x) { return MaybeDim(Less(op, x[0], x[1])); }},
    {"LessOrEqual", false,
     [](FoldedOp op, const Dims& x) { return MaybeDim(!Less(op, x[1], x[0])); }},
    {"Max", false, [](FoldedOp op, const Dims& x) { return Extreme(op, x, false); }},
    {"Min", false, [](FoldedOp op, const Dims& x) { return Extreme(op, x, true); }},
    {"Mod", true, [](FoldedOp op, const Dims& x) { return Remainder(op, x[0], x[1]); }},
    {"Mul", true, [](FoldedOp, const Dims& x) { return MaybeDim(x[0] * x[1]); }},
    {"Neg", true, [](FoldedOp, const Dims& x) { return MaybeDim(-x[0]); }},
    {"Not", false, [](FoldedOp op, const Dims& x) { return MaybeDim(!IsTrue(op, x[0])); }},
    {"Or", false, [](FoldedOp op, const Dims& x) { return MaybeDim(IsTrue(op, x[0] + x[1])); }},
    {"Sub", true, [](FoldedOp, const Dims& x) { return MaybeDim(x[0] - x[1]); }},
    {"Where", false,
     [](FoldedOp op, const Dims& x) { return MaybeDim(x[IsTrue(op, x[0]) ? 1 : 2]); }},
    {"Xor", false, [](FoldedOp op, const Dims& x) { return MaybeDim(!Equal(op, x[0], x[1])); }},
};

std::optional<Dims> FoldElements(const OpContext& op, const ElementRule& rule, const Shape& shape) {
  std::vector<Dims> inputs;
  for (int k = 0; k < op.input_count(); ++k) {
    std::optional<Dims> input = SmallInput(op, k);
    if (!input || (rule.arithmetic && !std::ranges::all_of(*input, IsModerate))) {
      return std::nullopt;
    }
    inputs.push_back(*std::move(input));
  }
  Dims result(ElementCount(shape).constant());
  for (int64_t flat = 0; flat < std::ssize(result); ++flat) {
    const std::vector<int64_t> position = PositionOf(flat, shape);
    Dims operands;
    for (int k = 0; k < op.input_count(); ++k) {
      operands.push_back(inputs[k][NumberOf(position, op.InputType(k).shape)]);
    }
    const MaybeDim element = rule.apply(op, operands);
    if (!element) return std::nullopt;
    result[flat] = *element;
  }
  return result;
}

// A ReduceProd or ReduceSum of a whole tensor.
std::optional<Dims> FoldTotal(const OpContext& op, const Shape& shape, bool product) {
  const std::optional<Dims> terms = SmallInput(op, 0);
  if (!terms || ElementCount(shape) != 1) return std::nullopt;
  Dim total = product ? 1 : 0;
  for (const Dim& term : *terms) {
    if (!IsModerate(total) || !IsModerate(term)) return std::nullopt;
    total = product ? total * term : total + term;
  }
  return Dims{total};
}

std::optional<Dims> FoldRange(OpContext& op, int64_t count) {
  const StatusOr<IntegerRange> range = ReadIntegerRange(op);
  if (!range.ok() || !IsModerate(range->start) || !IsModerate(range->step)) return std::nullopt;
  Dims result;
  for (int64_t k = 0; k < count; ++k) result.push_back(range->start + k * range->step);
  return result;
}

std::optional<Dims> FoldOutput(OpContext& op, const Shape& shape) {
  const std::string& name = op.node().op;
  const int64_t count = ElementCount(shape).constant();
  if (name == "Shape") return SelectedSizes(op);
  if (name == "Size") return Dims{ElementCount(op.InputType(0).shape)};
  if (name == "ferrite.Sizes") return *op.attributes().Find<Shape>("values");
  if (name == "ConstantOfShape") return Dims(count, RepeatedValue(op)->ToInts()[0]);
  if (name == "Range") return FoldRange(op, count);
  if (name == "ReduceProd") return FoldTotal(op, shape, true);
  if (name == "ReduceSum") return FoldTotal(op, shape, false);
  const ElementRule* rule = std::ranges::find(kElementRules, name, &ElementRule::op);
  if (rule == std::end(kElementRules)) return std::nullopt;
  return FoldElements(op, *rule, shape);
}

// `value` as an element of `dtype`, unless it would wrap.
MaybeDim Narrow(const OpContext& op, const Dim& value, DType dtype) {
  if (dtype == DType::kBool) return IsTrue(op, value);
  if (dtype == DType::kInt64) return value;
  const int bits = std::min(BitWidth(dtype) - IsSigned(dtype), 63);
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (63 - bits);
  const int64_t lowest = IsSigned(dtype) ? -highest - 1 : 0;
  if (Less(op, value, lowest) || Less(op, highest, value)) return std::nullopt;
  return value;
}

}  // namespace

std::optional<std::vector<Dims>> FoldDims(const Graph& graph, const Node& node,
                                          std::span<const TensorType> types, ShapeContext& shapes) {
  if (types.empty() || !std::ranges::all_of(types, [](const TensorType& type) {
        return SmallCount(type).has_value();
      })) {
    return std::nullopt;
  }
  Lowering op(graph, node, shapes);
  if (std::ranges::count(kMovements, node.op) > 0) return FoldMovement(op);
  if (!op.HasOutput(0)) return std::nullopt;
  std::optional<Dims> elements = FoldOutput(op, types[0].shape);
  if (!elements) return std::nullopt;
  for (Dim& element : *elements) {
    const MaybeDim narrowed = Narrow(op, element, types[0].dtype);
    if (!narrowed) return std::nullopt;
    element = *narrowed;
  }
  return std::vector<Dims>{*std::move(elements)};
}

}  // namespace ferrite::ops
