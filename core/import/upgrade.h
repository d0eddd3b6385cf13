#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/graph/graph.h"

namespace ferrite::importer {

// The name of the operator that replaced `op`, or `op` itself.
std::string_view NewestName(std::string_view op);

// Appends to `graph` nodes in their newest forms that do what `node` does, where `node` is in the
// form that opset `version` introduced and has passed that schema's checks.
Status AppendUpgraded(Node node, int version, Graph& graph);

}  // namespace ferrite::importer
