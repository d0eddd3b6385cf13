#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/base/id.h"
#include "core/kernel/builder.h"
#include "core/ops/op_context.h"

namespace ferrite::ops {

using kernel::Expr;

// A tensor of one lowering. The node's input k is number k; the lowering's own follow.
using LocalId = Id<struct LocalTag>;

// The kernel that a lowering's code is being written into. The scheduler implements it: a read
// becomes a load through the tensor's layout, or the inlined code that defines the tensor.
class Body : public kernel::Builder {
 public:
  using kernel::Builder::Builder;

  virtual Expr Read(LocalId tensor, std::span<const Expr> at) = 0;
  virtual void Write(LocalId tensor, std::span<const Expr> at, const Expr& value) = 0;
  // Fails the run. In `message`, "{value}" stands for `value` and "{limit}" for `limit`.
  virtual void Fail(const std::string& message, const Expr& value, const Dim& limit) = 0;

  // Whether `value` is what an Operand of `dtype` last read, and so needs no conversion.
  bool WasJustRead(const Expr& value, DType dtype) const {
    return dtype == last_dtype_ && value.SameAs(last_read_);
  }

 private:
  friend class Operand;

  Expr last_read_;
  DType last_dtype_ = DType::kUndefined;
};

// A logical position in a tensor or a grid: an index expression for each axis.
class Index : public std::vector<Expr> {
 public:
  Index(Body& body, std::vector<Expr> at) : std::vector<Expr>(std::move(at)), body_(&body) {}

  Body& body() const { return *body_; }
  // Another position in the same kernel.
  Index At(std::vector<Expr> at) const { return {*body_, std::move(at)}; }
  // This position, with one axis changed.
  Index With(int axis, Expr value) const {
    Index changed = *this;
    changed[axis] = std::move(value);
    return changed;
  }

 private:
  Body* body_;
};

class Lowering;

// A handle on a tensor, to capture by value. Elements have the type kernel::ComputeType(dtype()).
class Operand {
 public:
  Operand() = default;
  Operand(Lowering& lowering, LocalId id, TensorType type)
      : lowering_(&lowering), id_(id), type_(std::make_shared<TensorType>(std::move(type))) {}

  // False for an omitted input.
  bool defined() const { return id_.valid(); }
  LocalId id() const { return id_; }
  DType dtype() const { return type_->dtype; }
  kernel::Type compute_type() const { return kernel::ComputeType(dtype()); }
  const Shape& shape() const { return type_->shape; }
  const Dim& size(int axis) const { return type_->shape[axis]; }
  int rank() const { return type_->rank(); }

  // The position must be inside the tensor wherever the read happens: clamp it, or use Choose. A
  // tensor with a size that is the constant 0 reads as zeros.
  Expr operator[](const Index& i) const;
  // Only in a Launch, and only to a Scratch tensor.
  void Store(const Index& i, const Expr& value) const { i.body().Write(id_, i, value); }

  // Views, which cost nothing. Call these in the lowering itself, not in its callbacks. A shape
  // that does not fit fails the lowering.
  Operand BroadcastTo(const Shape& shape) const;
  Operand Reshaped(const Shape& shape) const;
  Operand Transposed(std::span<const int> permutation) const;

 private:
  Lowering* lowering_ = nullptr;
  LocalId id_;
  std::shared_ptr<const TensorType> type_;
};

using ElementFunction = std::function<Expr(const Index&)>;

// What a node lowers to. Its callbacks own all that they use.
struct LoweredNode {
  // The whole of `tensor` is a function of the index. Fusion may inline it.
  struct Definition {
    LocalId tensor;
    ElementFunction element;
  };
  // Writes a window of a scratch tensor. The index counts from `origin`.
  struct Fill {
    LocalId tensor;
    Shape origin;
    Shape shape;
    ElementFunction element;
  };
  struct Launch {
    Shape grid;
    std::function<void(const Index&)> body;
  };
  struct Repeat {
    Dim count;
    std::vector<Launch> launches;
  };
  using Stage = std::variant<Definition, Fill, Launch, Repeat>;

  std::vector<TensorType> tensors;  // By LocalId.
  std::vector<Stage> stages;        // In order.
  std::vector<LocalId> outputs;     // By the node's output; invalid for one that is omitted.
};

// An operator's shape rule and formula in one: it checks the inputs, then describes each output.
//
// Callbacks run later, any number of times or never, so they capture by value and must not touch
// the Lowering. A callback's result is converted to the tensor's compute type, and a narrow integer
// wraps. Narrow floats round only when stored, or by an explicit kernel::CastTo.
class Lowering : public OpContext {
 public:
  Lowering(const Graph& graph, const Node& node, ShapeContext& shapes);

  // Not `defined()` when omitted.
  Operand Input(int k);

  // A tensor whose elements are `element(index)`. Whether it is ever stored is fusion's choice.
  Operand Compute(DType dtype, Shape shape, ElementFunction element);
  // Makes `value` output k. Does nothing when the node omits that output.
  Status SetOutput(int k, const Operand& value);
  Status Define(int k, DType dtype, Shape shape, ElementFunction element) {
    return SetOutput(k, Compute(dtype, std::move(shape), std::move(element)));
  }
  // With the type and shape of input 0.
  Status Define(int k, ElementFunction element) {
    return Define(k, InputType(0).dtype, InputType(0).shape, std::move(element));
  }

  // Uninitialised memory for Fill and Launch to write. It may become an output. Compute may read it
  // only after its last write.
  Operand Scratch(DType dtype, Shape shape);
  void Fill(const Operand& scratch, ElementFunction element);
  void Fill(const Operand& scratch, Shape origin, Shape shape, ElementFunction element);
  // One kernel. No point of the grid may touch an element that another writes.
  void Launch(Shape grid, std::function<void(const Index&)> body);
  // Runs `launches` in order, `count` times. Their bodies get the counter from Body::Iteration.
  void Repeat(Dim count, std::vector<LoweredNode::Launch> launches);

  // Records a failure for Finish to return; the first one stands.
  void Reject(Status failure);
  StatusOr<LoweredNode> Finish();

 private:
  LoweredNode lowered_;
  Status failure_;
};

}  // namespace ferrite::ops
