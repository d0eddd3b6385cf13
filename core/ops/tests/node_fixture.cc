#include "core/ops/tests/node_fixture.h"

#include "absl/strings/str_replace.h"
#include "core/kernel/interpreter.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"

namespace ferrite::ops {
namespace {

std::vector<int64_t> Constants(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Dim& size : shape) sizes.push_back(size.constant());
  return sizes;
}

// One kernel over dense tensors, with no fusion.
class DenseBody final : public Body {
 public:
  DenseBody(const Shape& grid, const LoweredNode& lowered, std::vector<Tensor>& tensors)
      : Body(grid), grid_(Constants(grid)), lowered_(lowered) {
    for (const Tensor& tensor : tensors) {
      AddBuffer(tensor.defined() ? tensor.dtype() : DType::kFloat32, true);
      buffers_.push_back(tensor.defined() ? tensor.data() : nullptr);
    }
  }

  Expr Read(LocalId tensor, std::span<const Expr> at) override {
    return Load(static_cast<int>(tensor.index()), Offset(tensor, at));
  }
  void Write(LocalId tensor, std::span<const Expr> at, const Expr& value) override {
    Store(static_cast<int>(tensor.index()), Offset(tensor, at), value);
  }
  void Fail(const std::string& message, const Expr& value, const Dim& limit) override {
    Fault(static_cast<int>(messages_.size()), value);
    messages_.push_back(absl::StrReplaceAll(message, {{"{limit}", limit.ToString()}}));
  }

  Status Run(const std::function<void(const Index&)>& point) {
    std::vector<Expr> at;
    for (int axis = 0; axis < std::ssize(grid_); ++axis) at.push_back(GridIndex(axis));
    point(Index(*this, at));
    FERRITE_ASSIGN(const kernel::BuiltKernel built, Finish());
    const auto fault = kernel::Interpret(built.kernel, {.grid = grid_, .buffers = buffers_});
    if (!fault) return OkStatus();
    return Invalid(
        absl::StrReplaceAll(messages_[fault->check], {{"{value}", absl::StrCat(fault->value)}}));
  }

 private:
  Expr Offset(LocalId tensor, std::span<const Expr> at) const {
    return Flatten(at, lowered_.tensors[tensor.index()].shape);
  }

  std::vector<int64_t> grid_;
  const LoweredNode& lowered_;
  std::vector<void*> buffers_;
  std::vector<std::string> messages_;
};

LoweredNode::Launch AsLaunch(const LoweredNode& lowered, const LoweredNode::Stage& stage) {
  if (const auto* whole = std::get_if<LoweredNode::Definition>(&stage)) {
    return {lowered.tensors[whole->tensor.index()].shape,
            [=](const Index& i) { i.body().Write(whole->tensor, i, whole->element(i)); }};
  }
  if (const auto* fill = std::get_if<LoweredNode::Fill>(&stage)) {
    return {fill->shape, [=](const Index& i) {
              Index at = i;
              for (size_t axis = 0; axis < at.size(); ++axis)
                at[axis] = i[axis] + fill->origin[axis];
              i.body().Write(fill->tensor, at, fill->element(i));
            }};
  }
  return std::get<LoweredNode::Launch>(stage);
}

}  // namespace

ValueId NodeTest::Unknown(Shape shape, DType dtype) {
  return graph_.AddValue({.type = {dtype, std::move(shape)}});
}

ValueId NodeTest::Sizes(std::vector<Dim> values) {
  return graph_.AddValue({.type = {DType::kInt64, {std::ssize(values)}}, .dims = values});
}

ValueId NodeTest::Ints(const std::vector<int64_t>& values, DType dtype) {
  return Ints({std::ssize(values)}, values, dtype);
}

ValueId NodeTest::Ints(std::vector<int64_t> shape, const std::vector<int64_t>& values,
                       DType dtype) {
  return graph_.AddConstant(Tensor::FromInts(dtype, std::move(shape), values));
}

ValueId NodeTest::Floats(const std::vector<double>& values, DType dtype) {
  return graph_.AddConstant(Tensor::FromDoubles(dtype, {std::ssize(values)}, values));
}

Node NodeTest::MakeNode(std::string op, std::vector<ValueId> inputs, Attributes attributes,
                        int output_count) {
  std::vector<ValueId> outputs(output_count);
  for (ValueId& output : outputs) output = graph_.AddValue({});
  return {std::move(op), std::move(inputs), std::move(outputs), std::move(attributes)};
}

StatusOr<LoweredNode> NodeTest::Lower(const Node& node) {
  Lowering lowering(graph_, node, shapes_);
  FERRITE_TRY(FindOperator(node.op)->lower(lowering));
  return lowering.Finish();
}

Shape NodeTest::ShapeOf(const Node& node) {
  const StatusOr<std::vector<TensorType>> types = InferTypes(graph_, node, shapes_);
  EXPECT_EQ(types.status(), OkStatus());
  return types.ok() ? (*types)[0].shape : Shape();
}

std::string NodeTest::ErrorOf(const Node& node) {
  const Status lowered = Lower(node).status();
  return std::string((lowered.ok() ? Evaluate(node).status() : lowered).message());
}

StatusOr<Tensor> NodeTest::Evaluate(const Node& node) {
  FERRITE_ASSIGN(const LoweredNode lowered, Lower(node));
  std::vector<Tensor> tensors(lowered.tensors.size());
  for (size_t k = 0; k < tensors.size(); ++k) {
    if (k >= node.inputs.size()) {
      const TensorType& type = lowered.tensors[k];
      FERRITE_ASSIGN(tensors[k], Tensor::Allocate(type.dtype, Constants(type.shape)));
    } else if (node.inputs[k].valid()) {
      tensors[k] = graph_[node.inputs[k]].constant;
      if (!tensors[k].defined()) return Internal("input ", k, " is not a constant");
    }
  }
  for (const LoweredNode::Stage& stage : lowered.stages) {
    const LoweredNode::Launch launch = AsLaunch(lowered, stage);
    FERRITE_TRY(DenseBody(launch.grid, lowered, tensors).Run(launch.body));
  }
  return tensors[lowered.outputs[0].index()];
}

std::vector<int64_t> NodeTest::IntsOf(const Node& node) {
  const StatusOr<Tensor> result = Evaluate(node);
  EXPECT_EQ(result.status(), OkStatus());
  return result.ok() ? result->ToInts() : std::vector<int64_t>();
}

std::vector<double> NodeTest::FloatsOf(const Node& node) {
  const StatusOr<Tensor> result = Evaluate(node);
  EXPECT_EQ(result.status(), OkStatus());
  return result.ok() ? result->ToDoubles() : std::vector<double>();
}

}  // namespace ferrite::ops
