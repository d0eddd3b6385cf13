// Chooses the nodes of a float32 graph that can run in float16.
//
// No data is at hand, so each value gets an estimate of its magnitude, which is 1 for an input and
// infinite after any operator that is not listed here. Products are narrowed where the estimates
// fit. The other listed operators follow only on the way from one narrowed node to another, so what
// a model computes from its last products, such as the corners of boxes, stays in float32.

#include "core/passes/float16_choice.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include "core/graph/uses.h"

namespace ferrite::passes {
namespace {

constexpr double kAnyMagnitude = std::numeric_limits<double>::infinity();
constexpr double kLeastNormalHalf = 0x1p-14;
// Leaves room for data 16 times the estimate, and keeps out the mildest usual mask, which is -1e4.
constexpr double kLargestEstimate = 0x1p12;
// Of a sum whose terms may all have one sign, as in a Gram matrix.
constexpr int64_t kLongestSumOfActivations = 1024;
constexpr size_t kAllInputs = std::numeric_limits<size_t>::max();

enum class Role : uint8_t {
  kProduct,
  kAttention,
  kPointwise,    // Each result is about as large as the operands at its place.
  kAveraging,    // The same, for the operands in a window.
  kSquashing,    // Its results are within 1 of zero.
  kNormalising,  // Its results are as large as its parameters.
  kPeriodic,     // Like kSquashing, but never narrowed.
};

struct Narrowable {
  std::string_view op;
  Role role;
  size_t data_inputs = kAllInputs;  // The rest keep their type.
};

constexpr Narrowable kNarrowables[] = {
    {"Conv", Role::kProduct},
    {"ConvTranspose", Role::kProduct},
    {"MatMul", Role::kProduct},
    {"com.microsoft.MatMulNBits", Role::kProduct, 3},
    {"ferrite.ScaledAttention", Role::kAttention, 3},
    {"Resize", Role::kAveraging, 1},
    {"Cos", Role::kPeriodic},
    {"Sin", Role::kPeriodic},
};
constexpr std::string_view kPointwiseOperators[] = {
    "Abs",      "Add",          "Clip",      "Concat",  "DepthToSpace", "Div",
    "Elu",      "Expand",       "Flatten",   "Gather",  "Gelu",         "HardSwish",
    "Identity", "LeakyRelu",    "Max",       "Min",     "Mish",         "Mul",
    "Neg",      "PRelu",        "Pad",       "Relu",    "Reshape",      "RotaryEmbedding",
    "Slice",    "SpaceToDepth", "Split",     "Squeeze", "Sub",          "Swish",
    "Tile",     "Transpose",    "Unsqueeze", "Where"};
constexpr std::string_view kAveragingOperators[] = {
    "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean"};
constexpr std::string_view kSquashingOperators[] = {"Erf", "HardSigmoid", "Sigmoid", "Softmax",
                                                    "Tanh"};
constexpr std::string_view kNormalisingOperators[] = {"GroupNormalization", "InstanceNormalization",
                                                      "LayerNormalization", "RMSNormalization"};

// These turn the rounding of their operands into a large error: of all, or of all but the first.
constexpr std::string_view kMagnifyingOperators[] = {
    "Ceil",  "Cos",        "CumSum", "Exp", "Floor", "Log", "Mod", "NonMaxSuppression",
    "Range", "Reciprocal", "Round",  "Sin", "Tan"};
constexpr std::string_view kMagnifyingLaterInputs[] = {"Div", "GridSample", "Pow", "RoiAlign"};

// What lies between a tensor and its length or its deviation, when a model spells that out.
constexpr std::string_view kStatisticOperators[] = {
    "Add",        "Clip",      "Expand",          "Max",
    "Mul",        "Pow",       "Reciprocal",      "ReduceL2",
    "ReduceMean", "ReduceSum", "ReduceSumSquare", "Reshape",
    "Sqrt",       "Sub",       "Unsqueeze"};

bool IsAmong(const Node& node, std::span<const std::string_view> operators) {
  return std::ranges::count(operators, node.op) != 0;
}

std::optional<Narrowable> FindNarrowable(const Node& node) {
  if (IsAmong(node, kPointwiseOperators)) return Narrowable{node.op, Role::kPointwise};
  if (IsAmong(node, kAveragingOperators)) return Narrowable{node.op, Role::kAveraging};
  if (IsAmong(node, kSquashingOperators)) return Narrowable{node.op, Role::kSquashing};
  if (IsAmong(node, kNormalisingOperators)) return Narrowable{node.op, Role::kNormalising};
  const auto* found = std::ranges::find(kNarrowables, node.op, &Narrowable::op);
  return found == std::end(kNarrowables) ? std::nullopt : std::optional(*found);
}

bool FitsHalf(double magnitude) {
  return magnitude == 0 || (magnitude >= kLeastNormalHalf && magnitude <= kLargestEstimate);
}

// Of the absolute values of a constant's elements.
struct Spread {
  // Weights always have a few elements that vanish, which matters only if most do.
  double Magnitude() const { return mean < kLeastNormalHalf ? mean : largest; }

