#include "core/passes/select_masked_updates.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string_view>

#include "core/graph/patch.h"
#include "core/graph/uses.h"

namespace ferrite::passes {
namespace {

// None of these can fail on an element that the mask would have left out.
constexpr std::string_view kElementWise[] = {
    "Abs",         "Acos",        "Acosh",    "Add",      "And",     "Asin",
    "Asinh",       "Atan",        "Atanh",    "Cast",     "Ceil",    "Celu",
    "Clip",        "Cos",         "Cosh",     "Div",      "Elu",     "Equal",
    "Erf",         "Exp",         "Floor",    "Gelu",     "Greater", "GreaterOrEqual",
    "HardSigmoid", "HardSwish",   "Identity", "IsInf",    "IsNaN",   "LeakyRelu",
    "Less",        "LessOrEqual", "Log",      "Max",      "Min",     "Mish",
    "Mod",         "Mul",         "Neg",      "Not",      "Or",      "Pow",
    "Reciprocal",  "Relu",        "Round",    "Selu",     "Sigmoid", "Sign",
    "Sin",         "Sinh",        "Softplus", "Softsign", "Sqrt",    "Sub",
    "Swish",       "Tan",         "Tanh",     "Where",    "Xor",
};

// How far back two masks are compared, for code that writes `x > 0` or `~mask` twice.
constexpr int kMaskDepth = 4;
// Only Max and Min can have more, and the comparison would take time for every path through them.
constexpr size_t kMaxComparedInputs = 3;
// Each update gets a copy of its nodes, which others may share. Together they read at most this
// many values.
constexpr size_t kMaxUpdateOperands = 1024;

bool IsElementWise(const Node& node) { return std::ranges::count(kElementWise, node.op) > 0; }

bool AreEqualScalars(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() && a.type() == b.type() && a.element_count() == 1 &&
         a.dtype() != DType::kString && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

// Copies nodes of one graph into another, in which the values that they do not make are inputs.
class Excerpt {
 public:
  Excerpt(const Graph& source, const std::vector<ValueId>& inputs) : source_(source) {
    for (const ValueId input : inputs) graph_.inputs.push_back(Add(input));
  }

  void Alias(ValueId value, ValueId same) { renamed_[value] = renamed_.at(same); }
  void Copy(Node node) {
    for (ValueId& input : node.inputs) input = input.valid() ? renamed_.at(input) : input;
    for (ValueId& output : node.outputs) output = Add(output);
    graph_.nodes.push_back(std::move(node));
  }
  std::shared_ptr<const Graph> Finish(ValueId output) && {
    graph_.outputs = {renamed_.at(output)};
    return std::make_shared<const Graph>(std::move(graph_));
  }

 private:
  ValueId Add(ValueId value) { return renamed_[value] = graph_.AddValue({source_[value].name}); }

  const Graph& source_;
  Graph graph_;
  std::map<ValueId, ValueId> renamed_;
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph), masks_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (const ValueId mask = MaskOfResult(node); mask.valid())
        masks_[node.outputs[0].index()] = mask;
    }
  }

  // The ferrite.MaskedUpdate that can stand in for `scatter`.
  std::optional<Node> Match(const Node& scatter) const {
    if (scatter.op != "ScatterND" || scatter.attributes.String("reduction", "none") != "none")
      return std::nullopt;
    const ValueId written = MaskOfPositions(scatter.input(1));
    if (!written.valid()) return std::nullopt;
    ValueId update = scatter.input(2), aligned = written, mask = written;
    const ValueId unflattened = FlattenedUpdate(update, scatter.input(1));
    if (unflattened.valid()) {
      update = unflattened;
      if (const Node* expand = Producer(written, "Expand")) mask = aligned = expand->input(0);
      for (int k = 0; k < kMaxRank && !AreSame(mask, MaskOf(update)); ++k) {
        if (const Node* step = Producer(mask, "Unsqueeze")) mask = step->input(0);
      }
    }
    if (!AreSame(mask, MaskOf(update))) return std::nullopt;
    std::optional<Node> node = Wrap(scatter, update, {scatter.input(0), mask, aligned, written});
    if (node) node->attributes.Set("flattened", int64_t{unflattened.valid()});
    return node;
  }

