#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "providers/cpu/tests/native_harness.h"

// Random values are multiples of 1/64, so products and their sums are exact in any order.
namespace ferrite::cpu::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Array MatMul(const Array& a, const Array& b, const Ints& shape) {
  Array y = Zeros(shape);
  const size_t rank = shape.size();
  const int64_t depth = a.shape.back();
  const int64_t columns = shape.back();
  Ints rows = shape;
  rows.back() = 1;
  ForEachIndex(rows, [&](const Ints& row) {
    Ints corner = row;
    corner[rank - 2] = 0;
    const float* left = &a[row];
    const float* right = &b[corner];
    float* sums = &y[row];
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) sums[j] += left[k] * right[k * columns + j];
    }
  });
  return y;
}

class Native : public NativeTest {
 protected:
  struct ConvShape {
    int64_t groups, inputs, outputs;  // Channels of a group.
    Ints picture, kernel;
    bool plain = false;  // Without strides, dilations or padding.
  };

  void CheckMatMul(const Ints& a_shape, const Ints& b_shape, const Ints& y_shape) {
    const Array a = Random(a_shape);
    const Array b = Random(b_shape, Between(0, 1));
    ExpectOutputs({"MatMul", {a, b}}, {MatMul(a, b, y_shape)});
  }

  ConvShape RandomShape(int64_t groups, int64_t inputs, int64_t outputs) {
    ConvShape shape{groups, inputs, outputs};
    const int64_t axes = Between(1, 3);
    for (int axis = 0; axis < axes; ++axis) {
      shape.picture.push_back(Between(1, axes == 1 ? 300 : axes == 2 ? 19 : 5));
      shape.kernel.push_back(Between(1, axes == 1 ? 11 : axes == 2 ? 5 : 3));
    }
    return shape;
  }

  void CheckConv(const ConvShape& shape, bool transposed = false, const std::string& same = "") {
    const size_t axes = shape.picture.size();
    Ints x_shape{Between(1, 2), shape.groups * shape.inputs};
    Ints y_shape{x_shape[0], shape.groups * shape.outputs};
    Ints w_shape = transposed ? Ints{x_shape[1], shape.outputs} : Ints{y_shape[1], shape.inputs};
    Ints strides(axes, 1), dilations(axes, 1), pads(2 * axes);
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t size = shape.picture[axis];
      int64_t& before = pads[axis];
      int64_t& after = pads[axes + axis];
      if (!shape.plain) {
        strides[axis] = OneOf({1, 1, 2, 2, 3});
        dilations[axis] = OneOf({1, 1, 1, 2, 2, transposed ? 3 : 9});
        before = OneOf({0, 0, 1, 2, transposed ? -2 : 7});
        after = Between(0, 2);
      } else if (transposed) {
        strides[axis] = shape.kernel[axis];
      }
      const int64_t span = (shape.kernel[axis] - 1) * dilations[axis] + 1;
      if (transposed) {
        const int64_t full = (size - 1) * strides[axis] + span;
        after = std::min(after, full - before - 1);
        y_shape.push_back(full - before - after);
      } else if (same.empty()) {
        after = std::max(after, span - size - before);
        y_shape.push_back((size + before + after - span) / strides[axis] + 1);
      } else {
        y_shape.push_back((size + strides[axis] - 1) / strides[axis]);
        const int64_t total =
            std::max<int64_t>((y_shape.back() - 1) * strides[axis] + span - size, 0);
        before = (total + (same == "SAME_LOWER")) / 2;
      }
      x_shape.push_back(size);
      w_shape.push_back(shape.kernel[axis]);
    }

    const Array x = Random(x_shape);
    const Array w = Random(w_shape, Between(0, 3) > 0);
    Array y = Zeros(y_shape);
    const auto plane = [](const Array& array) {
      return std::ssize(array.values) / array.shape[0] / array.shape[1];
    };
    const int64_t x_plane = plane(x), w_plane = plane(w), y_plane = plane(y);
    // The windows sit on the output of a convolution, and on the input of a transposed one.
    Ints windows = transposed ? x_shape : y_shape;
    const Ints& covered = transposed ? y_shape : x_shape;
    Ints taps = w_shape;
    windows[1] = taps[0] = taps[1] = 1;
    ForEachIndex(windows, [&](const Ints& window) {
      ForEachIndex(taps, [&](const Ints& tap) {
        Ints pixel = window;
        for (size_t axis = 0; axis < axes; ++axis) {
          pixel[axis + 2] =
              window[axis + 2] * strides[axis] + tap[axis + 2] * dilations[axis] - pads[axis];
          if (pixel[axis + 2] < 0 || pixel[axis + 2] >= covered[axis + 2]) return;
        }
        const float* source = &x[transposed ? window : pixel];
        const float* weights = &w[tap];
        float* target = &y[transposed ? pixel : window];
        for (int64_t m = 0; m < y_shape[1]; ++m) {
          for (int64_t i = 0; i < shape.inputs; ++i) {
            const int64_t c = m / shape.outputs * shape.inputs + i;
            const int64_t pair =
                transposed ? c * shape.outputs + m % shape.outputs : m * shape.inputs + i;
            target[m * y_plane] += source[c * x_plane] * weights[pair * w_plane];
          }
        }
      });
    });

