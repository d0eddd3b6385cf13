#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/graph/graph.h"
#include "core/plan/region.h"

// Regions and nodes as the FlatBuffers of the provider ABI. `samples` are typical values of the
// symbols.
namespace ferrite::plan {

// A region's buffers are its arena, then its inputs, its outputs and its weights.
struct BufferNumbers {
  static constexpr size_t kArena = 0;
  static constexpr size_t kFirstInput = 1;

  BufferNumbers(const Region& region, size_t input_count)
      : first_output(kFirstInput + input_count),
        first_weight(first_output + region.outputs.size()),
        count(first_weight + region.weights.size()) {}

  size_t Of(const Allocation& allocation) const;

  size_t first_output;
  size_t first_weight;
  size_t count;
};

struct WrittenSteps {
  std::vector<uint8_t> bytes;
  // What each run must put in each slot of the sizes.
  std::vector<Dim> sizes;
};

WrittenSteps WriteSteps(const Region& region, const BufferNumbers& buffers,
                        std::span<const int64_t> samples);

// The node with no bindings.
std::vector<uint8_t> WriteNode(const NativeNode& node, std::span<const int64_t> samples);

// A typed node with neither strides nor bindings yet.
NativeNode ToNativeNode(const Graph& graph, const Node& node);

}  // namespace ferrite::plan
