#include "core/plan/verify_model.h"

#include <algorithm>

#include "core/ops/operand_forms.h"

namespace ferrite::plan {
namespace {

Status VerifyGraph(const Graph& graph) {
  std::vector<bool> defined;
  for (const ValueInfo& value : graph.values) defined.push_back(value.is_constant());
  const auto define = [&](ValueId id) {
    if (id.index() >= defined.size() || defined[id.index()]) return false;
    defined[id.index()] = true;
    return true;
  };
  const auto exists = [&](ValueId id) {
    return id.index() < defined.size() && defined[id.index()];
  };
  if (!std::ranges::all_of(graph.inputs, define)) return Invalid("an input is not a new value");
  for (const Node& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs, [&](ValueId id) { return !id.valid() || exists(id); }) ||
        !std::ranges::all_of(node.outputs, [&](ValueId id) { return !id.valid() || define(id); })) {
      return Invalid(Describe(node), " reads a value too early, or defines one again");
    }
    if (const Status status = ops::CheckForm(node); !status.ok()) {
      return Within(Describe(node), status);
    }
  }
  return std::ranges::all_of(graph.outputs, exists) ? OkStatus()
                                                    : Invalid("an output is undefined");
}

bool IsWellFormed(const Port& port) {
  if (port.kind == ValueKind::kTensor) return port.element == nullptr;
  return port.kind > ValueKind::kTensor && port.kind <= ValueKind::kOptional &&
         port.element != nullptr && MayHold(port.kind, port.element->kind) &&
         IsWellFormed(*port.element);
}

Status VerifyPorts(const Model& model) {
  const Graph& graph = *model.graph;
  const auto is_constant = [&](ValueId id) {
    return id.index() < graph.values.size() && graph[id].is_constant();
  };
  if (model.inputs.size() != graph.inputs.size() || model.outputs.size() != graph.outputs.size() ||
      model.initializers.size() != model.initializer_values.size() ||
      !std::ranges::all_of(model.initializer_values, is_constant)) {
    return Invalid("its inputs and outputs are not those of its graph");
  }
  for (const std::vector<Port>* ports : {&model.inputs, &model.outputs, &model.initializers}) {
    if (!std::ranges::all_of(*ports, IsWellFormed)) return Invalid("a port has no valid type");
  }
  for (const Port& input : model.inputs) FERRITE_TRY(CheckComplete(input));
  return OkStatus();
}

}  // namespace

Status VerifyModel(const Model& model, const Numbered<const Graph>& graphs) {
  int64_t nodes = 0;
  for (const std::shared_ptr<const Graph>& graph : graphs.all()) {
    nodes += std::ssize(graph->nodes);
    if (nodes > kMaxNodes) return Exhausted("its graphs pass the limit of ", kMaxNodes, " nodes");
    FERRITE_TRY(VerifyGraph(*graph));
  }
  return VerifyPorts(model);
}

}  // namespace ferrite::plan
