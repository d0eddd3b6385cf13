#pragma once

#include <string>

#include "core/base/status.h"
#include "core/graph/attributes.h"
#include "core/import/proto.h"
#include "core/import/tensor_reader.h"

namespace ferrite::importer {

// Fails unless `proto` has the type that its operator's schema expects.
Status CheckAttributeType(const onnx::AttributeProto& proto,
                          onnx::AttributeProto::AttributeType expected);

// Reads an attribute of any type but a graph.
StatusOr<Attribute> ReadAttribute(const onnx::AttributeProto& proto,
                                  onnx::AttributeProto::AttributeType type, TensorReader& tensors);

// The value of a Constant node.
StatusOr<Tensor> ConstantValue(const Attributes& attributes);

}  // namespace ferrite::importer