 private:
  const Node* Producer(ValueId value, std::string_view op = "") const {
    const NodeId id = value.valid() ? uses_.producer(value) : NodeId();
    return id.valid() && (op.empty() || graph_[id].op == op) ? &graph_[id] : nullptr;
  }

  bool Holds(ValueId value, int64_t number) const {
    if (!value.valid() || !graph_[value].is_constant()) return false;
    const Tensor& constant = graph_[value].constant;
    return IsInteger(constant.dtype()) && constant.element_count() == 1 &&
           constant.ToInts()[0] == number;
  }

  bool AreSame(ValueId a, ValueId b, int depth = kMaskDepth) const {
    if (!a.valid() || !b.valid()) return false;
    if (a == b || AreEqualScalars(graph_[a].constant, graph_[b].constant)) return true;
    const Node* first = Producer(a);
    const Node* second = Producer(b);
    if (depth == 0 || first == nullptr || second == nullptr || first->op != second->op ||
        !IsElementWise(*first) || first->inputs.size() > kMaxComparedInputs)
      return false;
    return first->attributes.entries().empty() && second->attributes.entries().empty() &&
           std::ranges::equal(first->inputs, second->inputs,
                              [&](ValueId p, ValueId q) { return AreSame(p, q, depth - 1); });
  }

  // The mask in Transpose(NonZero(mask)).
  ValueId MaskOfPositions(ValueId positions) const {
    const Node* transpose = Producer(positions, "Transpose");
    const std::vector<int64_t> swap = {1, 0};
    if (transpose == nullptr || transpose->attributes.Ints("perm", swap) != swap) return {};
    const Node* non_zero = Producer(transpose->input(0), "NonZero");
    return non_zero != nullptr ? non_zero->input(0) : ValueId();
  }

  // Valid when `value` is f(x[mask]).
  ValueId MaskOf(ValueId value) const { return value.valid() ? masks_[value.index()] : ValueId(); }

  ValueId MaskOfResult(const Node& node) const {
    if (node.op == "GatherND") {
      const bool is_plain =
          node.attributes.Int("batch_dims") == 0 && !MaskOf(node.input(0)).valid();
      return is_plain ? MaskOfPositions(node.input(1)) : ValueId();
    }
    if (!IsElementWise(node)) return {};
    if (node.op == "Clip" && (MaskOf(node.input(1)).valid() || MaskOf(node.input(2)).valid()))
      return {};
    ValueId common;
    for (const ValueId input : node.inputs) {
      if (!MaskOf(input).valid()) continue;
      if (common.valid() && !AreSame(common, MaskOf(input))) return {};
      common = MaskOf(input);
    }
    return common;
  }

  // The values in `values.reshape(-1)[:len(positions)]`, which is how masked_scatter is exported.
  ValueId FlattenedUpdate(ValueId update, ValueId positions) const {
    const Node* slice = Producer(update, "Slice");
    if (slice == nullptr || !Holds(slice->input(1), 0) || !Holds(slice->input(3), 0) ||
        (slice->input(4).valid() && !Holds(slice->input(4), 1)))
      return {};
    const Node* flatten = Producer(slice->input(0), "Reshape");
    const Node* end = Producer(slice->input(2), "Unsqueeze");
    const Node* count = end != nullptr ? Producer(end->input(0), "Gather") : nullptr;
    const Node* shape = count != nullptr ? Producer(count->input(0), "Shape") : nullptr;
    const bool matches = flatten != nullptr && Holds(flatten->input(1), -1) && shape != nullptr &&
                         Holds(count->input(1), 0) &&
                         (Holds(end->input(1), 0) || Holds(end->input(1), -1)) &&
                         shape->input(0) == positions && shape->attributes.entries().empty();
    return matches ? flatten->input(0) : ValueId();
  }