  double least = kAnyMagnitude;
  double largest = 0;
  double mean = 0;  // Of those that are not zero.
  double density = 0;
};

StatusOr<Spread> SpreadOf(const Tensor& constant) {
  FERRITE_ASSIGN(const Tensor dense, WithoutRepeats(constant));
  const std::span elements(static_cast<const float*>(dense.data()), dense.element_count());
  Spread spread;
  double count = 0;
  for (const float element : elements) {
    const double size = std::isnan(element) ? kAnyMagnitude : std::abs(element);
    spread.least = std::min(spread.least, size);
    spread.largest = std::max(spread.largest, size);
    spread.mean += size;
    count += size != 0 ? 1 : 0;
  }
  if (count == 0) return spread;
  spread.mean /= count;
  spread.density = count / static_cast<double>(elements.size());
  return spread;
}

enum class Provenance : uint8_t {
  kNarrowed,  // From a node that can be narrowed.
  kKnown,     // In float32, with an estimate that follows from the graph.
  kAssumed,   // From an input, which may be a mask. Only a product may read it as float16.
};

struct Estimate {
  double magnitude = kAnyMagnitude;
  Provenance provenance = Provenance::kKnown;
  std::optional<Spread> spread = std::nullopt;  // Of a constant.
};

class Float16Chooser {
 public:
  explicit Float16Chooser(const Graph& graph)
      : graph_(graph),
        uses_(graph),
        estimates_(graph.values.size()),
        magnified_(graph.values.size()),
        chosen_(graph.nodes.size()) {}

  StatusOr<std::vector<size_t>> Run() && {
    for (const ValueId input : graph_.inputs) estimates_[input.index()] = {1, Provenance::kAssumed};
    for (const Node& node : graph_.nodes) FERRITE_TRY(MeasureConstants(node));
    for (size_t k = chosen_.size(); k-- > 0;) MarkMagnified(graph_.nodes[k]);
    for (size_t k = 0; k < chosen_.size(); ++k) Propose(k);
    for (size_t k = chosen_.size(); k-- > 0;) {
      if (chosen_[k] != 0 && !IsWorthNarrowing(graph_.nodes[k])) chosen_[k] = 0;
    }
    return std::move(chosen_);
  }

 private:
  bool IsReal(ValueId id) const { return id.valid() && graph_[id].type.dtype == DType::kFloat32; }
  const Estimate& Of(ValueId id) const { return estimates_[id.index()]; }

  Status MeasureConstants(const Node& node) {
    if (!FindNarrowable(node)) return OkStatus();
    for (const ValueId id : node.inputs) {
      if (!IsReal(id) || !graph_[id].is_constant() || Of(id).spread) continue;
      FERRITE_ASSIGN(const Spread spread, SpreadOf(graph_[id].constant));
      estimates_[id.index()] = {spread.Magnitude(), Provenance::kKnown, spread};
    }
    return OkStatus();
  }

  // The most that a Mul or a Div multiplies by on account of input `k`.
  double Gain(const Node& node, size_t k) const {
    const Estimate& operand = Of(node.inputs[k]);
    if (node.op == "Mul" || k == 0) return operand.magnitude;
    return operand.spread ? 1 / operand.spread->least : kAnyMagnitude;
  }

  // Follows the values whose rounding would be magnified back to the products that make them.
  void MarkMagnified(const Node& node) {
    const auto is_magnified = [&](ValueId id) { return id.valid() && magnified_[id.index()]; };
    bool all =
        IsAmong(node, kMagnifyingOperators) ||
        (IsAmong(node, kPointwiseOperators) && std::ranges::any_of(node.outputs, is_magnified));
    if (node.op == "Cast")
      all = node.outputs[0].valid() && IsInteger(graph_[node.outputs[0]].type.dtype);
    for (size_t k = 0; (node.op == "Mul" || node.op == "Div") && k < 2; ++k)
      all = all || (Of(node.inputs[k]).spread && Gain(node, k) > kLargestEstimate);
    if (!all && !IsAmong(node, kMagnifyingLaterInputs)) return;
    for (size_t k = all ? 0 : 1; k < node.inputs.size(); ++k) {
      if (IsReal(node.inputs[k])) magnified_[node.inputs[k].index()] = true;
    }
  }