    TestNode node{transposed ? "ConvTranspose" : "Conv",
                  {x, w},
                  {{"strides", strides}, {"dilations", dilations}, {"group", {shape.groups}}}};
    if (same.empty()) {
      node.ints["pads"] = pads;
    } else {
      node.strings["auto_pad"] = same;
    }
    ExpectOutputs(node, {y});
  }

  void CheckAttention(int64_t queries, int64_t keys) {
    const int64_t batch = Between(1, 2), key_heads = Between(1, 2), group = Between(1, 3);
    const int64_t heads = key_heads * group, depth = OneOf({3, 16, 20}),
                  features = OneOf({5, 16, 32});
    const Array q = Random({batch, heads, queries, depth});
    const Array k = Random({batch, key_heads, keys, depth});
    const Array v = Random({batch, key_heads, keys, features});
    const bool masked = Between(0, 3) > 0;
    const int64_t zero_rows = Between(0, 1);
    Array mask = Zeros({1, 1, 1, 1});
    if (masked) {
      mask = Random(
          {OneOf({1, batch}), OneOf({1, heads}), OneOf({1, queries}), OneOf({1, keys, keys})});
      // Rows lose their first keys, and some lose all.
      const int64_t width = mask.shape[3];
      for (auto row = mask.values.begin(); row != mask.values.end(); row += width) {
        std::fill_n(row, std::min(width, Between(0, width * 5 / 4)),
                    Between(0, 1) ? -kInfinity : std::numeric_limits<float>::lowest());
      }
    }

    constexpr float kScale = 0.75f;
    Array y = Zeros({batch, heads, queries, features});
    ForEachIndex({batch, heads, queries, 1}, [&](const Ints& row) {
      const Ints head{row[0], row[1] / group, 0, 0};
      const float *query = &q[row], *key = &k[head], *value = &v[head], *bias = &mask[row];
      std::vector<float> scores(keys);
      for (int64_t j = 0; j < keys; ++j) {
        float sum = 0;
        for (int64_t d = 0; d < depth; ++d) sum += query[d] * *key++;
        scores[j] = sum * kScale + bias[j % mask.shape[3]];
      }
      const double peak = *std::ranges::max_element(scores);
      if (peak == -kInfinity && zero_rows) return;
      double total = 0;
      for (const float score : scores) total += std::exp(score - peak);
      float* sums = &y[row];
      for (const float score : scores) {
        const double weight = std::exp(score - peak) / total;
        for (int64_t d = 0; d < features; ++d) sums[d] += static_cast<float>(weight * *value++);
      }
    });
    TestNode node{"ferrite.ScaledAttention",
                  {q, k, v},
                  {{"zero_masked_rows", {zero_rows}}},
                  {{"scale", kScale}}};
    if (masked) node.inputs.push_back(mask);
    ExpectOutputs(node, {y});
  }
};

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
  Ints a{OneOf({1, 2}), OneOf({1, 3}), m, k};
  Ints b{OneOf({1, 2}), OneOf({1, 3}), k, n};
  Ints& shorter = Between(0, 1) ? a : b;
  const int64_t dropped = Between(0, 2);
  std::fill_n(shorter.begin(), dropped, 1);
  const Ints y{std::max(a[0], b[0]), std::max(a[1], b[1]), m, n};
  shorter.erase(shorter.begin(), shorter.begin() + dropped);
  CheckMatMul(a, b, y);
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

TEST_P(Native, LstmRunsInEachDirection) {
  const std::string direction = std::vector{"forward", "reverse", "bidirectional"}[GetParam() % 3];
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t steps = Between(1, 6), batch = Between(1, 7), inputs = Between(1, 9),
                units = OneOf({1, 5, 16, 45});
  const auto maybe = [&](const Ints& shape) { return Between(0, 2) ? Random(shape) : Array{}; };
  const Array x = Random({steps, batch, inputs});
  const Array w = Random({directions, 4 * units, inputs}, true);
  Array r = Random({directions, 4 * units, units}, true);
  for (float& value : r.values) value /= 4;
  const Array bias = maybe({directions, 8 * units});
  const Ints state{directions, batch, units};
  const Array h0 = maybe(state), c0 = maybe(state);

  Array y = Zeros({steps, directions, batch, units});
  Array h = h0.values.empty() ? Zeros(state) : h0;
  Array c = c0.values.empty() ? Zeros(state) : c0;
  ForEachIndex({directions, batch, steps}, [&](const Ints& at) {
    const int64_t d = at[0], n = at[1];
    const int64_t t = d == 1 || direction == "reverse" ? steps - 1 - at[2] : at[2];
    std::vector<double> gates(4 * units);
    for (int64_t g = 0; g < 4 * units; ++g) {
      gates[g] = std::inner_product(&x[{t, n, 0}], &x[{t, n, 0}] + inputs, &w[{d, g, 0}], 0.0) +
                 std::inner_product(&h[{d, n, 0}], &h[{d, n, 0}] + units, &r[{d, g, 0}], 0.0);
      if (!bias.values.empty()) gates[g] += bias[{d, g}] + bias[{d, 4 * units + g}];
    }
    for (int64_t u = 0; u < units; ++u) {
      const auto sigmoid = [&](int gate) { return 1 / (1 + std::exp(-gates[gate * units + u])); };
      float& cell = c[{d, n, u}];
      cell = static_cast<float>(sigmoid(2) * cell + sigmoid(0) * std::tanh(gates[3 * units + u]));
      y[{t, d, n, u}] = h[{d, n, u}] = static_cast<float>(sigmoid(1) * std::tanh(cell));
    }
  });
  ExpectOutputs({"LSTM", {x, w, r, bias, {}, h0, c0}, {}, {}, {{"direction", direction}}},
                {Between(0, 3) ? y : Array{}, h, Between(0, 1) ? c : Array{}});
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
