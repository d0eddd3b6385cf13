#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "api/abi/steps_generated.h"
#include "core/kernel/builder.h"
#include "providers/gpu/kernels/dispatch.h"

// What every kernel in this module is written with.
namespace ferrite::gpu {

using kernel::Expr;
using Values = kernel::Builder::Values;

template <std::integral T>
constexpr T DivideUp(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}

// A size that is never negative, and one that may be.
Dim CountOf(const abi::Size& size);
Dim NumberOf(const abi::Size& size);
Range RangeOf(const abi::Binding& binding);

// The position in a box of the element number `flat`, with the last axis fastest.
std::vector<Dim> Unflatten(Dim flat, const Shape& box);

// The least power of two that reaches `count`, or `limit`, which is one.
int PowerOfTwoFor(int64_t count, int limit);

Values Zeros(int count);
// values[row * width + column], for a row that is known only at run time.
Expr Pick(std::span<const Expr> values, const Expr& row, int column, int width);
// An index into workgroup memory that stays apart from the constants added to it, so that a driver
// sees neighbouring accesses as such.
Expr Base(const Dim& index);

// Runs of `size` invocations that lie `stride` apart, and together fill the workgroup.
struct Teams {
  int size = 1;
  int stride = 1;
};

class DispatchWriter : public kernel::Builder {
 public:
  DispatchWriter(const Capabilities& device, const Shape& groups, int size);

  Dim Group(int axis) const { return *GridIndex(axis).AsDim(); }
  Dim Local() const { return *LocalIndex().AsDim(); }

  int Bind(DType dtype, bool written, Range range);
  // Binds the buffers of a launch, and returns their numbers.
  std::vector<int> Bind(const kernel::Kernel& kernel, const abi::Launch& launch);

  // Runs `body` once for each number below `count`, which are dealt out to the invocations.
  void ForEachShared(const Dim& count, const std::function<void(const Dim& item)>& body);
  // A collective. Gives each invocation the values of its team, combined in a fixed order. Sizes
  // are powers of two. Takes kReduceBytes of workgroup memory for each invocation.
  Expr ReduceTeams(kernel::Op combine, const Expr& value, Teams teams);
  static constexpr int kReduceBytes = 8;

  StatusOr<Dispatch> Conclude(int index_bits);

 private:
  Expr ReduceSubgroup(kernel::Op combine, const Expr& value);
  Expr Exchange(kernel::Op combine, const Expr& value, Teams teams);

  const Capabilities& device_;
  Shape groups_;
  int size_;
  int subgroup_size_;
  int exchange_buffer_ = -1;
  std::vector<Range> ranges_;
};

std::vector<Expr> ParametersOf(const abi::Launch& launch);

}  // namespace ferrite::gpu
