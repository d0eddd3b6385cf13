#pragma once

#include <algorithm>
#include <array>

// The polynomials of the math library, constant term first. Each comment gives the function that
// is approximated, and where.
//
// Those marked minimax were fitted in float64 by Lawson's reweighted least squares at 600 Chebyshev
// points, for the least relative error with the constant term held exact. The others interpolate
// at Chebyshev nodes, in 50-digit arithmetic (mpmath.chebyfit).
namespace ferrite::kernel::coefficients {

// (e^r - 1 - r) / r^2 for |r| <= 0.35.
inline constexpr double kExpm1F32[] = {0.5,           0.166666672,   0.0416664556,
                                       0.00833331048, 0.00139345322, 0.000198919704};
inline constexpr double kExpm1F64[] = {0.5,
                                       0.1666666666666667,
                                       0.041666666666666644,
                                       0.008333333333325551,
                                       0.0013888888888895772,
                                       0.00019841269876840357,
                                       2.4801587303779765e-05,
                                       2.755725286336732e-06,
                                       2.7557290778706496e-07,
                                       2.5106262550879078e-08,
                                       2.0909809206130956e-09};

// e^r for |r| <= ln(2) / 2. Minimax for kF32; for kF64, 1 + r + r^2 * kExpm1F64.
inline constexpr double kExpF32[] = {1.0,         0.999999702,  0.499991506,
                                     0.166676372, 0.0418979637, 0.00829030853};
inline constexpr auto kExpF64 = [] {
  std::array<double, std::size(kExpm1F64) + 2> table = {1, 1};
  std::ranges::copy(kExpm1F64, table.begin() + 2);
  return table;
}();

// 2^r for |r| <= 1/2. Minimax.
inline constexpr double kExp2F32[] = {1.0,          0.693147004,   0.240222424,
                                      0.0555073358, 0.00967151299, 0.00132647273};

// (2 atanh(s) - 2s) / s^3 in s^2 <= 0.02945.
inline constexpr double kLogF32[] = {0.666666687, 0.400001228, 0.285508037, 0.233309641};
inline constexpr double kLogF64[] = {0.6666666666666666,  0.4000000000000088,  0.28571428570801954,
                                     0.22222222392089008, 0.18181795600060793, 0.15386241881938595,
                                     0.13268714792348096, 0.1308723619665962};

// (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 in r^2 <= 0.62.
inline constexpr double kSinF32[] = {-0.166666642, 0.00833274238, -0.000195866058};
inline constexpr double kSinF64[] = {-0.16666666666666666,    0.008333333333330887,
                                     -0.0001984126983666588,  2.755731605459391e-06,
                                     -2.5051121875169608e-08, 1.5917412836707387e-10};
inline constexpr double kCosF32[] = {-0.5, 0.0416666493, -0.00138875761, 2.44620751e-05};
inline constexpr double kCosF64[] = {-0.5,
                                     0.04166666666666664,
                                     -0.0013888888888880567,
                                     2.4801587293531266e-05,
                                     -2.7557315510146373e-07,
                                     2.087587785361131e-09,
                                     -1.1367476269782768e-11};

// (atan(r) - r) / r^3 in r^2 <= 0.1716.
inline constexpr double kAtanF32[] = {-0.333333313, 0.199995399, -0.142639458, 0.107436314,
                                      -0.0645159706};
inline constexpr double kAtanF64[] = {
    -0.3333333333333333,  0.19999999999995513, -0.1428571428466518,  0.11111111015146714,
    -0.0909090457366906,  0.07692183087342026, -0.06664509989818045, 0.058581362519061465,
    -0.05085383488842831, 0.03922974453661223, -0.019174543572021332};

// (asin(r) - r) / r^3 in r^2 <= 1/4.
inline constexpr double kAsinF32[] = {0.166666731, 0.0749885514, 0.0450013801, 0.0265545417,
                                      0.0380850248};
inline constexpr double kAsinF64[] = {
    0.16666666666666669, 0.07499999999998433,  0.04464285714635543,  0.030381944138531247,
    0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906,
    0.01032281435018578, 0.005457506718640358, 0.01740087944269402,  -0.014851887071247204,
    0.028757851367421566};

// tanh(x) / x in x^2 <= 8.5^2, as a ratio. Minimax.
inline constexpr double kTanhNumeratorF32[] = {1.0, 0.134158596, 0.00353707909, 2.12993946e-05,
                                               1.43330396e-08};
inline constexpr double kTanhDenominatorF32[] = {1.0, 0.467491865, 0.026034493, 0.00033537735,
                                                 8.17189459e-07};

// erf(x) / x in x^2 <= 3.85^2, as a ratio. Minimax.
inline constexpr double kErfNumeratorF32[] = {1.12837923,    0.187441945,    0.0524211191,
                                              0.00365461828, 0.000285283197, 2.11250222e-06};
inline constexpr double kErfDenominatorF32[] = {1.0,         0.499449134,   0.112941973,
                                                0.014746516, 0.00114087749, 3.87548134e-05};

// erf(x) / x in x^2 <= 1.
inline constexpr double kErfF64[] = {
    1.1283791670955126,      -0.37612638903183543,   0.11283791670945006,
    -0.02686617064323777,    0.0052239776071164225,  -0.0008548325975389692,
    0.00012055294904839707,  -1.492473690741966e-05, 1.6447424703317362e-06,
    -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10};

// With Q(a) the chance that a standard normal variable exceeds a: log2(Q(a)) for 0 <= a <= 5.5.
// Minimax, for the absolute error divided by 1 + a^2 + (a / 2.2)^10. It goes on falling after that.
inline constexpr double kLogTailF32[] = {-1.0,           -1.15111113,    -0.459148169,
                                         -0.0526947863,  0.00736326817,  -0.00037055221,
                                         -8.9373716e-05, 1.92044809e-05, -1.1792913e-06};

// Q(a) * e^(a^2 / 2) * (a + 5) in (a - 5) / (a + 5), for 0 <= a <= 39.
inline constexpr double kTailF64[] = {
    0.769193049750063,      -0.6653825028900568,    0.4953056159699761,      -0.31353315667128745,
    0.16502036617040713,    -0.06911863870687814,   0.020795066799260343,    -0.002993376761868743,
    -0.0007978693892958589, 0.0005448989927584027,  -5.9375807358891235e-05, -4.976245616870157e-05,
    1.6681639595174005e-05, 3.97980489932909e-06,   -2.7707204135122383e-06, -3.345738518771817e-07,
    4.362925568222539e-07,  4.0177962891473734e-08, -7.014220631960926e-08,  -8.555696628254633e-09,
    1.0797345335746256e-08, 2.220848621773149e-09,  -1.160886448380309e-09,  -3.81618035300424e-10};

// Not polynomials: pi / 2 as a sum. Each part but the last holds the next 12 or 26 bits, so that
// its product with a whole number of that many bits is exact.
inline constexpr double kHalfPiF32[] = {1.57080078125, -4.410743713378906e-06,
                                        -4.371395334601402e-08, 2.5650592760939617e-12,
                                        -1.7151244994428829e-15};
inline constexpr double kHalfPiF64[] = {1.5707963407039642, -1.3909067675399456e-08,
                                        6.123234262925839e-17, -2.671890720037679e-24,
                                        -1.382333654893748e-32};

}  // namespace ferrite::kernel::coefficients
