#include "core/ops/expansion.h"

#include <utility>

#include "core/tensor/strings.h"

namespace ferrite::ops {

ValueId Expansion::Emit(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  return EmitMany(std::move(op), std::move(inputs), 1, std::move(attributes))[0];
}

std::vector<ValueId> Expansion::EmitMany(std::string op, std::vector<ValueId> inputs,
                                         int output_count, Attributes attributes) {
  std::vector<ValueId> outputs(output_count);
  for (ValueId& output : outputs) output = target_.AddValue({});
  emitted_.push_back({.op = std::move(op),
                      .inputs = std::move(inputs),
                      .outputs = outputs,
                      .attributes = std::move(attributes),
                      .name = node().name,
                      .source_op = node().source_op.empty() ? node().op : node().source_op,
                      .opset = node().opset});
  return outputs;
}

ValueId Expansion::Inline(const Graph& graph, std::span<const ValueId> inputs) {
  std::vector<ValueId> outer(graph.values.size());
  for (size_t k = 0; k < inputs.size(); ++k) outer[graph.inputs[k].index()] = inputs[k];
  const auto translated = [&](ValueId id) {
    if (!id.valid()) return id;
    ValueId& known = outer[id.index()];
    if (!known.valid()) {
      known = graph[id].is_constant() ? Constant(graph[id].constant) : target_.AddValue({});
    }
    return known;
  };
  for (const Node& inner : graph.nodes) {
    Node& copy = emitted_.emplace_back(inner);
    for (ValueId& id : copy.inputs) id = translated(id);
    for (ValueId& id : copy.outputs) id = translated(id);
  }
  return translated(graph.outputs[0]);
}

ValueId Expansion::Constant(Tensor tensor) { return target_.AddConstant(std::move(tensor)); }

ValueId Expansion::Scalar(DType dtype, double value) {
  // The type is often an input's, which only the nodes that use the scalar will check.
  if (dtype == DType::kString) return Constant(StringTensor({}, {absl::StrCat(value)}));
  return Constant(Tensor::FromDoubles(dtype, {}, std::span(&value, 1)));
}

ValueId Expansion::Ints(const std::vector<int64_t>& values) {
  return Constant(Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values));
}

ValueId Expansion::Sizes(const Shape& values) {
  std::vector<int64_t> constants;
  for (const Dim& value : values) {
    if (value.is_constant()) constants.push_back(value.constant());
  }
  if (constants.size() == values.size()) return Ints(constants);
  return Emit("ferrite.Sizes", {},
              {{"values", values},
               {"shape", std::vector<int64_t>{std::ssize(values)}},
               {"dtype", static_cast<int64_t>(DType::kInt64)}});
}

void Expansion::SetOutput(int k, ValueId value) {
  replacements_.resize(output_count());
  if (HasOutput(k)) replacements_[k] = value;
}

}  // namespace ferrite::ops
