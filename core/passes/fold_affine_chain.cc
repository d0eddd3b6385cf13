// Constant factors and offsets after a product, such as a bias and then a batch normalisation,
// become one Mul and one Add. This regroups float arithmetic, so it applies only to the results of
// sums, whose rounding is unspecified already.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

constexpr double kLeastNormal = std::numeric_limits<float>::min();

// The operands of a Mul or an Add whose constant is a scalar or a vector along one axis.
std::optional<WithConstant> MatchLink(const Rewriter& graph, const Node* node) {
  if (node == nullptr || (node->op != "Mul" && node->op != "Add")) return std::nullopt;
  const std::optional<WithConstant> link = SplitConstant(graph, node);
  return link && VaryingAxis(graph.shape(link->constant), graph.rank(link->variable))
             ? link
             : std::nullopt;
}

bool IsFinite(const Tensor& tensor) {
  return tensor.defined() &&
         std::ranges::all_of(tensor.ToDoubles(), [](double x) { return std::isfinite(x); });
}

// The least magnitude, up to 1, among the elements that are neither zero nor denormal already.
double LeastNormal(const Tensor& tensor) {
  double least = 1;
  for (const double x : tensor.ToDoubles()) {
    if (std::abs(x) >= kLeastNormal) least = std::min(least, std::abs(x));
  }
  return least;
}

}  // namespace

ValueId FoldAffineChain(Rewriter& graph, const Node& node) {
  const ValueId output = node.outputs[0];
  const bool ends_chain = MatchLink(graph, &node) && !MatchLink(graph, graph.SoleReader(output));
  if (!ends_chain || graph.type(output).dtype != DType::kFloat32) return {};

  // From the last link to the first, while their constants vary along the same axis.
  std::vector<std::pair<const Node*, WithConstant>> chain;
  const Node* source = &node;
  int axis = -1;
  while (const std::optional<WithConstant> link = MatchLink(graph, source)) {
    const int varying = *VaryingAxis(graph.shape(link->constant), graph.rank(output));
    if (varying >= 0 && axis >= 0 && varying != axis) return {};
    if (!chain.empty() && graph.ReadCount(source->outputs[0]) != 1) return {};
    axis = std::max(axis, varying);
    chain.emplace_back(source, *link);
    source = graph.Producer(link->variable);
  }
  const bool shortens =
      chain.size() > 2 || (chain.size() == 2 && chain[0].first->op == chain[1].first->op);
  if (!shortens || source == nullptr ||
      (source->op != "Conv" && source->op != "ConvTranspose" && source->op != "MatMul")) {
    return {};
  }

  ValueId factor;
  ValueId offset;
  double least_factor = 1;
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const std::string& op = link->first->op;
    const ValueId constant = link->second.constant;
    if (op == "Mul") {
      // The factors' product may underflow where the chain, which starts with a large sum, does
      // not.
      least_factor *= LeastNormal(graph.constant(constant));
      if (least_factor < kLeastNormal) return {};
      factor = factor.valid() ? graph.Emit(op, {factor, constant}) : constant;
    }
    if (offset.valid()) {
      offset = graph.Emit(op, {offset, constant});
    } else if (op == "Add") {
      offset = constant;
    }
  }
  ValueId result = source->outputs[0];
  for (const auto& [op, constant] : {std::pair("Mul", factor), std::pair("Add", offset)}) {
    if (!constant.valid()) continue;
    if (!IsFinite(graph.constant(constant))) return {};
    result = graph.Emit(op, {result, constant});
  }
  return result;
}

}  // namespace ferrite::passes
