#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "providers/differential/cases.h"
#include "providers/gpu/kernels/tests/simulation.h"

namespace ferrite::gpu {
namespace {

using kernel::Builder;
using kernel::Expr;
using kernel::Op;
using Ints = std::vector<int64_t>;

Dispatch Spread(const Capabilities& device, const Shape& grid, const kernel::BuiltKernel& built,
                const Ints& typical) {
  std::vector<int> buffers(built.kernel.buffers.size());
  std::iota(buffers.begin(), buffers.end(), 0);
  flatbuffers::FlatBufferBuilder builder;
  const auto launch = WriteLaunch(builder, grid, built, buffers, typical);
  return gpu::Spread(device, built.kernel, *flatbuffers::GetTemporaryPointer(builder, launch))
      .value();
}

Dim Rows() { return Dim::Symbol(0, 0, 1 << 20); }
Dim Columns() { return Dim::Symbol(1, 0, 1 << 20); }

// y = x - the combination of its row, whose elements are adjacent or, if `transposed`, are not.
kernel::BuiltKernel Centre(DType dtype, Op combine, bool transposed) {
  Builder b({Rows()});
  const int x = b.AddBuffer(dtype, false);
  const int y = b.AddBuffer(dtype, true);
  const int totals = b.AddBuffer(dtype, true);
  const Expr row = b.GridIndex(0);
  const auto at = [&](const Expr& k) {
    return transposed ? k * Rows() + row : row * Columns() + k;
  };
  const Expr total = b.Reduce(combine, Columns(), [&](const Expr& k) { return b.Load(x, at(k)); });
  b.ParallelFor(Columns(), [&](const Expr& k) { b.Store(y, at(k), b.Load(x, at(k)) - total); });
  b.Store(totals, row, total);
  return b.Finish().value();
}

template <typename T>
void ExpectCentred(const Capabilities& device, DType dtype, Op combine, bool transposed) {
  const kernel::BuiltKernel built = Centre(dtype, combine, transposed);
  const Dispatch dispatch = Spread(device, {Rows()}, built, {5, 700});
  EXPECT_TRUE(Uses(dispatch, Op::kBarrier) || Uses(dispatch, Op::kSubgroupReduce));
  for (const Ints& sizes : {Ints{5, 700}, Ints{37, 3}, Ints{1, 65}, Ints{0, 9}}) {
    const int64_t rows = sizes[0], columns = sizes[1];
    // Whole numbers, so that the order of a sum does not matter. Wide ones fill both words.
    const T unit = static_cast<T>(sizeof(T) == 8 ? (int64_t{1} << 33) + 1 : 1);
    std::vector<T> x(rows * columns), y(x.size()), totals(rows);
    for (int64_t i = 0; i < std::ssize(x); ++i) x[i] = static_cast<T>(i * 7919 % 1009 - 900) * unit;
    void* const buffers[] = {x.data(), y.data(), totals.data()};
    ASSERT_FALSE(Simulate({{dispatch}}, sizes, buffers));
    for (int64_t row = 0; row < rows; ++row) {
      const auto at = [&](int64_t k) { return transposed ? k * rows + row : row * columns + k; };
      T total = x[at(0)];
      for (int64_t k = 1; k < columns; ++k) {
        total = combine == Op::kAdd   ? total + x[at(k)]
                : combine == Op::kMax ? std::max(total, x[at(k)])
                                      : std::min(total, x[at(k)]);
      }
      ASSERT_EQ(totals[row], total);
      for (int64_t k = 0; k < columns; ++k) ASSERT_EQ(y[at(k)], x[at(k)] - total);
    }
  }
}

TEST(Spread, SharesLongRowsAndStaysRightAtOtherSizes) {
  for (const Capabilities& device : TestDevices()) {
    for (const Op combine : {Op::kAdd, Op::kMax, Op::kMin}) {
      for (const bool transposed : {false, true}) {
        ExpectCentred<float>(device, DType::kFloat32, combine, transposed);
        ExpectCentred<int32_t>(device, DType::kInt32, combine, transposed);
        ExpectCentred<int64_t>(device, DType::kInt64, combine, transposed);
        ExpectCentred<double>(device, DType::kFloat64, combine, transposed);
      }
    }
  }
}

TEST(Spread, KeepsANaNOfEitherSignInAnExtreme) {
  for (const Capabilities& device : TestDevices()) {
    for (const Op combine : {Op::kMax, Op::kMin}) {
      std::vector<float> x(200, 1), y(200), totals(2);
      x[41] = std::nanf("");
      x[177] = -std::nanf("");
      void* const buffers[] = {x.data(), y.data(), totals.data()};
      const Ints sizes = {2, 100};
      Simulate({{Spread(device, {Rows()}, Centre(DType::kFloat32, combine, false), sizes)}}, sizes,
               buffers);
      EXPECT_TRUE(std::isnan(totals[0]) && std::isnan(totals[1]));
    }
  }
}

TEST(Spread, SharesTheContiguousLoopOfANest) {
  Builder b({3});
  const int x = b.AddBuffer(DType::kInt32, false);
  const Expr sum = b.Sum(20, [&](const Expr& i) {
    return b.Sum(90, [&](const Expr& j) { return b.Load(x, (b.GridIndex(0) * 20 + i) * 90 + j); });
  });
  b.Store(b.AddBuffer(DType::kInt32, true), b.GridIndex(0), sum);
  const kernel::BuiltKernel built = b.Finish().value();
  for (const Capabilities& device : TestDevices()) {
    std::vector<int32_t> ones(5400, 1), sums(3);
    void* const buffers[] = {ones.data(), sums.data()};
    ASSERT_FALSE(Simulate({{Spread(device, {3}, built, {})}}, {}, buffers));
    EXPECT_EQ(sums, std::vector<int32_t>(3, 1800));
  }
}

TEST(Spread, LeavesAPointThatReadsItsOwnStoresToOneInvocation) {
  Builder b({2});
  const int y = b.AddBuffer(DType::kInt32, true);
  const Expr start = b.GridIndex(0) * 501;
  b.ParallelFor(500, [&](const Expr& k) { b.Store(y, start + k, k); });
  b.Store(y, start + 500, b.Sum(500, [&](const Expr& k) { return b.Load(y, start + 499 - k); }));
  std::vector<int32_t> values(1002);
  void* const buffers[] = {values.data()};
  Simulate({{Spread({}, {2}, b.Finish().value(), {})}}, {}, buffers);
  EXPECT_EQ(values.back(), 499 * 500 / 2);
}

TEST(Spread, SharesASumThatIsThenStoredOverItsTerms) {
  Builder b({3});
  const int x = b.AddBuffer(DType::kInt32, true);
  const Expr start = b.GridIndex(0) * 500;
  const Expr first = b.Load(x, start);
  b.Store(x, start, b.Sum(500, [&](const Expr& k) { return first * b.Load(x, start + k); }));
  b.Store(x, start + 1, b.Load(x, start) + 1);
  const kernel::BuiltKernel built = b.Finish().value();
  for (const Capabilities& device : TestDevices()) {
    const Dispatch dispatch = Spread(device, {3}, built, {});
    EXPECT_TRUE(Uses(dispatch, Op::kBarrier));
    std::vector<int32_t> values(1500, 2);
    void* const buffers[] = {values.data()};
    ASSERT_FALSE(Simulate({{dispatch}}, {}, buffers));
    EXPECT_EQ(values[1000], 2000);
    EXPECT_EQ(values[1001], 2001);
  }
}

TEST(Spread, FillsWorkgroupsAcrossShortAxes) {
  Builder b({Rows(), 3});
  b.Store(b.AddBuffer(DType::kInt32, true), b.GridIndex(1) * Rows() + b.GridIndex(0), 1);
  const Dispatch dispatch = Spread({}, {Rows(), 3}, b.Finish().value(), {1000});
  EXPECT_EQ(ElementCount(dispatch.groups).Evaluate(Ints{1280}) * dispatch.kernel.workgroup_size,
            3840);
}

TEST(Spread, EstimatesWorkFromTheSizesOfTheRun) {
  const Dim work =
      Spread({}, {Rows()}, Centre(DType::kFloat32, Op::kAdd, false), {5, 700}).work_per_group;
  EXPECT_GT(work.Evaluate(Ints{5, 1000000}), 2000000);
  EXPECT_LT(work.Evaluate(Ints{5, 10}), 100000);
}

TEST(Spread, AgreesWithTheInterpreterOnRandomKernels) {
  const std::vector<Capabilities> devices = TestDevices();
  for (uint32_t seed = 0; seed < 150; ++seed) {
    const differential::Case test = differential::RandomCase(seed);
    if (Uses({test.kernel}, Op::kAccumulator)) continue;
    for (const differential::Launch& launch : test.launches) {
      kernel::BuiltKernel built{test.kernel};
      Ints sizes = launch.parameters;
      for (size_t k = 0; k < sizes.size(); ++k)
        built.parameters.push_back({Dim::Symbol(static_cast<int>(k), INT32_MIN, INT32_MAX)});
      // The elements are packed from the start of each vector, whatever their width.
      std::vector<differential::Elements> expected = launch.buffers;
      for (size_t k = 0; k < expected.size(); ++k) {
        const size_t width = ByteSize(test.kernel.buffers[k].dtype);
        for (size_t i = 0; i < expected[k].size(); ++i)
          std::memcpy(reinterpret_cast<char*>(expected[k].data()) + i * width,
                      &launch.buffers[k][i], width);
      }
      std::vector<differential::Elements> actual = expected;
      const auto pointers = [](std::vector<differential::Elements>& buffers) {
        std::vector<void*> result;
        for (differential::Elements& buffer : buffers) result.push_back(buffer.data());
        return result;
      };
      const bool faults =
          Interpret(test.kernel, {launch.grid, sizes, pointers(expected)}).has_value();
      const Dispatch dispatch = Spread(devices[seed % devices.size()],
                                       {launch.grid.begin(), launch.grid.end()}, built, sizes);
      EXPECT_EQ(Simulate({{dispatch}}, sizes, pointers(actual)).has_value(), faults) << seed;
      for (size_t k = 0; k < expected.size(); ++k) {
        const DType dtype = test.kernel.buffers[k].dtype;
        const auto element = [&](const differential::Elements& buffer, size_t i) {
          kernel::Bits bits = 0;
          std::memcpy(&bits, reinterpret_cast<const char*>(buffer.data()) + i * ByteSize(dtype),
                      ByteSize(dtype));
          return bits;
        };
        for (size_t i = 0; i < expected[k].size(); ++i) {
          ASSERT_TRUE(differential::Agree(dtype, element(actual[k], i), element(expected[k], i),
                                          test.either_zero))
              << "seed " << seed << ", buffer " << k << ", element " << i;
        }
      }
    }
  }
}

}  // namespace
}  // namespace ferrite::gpu