  // Whether a Mul or a Div scales a tensor by the inverse root of a reduction of that tensor.
  bool IsSpelledOutNormalisation(const Node& node) const {
    constexpr int kLongestStatistic = 12;
    for (const int side : {0, 1}) {
      bool inverts = node.op == "Div" && side == 0, roots = false, reduces = false;
      ValueId value = node.inputs[1 - side];
      for (int k = 0; k < kLongestStatistic && uses_.producer(value).valid(); ++k) {
        const Node& step = graph_[uses_.producer(value)];
        if (!IsAmong(step, kStatisticOperators)) break;
        inverts = inverts != (step.op == "Reciprocal");
        roots = roots || step.op == "Sqrt" || step.op == "ReduceL2";
        reduces = reduces || step.op.starts_with("Reduce");
        value = step.input(graph_[step.inputs[0]].is_constant() ? 1 : 0);
        if (value == node.inputs[side] && inverts && roots && reduces) return true;
      }
    }
    return false;
  }

  Estimate OfCast(const Node& node) const {
    const DType from = graph_[node.inputs[0]].type.dtype;
    if (from == DType::kBool) return {1};
    if (IsFloat(from)) return {1, Provenance::kAssumed};
    return ByteSize(from) == 1 ? Estimate{255} : Estimate{};
  }

  // The terms in each of a product's sums.
  Dim DepthOf(const Node& node) const {
    if (!node.op.starts_with("Conv")) return graph_[node.inputs[0]].type.shape.back();
    Shape filter = graph_[node.inputs[1]].type.shape;
    filter[node.op == "Conv" ? 0 : 1] = 1;
    return ElementCount(filter) / (node.op == "Conv" ? 1 : node.attributes.Int("group", 1));
  }

  // A product starts the estimate afresh from its weights. Carried through many layers, it would
  // say nothing.
  Estimate OfProduct(const Node& node, std::span<const ValueId> operands) const {
    if (operands.size() != 2) return {};
    const bool weights_first = Of(operands[0]).spread.has_value();
    const Estimate& data = Of(operands[weights_first ? 1 : 0]);
    const Estimate& weights = Of(operands[weights_first ? 0 : 1]);
    if (!FitsHalf(data.magnitude) || !FitsHalf(weights.magnitude)) return {};
    const Dim depth = DepthOf(node);
    if (!weights.spread) {
      const NodeId source = uses_.producer(operands[0]);
      const bool averages = source.valid() && graph_[source].op == "Softmax";
      const bool is_short = depth.is_constant() && depth.constant() <= kLongestSumOfActivations;
      if (!(averages || is_short) || !FitsHalf(data.magnitude * weights.magnitude)) return {};
      return {std::max(data.magnitude, weights.magnitude), Provenance::kNarrowed};
    }
    if (!depth.is_constant()) return {};
    const double terms = static_cast<double>(depth.constant()) * weights.spread->density;
    const double gain = weights.spread->mean * std::sqrt(terms);
    // The first is for terms of one sign.
    if (!FitsHalf(weights.spread->mean * terms) || !FitsHalf(data.magnitude * gain)) return {};
    return {gain, Provenance::kNarrowed};
  }

  // Narrowing keys and values that are held in float32, as a cache is, would only add a copy.
  Estimate OfAttention(std::span<const ValueId> operands) const {
    Estimate result = {Of(operands.back()).magnitude, Of(operands.back()).provenance};
    const auto fits = [&](ValueId id) { return FitsHalf(Of(id).magnitude); };
    if (result.provenance == Provenance::kNarrowed && !std::ranges::all_of(operands, fits))
      result.provenance = Provenance::kKnown;
    return result;
  }

