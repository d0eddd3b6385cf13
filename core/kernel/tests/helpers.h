#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "core/kernel/builder.h"
#include "core/kernel/interpreter.h"

namespace ferrite::kernel {

template <typename T>
constexpr DType DTypeOf() {
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (std::is_signed_v<T>) return sizeof(T) == 4 ? DType::kInt32 : DType::kInt64;
  return sizeof(T) == 4 ? DType::kUint32 : DType::kUint64;
}

inline Kernel Finished(Builder& builder) {
  StatusOr<BuiltKernel> built = builder.Finish();
  EXPECT_TRUE(built.ok()) << built.status();
  return built.ok() ? built->kernel : Kernel{};
}

inline int Count(const Kernel& kernel, Op op) {
  return static_cast<int>(std::ranges::count(kernel.instructions, op, &Instruction::op));
}

using Formula = std::function<Expr(const Expr&, const Expr&)>;

// out[i] = formula(a[i], b[i]), with the count as a symbol.
inline Kernel MapKernel(DType in, DType out, const Formula& formula) {
  Builder b({Dim::Symbol(0, 0, 1 << 30)});
  const Expr i = b.GridIndex(0);
  const Expr x = b.Load(b.AddBuffer(in, false), i);
  const Expr y = b.Load(b.AddBuffer(in, false), i);
  b.Store(b.AddBuffer(out, true), i, formula(x, y));
  return Finished(b);
}

template <typename Out, typename In>
std::vector<Out> RunMap(const Kernel& kernel, std::vector<In> a, std::vector<In> b = {}) {
  b.resize(a.size());
  std::vector<Out> out(a.size());
  const int64_t grid[] = {std::ssize(a)};
  void* const buffers[] = {a.data(), b.data(), out.data()};
  Interpret(kernel, {.grid = grid, .buffers = buffers});
  return out;
}

template <typename In, typename Out = In>
std::vector<Out> Map(const Formula& formula, std::vector<In> a, std::vector<In> b = {}) {
  return RunMap<Out>(MapKernel(DTypeOf<In>(), DTypeOf<Out>(), formula), a, b);
}

}  // namespace ferrite::kernel
