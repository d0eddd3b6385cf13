#pragma once

#include <span>
#include <string>
#include <vector>

#include "apps/onnx-run/formats/values.h"

namespace onnx_run {

struct RankedClass {
  size_t index = 0;
  double score = 0;
  std::string label;  // Empty without labels.
};

// The best classes of each row of a tensor, best first.
using Ranking = std::vector<std::vector<RankedClass>>;

struct RankingRequest {
  size_t count = 0;
  bool applies_softmax = false;
  std::vector<std::string> labels;
};

// A ranking for each output. It is empty for one that holds no scores, or not one for each label,
// and it is a failure if all are. The classes lie along the last axis, passing over trailing
// axes of size 1 after the second.
StatusOr<std::vector<Ranking>> RankOutputs(std::span<const NamedValue> outputs,
                                           const RankingRequest& request);

}  // namespace onnx_run
