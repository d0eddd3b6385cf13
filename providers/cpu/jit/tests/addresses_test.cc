// The accesses that have shortcuts: clamped, guarded and repeating loads, and loops over bytes.

#include <functional>

#include "core/kernel/builder.h"
#include "core/kernel/math.h"
#include "providers/cpu/jit/tests/differential.h"

namespace ferrite::cpu {
namespace {

using kernel::Builder;
using kernel::Expr;
using kernel::Type;

// `count` edge values, each of which stays for `run` elements.
Elements Cycled(DType dtype, int64_t count, int64_t run = 1) {
  const Elements values = differential::EdgeValues(dtype);
  Elements elements;
  for (int64_t k = 0; k < count; ++k) elements.push_back(values[k / run % values.size()]);
  return elements;
}

TEST_P(EveryWidth, ClampedGuardedAndRepeatingLoadsStayInsideTheirRow) {
  // Each gives a position from 0 to `last`, or one outside for an element that is left out.
  using Position = std::function<Expr(const Expr& i, const Expr& last)>;
  const Position positions[] = {
      [](auto& i, auto& last) { return Clamp(i - 3, 0, last); },
      [](auto& i, auto& last) { return Clamp(i * 2 - 1, 0, last); },
      [](auto& i, auto& last) { return Clamp(last + 5 - i, 0, last); },
      [](auto& i, auto& last) { return Min(Max(i - 9, 9 - i), last * 2 - Max(i - 9, 9 - i)); },
      [](auto& i, auto& last) { return FloorMod(i - 11, last + 1); },
      [](auto& i, auto&) { return i - 10; },
      [](auto& i, auto&) { return i / 2; },
      [](auto& i, auto& last) { return Min(i / 3, last); },
      [](auto& i, auto& last) { return Min(i + 1 - i % 2 * 2, last); },
  };
  for (const DType dtype : {DType::kFloat32, DType::kUint8, DType::kInt16, DType::kInt64}) {
    for (const Position& position : positions) {
      for (const int64_t size : {1, 7, 20, 61}) {
        for (const int64_t columns : {8, 19, 77}) {
          Builder b({Dim(2), Dim(columns)});
          const int in = b.AddBuffer(dtype, false);
          const Expr row = b.GridIndex(0), at = position(b.GridIndex(1), Dim(size - 1));
          const Expr value = b.Choose(
              at >= 0 && at < size, [&] { return b.Load(in, row * size + at); },
              [&] { return Convert(5, kernel::ComputeType(dtype)); });
          b.Store(b.AddBuffer(dtype, true), row * columns + b.GridIndex(1), value);
          const Launch launch{{2, columns}, {}, {Cycled(dtype, 2 * size), Elements(2 * columns)}};
          ASSERT_TRUE(MatchesInterpreter(jit_, b.Finish()->kernel, launch));
        }
      }
    }
  }
}

TEST_P(EveryWidth, AnEnlargementMayStartInTheMiddleOfARun) {
  constexpr int64_t kCount = 90;
  for (const int64_t repeats : {2, 4, 8}) {
    for (int64_t first = 0; first < repeats; ++first) {
      RawKernel k;
      k.grid_rank = 1;
      const int in = k.AddBuffer(DType::kFloat32, false), out = k.AddBuffer(DType::kFloat32, true);
      const auto position = k.IndexOp(kernel::Op::kAdd, k.Axis(0), k.Index(first));
      const auto at = k.IndexOp(kernel::Op::kFloorDiv, position, k.Index(repeats));
      k.Store(out, k.Axis(0), k.Load(in, at));
      const Elements source = Cycled(DType::kFloat32, (kCount - 1 + first) / repeats + 1);
      ASSERT_TRUE(MatchesInterpreter(jit_, k, {{kCount}, {}, {source, Elements(kCount)}}));
    }
  }
}

TEST_P(EveryWidth, ArithmeticOnBytesKeepsWhatDoesNotFitOne) {
  using Formula = std::function<Expr(const Expr&, const Expr&, DType)>;
  const Formula formulas[] = {
      [](auto& x, auto& y, DType dtype) { return CastTo(x + y, dtype); },
      [](auto& x, auto& y, DType dtype) { return CastTo(x * y - 3, dtype); },
      [](auto& x, auto& y, DType dtype) { return Max(CastTo(x - y, dtype), y); },
      [](auto& x, auto& y, DType) { return Max(x - y, y); },
      [](auto& x, auto& y, DType) { return Min(Abs(x), y) ^ ~y; },
      [](auto& x, auto& y, DType) { return Select(x < y, -x, Clamp(y, 3, 100)); },
      [](auto& x, auto& y, DType) { return Select(x <= y && x != 1, x, Min(y, 300)); },
      [](auto& x, auto& y, DType) { return Convert(x + y == 0, x.type()); },
      [](auto& x, auto& y, DType) { return Convert(Convert(x * y, Type::kBool), x.type()); },
      [](auto& x, auto& y, DType) { return ((x << 24) >> 24) + (y << 24); },
  };
  constexpr int64_t kCount = 811;
  for (const DType dtype : {DType::kUint8, DType::kInt8}) {
    const auto run = std::ssize(differential::EdgeValues(dtype));
    for (const Formula& formula : formulas) {
      Builder b({Dim(kCount)});
      const Expr x = b.Load(b.AddBuffer(dtype, false), b.GridIndex(0));
      const Expr y = b.Load(b.AddBuffer(dtype, false), b.GridIndex(0));
      b.Store(b.AddBuffer(dtype, true), b.GridIndex(0), formula(x, y, dtype));
      const Launch launch{
          {kCount}, {}, {Cycled(dtype, kCount), Cycled(dtype, kCount, run), Elements(kCount)}};
      ASSERT_TRUE(MatchesInterpreter(jit_, b.Finish()->kernel, launch));
    }
  }
}

}  // namespace
}  // namespace ferrite::cpu
