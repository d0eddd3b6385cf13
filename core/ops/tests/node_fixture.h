#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/ops/lowering.h"
#include "core/shape/shape_context.h"

namespace ferrite::ops {

// Builds the inputs of single nodes, and asks the operators' definitions about them.
class NodeTest : public testing::Test {
 protected:
  // A size of at least 1.
  Dim Symbol(int64_t sample) { return shapes_.NewSymbol("s", sample, 1); }

  // A value of which only the type is known.
  ValueId Unknown(Shape shape, DType dtype = DType::kFloat32);
  // A one-dimensional int64 value that follows from sizes.
  ValueId Sizes(std::vector<Dim> values);
  ValueId Ints(const std::vector<int64_t>& values, DType dtype = DType::kInt64);
  ValueId Ints(std::vector<int64_t> shape, const std::vector<int64_t>& values,
               DType dtype = DType::kInt64);
  ValueId Floats(const std::vector<double>& values, DType dtype = DType::kFloat32);

  Node MakeNode(std::string op, std::vector<ValueId> inputs, Attributes attributes = {},
                int output_count = 1);

  StatusOr<LoweredNode> Lower(const Node& node);
  // Of the first output. A failure fails the test.
  Shape ShapeOf(const Node& node);
  // The message with which lowering or running the node fails.
  std::string ErrorOf(const Node& node);
  // The first output of a node whose inputs are constants, by way of the kernel interpreter.
  StatusOr<Tensor> Evaluate(const Node& node);
  std::vector<int64_t> IntsOf(const Node& node);
  std::vector<double> FloatsOf(const Node& node);

  Graph graph_;
  ShapeContext shapes_;
};

}  // namespace ferrite::ops

namespace ferrite {

inline void PrintTo(const Dim& dim, std::ostream* out) { *out << dim.ToString(); }

}  // namespace ferrite
