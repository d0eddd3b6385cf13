#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/ops/op_context.h"

namespace ferrite::ops {

// Replaces a node by other nodes, which are specialised in their turn. This keeps the operators
// that providers tune few and plain: a Conv's bias becomes an Add, and so part of its epilogue.
//
// It is also how a size comes from data: one node computes a count, and a later one asks for its
// value. Such an expansion must not use Sizes, whose symbols do not outlive a read-back.
class Expansion : public OpContext {
 public:
  // New values are appended to `graph`, so hold no reference from InputInfo or InputType across a
  // call that makes one.
  Expansion(Graph& graph, const Node& node, ShapeContext& shapes,
            std::function<bool()> is_tuned = nullptr)
      : OpContext(graph, node, shapes), target_(graph), is_tuned_(std::move(is_tuned)) {}

  // Whether the session's first device has its own code for the node, which must have a lowering.
  bool IsTuned() const { return is_tuned_ && is_tuned_(); }

  // Invalid when omitted.
  ValueId Input(int k) const { return node().input(k); }

  ValueId Emit(std::string op, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> EmitMany(std::string op, std::vector<ValueId> inputs, int output_count,
                                Attributes attributes = {});
  // Emits the nodes of `graph`, applied to `inputs`, and returns its first output.
  ValueId Inline(const Graph& graph, std::span<const ValueId> inputs);
  ValueId Constant(Tensor tensor);
  ValueId Scalar(DType dtype, double value);
  // One-dimensional int64 tensors.
  ValueId Ints(const std::vector<int64_t>& values);
  ValueId Sizes(const Shape& values);

  // Makes `value` stand for output k. An expansion that sets no output leaves the node as it is.
  void SetOutput(int k, ValueId value);

  std::vector<Node>& emitted() { return emitted_; }
  // By the node's output. Empty when the node stays.
  const std::vector<ValueId>& replacements() const { return replacements_; }

 private:
  Graph& target_;
  std::function<bool()> is_tuned_;
  std::vector<Node> emitted_;
  std::vector<ValueId> replacements_;
};

}  // namespace ferrite::ops
