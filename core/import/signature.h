#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/import/proto.h"

namespace ONNX_NAMESPACE {
class OpSchema;
}

namespace ferrite::importer {

// The newest opset of `domain` that this build knows. It is 1 for a domain that is not ONNX's.
int NewestOpset(const std::string& domain = "");

// What ONNX's schema, or a Declaration, says about one version of an operator.
class Signature {
 public:
  // Published files use some operators before the opset that added them. They get the first
  // version.
  static std::optional<Signature> Find(const std::string& domain, const std::string& op, int opset);

  // The opset that introduced this version.
  int version() const;

  // The operator in terms of others, when that does not depend on the node. Otherwise null.
  const onnx::FunctionProto* body() const;
  std::vector<const onnx::AttributeProto*> default_attributes() const;

  // The type that the attribute must have, or nothing when there is no such attribute.
  std::optional<onnx::AttributeProto::AttributeType> AttributeType(const std::string& name) const;
  // False for an output that a node cannot do without.
  bool IsOptionalOutput(size_t k) const;

  // Checks the numbers of inputs and outputs, and that what is required is present.
  Status CheckCounts(const Node& node) const;
  // Accepts the types of this version and those of the newest.
  Status CheckInputType(size_t k, DType dtype) const;

 private:
  Signature(const onnx::OpSchema* schema, const onnx::OpSchema* newest)
      : schema_(schema), newest_(newest) {}

  const onnx::OpSchema* schema_;
  const onnx::OpSchema* newest_;
};

}  // namespace ferrite::importer
