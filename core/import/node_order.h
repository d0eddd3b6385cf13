#pragma once

#include <vector>

#include "core/base/status.h"
#include "core/import/proto.h"

namespace ferrite::importer {

// The nodes in an order in which they can run, which is the given one whenever that will do.
// A node also depends on what its subgraphs read.
StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const Repeated<onnx::NodeProto>& nodes);

}  // namespace ferrite::importer
