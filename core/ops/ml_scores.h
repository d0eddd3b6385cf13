#pragma once

#include <cstdint>
#include <vector>

#include "core/ops/expansion.h"

// What the models of ai.onnx.ml share: their input, and the way from scores to their outputs.
namespace ferrite::ops {

// In the order of TreeEnsemble's numbers.
enum class Transform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

// From `post_transform`, which is a name or a number.
StatusOr<Transform> ReadTransform(const OpContext& op);

// Input 0 as a matrix with a row for each sample.
struct Samples {
  ValueId value;
  DType dtype = DType::kUndefined;  // float64 for float64, and otherwise float32.
  Dim count;
  Dim features;
};

StatusOr<Samples> ReadSamples(Expansion& op);

// A constant from the float attribute `name`, which must have as many values as `shape`.
StatusOr<ValueId> FloatTable(Expansion& op, const char* name, DType dtype,
                             std::vector<int64_t> shape);

// Applies `transform` to each row of a matrix.
ValueId Transformed(Expansion& op, ValueId scores, Transform transform);

// The labels of a classifier, as a vector of integers or strings that is not empty.
StatusOr<Tensor> ReadLabels(const OpContext& op, const char* integers);

// Scores for two classes from a column of those for the second: the first gets `total` less that.
ValueId BothClasses(Expansion& op, ValueId scores, DType dtype, double total);

// Sets a classifier's outputs: the label of each row's highest `rank`, and the transformed scores.
Status Classify(Expansion& op, const Tensor& labels, ValueId ranks, ValueId scores);

}  // namespace ferrite::ops
