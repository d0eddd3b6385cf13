#pragma once

#include <cstdint>
#include <span>

#include "core/graph/graph.h"

// Rough costs, for decisions that only need the right order of magnitude. `samples` are typical
// values of the symbols.
namespace ferrite::partition {

// The multiplications of a node that has tuned code. It is exact for a matrix product.
double ProductWork(const Graph& graph, const Node& node, std::span<const int64_t> samples);

// The seconds that a node takes on a GPU, or else on a processor.
double RunSeconds(const Graph& graph, const Node& node, bool is_product, bool on_gpu,
                  std::span<const int64_t> samples);

// The seconds to move a value between the host and a GPU.
double CopySeconds(const ValueInfo& value, std::span<const int64_t> samples);

// The seconds to submit work to a GPU, and to learn that it has finished.
inline constexpr double kRoundTripSeconds = 50e-6;

}  // namespace ferrite::partition