  double MagnitudeOf(const Node& node, Role role, std::span<const ValueId> operands) const {
    const auto largest = [&](std::span<const ValueId> ids) {
      double magnitude = 0;
      for (const ValueId id : ids) magnitude = std::max(magnitude, Of(id).magnitude);
      return magnitude;
    };
    if (role == Role::kSquashing || role == Role::kPeriodic) return 1;
    if (role == Role::kNormalising) return largest(operands.subspan(1));
    if (node.op == "Clip" && operands.size() == 3) {
      const double bound = largest(operands.subspan(1));
      if (FitsHalf(bound)) return std::min(Of(operands[0]).magnitude, bound);
    }
    if (node.op != "Mul" && node.op != "Div") return largest(operands);
    if (IsSpelledOutNormalisation(node)) return 1;
    const double product = Gain(node, 0) * Gain(node, 1);
    return operands[0] == operands[1] || std::isnan(product) ? kAnyMagnitude : product;
  }

  Estimate OfFollower(const Node& node, Role role, std::span<const ValueId> operands) const {
    const auto any_is = [&](Provenance provenance) {
      return std::ranges::any_of(operands,
                                 [&](ValueId id) { return Of(id).provenance == provenance; });
    };
    Estimate result = {MagnitudeOf(node, role, operands)};
    if (any_is(Provenance::kAssumed)) {
      if (role == Role::kPointwise || role == Role::kAveraging)
        result.provenance = Provenance::kAssumed;
      return result;
    }
    const auto fits = [&](ValueId id) { return FitsHalf(Of(id).magnitude); };
    if (role != Role::kPeriodic && any_is(Provenance::kNarrowed) && FitsHalf(result.magnitude) &&
        std::ranges::all_of(operands, fits)) {
      result.provenance = Provenance::kNarrowed;
    }
    return result;
  }

  // Estimates a node's outputs, and chooses it if its operands allow.
  void Propose(size_t number) {
    const Node& node = graph_.nodes[number];
    if (node.outputs.empty() || !IsReal(node.outputs[0])) return;
    if (node.op == "Cast") estimates_[node.outputs[0].index()] = OfCast(node);
    const std::optional<Narrowable> entry = FindNarrowable(node);
    // The later outputs of others are statistics or indices.
    const bool has_one_output = std::ranges::count_if(node.outputs, &ValueId::valid) == 1;
    if (!entry || !(has_one_output || node.op == "Split")) return;
    std::vector<ValueId> operands;
    for (size_t k = 0; k < std::min(entry->data_inputs, node.inputs.size()); ++k) {
      if (IsReal(node.inputs[k])) operands.push_back(node.inputs[k]);
    }
    if (operands.empty()) return;

    Estimate result = entry->role == Role::kProduct     ? OfProduct(node, operands)
                      : entry->role == Role::kAttention ? OfAttention(operands)
                                                        : OfFollower(node, entry->role, operands);
    if (result.provenance == Provenance::kNarrowed && magnified_[node.outputs[0].index()])
      result.provenance = Provenance::kKnown;
    if (result.provenance == Provenance::kNarrowed) chosen_[number] = entry->data_inputs;
    for (const ValueId id : node.outputs) {
      if (id.valid()) estimates_[id.index()] = result;
    }
  }

  // Whether it is a product, or all that read its results want them as float16.
  bool IsWorthNarrowing(const Node& node) const {
    const Role role = FindNarrowable(node)->role;
    if (role == Role::kProduct || role == Role::kAttention) return true;
    for (const ValueId id : node.outputs) {
      if (!id.valid()) continue;
      if (uses_.is_output(id)) return false;
      for (const NodeId reader : uses_.consumers(id)) {
        const std::vector<ValueId>& inputs = graph_[reader].inputs;
        for (size_t k = chosen_[reader.index()]; k < inputs.size(); ++k) {
          if (inputs[k] == id) return false;
        }
      }
    }
    return true;
  }

  const Graph& graph_;
  const Uses uses_;
  std::vector<Estimate> estimates_;  // By value.
  std::vector<bool> magnified_;      // By value.
  std::vector<size_t> chosen_;       // By node.
};

}  // namespace

StatusOr<std::vector<size_t>> ChooseFloat16Nodes(const Graph& graph) {
  return Float16Chooser(graph).Run();
}

StatusOr<Tensor> WithoutRepeats(const Tensor& constant) {
  std::vector<int64_t> shape = constant.shape();
  for (int axis = 0; axis < constant.rank(); ++axis) {
    if (constant.strides()[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return Tensor(constant.dtype(), shape, constant.strides(), constant.offset(), constant.storage())
      .Dense();
}

}  // namespace ferrite::passes
