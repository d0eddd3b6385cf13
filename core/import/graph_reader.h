#pragma once

#include "core/base/status.h"
#include "core/graph/model.h"
#include "core/import/catalogue.h"
#include "core/import/proto.h"
#include "core/import/tensor_reader.h"

namespace ferrite::importer {

// Reads a model's main graph and its ports.
StatusOr<Model> ReadGraph(const onnx::GraphProto& proto, const Catalogue& catalogue,
                          TensorReader& tensors);

}  // namespace ferrite::importer
