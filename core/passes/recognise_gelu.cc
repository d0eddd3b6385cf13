// x/2 * (1 + erf(x / sqrt 2)) and x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3))) become Gelu,
// however their sums and products are ordered and bracketed.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// No spelling nests its arithmetic deeper.
constexpr int kMaxDepth = 5;

struct Product {
  double coefficient = 1;
  std::vector<ValueId> factors;
};

// Looks into products that nothing else reads, so that x, which is read twice, stays whole.
void Factorise(const Rewriter& graph, ValueId value, int depth, Product& product) {
  const bool may_open = depth == 0 || (depth < kMaxDepth && graph.ReadCount(value) == 1);
  const Node* multiply = may_open ? graph.Producer(value, "Mul") : nullptr;
  const Node* divide = may_open ? graph.Producer(value, "Div") : nullptr;
  if (const std::optional<double> number = graph.Scalar(value)) {
    product.coefficient *= *number;
  } else if (multiply != nullptr) {
    for (ValueId input : multiply->inputs) Factorise(graph, input, depth + 1, product);
  } else if (divide != nullptr && graph.Scalar(divide->inputs[1])) {
    product.coefficient /= *graph.Scalar(divide->inputs[1]);
    Factorise(graph, divide->inputs[0], depth + 1, product);
  } else {
    product.factors.push_back(value);
  }
}

// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> Multiply(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Cubic> AsCubic(const Rewriter& graph, ValueId value, ValueId x, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> number = graph.Scalar(value)) return Cubic{*number};
  const Node* node = graph.Producer(value);
  if (node == nullptr || node->inputs.size() != 2 || depth > kMaxDepth) return std::nullopt;
  std::optional<Cubic> a = AsCubic(graph, node->inputs[0], x, depth + 1);
  const std::optional<Cubic> b = a ? AsCubic(graph, node->inputs[1], x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;

  const std::optional<double> number = graph.Scalar(node->inputs[1]);
  if (node->op == "Mul") return Multiply(*a, *b);
  if (node->op == "Div" && number) return Multiply(*a, {1 / *number});
  if (node->op == "Pow" && (number == 2 || number == 3)) {
    const std::optional<Cubic> square = Multiply(*a, *a);
    return square && number == 3 ? Multiply(*square, *a) : square;
  }
  if (node->op != "Add") return std::nullopt;
  for (size_t k = 0; k < a->size(); ++k) (*a)[k] += (*b)[k];
  return a;
}

// Allows for constants that were written to six digits, or rounded to `dtype`.
bool IsNear(const std::optional<Cubic>& actual, const Cubic& expected, DType dtype) {
  const double tolerance = dtype == DType::kFloat32 ? 2e-6 : dtype == DType::kFloat16 ? 1e-3 : 8e-3;
  return actual && std::ranges::equal(*actual, expected, [&](double a, double b) {
           return std::abs(a - b) <= tolerance * std::abs(b);
         });
}

// The `approximate` attribute for which coefficient * x * gate is Gelu(x), or null.
const char* MatchGate(const Rewriter& graph, double coefficient, ValueId x, ValueId gate) {
  const std::optional<WithConstant> sum = SplitConstant(graph, graph.Producer(gate, "Add"));
  if (!sum) return nullptr;
  Product scaled;
  Factorise(graph, sum->variable, 0, scaled);
  const Node* curve = scaled.factors.size() == 1 ? graph.Producer(scaled.factors[0]) : nullptr;
  if (curve == nullptr || (curve->op != "Erf" && curve->op != "Tanh")) return nullptr;

  const DType dtype = graph.type(x).dtype;
  const double half = 0.5 / coefficient;
  if (!std::isfinite(half) ||
      !IsNear(AsCubic(graph, gate, curve->outputs[0]), {half, half}, dtype)) {
    return nullptr;
  }
  const std::optional<Cubic> argument = AsCubic(graph, curve->inputs[0], x);
  if (curve->op == "Erf") {
    return IsNear(argument, {0, 1 / std::numbers::sqrt2}, dtype) ? "none" : nullptr;
  }
  const double slope = std::sqrt(2 / std::numbers::pi);
  return IsNear(argument, {0, slope, 0, slope * 0.044715}, dtype) ? "tanh" : nullptr;
}

}  // namespace

ValueId RecogniseGelu(Rewriter& graph, const Node& node) {
  if ((node.op != "Mul" && node.op != "Div") || !GivesNarrowFloats(graph, node)) return {};
  Product product;
  Factorise(graph, node.outputs[0], 0, product);
  if (product.factors.size() != 2) return {};
  for (int k : {0, 1}) {
    const ValueId x = product.factors[k];
    if (const char* form = MatchGate(graph, product.coefficient, x, product.factors[1 - k])) {
      return graph.Emit("Gelu", {x}, {{"approximate", std::string(form)}});
    }
  }
  return {};
}

}  // namespace ferrite::passes
