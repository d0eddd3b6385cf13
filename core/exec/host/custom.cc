// Operators that the application defines.

#include "core/ops/custom.h"

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/exec/custom_operator.h"
#include "core/exec/host/host_node.h"

namespace ferrite::exec {
namespace {

Node AsWritten(const Node& node) {
  Node written = node;
  written.attributes = {};
  for (const auto& [name, value] : node.attributes.entries()) {
    written.attributes.Set(std::string(absl::StripPrefix(name, ops::kCustomAttributePrefix)),
                           value);
  }
  return written;
}

StatusOr<HostFunction> PrepareCustom(const HostSite& site) {
  const CustomOperators& defined = site.resources.options.custom_operators;
  const auto found = defined.find(site.node.source_op);
  if (found == defined.end()) return Unsupported("unsupported operator ", site.node.source_op);
  FERRITE_ASSIGN(CustomFunction function, found->second(AsWritten(site.node)));
  return [function = std::move(function)](Values inputs, const RunControl&) -> StatusOr<Values> {
    for (Value& input : inputs) {
      const Tensor* tensor = input.tensor();
      FERRITE_ASSIGN(input, tensor != nullptr ? StatusOr<Value>(OnHost(*tensor)) : HostCopy(input));
    }
    return function(inputs);
  };
}

}  // namespace

std::span<const HostOperator> ApplicationOperators() {
  static constexpr HostOperator kOperators[] = {{ops::kCustomOperator, PrepareCustom}};
  return kOperators;
}

Status CheckCustomOperators(const Graph& graph, const CustomOperators& defined) {
  std::set<std::string> missing;
  HashSet<const Graph*> seen;
  for (std::vector<const Graph*> pending = {&graph}; !pending.empty();) {
    const Graph& next = *pending.back();
    pending.pop_back();
    for (const Node& node : next.nodes) {
      if (node.op == ops::kCustomOperator && !defined.contains(node.source_op))
        missing.insert(node.source_op);
    }
    ForEachSubgraph(next, [&](const auto& inner) {
      if (seen.insert(inner.get()).second) pending.push_back(inner.get());
    });
  }
  if (missing.empty()) return OkStatus();
  return Unsupported("the plan needs custom operators that this session was not given: ",
                     absl::StrJoin(missing, ", "));
}

}  // namespace ferrite::exec
