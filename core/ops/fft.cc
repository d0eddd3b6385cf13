// Stockham's FFT for lengths with small factors, and Bluestein's convolution for the others.
//
// Signals are the columns of a [2, length, count] tensor. So the innermost axis of every pass is
// contiguous, and has one twiddle factor throughout.

#include "core/ops/fft.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"

namespace ferrite::ops {
namespace {

using kernel::Type;
using SignalReader = std::function<Complex(const Index&)>;

constexpr int64_t kRadices[] = {4, 2, 3, 5, 7};

Complex operator+(const Complex& a, const Complex& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

Complex operator*(const Complex& a, const Complex& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

// Of a [2, n] tensor.
Complex Read(const Operand& x, const Index& i, const Expr& position) {
  return {x[i.At({Dim(0), position})], x[i.At({Dim(1), position})]};
}

void Write(const Operand& x, const Index& i, const Expr& position, const Complex& value) {
  x.Store(i.At({Dim(0), position}), value.real);
  x.Store(i.At({Dim(1), position}), value.imaginary);
}

// A [2, n] tensor of the values at each point of `grid`, in row-major order.
Operand Tabulated(Lowering& op, DType dtype, const Shape& grid, const SignalReader& value) {
  Operand table = op.Scratch(dtype, {2, ElementCount(grid)});
  op.Launch(grid, [=](const Index& i) { Write(table, i, Flatten(i, grid), value(i)); });
  return table;
}

// exp(-2 pi i step / steps) for 0 <= step < steps. Quarter turns are taken out exactly, which keeps
// the angle small and so accurate.
Complex Root(const Expr& step, int64_t steps, Type type) {
  const auto nearest = [&](int eighths) { return step >= (steps * eighths + 7) / 8; };
  Expr quarters = Convert(0, step.type());
  for (int k = 1; k <= 4; ++k) quarters = Select(nearest(2 * k - 1), k, quarters);
  const Expr rest = (step - quarters * (steps / 4)) * 4 - quarters * (steps % 4);
  const Expr angle = Convert(rest, type) * (std::numbers::pi / 2 / static_cast<double>(steps));
  const Expr cosine = Cos(angle), sine = Sin(angle);
  const Expr odd = (quarters & 1) != 0, opposite = (quarters & 2) != 0;
  const Expr real = Select(odd, -sine, cosine), imaginary = Select(odd, -cosine, -sine);
  return {Select(opposite, -real, real), Select(opposite, -imaginary, imaginary)};
}

// x * exp(-2 pi i step / steps), with no multiplication for a quarter turn.
Complex Turned(const Complex& x, int64_t step, int64_t steps) {
  step %= steps;
  if (step == 0) return x;
  if (4 * step == steps) return {x.imaginary, -x.real};
  if (2 * step == steps) return {-x.real, -x.imaginary};
  if (4 * step == 3 * steps) return {-x.imaginary, x.real};
  const double angle =
      -2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps);
  return x * Complex{std::cos(angle), std::sin(angle)};
}

// Empty if a prime factor of `length` is too large.
std::vector<int64_t> Radices(int64_t length) {
  std::vector<int64_t> radices;
  for (const int64_t radix : kRadices) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int64_t>();
}

// Transforms the `count` columns of `x`. `roots` has the powers of exp(-2 pi i / length).
Operand Stockham(Lowering& op, Operand x, const Operand& roots, int64_t length, const Dim& count,
                 bool is_real = false) {
  std::vector<int64_t> radices = Radices(length);
  // The middle bin of a real signal is real. With the odd radices first it meets no twiddle factor,
  // and so comes out exactly so.
  const auto first_odd = std::ranges::find_if(radices, [](int64_t one) { return one % 2 != 0; });
  if (is_real) std::rotate(radices.begin(), first_odd, radices.end());
  int64_t done = 1;
  for (const int64_t radix : radices) {
    const int64_t rest = length / done / radix;
    const Dim width = count * done;
    const Operand y = op.Scratch(x.dtype(), x.shape());
    op.Launch({rest, width}, [=](const Index& i) {
      std::vector<Complex> terms;
      terms.reserve(radix);
      for (int64_t r = 0; r < radix; ++r) {
        terms.push_back(Read(x, i, (i[0] + r * rest) * width + i[1]));
      }
      for (int64_t k = 0; k < radix; ++k) {
        Complex sum = terms[0];
        for (int64_t r = 1; r < radix; ++r) sum = sum + Turned(terms[r], r * k, radix);
        if (k > 0 && rest > 1) sum = sum * Read(roots, i, i[0] * (k * done));
        Write(y, i, (i[0] * radix + k) * width + i[1], sum);
      }
    });
    x = y;
    done *= radix;
  }
  return x;
}

Operand Roots(Lowering& op, DType dtype, int64_t length) {
  return Tabulated(op, dtype, {length},
                   [=](const Index& i) { return Root(i[0], length, kernel::ComputeType(dtype)); });
}

// With the chirp c[n] = exp(-pi i n^2 / length), the transform is c times the convolution of x c
// with the conjugate of c. That filter is transformed as one more column beside the signals.
Operand Bluestein(Lowering& op, const Operand& x, int64_t length, const Dim& count) {
  const DType dtype = x.dtype();
  const Type type = x.compute_type();
  int64_t padded = 4;
  while (padded < 2 * length - 1) padded *= 2;
  if (padded / 4 * 3 >= 2 * length - 1) padded = padded / 4 * 3;
  const Operand roots = Roots(op, dtype, padded);
  const Operand chirp = Tabulated(op, dtype, {length}, [=](const Index& i) {
    const Expr n = Convert(i[0], 2 * length * length <= INT32_MAX ? Type::kI32 : Type::kI64);
    return Root(Convert(n * n % (2 * length), Type::kI32), 2 * length, type);
  });

  const Dim columns = count + 1;
  const Operand both = Tabulated(op, dtype, {padded, columns}, [=](const Index& i) {
    const Expr is_filter = i[1] == count;
    const Expr n = Select(is_filter, Min(i[0], padded - i[0]), i[0]);
    const Expr inside = n < length, safe = Min(n, length - 1);
    const Complex factor = Read(chirp, i, safe);
    const Body::Values value = i.body().ChooseAll(
        is_filter,
        [&] {
          return Body::Values{factor.real, -factor.imaginary};
        },
        [&] {
          const Complex product = Read(x, i, Min(i[0], length - 1) * count + i[1]) * factor;
          return Body::Values{product.real, product.imaginary};
        });
    return Complex{Select(inside, value[0], 0), Select(inside, value[1], 0)};
  });
  const Operand spectra = Stockham(op, both, roots, padded, columns);
  // An inverse transform is a forward one between two conjugations.
  const Operand products = Tabulated(op, dtype, {padded, count}, [=](const Index& i) {
    const Expr row = i[0] * columns;
    return (Read(spectra, i, row + i[1]) * Read(spectra, i, row + count)).Conjugate();
  });
  const Operand convolved = Stockham(op, products, roots, padded, count);
  return Tabulated(op, dtype, {length, count}, [=](const Index& i) {
    const Complex value =
        Read(convolved, i, i[0] * count + i[1]).Conjugate() * Read(chirp, i, i[0]);
    const double scale = 1 / static_cast<double>(padded);
    return Complex{value.real * scale, value.imaginary * scale};
  });
}

}  // namespace

Operand FourierTransform(Lowering& op, DType dtype, int64_t length, const Shape& batch,
                         bool is_real, const SignalReader& sample) {
  Shape shape = batch;
  shape.insert(shape.begin(), length);
  const Dim count = ElementCount(batch);
  Operand x = Tabulated(op, dtype, shape, sample);
  if (!Radices(length).empty()) {
    x = Stockham(op, x, Roots(op, dtype, length), length, count, is_real);
  } else if (length > 1) {
    x = Bluestein(op, x, length, count);
  }
  shape.insert(shape.begin(), 2);
  return x.Reshaped(shape);
}

}  // namespace ferrite::ops
