#include "core/kernel/winograd.h"

namespace ferrite::kernel {
namespace {

// These round several times better than 1 and 2 do, and their squares are exact.
constexpr double kNear = 0.625;
constexpr double kFar = 1.5;
constexpr double kNear2 = kNear * kNear;
constexpr double kFar2 = kFar * kFar;

// The points of these are 0, 1, -1, 1/2 and infinity.

Winograd::Values StridedInput(const Winograd::Values& d) {
  const auto e = [&](size_t k) { return MulAdd(d[2 * k], -0.5, d[2 * k + 2]); };
  return {e(2) - e(0), e(2) + e(1), e(2) - e(1), d[6] - d[2], e(3) - e(1), d[1], d[3], d[5], d[7]};
}

Winograd::Values StridedFilter(const Winograd::Values& g) {
  return {g[0], g[0] + g[2], g[0] - g[2], MulAdd(g[2], 0.5, g[0]), g[2], g[1], g[1], g[1], g[1]};
}

Winograd::Values StridedOutput(const Winograd::Values& m) {
  const Expr even = MulAdd(m[2], -1.0 / 3, m[1]);
  const Expr odd = MulAdd(m[2], 1.0 / 3, m[1]);
  const auto half = [&](double power, const Expr& sum) {
    return MulAdd(m[3], power * -8 / 3, sum);
  };
  return {half(1, MulAdd(m[0], 2.0, even)) + m[5], half(0.5, odd) + m[6], half(0.25, even) + m[7],
          half(0.125, odd) + m[4] + m[8]};
}

}  // namespace

Winograd::Values Winograd::Input(const Values& d) const {
  if (tile == 1) return d;
  if (stride == 2) return StridedInput(d);
  if (tile == 2) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const auto outer = [&](int k) {
    return MulAdd(d[k], kNear2 * kFar2, MulAdd(d[k + 2], -(kNear2 + kFar2), d[k + 4]));
  };
  Values v = {outer(0)};
  for (const auto& [point, other] : {std::pair(kNear, kFar2), {kFar, kNear2}}) {
    const Expr even = MulAdd(d[2], -other, d[4]);
    const Expr odd = MulAdd(d[1], -other, d[3]);
    v.insert(v.end(), {MulAdd(odd, point, even), MulAdd(odd, -point, even)});
  }
  v.push_back(outer(1));
  return v;
}

Winograd::Values Winograd::Filter(const Values& g) const {
  if (tile == 1) return g;
  if (stride == 2) return StridedFilter(g);
  if (tile == 2) return {g[0], g[0] + g[2] + g[1], g[0] + g[2] - g[1], g[2]};
  Values u = {g[0]};
  for (const double point : {kNear, kFar}) {
    const Expr even = MulAdd(g[2], point * point, g[0]);
    u.insert(u.end(), {MulAdd(g[1], point, even), MulAdd(g[1], -point, even)});
  }
  u.push_back(g[2]);
  return u;
}

Winograd::Values Winograd::Output(const Values& m) const {
  if (tile == 1) return m;
  if (stride == 2) return StridedOutput(m);
  if (tile == 2) return {MulAdd(m[1] + m[2], 0.5, -m[0]), MulAdd(m[1] - m[2], 0.5, m[3])};
  constexpr double kNearWeight = 0.5 / (kNear2 * (kNear2 - kFar2));
  constexpr double kFarWeight = 0.5 / (kFar2 * (kFar2 - kNear2));
  const Expr near_even = (m[1] + m[2]) * kNearWeight;
  const Expr near_odd = (m[1] - m[2]) * (kNearWeight * kNear);
  const Expr far_even = (m[3] + m[4]) * kFarWeight;
  const Expr far_odd = (m[3] - m[4]) * (kFarWeight * kFar);
  return {MulAdd(m[0], 1 / (kNear2 * kFar2), near_even + far_even), near_odd + far_odd,
          MulAdd(near_even, kNear2, far_even * kFar2),
          MulAdd(near_odd, kNear2, MulAdd(far_odd, kFar2, m[5]))};
}

Winograd::Values Winograd::Unfilter(const Values& u) const {
  if (tile == 1) return u;
  return {u.front(), (u[1] - u[2]) * (tile == 2 ? 0.5 : 0.5 / kNear), u.back()};
}

Winograd::Values Transformed(Winograd::Values box, std::span<const Winograd> axes,
                             int (Winograd::*size)() const,
                             Winograd::Values (Winograd::*transform)(const Winograd::Values&)
                                 const) {
  // Each round transforms the first axis and makes it the last.
  for (const Winograd& axis : axes) {
    const size_t lines = box.size() / (axis.*size)();
    Winograd::Values turned;
    for (size_t line = 0; line < lines; ++line) {
      Winograd::Values values;
      for (size_t k = line; k < box.size(); k += lines) values.push_back(box[k]);
      for (const Expr& value : (axis.*transform)(values)) turned.push_back(value);
    }
    box = std::move(turned);
  }
  return box;
}

}  // namespace ferrite::kernel
