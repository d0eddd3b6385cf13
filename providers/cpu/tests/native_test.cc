#include <algorithm>
#include <cmath>

#include "providers/cpu/tests/native_harness.h"

namespace ferrite::cpu::testing {
namespace {

using Native = NativeTest;

TEST_P(Native, MatMulHandlesEveryTail) {
  const int64_t m = Between(1, 40), k = Between(1, 70), n = Between(1, 100);
  CheckMatMul({m, k}, {k, n}, {m, n});
}

TEST_P(Native, MatMulOfFewRowsStreamsManyPanels) {
  const int64_t m = Between(1, 3), k = Between(1, 150), n = Between(60, 400);
  CheckMatMul({m, k}, {k, n}, {m, n});
}

TEST_P(Native, MatMulSpansBlocksAlongEachAxis) {
  Ints size{Between(4, 9), Between(70, 130), Between(70, 130)};
  size[GetParam() % 3] = Between(520, 700);
  if (GetParam() % 3 == 0) size[2] /= 8;
  CheckMatMul({size[0], size[1]}, {size[1], size[2]}, {size[0], size[2]});
}

TEST_P(Native, MatMulBroadcastsBatches) {
  const int64_t m = Between(1, 8), k = Between(1, 9), n = Between(1, 20);
  CheckBroadcastMatMul(m, k, n);
}

TEST_P(Native, ConvHandlesStridesDilationsGroupsAndPadding) {
  CheckConv(RandomShape(OneOf({1, 1, 2, 3}), Between(1, 7), Between(1, 21)));
}

TEST_P(Native, ConvPadsAutomatically) {
  const bool depthwise = Between(0, 1);
  CheckConv(RandomShape(depthwise ? 9 : 1, depthwise ? 1 : 3, 1), false,
            Between(0, 1) ? "SAME_UPPER" : "SAME_LOWER");
}

TEST_P(Native, ConvWithALargeFilterSplitsItsChannels) {
  CheckConv({1, Between(30, 40), Between(130, 150), {Between(1, 4), Between(1, 4)}, {3, 3}});
}

TEST_P(Native, ConvNeedsNoMemoryForTheGapsOfADilatedFilter) {
  const Array x = Random({1, 2, 2, 2, 2});
  const Array w = Random({1, 2, 3, 3, 3}, true);
  // Only the middle tap meets the picture.
  Array y = Zeros({1, 1, 2, 2, 2});
  for (int pixel = 0; pixel < 8; ++pixel) {
    y.values[pixel] = x.values[pixel] * w.values[13] + x.values[8 + pixel] * w.values[27 + 13];
  }
  ExpectOutputs({"Conv", {x, w}, {{"dilations", Ints(3, 4000)}, {"pads", Ints(6, 4000)}}}, {y});
}

TEST_P(Native, ConvNeedsNoMemoryForTheGapsBetweenItsWindows) {
  const Array x = Random({1, 2, 1, 1, 1});
  const Array w = Random({1, 2, 1, 1, 1}, true);
  // Only the middle window meets the picture.
  Array y = Zeros({1, 1, 3, 3, 3});
  y.values[13] = x.values[0] * w.values[0] + x.values[1] * w.values[1];
  ExpectOutputs({"Conv", {x, w}, {{"strides", Ints(3, 4000)}, {"pads", Ints(6, 4000)}}}, {y});
}

TEST_P(Native, WinogradConvReadsNothingBeyondThePicture) {
  const int64_t channels = Between(1, 20), height = Between(1, 11), width = Between(1, 11);
  const Array x = Random({1, channels, height, width});
  // Each output is its own input, one pixel up and to the left.
  Array w = Zeros({channels, channels, 3, 3});
  w.constant = true;
  Array y = Zeros(x.shape);
  ForEachIndex(x.shape, [&](const Ints& at) {
    w[{at[1], at[1], 0, 0}] = 1;
    if (at[2] > 0 && at[3] > 0) y[at] = x[{0, at[1], at[2] - 1, at[3] - 1}];
  });
  ExpectOutputs({"ferrite.WinogradConv", {x, w}, {{"pads", Ints(4, 1)}, {"forced", {1}}}}, {y});
}

TEST_P(Native, PointwiseConvIsAProduct) {
  CheckConv({Between(1, 2),
             Between(1, 30),
             Between(1, 40),
             {OneOf({1, 7, 20}), OneOf({1, 9})},
             {1, 1},
             true});
}

TEST_P(Native, DepthwiseConvHandlesAnyChannelCount) {
  CheckConv(RandomShape(OneOf({8, 9, 16, 23, 40}), 1, 1));
}

TEST_P(Native, ConvWithSmallGroupsRunsAsADepthwiseOne) {
  const int64_t group = OneOf({2, 4, 8, 16});
  CheckConv(RandomShape(OneOf({2, 4, 5, 9}), group, group));
}

TEST_P(Native, ConvTransposeInterleavesItsPhases) {
  CheckConv(RandomShape(Between(1, 2), Between(1, 7), Between(1, 19)), true);
}

TEST_P(Native, ConvTransposeWithoutOverlapIsOneProduct) {
  CheckConv({Between(1, 2),
             Between(1, 24),
             OneOf({1, 5, 24}),
             {Between(1, 12), Between(1, 12)},
             {2, Between(1, 3)},
             true},
            true);
}

TEST_P(Native, AttentionSpansBlocksOfQueries) { CheckAttention(Between(2, 70), Between(1, 30)); }

TEST_P(Native, AttentionSpansBlocksOfKeys) { CheckAttention(Between(1, 5), Between(500, 1100)); }

TEST_P(Native, AttentionDecodesOneToken) { CheckAttention(1, Between(1, 150)); }

TEST_P(Native, RecurrencesRunInEachDirection) {
  const int64_t steps = Between(1, 6), batch = Between(1, 7);
  for (const char* op : {"RNN", "GRU", "LSTM"})
    CheckRecurrence(op, steps, batch, OneOf({1, 5, 16, 45}));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Native, ::testing::Range(0, 24));

TEST(NativeClaims, SayWhyANodeIsLeftToTheKernels) {
  EXPECT_EQ(Refusal({"Relu", {Zeros({2})}}, {Zeros({2})}), "the operator has no tuned code");
  const Array cube = Zeros({1, 1, 2, 2, 2, 2});
  EXPECT_EQ(Refusal({"Conv", {cube, cube}}, {Zeros({1, 1, 1, 1, 1, 1})}),
            "it has more than three spatial axes");
  EXPECT_EQ(Refusal({"LSTM", {Zeros({1, 1, 2}), Zeros({1, 8, 2}), Zeros({1, 8, 2})}},
                    {Zeros({1, 1, 1, 2})}),
            "its weights are not constant");
}

}  // namespace
}  // namespace ferrite::cpu::testing
