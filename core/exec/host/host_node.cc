#include "core/exec/host/host_node.h"

#include <algorithm>

#include "core/exec/executable.h"

namespace ferrite::exec {
namespace {

struct Family {
  std::span<const HostOperator> (*operators)();
  std::string_view reason;
};

constexpr Family kFamilies[] = {
    {ControlOperators, "control flow; its graphs are compiled when they first run"},
    {ContainerOperators, "a container; its tensors stay with their providers"},
    {MapOperators, "a map"},
    {TextOperators, "strings"},
    {ImageOperators, "image decoding"},
    {ApplicationOperators, "a custom operator"},
};

struct Definition {
  StatusOr<HostFunction> (*prepare)(const HostSite&);
  std::string_view reason;
};

Definition DefinitionOf(const Node& node) {
  for (const Family& family : kFamilies) {
    const std::span<const HostOperator> operators = family.operators();
    const auto found = std::ranges::find(operators, node.op, &HostOperator::name);
    if (found != operators.end()) return {found->prepare, family.reason};
  }
  return {PrepareOnCodes, "strings; a provider runs it on their codes"};
}

}  // namespace

std::shared_ptr<Executable> HostSite::Nest(std::shared_ptr<const Graph> source,
                                           std::vector<passes::InputPolicy> input_policies,
                                           std::optional<size_t> loop_states) const {
  return nested.emplace_back(std::make_shared<Executable>(
      std::move(source), std::move(input_policies), resources, loop_states));
}

StatusOr<HostFunction> PrepareHostNode(const HostSite& site) {
  StatusOr<HostFunction> prepared = DefinitionOf(site.node).prepare(site);
  if (!prepared.ok()) return Within(Describe(site.node), prepared.status());
  return [run = *std::move(prepared), where = Describe(site.node)](
             Values inputs, const RunControl& control) -> StatusOr<Values> {
    StatusOr<Values> outputs = run(std::move(inputs), control);
    if (!outputs.ok()) return Within(where, outputs.status());
    return outputs;
  };
}

std::string_view ReasonForHost(const Node& node) { return DefinitionOf(node).reason; }

StatusOr<Tensor> TensorInput(const Values& inputs, size_t k) {
  if (const Tensor* tensor = inputs[k].tensor()) return *tensor;
  return Invalid("input ", k, " must be a tensor, and is ", Describe(inputs[k]));
}

StatusOr<Sequence> SequenceInput(const Values& inputs, size_t k) {
  if (const Sequence* sequence = inputs[k].sequence()) return *sequence;
  return Invalid("input ", k, " must be a sequence, and is ", Describe(inputs[k]));
}

StatusOr<Tensor> HostInput(const Values& inputs, size_t k, DType dtype) {
  const Tensor* tensor = inputs[k].tensor();
  if (tensor != nullptr && tensor->dtype() == dtype) return OnHost(*tensor);
  return Invalid("input ", k, " must be a ", Name(dtype), " tensor, and is ", Describe(inputs[k]));
}

StatusOr<int64_t> ReadScalar(const Value& value, std::string_view role) {
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr || tensor->element_count() != 1) {
    return Invalid(role, " must have one element, and is ", Describe(value));
  }
  if (!IsInteger(tensor->dtype()) && tensor->dtype() != DType::kBool) {
    return Invalid(role, " cannot be ", Describe(value));
  }
  FERRITE_ASSIGN(const Tensor host, OnHost(*tensor));
  return host.ToInts().front();
}

Tensor Scalar(DType dtype, int64_t value) { return Tensor::FromInts(dtype, {}, {&value, 1}); }

Status CheckBudget(double bytes, const Resources& resources) {
  const size_t budget = resources.options.memory_budget;
  if (bytes <= static_cast<double>(budget)) return OkStatus();
  return Exhausted("its result needs ", bytes, " bytes, and memory_budget is ", budget);
}

}  // namespace ferrite::exec
