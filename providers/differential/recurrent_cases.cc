#include <algorithm>
#include <cmath>
#include <numeric>

#include "providers/differential/native_cases.h"

namespace ferrite::differential {
namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// One direction of a node, whose weights are its inputs 1 to 3.
struct Layer {
  // A row of W or R times `vector`, with that row's bias.
  double Times(int input, int64_t gate, int64_t unit, const float* vector) const {
    const Array& matrix = node.inputs[input];
    const Array& bias = node.inputs[3];
    const int64_t row = gate * units + unit;
    const float* line = &matrix[{direction, row, 0}];
    return std::inner_product(
        line, line + matrix.shape[2], vector,
        bias.values.empty() ? 0.0 : bias[{direction, (input - 1) * matrix.shape[1] + row}]);
  }

  void Advance(const float* x, float* hidden, float* cell) const {
    const std::vector<float> previous(hidden, hidden + units);
    const auto gate = [&](int64_t which, int64_t unit) {
      return Times(1, which, unit, x) + Times(2, which, unit, previous.data());
    };
    std::vector<float> reset(units);
    for (int64_t u = 0; node.op == "GRU" && u < units; ++u)
      reset[u] = static_cast<float>(Sigmoid(gate(1, u)) * previous[u]);
    for (int64_t u = 0; u < units; ++u) {
      double next = 0;
      if (node.op == "LSTM") {
        cell[u] = static_cast<float>(Sigmoid(gate(2, u)) * cell[u] +
                                     Sigmoid(gate(0, u)) * std::tanh(gate(3, u)));
        next = Sigmoid(gate(1, u)) * std::tanh(cell[u]);
      } else if (node.op == "GRU") {
        const double recalled = node.ints.contains("linear_before_reset")
                                    ? Sigmoid(gate(1, u)) * Times(2, 2, u, previous.data())
                                    : Times(2, 2, u, reset.data());
        next = std::lerp(std::tanh(Times(1, 2, u, x) + recalled), previous[u], Sigmoid(gate(0, u)));
      } else {
        next = std::tanh(gate(0, u));
      }
      hidden[u] = static_cast<float>(next);
    }
  }

  const TestNode& node;
  int64_t direction;
  int64_t units;
};

}  // namespace

void NativeCases::CheckRecurrence(const std::string& op, int64_t steps, int64_t batch,
                                  int64_t units) {
  const std::string direction = std::vector{"forward", "reverse", "bidirectional"}[Between(0, 2)];
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t rows = units * (op == "LSTM" ? 4 : op == "GRU" ? 3 : 1);
  const int64_t inputs = Between(1, 9);
  const auto maybe = [&](const Ints& shape) { return Between(0, 2) ? Random(shape) : Array{}; };
  const Array x = Random({steps, batch, inputs});
  const Array w = Random({directions, rows, inputs}, true);
  Array r = Random({directions, rows, units}, true);
  for (float& value : r.values) value /= 4;
  const Array bias = maybe({directions, 2 * rows});
  const Ints state{directions, batch, units};
  const Array h0 = maybe(state);
  const Array c0 = op == "LSTM" ? maybe(state) : Array{};
  TestNode node{op, {x, w, r, bias, {}, h0, c0}, {}, {}, {{"direction", direction}}};
  if (op == "GRU" && Between(0, 1)) node.ints["linear_before_reset"] = {1};

  Array y = Zeros({steps, directions, batch, units});
  Array h = h0.values.empty() ? Zeros(state) : h0;
  Array c = c0.values.empty() ? Zeros(state) : c0;
  ForEachIndex({directions, batch, steps}, [&](const Ints& at) {
    const int64_t d = at[0], n = at[1];
    const int64_t t = d == 1 || direction == "reverse" ? steps - 1 - at[2] : at[2];
    Layer{node, d, units}.Advance(&x[{t, n, 0}], &h[{d, n, 0}], &c[{d, n, 0}]);
    std::copy_n(&h[{d, n, 0}], units, &y[{t, d, n, 0}]);
  });
  ExpectOutputs(node,
                {Between(0, 3) ? y : Array{}, h, op == "LSTM" && Between(0, 1) ? c : Array{}});
}

}  // namespace ferrite::differential
