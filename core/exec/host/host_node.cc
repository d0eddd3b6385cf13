#include "core/exec/host/host_node.h"

#include <algorithm>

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
};

StatusOr<HostNode> Prepare(const HostSite& site) {
  for (const Family& family : kFamilies) {
    const std::span<const HostOperator> operators = family.operators();
    const auto found = std::ranges::find(operators, site.node.op, &HostOperator::name);
    if (found == operators.end()) continue;
    FERRITE_ASSIGN(HostFunction run, found->prepare(site));
    return HostNode{std::move(run), family.reason};
  }
  FERRITE_ASSIGN(HostFunction run, PrepareOnCodes(site));
  return HostNode{std::move(run), "strings; a provider runs it on their codes"};
}

}  // namespace

StatusOr<HostNode> PrepareHostNode(const HostSite& site) {
  StatusOr<HostNode> prepared = Prepare(site);
  if (!prepared.ok()) return Within(Describe(site.node), prepared.status());
  prepared->run = [run = std::move(prepared->run), where = Describe(site.node)](
                      Values inputs, const RunControl& control) -> StatusOr<Values> {
    StatusOr<Values> outputs = run(std::move(inputs), control);
    if (!outputs.ok()) return Within(where, outputs.status());
    return outputs;
  };
  return prepared;
}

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
