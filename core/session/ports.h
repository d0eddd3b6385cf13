#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/graph/model.h"
#include "core/session/options.h"

namespace ferrite {

// A model's inputs or its outputs.
class Ports {
 public:
  // `noun` is "input" or "output".
  Ports(std::string noun, std::vector<Port> ports);

  const std::vector<Port>& all() const { return ports_; }
  StatusOr<size_t> Find(std::string_view name) const;

 private:
  std::string noun_;
  std::vector<Port> ports_;
  absl::flat_hash_map<std::string, size_t> indices_;
};

// Refuses another element type, rank or fixed size than `input` declares. Sizes that share a name
// need not agree, because files often name them wrongly.
Status CheckInput(const Port& input, DType dtype, std::span<const int64_t> shape);

// Fixes the sizes that the options "shape.NAME" and "dim.NAME" give.
Status FixSizes(const SessionOptions& options, Model& model);

// Fails unless every size is fixed.
StatusOr<std::vector<int64_t>> FixedShape(const Port& input);

}  // namespace ferrite
