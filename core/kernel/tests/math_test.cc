#include "core/kernel/math.h"

#include <cmath>
#include <limits>
#include <random>

#include "core/kernel/legalise.h"
#include "core/kernel/tests/helpers.h"
#include "core/kernel/weak_device.h"

namespace ferrite::kernel {
namespace {

using Exact = long double;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kSamples = 2000;

// In units in the last place. NaN, infinity and the sign of a zero must match exactly.
template <typename T>
double Error(T got, Exact want) {
  using Limits = std::numeric_limits<T>;
  const T rounded = static_cast<T>(want);
  if (std::isnan(want) || std::isnan(got))
    return std::isnan(want) == std::isnan(got) ? 0 : kInfinity;
  if (std::isinf(rounded)) return got == rounded ? 0 : kInfinity;
  if (want == 0) return got == 0 && std::signbit(got) == std::signbit(want) ? 0 : kInfinity;
  const int exponent = std::max(std::ilogb(want), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(got - want), Limits::digits - 1 - exponent));
}

template <typename T>
std::vector<T> Specials() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (T value : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, 1 - Limits::epsilon() / 2,
                  T{1}, 1 + Limits::epsilon(), T{2}, T{3}, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// The special values, then seeded ones of every magnitude and from several ranges about zero.
template <typename T>
std::vector<T> Arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = Specials<T>();
  std::mt19937 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  const double overflow = std::log(Limits::max());
  for (int k = 0; k < kSamples; ++k) {
    for (double range : {1.0, 3.0, 12.0, overflow + 2, 1e5})
      values.push_back(static_cast<T>(unit(random) * range));
    values.push_back(static_cast<T>(
        std::ldexp(unit(random), static_cast<int>(unit(random) * Limits::max_exponent))));
    // Where sines and cosines cancel.
    values.push_back(static_cast<T>(std::round(unit(random) * 1e5) * std::acos(Exact{0})));
  }
  return values;
}

Exact ExactSigmoid(Exact x) { return 1 / (1 + std::exp(-x)); }
Exact ExactGelu(Exact x) { return x * std::erfc(-x / std::sqrt(Exact{2})) / 2; }

enum Quirk {
  kNone,
  kFlushes,  // A result below twice the least normal number may be 0.
  kAngle,    // Accurate while neighbouring arguments are at most 2 apart.
};

struct Function {
  const char* name;
  Expr (*ours)(const Expr&);
  Exact (*exact)(Exact);
  double f32_bound, f64_bound;
  Quirk quirk = kNone;
};

void PrintTo(const Function& function, std::ostream* out) { *out << function.name; }

const Function kFunctions[] = {
    {"Exp", Exp, expl, 3, 2, kFlushes}, {"Expm1", Expm1, expm1l, 3, 3},
    {"Log", Log, logl, 2, 2},           {"Log1p", Log1p, log1pl, 2, 2},
    {"Erf", Erf, erfl, 7, 3},           {"Sigmoid", Sigmoid, ExactSigmoid, 4, 3, kFlushes},
    {"Sin", Sin, sinl, 3, 3, kAngle},   {"Cos", Cos, cosl, 3, 3, kAngle},
    {"Tan", Tan, tanl, 5, 5, kAngle},   {"Asin", Asin, asinl, 3, 3},
    {"Acos", Acos, acosl, 2, 2},        {"Atan", Atan, atanl, 3, 3},
    {"Sinh", Sinh, sinhl, 4, 4},        {"Cosh", Cosh, coshl, 4, 4},
    {"Tanh", Tanh, tanhl, 7, 4},        {"Asinh", Asinh, asinhl, 3, 3},
    {"Acosh", Acosh, acoshl, 3, 3},     {"Atanh", Atanh, atanhl, 3, 3},
};

// Runs `formula` fused and unfused, and expects `error` to stay within `bound`. The float form also
// runs legalised on a device that flushes denormals and divides inexactly, where a denormal
// argument or result is not judged.
template <typename T>
void ExpectWithin(double bound, const Formula& formula, const std::vector<T>& x,
                  const std::vector<T>& y, const std::function<double(T got, T x, T y)>& error) {
  const Kernel fused = MapKernel(DTypeOf<T>(), DTypeOf<T>(), formula);
  for (const Kernel& kernel : {fused, Unfused(fused)}) {
    const std::vector<T> got = RunMap<T>(kernel, x, y);
    std::vector<double> errors;
    for (size_t k = 0; k < x.size(); ++k) errors.push_back(error(got[k], x[k], y[k]));
    const size_t worst = std::ranges::max_element(errors) - errors.begin();
    EXPECT_LE(errors[worst], bound) << "got " << got[worst] << " for " << x[worst] << ", "
                                    << y[worst] << (kernel == fused ? "" : ", unfused");
  }
  if constexpr (std::same_as<T, float>) {
    const std::vector<T> unflushed = RunMap<T>(Unfused(fused), x, y);
    const Weaknesses gpu = {.flushes_denormals = true, .unfused = true, .division_error = 2};
    const std::vector<T> got = RunMap<T>(OnWeakDevice(Legalise(fused, {}).value(), gpu), x, y);
    const auto denormal = [](T value) { return std::fpclassify(value) == FP_SUBNORMAL; };
    for (size_t k = 0; k < x.size(); ++k) {
      if (denormal(x[k]) || denormal(y[k]) || denormal(unflushed[k])) continue;
      ASSERT_LE(error(got[k], x[k], y[k]), bound)
          << "got " << got[k] << " for " << x[k] << ", " << y[k] << ", flushing";
    }
  }
}

template <typename T>
void ExpectAccurate(const Function& f, double bound) {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> arguments = Arguments<T>();
  ExpectWithin<T>(
      bound, [&](const Expr& x, const Expr&) { return f.ours(x); }, arguments, arguments,
      [&](T got, T x, T) {
        const Exact want = f.exact(x);
        if (f.quirk == kFlushes && got == 0 && want < 2 * Limits::min()) return 0.0;
        if (f.quirk == kAngle && std::isfinite(x) && std::abs(x) > 2 / Limits::epsilon())
          return 0.0;
        return Error(got, want);
      });
}

class MathFunction : public testing::TestWithParam<Function> {};
INSTANTIATE_TEST_SUITE_P(Each, MathFunction, testing::ValuesIn(kFunctions),
                         testing::PrintToStringParamName());

TEST_P(MathFunction, StaysWithinItsErrorBound) {
  ExpectAccurate<float>(GetParam(), GetParam().f32_bound);
  ExpectAccurate<double>(GetParam(), GetParam().f64_bound);
}

TEST(Math, SingleFormsUseOnly32BitValues) {
  for (const Function& f : kFunctions) {
    const Formula formula = [&](const Expr& x, const Expr& y) { return Pow(Gelu(f.ours(x)), y); };
    for (const Instruction& in :
         MapKernel(DType::kFloat32, DType::kFloat32, formula).instructions) {
      ASSERT_TRUE(in.type != Type::kF64 && in.type != Type::kI64 && in.type != Type::kU64)
          << f.name;
    }
  }
}

TEST(Math, SaturatesExactly) {
  const std::vector<float> far = {-INFINITY, -3e38f, -1e4f, 1e4f};
  const auto of = [&](Expr (*f)(const Expr&)) {
    return Map<float>([=](const Expr& x, const Expr&) { return f(x); }, far);
  };
  EXPECT_EQ(of(Exp), (std::vector<float>{0, 0, 0, INFINITY}));
  EXPECT_EQ(of(Sigmoid), (std::vector<float>{0, 0, 0, 1}));
  EXPECT_EQ(of(Tanh), (std::vector<float>{-1, -1, -1, 1}));
  EXPECT_EQ(of(Erf), (std::vector<float>{-1, -1, -1, 1}));
  EXPECT_EQ(of(Gelu), (std::vector<float>{0, 0, 0, 1e4f}));
}

TEST(Math, GeluPassesOnNanAndInfinity) {
  const std::vector<float> got =
      Map<float>([](const Expr& x, const Expr&) { return Gelu(x); }, {NAN, INFINITY});
  EXPECT_TRUE(std::isnan(got[0]));
  EXPECT_EQ(got[1], INFINITY);
}

TEST(Math, SineOfAHugeAngleStaysInRange) {
  for (float sine :
       Map<float>([](const Expr&x, const Expr&) { return Sin(x); }, {1e9f, -1e20f, 3e38f})) {
    EXPECT_LE(std::abs(sine), 1);
  }
}

TEST(Math, GeluKeepsItsRelativeAccuracyBelowZero) {
  const Formula gelu = [](const Expr& x, const Expr&) { return Gelu(x); };
  const auto sweep = []<typename T>(T low, T high) {
    std::vector<T> values;
    for (int k = 0; k < kSamples; ++k) values.push_back(low + (high - low) * k / (kSamples - 0.5f));
    return values;
  };
  const auto relative = [](float got, float x, float) { return std::abs(got / ExactGelu(x) - 1); };
  for (const auto& [low, bound] : {std::pair{-1.f, 1e-6}, {-3.f, 1e-5}, {-5.f, 4e-4}}) {
    const std::vector<float> x = sweep(low, 12.f);
    ExpectWithin<float>(bound, gelu, x, x, relative);
  }
  const std::vector<float> tail = sweep(-15.f, -5.f);
  ExpectWithin<float>(1e-9, gelu, tail, tail,
                      [](float got, float x, float) { return std::abs(got - ExactGelu(x)); });
  const std::vector<double> wide = sweep(-37.0, 12.0);
  ExpectWithin<double>(8, gelu, wide, wide, [](double got, double x, double) {
    return Error(got, ExactGelu(x)) / (1 + x * x);
  });
}

template <typename T>
void ExpectPowAccurate(double bound) {
  std::vector<T> x, y;
  for (T base : Specials<T>()) {
    for (T exponent : Specials<T>()) {
      x.push_back(base);
      y.push_back(exponent);
    }
  }
  // Exponents are chosen so that the results cover the whole range.
  std::mt19937 random(2);
  std::uniform_real_distribution<double> reach(-1.05, 1.05);
  for (T base : Arguments<T>()) {
    const double exponent =
        reach(random) * std::numeric_limits<T>::max_exponent / std::log2(std::abs(base));
    x.push_back(base);
    y.push_back(static_cast<T>(base < 0 ? std::round(exponent) : exponent));
  }
  ExpectWithin<T>(bound, Pow, x, y,
                  [](T got, T a, T b) { return Error(got, std::pow(Exact{a}, Exact{b})); });
}

TEST(Math, PowStaysWithinItsErrorBound) {
  ExpectPowAccurate<float>(6);
  ExpectPowAccurate<double>(40);
}

template <typename T>
void ExpectWholePowersExact() {
  std::vector<T> x, y;
  for (int base = -100; base <= 100; ++base) {
    for (int n = 0; n < 64 && std::pow(std::abs(base), n) < 2 / std::numeric_limits<T>::epsilon();
         ++n) {
      x.push_back(static_cast<T>(base));
      y.push_back(static_cast<T>(n));
    }
  }
  ExpectWithin<T>(0, Pow, x, y, [](T got, T base, T n) {
    T product = 1;
    for (int k = 0; k < n; ++k) product *= base;
    return Error(got, product);
  });
}

TEST(Math, WholePowersAreExact) {
  ExpectWholePowersExact<float>();
  ExpectWholePowersExact<double>();
}

TEST(Math, CastToRoundsAsAStoreDoes) {
  std::vector<float> x = Arguments<float>();
  for (int k = 0; k < 5000; ++k) {
    // Ties, near the denormals and the overflow of float16 too.
    for (int scale : {-25, -1, 4}) x.push_back(std::ldexp(static_cast<float>(k), scale));
  }
  const auto cast = [](DType dtype) {
    return [=](const Expr& a, const Expr&) { return CastTo(a, dtype); };
  };
  const auto widened = [](DType dtype) {
    return [=](const Expr& a, const Expr&) { return CastTo(Convert(a, Type::kF64), dtype); };
  };
  const auto half = [](float got, float a, float) {
    return Error(got, Float16ToFloat(FloatToFloat16(a)));
  };
  const auto brain = [](float got, float a, float) {
    return Error(got, Bfloat16ToFloat(FloatToBfloat16(a)));
  };
  ExpectWithin<float>(0, cast(DType::kFloat16), x, x, half);
  ExpectWithin<float>(0, widened(DType::kFloat16), x, x, half);
  ExpectWithin<float>(0, cast(DType::kBfloat16), x, x, brain);
  ExpectWithin<float>(0, widened(DType::kBfloat16), x, x, brain);
  // Just above a tie, which rounding to float32 first would lose.
  EXPECT_EQ((Map<double, float>(cast(DType::kFloat16), {2049.00000001})), std::vector<float>{2050});
  EXPECT_EQ(Map<int32_t>(cast(DType::kInt8), {127, 128, -129}),
            (std::vector<int32_t>{127, -128, 127}));
  EXPECT_EQ((Map<float, uint32_t>(cast(DType::kUint8), {-1, 256.5f, 7.9f})),
            (std::vector<uint32_t>{255, 0, 7}));
}

}  // namespace
}  // namespace ferrite::kernel
