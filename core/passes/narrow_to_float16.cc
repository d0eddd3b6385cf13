// Under precision=float16, gives the nodes that can bear it float16 operands and results. Casts
// join them to the rest of the graph, and nearly all fuse into their neighbours.

#include <algorithm>
#include <utility>

#include "core/base/hash.h"
#include "core/passes/float16_choice.h"
#include "core/passes/rewrites.h"
#include "core/tensor/weight.h"

namespace ferrite::passes {
namespace {

// A constant that is broadcast stays so.
StatusOr<Tensor> ToFloat16(const Tensor& constant) {
  FERRITE_ASSIGN(const Tensor floats, WithoutRepeats(constant));
  FERRITE_ASSIGN(const Tensor halves, Tensor::Allocate(DType::kFloat16, floats.shape()));
  const auto* first = static_cast<const float*>(floats.data());
  std::transform(first, first + floats.element_count(), static_cast<uint16_t*>(halves.data()),
                 FloatToFloat16);
  std::vector<int64_t> strides = halves.strides();
  for (int axis = 0; axis < constant.rank(); ++axis) {
    if (halves.shape()[axis] != constant.shape()[axis]) strides[axis] = 0;
  }
  return Tensor(DType::kFloat16, constant.shape(), strides, 0, AsWeight(halves).storage());
}

class Narrower {
 public:
  explicit Narrower(Graph& graph) : graph_(graph) {}

  // Appends `node`. Each float32 output keeps its id, as a cast of the narrowed one.
  Status Append(Node node, size_t narrowed_inputs) {
    for (size_t k = 0; k < std::min(narrowed_inputs, node.inputs.size()); ++k) {
      ValueId& input = node.inputs[k];
      if (!input.valid() || graph_[input].type.dtype != DType::kFloat32) continue;
      FERRITE_ASSIGN(input, Narrowed(input, node));
    }
    const std::vector<ValueId> outputs =
        narrowed_inputs > 0 ? node.outputs : std::vector<ValueId>();
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].valid()) node.outputs[k] = AddTwin(outputs[k]);
    }
    graph_.nodes.push_back(node);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].valid()) AppendCast(node.outputs[k], outputs[k], node);
    }
    return OkStatus();
  }

 private:
  ValueId AddTwin(ValueId value) {
    return twins_[value] =
               graph_.AddValue({graph_[value].name, {DType::kFloat16, graph_[value].type.shape}});
  }

  void AppendCast(ValueId from, ValueId to, const Node& cause) {
    const auto type = static_cast<int64_t>(graph_[to].type.dtype);
    graph_.nodes.push_back(
        {"Cast", {from}, {to}, {{"to", type}}, cause.name, cause.source_op, cause.opset});
  }

  StatusOr<ValueId> Narrowed(ValueId value, const Node& reader) {
    if (const auto found = twins_.find(value); found != twins_.end()) return found->second;
    const ValueId twin = AddTwin(value);
    if (graph_[value].is_constant()) {
      FERRITE_ASSIGN(graph_[twin].constant, ToFloat16(graph_[value].constant));
    } else {
      AppendCast(value, twin, reader);
    }
    return twin;
  }

  Graph& graph_;
  HashMap<ValueId, ValueId> twins_;  // The float16 form of a float32 value.
};

}  // namespace

Status NarrowToFloat16(Graph& graph, PassContext& context) {
  if (context.numerics.precision != Precision::kFloat16) return OkStatus();
  FERRITE_ASSIGN(const std::vector<size_t> chosen, ChooseFloat16Nodes(graph));
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Narrower narrower(graph);
  for (size_t k = 0; k < nodes.size(); ++k)
    FERRITE_TRY(narrower.Append(std::move(nodes[k]), chosen[k]));
  RemoveUnused(graph);
  return OkStatus();
}

}  // namespace ferrite::passes
