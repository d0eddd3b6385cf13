#include "core/passes/rewriter.h"

#include <algorithm>
#include <utility>

#include "core/ops/registry.h"

namespace ferrite::passes {

Status ApplyRule(Rule rule, Graph& graph, PassContext& context) {
  constexpr int kMaxSweeps = 8;
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    FERRITE_ASSIGN(const bool changed, Rewriter(graph, context).Sweep(rule));
    if (!changed) break;
  }
  return OkStatus();
}

StatusOr<bool> Rewriter::Sweep(Rule rule) && {
  bool changed = false;
  for (size_t k = 0; k < graph_.nodes.size(); ++k) {
    const Node& node = graph_.nodes[k];
    if (node.outputs.size() != 1 || !node.outputs[0].valid()) continue;
    current_ = NodeId(k);
    abandoned_ = false;
    const ValueId result = rule(*this, node);
    FERRITE_TRY(Within(Describe(node), status_));
    if (!result.valid() || abandoned_) continue;
    // Broadcasting may have given the original more axes than the rule saw.
    const TensorType& before = graph_[node.outputs[0]].type;
    const TensorType& after = graph_[result].type;
    if (before.dtype != after.dtype || !shapes().Equal(before.shape, after.shape)) continue;
    if (graph_[result].name.empty()) graph_[result].name = graph_[node.outputs[0]].name;
    patch_.Replace(node.outputs[0], result);
    changed = true;
  }
  if (changed) {
    std::move(patch_).Apply(graph_);
    RemoveUnused(graph_);
  }
  return changed;
}

std::optional<double> Rewriter::Scalar(ValueId value) const {
  if (!value.valid() || !graph_[value].is_constant()) return std::nullopt;
  const Tensor& tensor = graph_[value].constant;
  return tensor.element_count() == 1 ? std::optional(tensor.ToDoubles()[0]) : std::nullopt;
}

const Node* Rewriter::Producer(ValueId value) const {
  const NodeId id = uses_.producer(value);
  return id.valid() && graph_[id].outputs[0] == value ? &graph_[id] : nullptr;
}

const Node* Rewriter::Producer(ValueId value, std::string_view op) const {
  const Node* node = Producer(value);
  return node != nullptr && node->op == op ? node : nullptr;
}

const Node* Rewriter::PrivateProducer(ValueId value, std::string_view op) const {
  return SoleReader(value) != nullptr ? Producer(value, op) : nullptr;
}

const Node* Rewriter::SoleReader(ValueId value) const {
  const NodeId id = uses_.sole_consumer(value);
  return id.valid() ? &graph_[id] : nullptr;
}

std::vector<const Node*> Rewriter::EarlierReaders(ValueId value) const {
  constexpr ptrdiff_t kMostReaders = 64;
  const auto& consumers = uses_.consumers(value);
  const auto end = std::lower_bound(consumers.begin(), consumers.end(), current_);
  std::vector<const Node*> readers;
  for (auto id = end - std::min(end - consumers.begin(), kMostReaders); id != end; ++id) {
    if (readers.empty() || readers.back() != &graph_[*id]) readers.push_back(&graph_[*id]);
  }
  return readers;
}

size_t Rewriter::ReadCount(ValueId value) const {
  return uses_.consumers(value).size() + (uses_.is_output(value) ? 1 : 0);
}

ValueId Rewriter::Abandon() {
  abandoned_ = true;
  return graph_[current_].outputs[0];
}

ValueId Rewriter::Emit(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  return Add({std::move(op), std::move(inputs), {}, std::move(attributes)}, false);
}

ValueId Rewriter::EmitNative(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  return Add({std::move(op), std::move(inputs), {}, std::move(attributes)}, true);
}

ValueId Rewriter::Add(Node node, bool only_if_native) {
  if (abandoned_) return Abandon();
  const ValueId output = graph_.AddValue({});
  node.outputs = {output};
  node.name = graph_[current_].name;
  StatusOr<std::vector<TensorType>> types = ops::InferTypes(graph_, node, shapes());
  if (!types.ok()) return Abandon();
  graph_[output].type = std::move(types->front());
  if (only_if_native && !IsNative(node)) return Abandon();

  const auto is_known = [&](ValueId id) { return !id.valid() || graph_[id].is_constant(); };
  if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_known) ||
      !std::ranges::all_of(graph_[output].type.shape, &Dim::is_constant)) {
    patch_.Insert(current_, std::move(node));
    return output;
  }
  StatusOr<std::vector<Tensor>> results = context_.evaluate(graph_, node);
  status_.Update(results.status());
  if (!results.ok() || results->empty()) return Abandon();
  graph_[output].constant = std::move(results->front());
  return output;
}

ValueId Rewriter::Scalar(DType dtype, double value) {
  return Constant(Tensor::FromDoubles(dtype, {}, std::span(&value, 1)));
}

ValueId Rewriter::Sizes(const Shape& sizes) {
  const std::vector<int64_t> shape = {std::ssize(sizes)};
  if (std::ranges::all_of(sizes, &Dim::is_constant)) {
    std::vector<int64_t> numbers;
    for (const Dim& size : sizes) numbers.push_back(size.constant());
    return Constant(Tensor::FromInts(DType::kInt64, shape, numbers));
  }
  const ValueId value =
      Emit("ferrite.Sizes", {},
           {{"values", sizes}, {"shape", shape}, {"dtype", static_cast<int64_t>(DType::kInt64)}});
  if (!abandoned_) graph_[value].dims = sizes;
  return value;
}

ValueId Rewriter::Reshape(ValueId value, const Shape& shape) {
  const ValueId found = FindWithShape(value, shape);
  return found.valid() ? found
                       : Emit("Reshape", {value, Sizes(shape)}, {{"allowzero", int64_t{1}}});
}

ValueId Rewriter::ReshapedFrom(ValueId value) const {
  const Node* node = Producer(value);
  const bool reshapes = node != nullptr && (node->op == "Reshape" || node->op == "Flatten" ||
                                            node->op == "Squeeze" || node->op == "Unsqueeze");
  return reshapes ? node->inputs[0] : ValueId();
}

ValueId Rewriter::FindWithShape(ValueId value, const Shape& shape) const {
  constexpr int kLongestChain = 8;
  for (int k = 0; k < kLongestChain && value.valid(); ++k, value = ReshapedFrom(value)) {
    if (graph_[value].type.shape == shape) return value;
  }
  return ValueId();
}

}  // namespace ferrite::passes
