#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/graph.h"

namespace ferrite {

// A size as the model declares it: a number, a name, or neither.
struct DeclaredDim {
  int64_t size = -1;  // Negative unless fixed.
  std::string name;
};

// An input or output as the model declares it. For outputs this is only a hint.
struct Port {
  std::string name;
  DType dtype = DType::kUndefined;
  std::optional<std::vector<DeclaredDim>> shape;  // Nothing when even the rank is unknown.
};

// For example "float32[batch,3,224,224]".
std::string Describe(const Port& port);

struct Model {
  std::shared_ptr<const Graph> graph;
  std::vector<Port> inputs;   // One for each of graph->inputs.
  std::vector<Port> outputs;  // One for each of graph->outputs.
  // The producer, description and version, then the model's own properties.
  std::vector<std::pair<std::string, std::string>> metadata;
};

}  // namespace ferrite
