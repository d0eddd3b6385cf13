#pragma once

#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/import/proto.h"
#include "core/import/signature.h"

namespace ferrite::importer {

// How one node is to be read.
struct Callee {
  std::string op;  // As in Node::op.
  int opset = 0;
  // Present for an operator that has a schema.
  std::optional<Signature> signature;
  // The function to inline, or null when Ferrite defines the operator itself.
  const onnx::FunctionProto* body = nullptr;
  bool supported = false;
  bool is_custom = false;  // The application defines it, so it has neither schema nor body.
};

// The operators and functions that the nodes of one model may name. The model must outlive it.
class Catalogue {
 public:
  Catalogue(const onnx::ModelProto& model, std::set<std::string> custom_operators);

  // `function` is the one whose body holds `node`, or null.
  StatusOr<Callee> Find(const onnx::NodeProto& node, const onnx::FunctionProto* function) const;

 private:
  using Imports = Repeated<onnx::OperatorSetIdProto>;

  std::optional<int64_t> ImportedVersion(const Imports& imports, const std::string& domain) const;
  StatusOr<int> Opset(const std::string& domain, const onnx::FunctionProto* function) const;

  const onnx::ModelProto& model_;
  std::set<std::string> custom_operators_;
  // By domain, name and overload.
  HashMap<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> functions_;
  // Each list that has been asked about, by domain. A list may be as long as the graph.
  mutable HashMap<const Imports*, HashMap<std::string, int64_t>> versions_;
};

}  // namespace ferrite::importer