  // The nodes that make `result`, back to the values for which `is_inside` fails. None if they are
  // too many.
  template <typename Predicate>
  std::set<NodeId> Region(ValueId result, const Predicate& is_inside) const {
    std::set<NodeId> nodes;
    size_t operands = 0;
    for (std::vector<ValueId> pending = {result}; !pending.empty();) {
      const NodeId id = uses_.producer(pending.back());
      pending.pop_back();
      if (!id.valid() || !nodes.insert(id).second) continue;
      operands += graph_[id].inputs.size();
      if (operands > kMaxUpdateOperands) return {};
      for (size_t k = 0; k < graph_[id].inputs.size(); ++k) {
        if (graph_[id].inputs[k].valid() && is_inside(graph_[id], k))
          pending.push_back(graph_[id].inputs[k]);
      }
    }
    return nodes;
  }

  // `inputs` are the first four of the new node. The rest are what the replaced nodes read.
  std::optional<Node> Wrap(const Node& scatter, ValueId update, std::vector<ValueId> inputs) const {
    const auto in_formula = [&](const Node& node, size_t k) {
      return node.op != "GatherND" && MaskOf(node.inputs[k]).valid();
    };
    const std::set<NodeId> formula = Region(update, in_formula);
    const std::set<NodeId> whole = Region(scatter.outputs[0], [&](const Node& node, size_t k) {
      if (node.op == "ScatterND" || node.op == "GatherND") return k > 0;
      return IsElementWise(node) ? in_formula(node, k) : node.op != "NonZero";
    });
    if (whole.empty()) return std::nullopt;
    const auto position = [&](ValueId value) {
      const int64_t found = std::ranges::find(inputs, value) - inputs.begin();
      if (found == std::ssize(inputs)) inputs.push_back(value);
      return found;
    };
    std::vector<int64_t> gathered, shared;
    for (const NodeId id : whole) {
      const Node& node = graph_[id];
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        const ValueId input = node.inputs[k];
        if (!input.valid()) continue;
        if (formula.contains(id) && node.op == "GatherND" && k == 0) {
          gathered.push_back(position(input));
        } else if (formula.contains(id) && node.op != "GatherND" && !in_formula(node, k)) {
          shared.push_back(position(input));
        } else if (!whole.contains(uses_.producer(input))) {
          position(input);
        }
      }
    }

    Excerpt original(graph_, inputs), dense(graph_, inputs);
    for (const NodeId id : whole) original.Copy(graph_[id]);
    for (const NodeId id : formula) {
      if (graph_[id].op == "GatherND") {
        dense.Alias(graph_[id].outputs[0], graph_[id].input(0));
      } else {
        dense.Copy(graph_[id]);
      }
    }
    Node node = scatter;
    node.op = "ferrite.MaskedUpdate";
    node.attributes = {{"original", std::move(original).Finish(scatter.outputs[0])},
                       {"dense", std::move(dense).Finish(update)},
                       {"gathered", std::move(gathered)},
                       {"shared", std::move(shared)}};
    node.inputs = std::move(inputs);
    return node;
  }

  const Graph& graph_;
  const Uses uses_;
  std::vector<ValueId> masks_;  // By value.
};

}  // namespace

std::optional<Graph> SelectMaskedUpdates(const Graph& source) {
  if (std::ranges::count(source.nodes, "NonZero", &Node::op) == 0) return std::nullopt;
  const Matcher matcher(source);
  std::optional<Graph> result;
  for (size_t k = 0; k < source.nodes.size(); ++k) {
    std::optional<Node> update = matcher.Match(source.nodes[k]);
    if (!update) continue;
    if (!result) result = source;
    result->nodes[k] = *std::move(update);
  }
  if (result) RemoveUnused(*result);
  return result;
}

}  // namespace ferrite::passes
