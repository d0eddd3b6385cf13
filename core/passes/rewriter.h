#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/patch.h"
#include "core/graph/uses.h"
#include "core/passes/pipeline.h"

namespace ferrite::passes {

class Rewriter;

// Gives a value equal to the one output of `node`, or an invalid id to leave the node alone.
//
// Only that output is replaced. The nodes that a rule looked through stay for as long as anything
// else reads them, so a rule cannot change what other readers see.
using Rule = ValueId (*)(Rewriter&, const Node& node);

// Offers every node to `rule`, and again while that changes the graph. Removes what becomes dead.
Status ApplyRule(Rule rule, Graph& graph, PassContext& context);

// What a rule sees of the graph, which is its state before the sweep, and how it adds to it.
// Questions about an invalid id have a negative answer, so that a match can be written as a chain.
class Rewriter {
 public:
  ShapeContext& shapes() const { return context_.shapes; }
  const Numerics& numerics() const { return context_.numerics; }
  // Whether the first device has its own code for a node whose values all have types.
  bool IsNative(const Node& node) const {
    return context_.is_native && context_.is_native(graph_, node);
  }

  // By value, because emitting moves the graph's values.
  TensorType type(ValueId value) const { return graph_[value].type; }
  Shape shape(ValueId value) const { return graph_[value].type.shape; }
  int rank(ValueId value) const { return graph_[value].type.rank(); }
  // Undefined unless `value` is a constant.
  Tensor constant(ValueId value) const { return value.valid() ? graph_[value].constant : Tensor(); }
  // The value of a constant that has one element.
  std::optional<double> Scalar(ValueId value) const;

  // The node that makes `value`, or null.
  const Node* Producer(ValueId value) const;
  // Null also when that node is not an `op`.
  const Node* Producer(ValueId value, std::string_view op) const;
  // Null also when several nodes read `value`, or it is an output: for work not worth repeating.
  const Node* PrivateProducer(ValueId value, std::string_view op) const;
  // The one node that reads `value`, or null.
  const Node* SoleReader(ValueId value) const;
  // The last few dozen nodes that read `value` and run before the one that is being rewritten.
  std::vector<const Node*> EarlierReaders(ValueId value) const;
  size_t ReadCount(ValueId value) const;

  // Adds a typed node, or its result if all its inputs are constants. If the operator refuses the
  // inputs, the rewrite is abandoned: this and later calls give back the node's own output.
  ValueId Emit(std::string op, std::vector<ValueId> inputs, Attributes attributes = {});
  // Also abandons the rewrite unless the first device has its own code for the node.
  ValueId EmitNative(std::string op, std::vector<ValueId> inputs, Attributes attributes);
  ValueId Constant(Tensor tensor) { return graph_.AddConstant(std::move(tensor)); }
  ValueId Scalar(DType dtype, double value);
  // Emits nothing when `value`, or one that it is a reshaping of, has that shape.
  ValueId Reshape(ValueId value, const Shape& shape);

  // The input of the Reshape, Flatten, Squeeze or Unsqueeze that makes `value`, or an invalid id.
  ValueId ReshapedFrom(ValueId value) const;
  // `value`, or the nearest value that it is a reshaping of, that has `shape`. Otherwise invalid.
  ValueId FindWithShape(ValueId value, const Shape& shape) const;

 private:
  friend Status ApplyRule(Rule rule, Graph& graph, PassContext& context);

  Rewriter(Graph& graph, PassContext& context) : graph_(graph), context_(context), uses_(graph) {}

  // Returns whether anything changed.
  StatusOr<bool> Sweep(Rule rule) &&;
  ValueId Add(Node node, bool only_if_native);
  ValueId Sizes(const Shape& sizes);
  ValueId Abandon();

  Graph& graph_;
  PassContext& context_;
  const Uses uses_;
  Patch patch_;
  NodeId current_;
  bool abandoned_ = false;
  Status status_;
};

}  // namespace ferrite::passes
