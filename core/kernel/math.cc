#include "core/kernel/math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "core/kernel/codes.h"
#include "core/kernel/coefficients.h"
#include "core/kernel/node.h"

namespace ferrite::kernel {
namespace {

namespace c = coefficients;
using Table = std::span<const double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kPi = std::numbers::pi;

struct Format {
  Type type;
  Type bits;  // The signed integer of the same width.
  int fraction_bits;
  int bias;
  // ln(2) as a sum. The first part is short, so that its product with an exponent is exact.
  double ln2_high, ln2_low;
  // Where e^x has become 0 and infinity, with exponents that PowerOfTwo can still take.
  double exp_lowest, exp_highest;
  Table exp, expm1, log, sin, cos, atan, asin, half_pi;

  // Adding this rounds to a whole number, and leaves that number in the sum's lowest bits.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
};

constexpr Format kSingle = {
    .type = Type::kF32,
    .bits = Type::kI32,
    .fraction_bits = 23,
    .bias = 127,
    .ln2_high = 0x1.62e4p-1,
    .ln2_low = 1.4286068203094173e-06,
    .exp_lowest = -87.3,
    .exp_highest = 88.9,
    .exp = c::kExpF32,
    .expm1 = c::kExpm1F32,
    .log = c::kLogF32,
    .sin = c::kSinF32,
    .cos = c::kCosF32,
    .atan = c::kAtanF32,
    .asin = c::kAsinF32,
    .half_pi = c::kHalfPiF32,
};
constexpr Format kDouble = {
    .type = Type::kF64,
    .bits = Type::kI64,
    .fraction_bits = 52,
    .bias = 1023,
    .ln2_high = 0x1.62e42fefa4p-1,
    .ln2_low = -1.7239444525614835e-13,
    .exp_lowest = -708.4,
    .exp_highest = 709.9,
    .exp = c::kExpF64,
    .expm1 = c::kExpm1F64,
    .log = c::kLogF64,
    .sin = c::kSinF64,
    .cos = c::kCosF64,
    .atan = c::kAtanF64,
    .asin = c::kAsinF64,
    .half_pi = c::kHalfPiF64,
};

const Format& FormatOf(const Expr& x) { return x.type() == Type::kF64 ? kDouble : kSingle; }

// Types a C++ number or an index, and turns any other integer into a mistake.
Expr AsFloat(const Expr& x) {
  return Coerce(x, FormatOf(x).type, "the argument of a math function");
}

Expr BitsOf(const Expr& x) { return Bitcast(x, FormatOf(x).bits); }

// `factor` times the polynomial at `stretch * x`. Powers of two for both cost no accuracy.
Expr Polynomial(Table table, const Expr& x, double factor = 1, double stretch = 1) {
  const auto term = [&](size_t k) {
    return table[k] * factor * std::pow(stretch, static_cast<double>(k));
  };
  Expr sum = term(table.size() - 1);
  for (size_t k = table.size() - 1; k-- > 0;) sum = MulAdd(x, sum, term(k));
  return sum;
}

// r + r^3 * table(z), where z is r^2.
Expr OddSeries(Table table, const Expr& r, const Expr& z) {
  return MulAdd(r * z, Polynomial(table, z), r);
}

// The float whose biased exponent is in the lowest bits of `rounded`. An exponent of 0 gives 0.
Expr PowerOfTwo(const Expr& rounded) {
  return Bitcast(BitsOf(rounded) << FormatOf(rounded).fraction_bits, rounded.type());
}

// A number held as the sum of two floats, for about twice the precision.
struct Pair {
  Expr high, low;
};

Pair ExactSum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  const Expr b_share = sum - a;
  return {sum, (a - (sum - b_share)) + (b - b_share)};
}

// Multiplies half-width pieces, because a kMulAdd need not be fused.
Pair ExactProduct(const Expr& a, const Expr& b) {
  const auto split = [](const Expr& x) {
    const Expr high =
        Bitcast(BitsOf(x) & -(int64_t{1} << (FormatOf(x).fraction_bits / 2 + 1)), x.type());
    return Pair{high, x - high};
  };
  const Pair x = split(a), y = split(b);
  const Expr product = a * b;
  return {product, MulAdd(x.low, y.low,
                          MulAdd(x.low, y.high, MulAdd(x.high, y.low, x.high * y.high - product)))};
}

// e^(rate * x) = half_power * 2 * e^(rate * rest), where |rate * rest| <= ln(2) / 2. With half the
// power, one multiplication can reach infinity; and that half is 0 before it would be denormal.
struct ReducedExp {
  Expr half_power, rest;
};

// `rate` is plus or minus a power of two.
ReducedExp ReduceExp(const Expr& x, double rate = 1) {
  const Format& f = FormatOf(x);
  const double a = f.exp_lowest / rate, b = f.exp_highest / rate;
  const Expr clamped = rate > 0 ? Clamp(x, a, b) : Clamp(x, b, a);
  const double offset = f.rounder() + (f.bias - 1);
  const Expr rounded = MulAdd(clamped, rate * std::numbers::log2e, offset);
  const Expr n = rounded - offset;
  return {PowerOfTwo(rounded),
          MulAdd(n, -f.ln2_low / rate, MulAdd(n, -f.ln2_high / rate, clamped))};
}

// x = 2^exponent * fraction, with the fraction between sqrt(1/2) and sqrt(2).
struct ReducedLog {
  Expr exponent, fraction;
};

// Meaningless unless x is positive and finite.
ReducedLog ReduceLog(const Expr& x) {
  const Format& f = FormatOf(x);
  const Expr denormal = x < std::ldexp(1.0, 1 - f.bias);
  const Expr bits = BitsOf(Select(denormal, x * std::ldexp(1.0, f.fraction_bits), x));
  const Expr exponent =
      (bits - BitsOf(Convert(std::numbers::sqrt2 / 2, f.type))) >> f.fraction_bits;
  return {Convert(exponent, f.type) - Select(denormal, f.fraction_bits, 0),
          Bitcast(bits - (exponent << f.fraction_bits), f.type)};
}

// ln(m) = 2 atanh(s), where s = (m - 1) / (m + 1).
Pair PreciseLog(const Expr& x) {
  const Format& f = FormatOf(x);
  const auto [k, m] = ReduceLog(x);
  const Pair divisor = ExactSum(m, 1);
  const Expr dividend = m - 1;
  const Expr s = dividend / divisor.high;
  const Pair back = ExactProduct(s, divisor.high);
  const Expr s_low = ((dividend - back.high) - back.low - s * divisor.low) / divisor.high;
  const Expr z = s * s;
  const Expr tail = MulAdd(s * z, Polynomial(f.log, z), s_low * MulAdd(z, 2, 2));
  const Pair head = ExactSum(k * f.ln2_high, s + s);
  return ExactSum(head.high, MulAdd(k, f.ln2_low, head.low) + tail);
}

// Its error before the last rounding is small enough that a result which is a float is exact.
Expr PreciseExp(const Pair& x) {
  const Format& f = FormatOf(x.high);
  const Expr high = Clamp(x.high, 1.5 * f.exp_lowest, 1.5 * f.exp_highest);
  const Expr n = RoundEven(high * std::numbers::log2e);
  const Pair r =
      ExactSum(MulAdd(n, -f.ln2_high, high), MulAdd(n, -f.ln2_low, Clamp(x.low, -1e-3, 1e-3)));
  const Pair head = ExactSum(r.high, 1);
  const Expr tail =
      MulAdd(r.high * r.high, Polynomial(f.expm1, r.high), MulAdd(r.low, head.high, head.low));
  // In two steps, which reach the denormals.
  const Expr half = Floor(n * 0.5);
  const double offset = f.rounder() + f.bias;
  return (head.high + tail) * PowerOfTwo(half + offset) * PowerOfTwo(n - half + offset);
}

// x * numerator(x^2) / denominator(x^2), for a function that levels out at 1. Past `reach` this is
// a straight line, which soon meets the clamp.
Expr SaturatingRatio(const Expr& x, Table numerator, Table denominator, double reach) {
  const Expr z = Min(x * x, reach * reach);
  return Clamp(x * Polynomial(numerator, z) / Polynomial(denominator, z), -1, 1);
}

// The chance that a standard normal variable exceeds a, a kF64 from 0 to 39.
Expr NormalTail(const Expr& a) {
  const Expr reciprocal = 1 / (a + 5);
  return Exp(a * a * -0.5) * (Polynomial(c::kTailF64, (a - 5) * reciprocal) * reciprocal);
}

// The sine and cosine of x - quadrant * pi / 2.
struct ReducedAngle {
  Expr sine, cosine;
  Expr quadrant;  // An integer, of which the lowest two bits count.
};

ReducedAngle ReduceAngle(const Expr& x) {
  const Format& f = FormatOf(x);
  // The multiple of pi / 2 is found as coarse + fine, each short enough to make its products with
  // the parts of pi / 2 exact. The products are taken off from the largest to the smallest.
  const double step = std::ldexp(1.0, (f.fraction_bits + 1) / 2);
  const Table part = f.half_pi;
  const Expr coarse = RoundEven(x * (2 / kPi / step)) * step;
  Expr r = MulAdd(coarse, -part[1], MulAdd(coarse, -part[0], x));
  const Expr rounded = MulAdd(MulAdd(coarse, -part[2], r), 2 / kPi, f.rounder());
  const Expr fine = rounded - f.rounder();
  r = MulAdd(fine, -part[0], r);
  for (int k = 1; k < 3; ++k) r = MulAdd(coarse, -part[k + 1], MulAdd(fine, -part[k], r));
  r = MulAdd(coarse + fine, -part[4], MulAdd(fine, -part[3], r));
  // Keeps the results within [-1, 1] for an angle too large to reduce.
  r = Clamp(r, -1, 1);
  const Expr z = r * r;
  return {Select(x == 0, x, OddSeries(f.sin, r, z)), MulAdd(z, Polynomial(f.cos, z), 1),
          BitsOf(rounded)};
}

Expr SineIn(const ReducedAngle& angle, const Expr& quadrant) {
  const Expr value = Select((quadrant & 1) == 0, angle.sine, angle.cosine);
  return Select((quadrant & 2) == 0, value, -value);
}

// For |x| <= 1/2, `angle` is asin(|x|). Otherwise it is acos(|x|) / 2.
struct ReducedAsin {
  Expr small, angle;
};

ReducedAsin ReduceAsin(const Expr& x) {
  const Expr a = Abs(x);
  const Expr small = a <= 0.5;
  const Expr z = Select(small, a * a, MulAdd(a, -0.5, 0.5));
  return {small, OddSeries(FormatOf(x).asin, Select(small, a, Sqrt(z)), z)};
}

// Above this, e^-x is nothing beside e^x in either type.
constexpr double kLargeHyperbolic = 20;
// Above this, 1 is nothing beside x^2 in either type.
constexpr double kLargeSquare = 1e9;

// Rounds to the nearest number with `fraction_bits` and a least normal exponent of 1 - `bias`.
Expr RoundToFormat(const Expr& x, int fraction_bits, int bias) {
  const Format& f = FormatOf(x);
  const Expr a = Abs(x);
  const Expr power = Bitcast(BitsOf(a) & BitsOf(Highest(f.type)), f.type);
  const Expr rounder =
      Max(power, std::ldexp(1.0, 1 - bias)) * std::ldexp(1.0, f.fraction_bits - fraction_bits);
  const double overflow = std::ldexp(2 - std::ldexp(0.5, -fraction_bits), bias);
  return Convert(CopySign(Select(a >= overflow, kInfinity, (a + rounder) - rounder), x),
                 Type::kF32);
}

// In integers, because kF32 has no room above bfloat16's range for RoundToFormat.
Expr RoundToBfloat16(const Expr& x) {
  const Expr bits = BitsOf(x);
  return Select(IsNan(x), x, Bitcast((bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000, Type::kF32));
}

}  // namespace

Expr IsNan(const Expr& x) { return x != x; }
Expr IsInf(const Expr& x) { return Abs(AsFloat(x)) == kInfinity; }

Expr CopySign(const Expr& magnitude, const Expr& sign) {
  const Format& f = CommonType(magnitude, sign) == Type::kF64 ? kDouble : kSingle;
  const auto bits = [&](const Expr& x) {
    return BitsOf(Coerce(x, f.type, "an argument of CopySign"));
  };
  return Bitcast((bits(magnitude) & Highest(f.bits)) | (bits(sign) & Lowest(f.bits)), f.type);
}

Expr Exp(const Expr& x) {
  const auto [half_power, rest] = ReduceExp(AsFloat(x));
  return Polynomial(FormatOf(x).exp, rest, 2) * half_power;
}

Expr Expm1(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const auto [half_power, r] = ReduceExp(Max(x, -40));
  const Expr small = MulAdd(r * r, Polynomial(FormatOf(x).expm1, r), r);
  return Select(Abs(x) < 1e-20, x, MulAdd(half_power, small, half_power - 0.5) * 2);
}

Expr Log(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Format& f = FormatOf(x);
  const auto [k, m] = ReduceLog(x);
  // 2 atanh(s), with 2s written as d - s * d, so that the largest term is exact.
  const Expr d = m - 1;
  const Expr s = d / (m + 1);
  const Expr z = s * s;
  const Expr correction = MulAdd(s, z * Polynomial(f.log, z) - d, k * f.ln2_low);
  const Expr value = MulAdd(k, f.ln2_high, d + correction);
  return Select(x > 0, Select(x < kInfinity, value, x), Select(x == 0, -kInfinity, kNan));
}

Expr Log1p(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Expr sum = x + 1;
  const Expr lost = Select(sum > 0 && sum < kInfinity, (x - (sum - 1)) / sum, 0);
  return Select(sum == 1, x, Log(sum) + lost);
}

Expr Pow(const Expr& base, const Expr& exponent) {
  const Type type = CommonType(base, exponent) == Type::kF64 ? Type::kF64 : Type::kF32;
  Expr x = Coerce(base, type, "the base of a power");
  const Expr y = Coerce(exponent, type, "the exponent of a power");
  if (y.SameAs(Convert(1, type))) return x;
  if (y.SameAs(Convert(2, type))) return x * x;
  if (y.SameAs(Convert(3, type))) return x * x * x;

  const Expr a = Abs(x);
  const Pair log = PreciseLog(a);
  // Still large enough to take any base but 1 to zero or infinity.
  const Expr finite_y = Clamp(y, -1e30, 1e30);
  const Pair product = ExactProduct(log.high, finite_y);
  const Expr ordinary = PreciseExp({product.high, MulAdd(log.low, finite_y, product.low)});
  // The power of 0, infinity or NaN.
  const Expr extreme = Select(y > 0, a, Select(y < 0, 1 / a, y));
  const Expr is_ordinary = a > 0 && a < kInfinity;
  const Expr magnitude = Select(is_ordinary, ordinary, extreme);

  const Expr whole = Trunc(y) == y;
  const Expr odd = whole && Trunc(y * 0.5) * 2 != y;
  const Expr value =
      Select(is_ordinary && x < 0 && !whole, kNan, Select(odd, CopySign(magnitude, x), magnitude));
  return Select(y == 0 || x == 1, 1, value);
}

Expr Erf(const Expr& argument) {
  const Expr x = AsFloat(argument);
  if (x.type() != Type::kF64)
    return SaturatingRatio(x, c::kErfNumeratorF32, c::kErfDenominatorF32, 3.85);
  const Expr a = Min(Abs(x), 6);
  const Expr large = MulAdd(NormalTail(a * std::numbers::sqrt2), -2, 1);
  return Select(a < 1, x * Polynomial(c::kErfF64, a * a), CopySign(large, x));
}

Expr Sigmoid(const Expr& x) {
  const auto [half_power, rest] = ReduceExp(AsFloat(x), -1);
  return 1 / MulAdd(Polynomial(FormatOf(x).exp, rest, 2, -1), half_power, 1);
}

// max(x, 0) - |x| * Q(|x|), which unlike the form with erf does not cancel for negative x.
Expr Gelu(const Expr& argument) {
  const Expr x = AsFloat(argument);
  if (x.type() == Type::kF64) {
    const Expr a = Min(Abs(x), 39);
    return Max(x, 0) - a * NormalTail(a);
  }
  // Here the logarithm is -127, whose power PowerOfTwo gives as 0.
  const Expr a = Min(Abs(x), 10.978);
  const Expr log_tail = Polynomial(c::kLogTailF32, a);
  const double offset = kSingle.rounder() + kSingle.bias;
  const Expr rounded = log_tail + offset;
  return MulAdd(a * PowerOfTwo(rounded), Polynomial(c::kExp2F32, log_tail - (rounded - offset), -1),
                Max(x, 0));
}

Expr Sin(const Expr& x) {
  const ReducedAngle angle = ReduceAngle(AsFloat(x));
  return SineIn(angle, angle.quadrant);
}

Expr Cos(const Expr& x) {
  const ReducedAngle angle = ReduceAngle(AsFloat(x));
  return SineIn(angle, angle.quadrant + 1);
}

Expr Tan(const Expr& x) {
  const auto [sine, cosine, quadrant] = ReduceAngle(AsFloat(x));
  const Expr even = (quadrant & 1) == 0;
  return Select(even, sine, -cosine) / Select(even, cosine, sine);
}

Expr Asin(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const auto [small, angle] = ReduceAsin(x);
  return CopySign(Select(small, angle, MulAdd(angle, -2, kPi / 2)), x);
}

Expr Acos(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const auto [small, angle] = ReduceAsin(x);
  return Select(small, kPi / 2 - CopySign(angle, x),
                Select(x > 0, angle * 2, MulAdd(angle, -2, kPi)));
}

// Measures the angle from the nearest of 0, pi / 4 and pi / 2.
Expr Atan(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Expr a = Abs(x);
  const Expr low = a < std::numbers::sqrt2 - 1;
  const Expr high = a > std::numbers::sqrt2 + 1;
  const Expr r = Select(low, a, Select(high, -1, a - 1)) / Select(low, 1, Select(high, a, a + 1));
  return CopySign(
      OddSeries(FormatOf(x).atan, r, r * r) + Select(low, 0.0, Select(high, kPi / 2, kPi / 4)), x);
}

// For a large argument these two square e^(x / 2), because e^x overflows a little too soon.
Expr Sinh(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Expr a = Abs(x);
  const Expr large = a > kLargeHyperbolic;
  const Expr excess = Expm1(Select(large, a * 0.5, a));
  const Expr power = excess + 1;
  return CopySign(Select(large, power * 0.5 * power, (excess + excess / power) * 0.5), x);
}

Expr Cosh(const Expr& x) {
  const Expr a = Abs(AsFloat(x));
  const Expr large = a > kLargeHyperbolic;
  const Expr power = Expm1(Select(large, a * 0.5, a)) + 1;
  return Select(large, power * 0.5 * power, MulAdd(power, 0.5, 0.5 / power));
}

Expr Tanh(const Expr& argument) {
  const Expr x = AsFloat(argument);
  if (x.type() != Type::kF64)
    return SaturatingRatio(x, c::kTanhNumeratorF32, c::kTanhDenominatorF32, 8.5);
  const Expr excess = Expm1(Min(Abs(x), kLargeHyperbolic) * 2);
  return CopySign(excess / (excess + 2), x);
}

Expr Asinh(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Expr a = Abs(x);
  const Expr large = a > kLargeSquare;
  const Expr excess = Select(large, a - 1, a + a * a / (Sqrt(MulAdd(a, a, 1)) + 1));
  return CopySign(Log1p(excess) + Select(large, std::numbers::ln2, 0.0), x);
}

Expr Acosh(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Expr t = x - 1;
  const Expr large = x > kLargeSquare;
  const Expr excess = Select(large, t, t + Sqrt(t * (x + 1)));
  return Select(x < 1, kNan, Log1p(excess) + Select(large, std::numbers::ln2, 0.0));
}

Expr Atanh(const Expr& argument) {
  const Expr x = AsFloat(argument);
  const Expr a = Abs(x);
  return CopySign(Log1p(a / (1 - a) * 2) * 0.5, x);
}

Expr CastTo(const Expr& x, DType dtype) {
  if (IsCoded(dtype)) return Decode(Encode(x, dtype), dtype);
  const Type type = ComputeType(dtype);
  if (dtype == DType::kFloat16 || dtype == DType::kBfloat16) {
    // A kF64 rounds once, without passing through kF32.
    const Expr wide = Convert(x, FormatOf(x).type);
    if (dtype == DType::kFloat16) return RoundToFormat(wide, 10, 15);
    return wide.type() == Type::kF64 ? RoundToFormat(wide, 7, 127) : RoundToBfloat16(wide);
  }
  if (!IsInteger(dtype) || ByteSize(dtype) >= 4) return Convert(x, type);
  const int width = 8 * static_cast<int>(ByteSize(dtype));
  if (IsSigned(dtype)) return (Convert(x, type) << (32 - width)) >> (32 - width);
  // Through kI32, so that a negative float wraps as a negative integer does.
  return Convert(IsFloat(x.type()) ? Convert(x, Type::kI32) : x, type) & ((1 << width) - 1);
}

}  // namespace ferrite::kernel
