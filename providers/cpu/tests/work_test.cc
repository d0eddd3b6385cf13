#include "providers/cpu/work.h"

#include <gmock/gmock.h>

#include <array>

#include "core/kernel/kernel.h"

namespace ferrite::cpu {
namespace {

TEST(GridSplit, CoversEachPointOnce) {
  using Grid = std::array<int64_t, 3>;
  for (const Grid& grid : {Grid{1, 1, 1}, Grid{1, 1, 1000}, Grid{3, 2, 130}, Grid{50, 7, 3}}) {
    for (double work : {1.0, 500.0, 1e6}) {
      for (int threads : {1, 2, 7}) {
        const GridSplit split(grid, work, threads);
        std::vector<int> visits(grid[0] * grid[1] * grid[2]);
        for (int64_t piece = 0; piece < split.count(); ++piece) {
          Grid begin, end;
          split.Box(piece, begin.data(), end.data());
          for (int axis = 0; axis < 3; ++axis) ASSERT_LT(begin[axis], end[axis]);
          for (int64_t i = begin[0]; i < end[0]; ++i) {
            for (int64_t j = begin[1]; j < end[1]; ++j) {
              for (int64_t k = begin[2]; k < end[2]; ++k)
                ++visits.at((i * grid[1] + j) * grid[2] + k);
            }
          }
        }
        EXPECT_THAT(visits, ::testing::Each(1));
      }
    }
  }
}

TEST(GridSplit, SharesOnlyWorkThatIsWorthIt) {
  const int64_t small[] = {4, 576};
  const int64_t large[] = {1'000'000};
  EXPECT_EQ(GridSplit(small, 10, 8).count(), 1);
  const GridSplit split(large, 10, 8);
  EXPECT_GE(split.count(), 8);
  int64_t begin, end;
  split.Box(1, &begin, &end);
  EXPECT_EQ(begin % 64, 0);
}

TEST(WorkEstimate, GrowsWithTheCountOfALoop) {
  using kernel::Op;
  using kernel::Type;
  const kernel::Kernel kernel{.parameter_count = 1,
                              .buffers = {{DType::kFloat32}},
                              .instructions = {{Op::kParameter, Type::kIndex},
                                               {Op::kLoop, Type::kIndex, {0, -1, -1}},
                                               {Op::kLoad, Type::kF32, {1, -1, -1}},
                                               {Op::kEnd}}};
  const int64_t counts[] = {10, 10'000};
  const WorkEstimate estimate(kernel);
  EXPECT_GT(estimate.PerPoint(&counts[1]), 500 * estimate.PerPoint(&counts[0]));
}

}  // namespace
}  // namespace ferrite::cpu
