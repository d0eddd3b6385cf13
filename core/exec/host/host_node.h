#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/exec/resources.h"
#include "core/passes/specialise.h"
#include "core/tensor/value.h"

// The nodes that run on the host: control flow, containers, text and image decoding. Whatever they
// do to numeric tensors in a device's memory happens on that device.
namespace ferrite::exec {

class Executable;

// Gives a value for each of the node's outputs. Runs may overlap.
using HostFunction = std::function<StatusOr<Values>(Values inputs, const RunControl& control)>;

// A node where it stands in a specialised graph. Only `resources` outlives the preparation.
struct HostSite {
  const Graph& graph;
  const Node& node;
  std::span<const passes::InputPolicy> policies;  // One for each input.
  Resources& resources;
  std::vector<std::shared_ptr<Executable>>& nested;

  // An Executable whose variants are saved with those of the enclosing graph.
  std::shared_ptr<Executable> Nest(std::shared_ptr<const Graph> source,
                                   std::vector<passes::InputPolicy> input_policies,
                                   std::optional<size_t> loop_states = std::nullopt) const;
};

// The failures of both steps name the node.
StatusOr<HostFunction> PrepareHostNode(const HostSite& site);
std::string_view ReasonForHost(const Node& node);

// The rest is for the definitions.

struct HostOperator {
  std::string_view name;
  StatusOr<HostFunction> (*prepare)(const HostSite&);
};

std::span<const HostOperator> ApplicationOperators();
std::span<const HostOperator> ContainerOperators();
std::span<const HostOperator> ControlOperators();
std::span<const HostOperator> ImageOperators();
std::span<const HostOperator> MapOperators();
std::span<const HostOperator> TextOperators();
// For an operator that ops::RunsOnCodes.
StatusOr<HostFunction> PrepareOnCodes(const HostSite& site);

// Input k, or an error that says what it is instead.
StatusOr<Tensor> TensorInput(const Values& inputs, size_t k);
StatusOr<Sequence> SequenceInput(const Values& inputs, size_t k);
// Dense and on the host.
StatusOr<Tensor> HostInput(const Values& inputs, size_t k, DType dtype);
// The only element of an integer or bool tensor.
StatusOr<int64_t> ReadScalar(const Value& value, std::string_view role);

Tensor Scalar(DType dtype, int64_t value);
// Refuses a result on the host that is larger than the memory budget.
Status CheckBudget(double bytes, const Resources& resources);
// Between strings and any other type, on the host.
StatusOr<Tensor> CastText(const Tensor& tensor, DType to);

}  // namespace ferrite::exec
