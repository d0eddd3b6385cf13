#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/graph.h"
#include "core/tensor/value.h"

namespace ferrite {

// A size as the model declares it: a number, a name, or neither.
struct DeclaredDim {
  int64_t size = -1;  // Negative unless fixed.
  std::string name;
};

// An input or output as the model declares it. For outputs this is only a hint.
struct Port {
  std::string name;
  DType dtype = DType::kUndefined;                // Of a tensor, or of a map's keys.
  std::optional<std::vector<DeclaredDim>> shape;  // Nothing when even the rank is unknown.
  ValueKind kind = ValueKind::kTensor;
  // The type of a sequence's items, a map's values or an optional's element.
  std::shared_ptr<const Port> element;
};

// For example "float32[batch,3,224,224]" or "sequence<map<int64,float32>>".
std::string Describe(const Port& port);

// Whether a container of the kind `outer` can hold `inner`. No operator takes any other nesting.
bool MayHold(ValueKind outer, ValueKind inner);
// Refuses an input that lacks an element type, or whose rank is too high.
Status CheckComplete(const Port& input);

// Bytes that a model took from a file beside it.
struct ExternalRange {
  std::string location;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t checksum = 0;
};

// What a model says of itself.
struct ModelInfo {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
};

struct Model {
  std::shared_ptr<const Graph> graph;
  std::vector<Port> inputs;   // One for each of graph->inputs.
  std::vector<Port> outputs;  // One for each of graph->outputs.
  // The initializers that are listed as inputs too, so that a run may replace them, and the
  // constant of each.
  std::vector<Port> initializers;
  std::vector<ValueId> initializer_values;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<ExternalRange> external_ranges;
  ModelInfo info;
};

}  // namespace ferrite
