#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/graph/graph.h"
#include "core/plan/region.h"

// Regions and nodes as the FlatBuffers of the provider ABI. `samples` are typical values of the
// symbols.
namespace ferrite::plan {

// What is left of a step for messages and reports.
struct StepLabel {
  std::string name;
  std::string kind;  // "kernel", "native" or "repeat".
  std::vector<std::string> nodes;
  TensorType result;
  std::vector<Check> checks;
};

// A region whose steps are written out. Its buffers are its arena, then its inputs, its outputs and
// its weights.
struct WrittenRegion {
  static constexpr size_t kArena = 0;
  static constexpr size_t kFirstInput = 1;

  size_t input_count = 0;
  std::vector<TensorType> outputs;
  std::vector<Weight> weights;
  ArenaPlan arena;
  std::vector<uint8_t> program;  // An abi::Program.
  std::vector<Dim> sizes;        // What each run must put in each slot of the sizes.
  std::vector<StepLabel> steps;

  size_t first_output() const { return kFirstInput + input_count; }
  size_t first_weight() const { return first_output() + outputs.size(); }
};

std::shared_ptr<const WrittenRegion> WriteRegion(const Region& region, size_t input_count,
                                                 std::span<const int64_t> samples);

StepLabel LabelOf(const Step& step);

// The node with no bindings.
std::vector<uint8_t> WriteNode(const NativeNode& node, std::span<const int64_t> samples);

// A typed node with neither strides nor bindings yet.
NativeNode ToNativeNode(const Graph& graph, const Node& node);

}  // namespace ferrite::plan
