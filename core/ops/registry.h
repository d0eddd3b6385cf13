#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/shape/shape_context.h"

namespace ferrite::ops {

class Expansion;
class Lowering;

struct Operator {
  std::string_view name;
  // Null for an operator that always expands.
  Status (*lower)(Lowering&) = nullptr;
  // Tried first, when present.
  Status (*expand)(Expansion&) = nullptr;
};

// Null when there is no definition. Those in core/ops/host_operators.h have none.
const Operator* FindOperator(std::string_view name);
std::vector<std::string_view> OperatorNames();

// The types of a node's outputs, from those of its inputs. Omitted outputs get an empty type.
// After a failure, `needed_input` receives OpContext::needed_input().
StatusOr<std::vector<TensorType>> InferTypes(const Graph& graph, const Node& node,
                                             ShapeContext& shapes, int* needed_input = nullptr);

// The most elements that ValueInfo::dims holds.
inline constexpr int64_t kMaxDimElements = 64;

// The elements of each output, when they follow from sizes and constants alone. `types` is the
// result of InferTypes. A comparison of Dims is decided under a guard.
std::optional<std::vector<std::vector<Dim>>> FoldDims(const Graph& graph, const Node& node,
                                                      std::span<const TensorType> types,
                                                      ShapeContext& shapes);

}  // namespace ferrite::ops
