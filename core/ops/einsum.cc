// Einsum, as a chain of matrix products.

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/ops/lowering.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

// One character for each axis. The axes of an ellipsis count down to 1, and so sort before letters.
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";
// With more operands than this, they are multiplied in the order written.
constexpr size_t kMostOrdered = 16;
// Planning takes time in proportion to the square of their number.
constexpr int kMostFactors = 1024;

bool Holds(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Each of `labels` that is, or is not, among `others`, once.
Labels LabelsAmong(const Labels& labels, const Labels& others, bool among) {
  Labels kept;
  for (const char label : labels) {
    if (Holds(others, label) == among && !Holds(kept, label)) kept += label;
  }
  return kept;
}

Labels Common(const Labels& labels, const Labels& others) {
  return LabelsAmong(labels, others, true);
}
Labels Without(const Labels& labels, const Labels& others) {
  return LabelsAmong(labels, others, false);
}

std::vector<int64_t> Positions(const Labels& wanted, const Labels& within) {
  std::vector<int64_t> positions;
  for (const char label : wanted) positions.push_back(static_cast<int64_t>(within.find(label)));
  return positions;
}

// An ellipsis in `term` stands for `hidden` axes.
StatusOr<Labels> ReadTerm(const std::string& term, int64_t hidden) {
  const std::pair<std::string, std::string> sides =
      absl::StrSplit(term, absl::MaxSplits(kEllipsis, 1));
  if (!std::ranges::all_of(sides.first + sides.second, absl::ascii_isalpha)) {
    return Invalid("the term '", term, "' may hold only letters and one ellipsis");
  }
  Labels labels = sides.first;
  for (int64_t k = hidden; k > 0 && sides.first != term; --k) labels += static_cast<char>(k);
  return labels + sides.second;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

StatusOr<Equation> ReadEquation(const OpContext& op) {
  std::string text = op.attributes().String("equation");
  std::erase_if(text, absl::ascii_isspace);
  const std::pair<std::string, std::string> sides = absl::StrSplit(text, absl::MaxSplits("->", 1));
  const std::vector<std::string> terms = absl::StrSplit(sides.first, ',');
  if (std::ssize(terms) != op.input_count()) {
    return Invalid("the equation '", text, "' has ", terms.size(), " terms, but there are ",
                   op.input_count(), " inputs");
  }
  Equation equation;
  Labels all;
  int64_t most_hidden = 0;
  for (int k = 0; k < op.input_count(); ++k) {
    const TensorType& type = op.InputType(k);
    const int64_t hidden = type.rank() - std::ranges::count_if(terms[k], absl::ascii_isalpha);
    FERRITE_ASSIGN(const Labels labels, ReadTerm(terms[k], hidden));
    if (std::ssize(labels) != type.rank()) {
      return Invalid("the term '", terms[k], "' does not fit shape ",
                     op.shapes().Describe(type.shape));
    }
    most_hidden = std::max(most_hidden, hidden);
    equation.inputs.push_back(labels);
    all += labels;
  }
  std::string result = sides.second;
  if (sides.first == text) {
    std::ranges::sort(all);
    result = kEllipsis;
    for (const char label : Common(all, all)) {
      if (absl::ascii_isalpha(label) && std::ranges::count(all, label) == 1) result += label;
    }
  }
  FERRITE_ASSIGN(equation.output, ReadTerm(result, most_hidden));
  if (Common(equation.output, all) != equation.output) {
    return Invalid("each letter of the result '", result, "' must occur once, and in an input");
  }
  return equation;
}

class Contraction {
 public:
  Contraction(Expansion& op, Equation equation) : op_(op), equation_(std::move(equation)) {}

  StatusOr<ValueId> Emit() {
    FERRITE_TRY(ReadSizes());
    for (int k = 0; k < op_.input_count(); ++k) factors_.push_back(InputFactor(k));
    for (size_t k = 0; k < factors_.size(); ++k) SumAway(factors_[k], NeededBeyond(k, k));
    while (factors_.size() > 1) {
      const auto [first, second] = CheapestPair();
      factors_[first] = Product(factors_[first], factors_[second], NeededBeyond(first, second));
      factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(second));
    }
    return Arranged(factors_[0], equation_.output);
  }

 private:
  struct Factor {
    ValueId value;
    Labels labels;  // Without repeats.
  };

  Status ReadSizes() {
    ShapeContext& shapes = op_.shapes();
    for (int k = 0; k < op_.input_count(); ++k) {
      FERRITE_TRY(RequireSameType(op_, {0, k}));
      const Shape& shape = op_.InputType(k).shape;
      const Labels& labels = equation_.inputs[k];
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        Dim& size = sizes_.try_emplace(labels[axis], shape[axis]).first->second;
        const bool repeats = labels.find(labels[axis]) != axis;
        const Dim& earlier = repeats ? shape[labels.find(labels[axis])] : size;
        if (shapes.Equal(earlier, shape[axis]) || (!repeats && shapes.Equal(shape[axis], 1))) {
          continue;
        }
        if (repeats || !shapes.Equal(size, 1)) {
          return Invalid("axis ", axis, " of input ", k, " has size ", shapes.Sample(shape[axis]),
                         ", but an earlier one with its label has ", shapes.Sample(earlier));
        }
        size = shape[axis];
      }
    }
    return OkStatus();
  }

  // Without the axes that are broadcast, and with repeated ones as a diagonal.
  Factor InputFactor(int k) {
    const Shape shape = op_.InputType(k).shape;
    Factor factor = {op_.Input(k), ""};
    std::vector<int64_t> broadcast;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const char label = equation_.inputs[k][axis];
      if (op_.shapes().Equal(shape[axis], sizes_[label])) {
        factor.labels += label;
      } else {
        broadcast.push_back(axis);
      }
    }
    if (!broadcast.empty()) factor.value = op_.Emit("Squeeze", {factor.value, op_.Ints(broadcast)});
    const Labels distinct = Without(factor.labels, "");
    if (distinct == factor.labels) return factor;
    return {op_.Emit("ferrite.Diagonal", {factor.value},
                     {{"sources", Positions(factor.labels, distinct)}}),
            distinct};
  }

  // The labels of the result, and of every factor but these two.
  Labels NeededBeyond(size_t first, size_t second) const {
    Labels needed = equation_.output;
    for (size_t k = 0; k < factors_.size(); ++k) {
      if (k != first && k != second) needed += factors_[k].labels;
    }
    return needed;
  }

  void SumAway(Factor& factor, const Labels& needed) {
    const std::vector<int64_t> axes = Positions(Without(factor.labels, needed), factor.labels);
    if (axes.empty()) return;
    factor = {op_.Emit("ReduceSum", {factor.value, op_.Ints(axes)}, {{"keepdims", int64_t{0}}}),
              Common(factor.labels, needed)};
  }

  // The two factors whose product takes the fewest multiplications.
  std::pair<size_t, size_t> CheapestPair() const {
    std::pair<size_t, size_t> cheapest = {0, 1};
    if (factors_.size() > kMostOrdered) return cheapest;
    double least = std::numeric_limits<double>::infinity();
    for (size_t second = 1; second < factors_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        double work = 1;
        for (const Dim& size :
             ShapeOf(Without(factors_[first].labels + factors_[second].labels, ""))) {
          work *= static_cast<double>(op_.shapes().Sample(size));
        }
        if (work < least) cheapest = {first, second};
        least = std::min(least, work);
      }
    }
    return cheapest;
  }

  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  ValueId Arranged(const Factor& factor, const Labels& labels) {
    if (labels == factor.labels) return factor.value;
    return Permuted(op_, factor.value, Positions(labels, factor.labels));
  }

  // As a stack of matrices.
  ValueId Stacked(const Factor& factor, const Labels& batch, const Labels& rows,
                  const Labels& columns) {
    Shape shape = ShapeOf(batch);
    shape.insert(shape.end(), {ElementCount(ShapeOf(rows)), ElementCount(ShapeOf(columns))});
    return Reshaped(op_, Arranged(factor, batch + rows + columns), shape);
  }

  // With an axis of size 1 for each of `labels` that it lacks.
  ValueId Aligned(const Factor& factor, const Labels& labels) {
    const ValueId value = Arranged(factor, Common(labels, factor.labels));
    const std::vector<int64_t> missing = Positions(Without(labels, factor.labels), labels);
    return missing.empty() ? value : op_.Emit("Unsqueeze", {value, op_.Ints(missing)});
  }

  Factor Product(const Factor& a, const Factor& b, const Labels& needed) {
    const Labels shared = Common(a.labels, b.labels);
    const Labels batch = Common(shared, needed), inner = Without(shared, needed);
    const Labels rows = Without(a.labels, shared), columns = Without(b.labels, shared);
    const Labels labels = batch + rows + columns;
    if (inner.empty()) return {op_.Emit("Mul", {Aligned(a, labels), Aligned(b, labels)}), labels};
    const ValueId product =
        op_.Emit("MatMul", {Stacked(a, batch, rows, inner), Stacked(b, batch, inner, columns)});
    return {Reshaped(op_, product, ShapeOf(labels)), labels};
  }

  Expansion& op_;
  Equation equation_;
  std::map<char, Dim> sizes_;
  std::vector<Factor> factors_;
};

Status ExpandEinsum(Expansion& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  if (op.input_count() > kMostFactors) {
    return Exhausted("it has ", op.input_count(), " inputs, above the limit of ", kMostFactors);
  }
  FERRITE_ASSIGN(Equation equation, ReadEquation(op));
  FERRITE_ASSIGN(const ValueId result, Contraction(op, std::move(equation)).Emit());
  op.SetOutput(0, result);
  return OkStatus();
}

// ferrite.Diagonal(X): axis k of X follows axis `sources[k]` of the result.
Status LowerDiagonal(Lowering& op) {
  const Operand x = op.Input(0);
  const std::vector<int64_t> sources = op.attributes().Ints("sources");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (sources[axis] == std::ssize(shape)) shape.push_back(x.size(axis));
  }
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index at = i.At({});
    for (const int64_t source : sources) at.push_back(i[source]);
    return x[at];
  });
}

constexpr Operator kEinsumOperators[] = {
    {"Einsum", nullptr, ExpandEinsum},
    {"ferrite.Diagonal", LowerDiagonal},
};

}  // namespace

std::span<const Operator> EinsumOperators() { return kEinsumOperators; }

}  // namespace ferrite::ops
