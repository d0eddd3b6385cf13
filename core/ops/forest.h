#pragma once

#include <cstdint>
#include <vector>

#include "core/base/status.h"
#include "core/graph/attributes.h"

// Decision trees, read from either of the encodings of ai.onnx.ml.
namespace ferrite::ops {

struct Forest {
  // How a feature compares with a node's split. A node holds those that take its true branch.
  enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kMissing = 8 };

  struct Node {
    int64_t feature = 0;
    double split = 0;
    int outcomes = 0;
    // If not negative, the feature is kEqual when it is in the list that starts here in `members`.
    int64_t first_member = -1;
    int64_t if_true = 0;
    int64_t if_false = 0;
    // If not negative, the node is this one of `leaves`, and both its branches lead to itself.
    int64_t leaf = -1;
  };

  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  std::vector<std::vector<Vote>> leaves;
  std::vector<double> members;  // NaN ends each list.
  int64_t depth = 0;            // The most branches from a root to a leaf.
};

// Each checks that there is a tree, that every branch leads to a node and that no path loops.
// Features and targets are for the caller to check.

// The attributes of TreeEnsemble.
StatusOr<Forest> ReadForest(const Attributes& attributes);
// Those of TreeEnsembleClassifier and TreeEnsembleRegressor, whose votes begin with `prefix`.
StatusOr<Forest> ReadNumberedForest(const Attributes& attributes, const std::string& prefix);

// An attribute that is a list of floats, a tensor, or a tensor with the suffix "_as_tensor".
std::vector<double> ReadReals(const Attributes& attributes, const std::string& name);

}  // namespace ferrite::ops
