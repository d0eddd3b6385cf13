#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/shape/shape_context.h"

namespace ferrite::ops {

// What an operator's definition may know about one node, whose inputs all have types.
class OpContext {
 public:
  OpContext(const Graph& graph, const Node& node, ShapeContext& shapes)
      : graph_(graph), node_(node), shapes_(shapes) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  // Every branch on a size goes through this, checks included.
  ShapeContext& shapes() const { return shapes_; }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool HasInput(int k) const { return node_.input(k).valid(); }
  bool HasOutput(int k) const { return k < output_count() && node_.outputs[k].valid(); }
  // Whether output k leaves the graph, and so will be wanted in row-major order.
  bool IsResult(int k) const;
  const ValueInfo& InputInfo(int k) const { return graph_[node_.inputs[k]]; }
  const TensorType& InputType(int k) const { return InputInfo(k).type; }

  // The elements of an input that decides a shape or the structure of the code. When they are not
  // known yet, these fail and set `needed_input()`: return that failure, and the node is tried
  // again once the value has been computed and read back.
  StatusOr<std::vector<Dim>> InputDims(int k);
  // As above, but each new value compiles again. For axes and the like.
  StatusOr<std::vector<int64_t>> InputInts(int k);
  StatusOr<std::vector<double>> InputDoubles(int k);
  // The input that the last failure was waiting for, or -1.
  int needed_input() const { return needed_input_; }
  // The elements of an integer or bool input if they are known already. Asks for nothing.
  std::optional<std::vector<Dim>> KnownDims(int k) const;

  // Makes a negative axis count from the end, and checks it.
  static StatusOr<int> Axis(int64_t axis, int rank);
  // The shape of numpy broadcasting.
  StatusOr<Shape> BroadcastShape(const Shape& a, const Shape& b) const;

 private:
  Status Await(int k);

  const Graph& graph_;
  const Node& node_;
  ShapeContext& shapes_;
  int needed_input_ = -1;
};

}  // namespace ferrite::ops
