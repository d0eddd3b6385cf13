#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/hash.h"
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
  bool Has(std::string_view name) const { return indices_.contains(name); }
  StatusOr<size_t> Find(std::string_view name) const;

 private:
  std::string noun_;
  std::vector<Port> ports_;
  HashMap<std::string, size_t> indices_;
};

// The element of an optional, and any other port itself.
const Port& Present(const Port& port);
// For a sequence or a map.
Value EmptyContainer(const Port& port);

// Refuses another rank or fixed size than `input` declares. Sizes that share a name need not agree,
// because files often name them wrongly.
Status CheckShape(const Port& input, std::span<const int64_t> shape);
// Checks the kind and the element types too, but not the shapes of a sequence's items. Makes a
// tensor dense, an omitted optional empty, and gives an empty container its declared types.
Status AdmitInput(const Port& input, Value& value);

// Fixes the sizes that the options "shape.NAME" and "dim.NAME" give.
Status FixSizes(const SessionOptions& options, Model& model);

// Fails unless every size is fixed. It is empty for a sequence or a map.
StatusOr<std::vector<int64_t>> FixedShape(const Port& input);

}  // namespace ferrite
