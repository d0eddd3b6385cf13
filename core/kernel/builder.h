#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/kernel/expr.h"
#include "core/kernel/kernel.h"
#include "core/shape/dim.h"

namespace ferrite::kernel {

// Where a parameter of a kernel gets its value at each launch.
struct Parameter {
  Dim size;                   // Holds symbols, and no counters.
  bool is_iteration = false;  // The counter of the enclosing repeat, instead of `size`.
};

struct BuiltKernel {
  Kernel kernel;
  std::vector<Parameter> parameters;
};

// For kAdd, kMul, kMin and kMax: the value that changes nothing, and the operation itself.
Expr Identity(Op combine, Type type);
Expr Combine(Op combine, const Expr& a, const Expr& b);

// Writes one kernel. Effects happen in the order of the calls. An expression is emitted once, when
// first needed, in the outermost block that has its operands, so loop invariants need no care.
// Constant sizes become constants, and symbolic ones parameters.
class Builder {
 public:
  using Values = std::vector<Expr>;

  // Grid axis k is Dim::Counter(k, grid[k]). Loops number their counters from grid.size() up.
  explicit Builder(const Shape& grid);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder();

  Expr GridIndex(int axis) const;
  // The counter of the repeat that launches this kernel.
  Expr Iteration();
  Expr Accumulator(Type type);

  // Returns the buffer's number. Loads from a buffer that is not `written` are shared, and leave a
  // loop that certainly runs; they never leave a branch or pass a break. A coded type makes a
  // buffer of uint8, whose loads decode and whose stores encode.
  int AddBuffer(DType dtype, bool written);
  Expr Load(int buffer, const Expr& index);
  // `value` is a C++ number, an index, or has the buffer's compute type.
  void Store(int buffer, const Expr& index, const Expr& value);
  // `op` is one of the atomic operations. Only kAtomicCompareSwap takes `replacement`.
  Expr Atomic(Op op, int buffer, const Expr& index, const Expr& value,
              const Expr& replacement = {});
  void Fault(int check, const Expr& value);
  // A value of which nothing is known, for studying a body without keeping the kernel.
  Expr Unknown(Type type);

  // A constant condition emits only the branch that runs.
  void If(const Expr& condition, const std::function<void()>& then,
          const std::function<void()>& otherwise = nullptr);
  // Like Select, but only the chosen side's loads happen.
  Expr Choose(const Expr& condition, const std::function<Expr()>& then,
              const std::function<Expr()>& otherwise);
  // Choose for several values. Each has the type that `then` gives it.
  Values ChooseAll(const Expr& condition, const std::function<Values()>& then,
                   const std::function<Values()>& otherwise);

  // In each loop, `count` is an index. The counter is a Dim::Counter when `count` is a Dim without
  // counters. A count that is the constant 0 or 1 makes no loop, unless the body may break.
  void ParallelFor(const Expr& count, const std::function<void(const Expr& counter)>& body);
  void For(const Expr& count, const std::function<void(const Expr& counter)>& body);
  // A serial loop whose body maps the state to the next state. Returns the last. The types of
  // `initial` are those of the state.
  Values Fold(const Expr& count, const Values& initial,
              const std::function<Values(const Expr& counter, const Values& state)>& body);
  // Directly inside For or Fold: ends the loop, with the state that this iteration was given.
  void BreakIf(const Expr& condition);
  // Combines the terms with kAdd, kMul, kMin or kMax, starting from that operation's identity in
  // the terms' type, which may not be bool.
  Expr Reduce(Op combine, const Expr& count, const std::function<Expr(const Expr& counter)>& term);
  Expr Sum(const Expr& count, const std::function<Expr(const Expr& counter)>& term) {
    return Reduce(Op::kAdd, count, term);
  }

  // Makes this a workgroup kernel, as the methods of this paragraph need. Finish drops the subgroup
  // size and the matrix shape if no instruction uses them.
  void SetWorkgroup(int size, int subgroup_size = 0, MatrixShape matrix = {});
  // A counter, so that arithmetic on it stays a Dim.
  Expr LocalIndex() const;
  // Its loads are never shared or moved. Finish renumbers it to follow the other buffers.
  int AddWorkgroupBuffer(DType dtype, int elements);
  std::array<Expr, 4> LoadQuad(int buffer, const Expr& index);
  void Barrier();
  Expr SubgroupReduce(Op combine, const Expr& value);
  Expr ZeroMatrix();
  Expr LoadMatrix(Type type, int buffer, const Expr& index, const Expr& stride);
  void StoreMatrix(int buffer, const Expr& index, const Expr& stride, const Expr& sum);
  Expr MatrixMulAdd(const Expr& a, const Expr& b, const Expr& sum);

  // Runs `make`, which must not store, as far out as a load at `operands` could go. This is how a
  // row's reduction is computed once, before the loop over the row that first asks for it.
  Expr Hoisted(std::span<const Expr> operands, const std::function<Expr()>& make);
  // Whether `value` may be used here: the blocks of its loads and counters are all still open.
  bool IsVisible(const Expr& value) const;

  // The counts of the loops that are open, outermost first.
  std::vector<Expr> OpenLoops() const;
  // Emits `value` without using it, so that the two queries below account for it.
  void Evaluate(const Expr& value);
  size_t instruction_count() const;
  // Every Dim with counters that has been emitted, whether as an address or as a number.
  const std::vector<Dim>& emitted_indices() const;

  // Drops unused instructions and parameters (never buffers), and verifies the kernel.
  StatusOr<BuiltKernel> Finish(int index_bits = 32);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferrite::kernel
