#include "providers/differential/native_cases.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ferrite::differential {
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

}  // namespace

int64_t NativeCases::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

Array NativeCases::Random(const Ints& shape, bool constant) {
  Array array = Zeros(shape);
  for (float& value : array.values) value = static_cast<float>(Between(-64, 64)) / 64;
  array.constant = constant;
  return array;
}

void NativeCases::CheckMatMul(const Ints& a_shape, const Ints& b_shape, const Ints& y_shape) {
  const Array a = Random(a_shape);
  const Array b = Random(b_shape, Between(0, 1));
  ExpectOutputs({"MatMul", {a, b}}, {MatMul(a, b, y_shape)});
}

NativeCases::ConvShape NativeCases::RandomShape(int64_t groups, int64_t inputs, int64_t outputs) {
  ConvShape shape{groups, inputs, outputs};
  const int64_t axes = Between(1, 3);
  for (int axis = 0; axis < axes; ++axis) {
    shape.picture.push_back(Between(1, axes == 1 ? 300 : axes == 2 ? 19 : 5));
    shape.kernel.push_back(Between(1, axes == 1 ? 11 : axes == 2 ? 5 : 3));
  }
  return shape;
}

void NativeCases::CheckConv(const ConvShape& shape, bool transposed, const std::string& same) {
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

void NativeCases::CheckAttention(int64_t queries, int64_t keys) {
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
    mask =
        Random({OneOf({1, batch}), OneOf({1, heads}), OneOf({1, queries}), OneOf({1, keys, keys})});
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

void NativeCases::CheckBroadcastMatMul(int64_t m, int64_t k, int64_t n) {
  Ints a{OneOf({1, 2}), OneOf({1, 3}), m, k};
  Ints b{OneOf({1, 2}), OneOf({1, 3}), k, n};
  Ints& shorter = Between(0, 1) ? a : b;
  const int64_t dropped = Between(0, 2);
  std::fill_n(shorter.begin(), dropped, 1);
  const Ints y{std::max(a[0], b[0]), std::max(a[1], b[1]), m, n};
  shorter.erase(shorter.begin(), shorter.begin() + dropped);
  CheckMatMul(a, b, y);
}

}  // namespace ferrite::differential
