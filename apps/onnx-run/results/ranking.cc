#include "apps/onnx-run/results/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "apps/onnx-run/messages.h"

namespace onnx_run {
namespace {

// 0 for a value that holds no scores. The first of several axes is a batch.
size_t ClassCount(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (shape.empty() || tensor.dtype() == FERRITE_STRING || tensor.element_count() == 0) return 0;
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  return static_cast<size_t>(shape.back());
}

std::vector<RankedClass> RankRow(std::span<const double> scores, const RankingRequest& request) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const size_t count = std::min(request.count, order.size());
  // NaN comes last, and ties keep their order.
  std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(count), {},
                            [&](size_t k) {
                              const bool is_nan = std::isnan(scores[k]);
                              return std::tuple(is_nan, is_nan ? 0 : -scores[k], k);
                            });
  const auto weight = [best = scores[order[0]]](double score) { return std::exp(score - best); };
  const double total = request.applies_softmax ? std::transform_reduce(scores.begin(), scores.end(),
                                                                       0.0, std::plus(), weight)
                                               : 0;
  std::vector<RankedClass> best;
  for (const size_t k : std::span(order).first(count)) {
    best.push_back({k, request.applies_softmax ? weight(scores[k]) / total : scores[k],
                    request.labels.empty() ? "" : request.labels[k]});
  }
  return best;
}

}  // namespace

StatusOr<std::vector<Ranking>> RankOutputs(std::span<const NamedValue> outputs,
                                           const RankingRequest& request) {
  std::vector<Ranking> rankings;
  std::vector<std::string> unranked;
  for (const auto& [name, value] : outputs) {
    Ranking& ranking = rankings.emplace_back();
    const size_t classes = ClassCount(Tensor(value));
    if (classes == 0 || (!request.labels.empty() && classes != request.labels.size())) {
      unranked.push_back(absl::StrCat("'", name, "' is ", value.type()));
      continue;
    }
    LET(wide, Tensor(value).As(FERRITE_FLOAT64));
    const std::span<const double> scores = wide.elements<const double>();
    for (size_t at = 0; at < scores.size(); at += classes) {
      ranking.push_back(RankRow(scores.subspan(at, classes), request));
    }
  }
  if (unranked.size() < outputs.size()) return rankings;
  if (request.labels.empty()) return Failure("no output has scores to rank: ", Shortened(unranked));
  return Failure("there are ", request.labels.size(),
                 " labels, and no output has as many classes: ", Shortened(unranked));
}

}  // namespace onnx_run
