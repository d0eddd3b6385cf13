#pragma once

#include "core/base/status.h"
#include "core/graph/model.h"
#include "core/import/proto.h"

namespace ferrite::importer {

// `role` is "input" or "output".
StatusOr<Port> ReadPort(const onnx::ValueInfoProto& proto, const char* role);

// With 0 for each size that is not fixed. An inner graph's outputs have this type until they are
// specialised, for a Loop that never runs its body. Empty unless the port is a tensor.
TensorType DeclaredType(const Port& port);

}  // namespace ferrite::importer
