#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"

namespace ferrite {

// Who makes and who reads each value, as of construction. Values added later have neither.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  // Invalid for an input or a constant.
  NodeId producer(ValueId value) const { return At(value).producer; }
  // In running order. A node appears once for each input at which it reads the value.
  std::span<const NodeId> consumers(ValueId value) const { return At(value).consumers; }
  bool is_output(ValueId value) const { return At(value).is_output; }
  // The one node that reads `value`. Invalid when there are others or none, or for an output.
  NodeId sole_consumer(ValueId value) const;

 private:
  struct Entry {
    NodeId producer;
    std::vector<NodeId> consumers;
    bool is_output = false;
  };

  const Entry& At(ValueId value) const {
    return value.index() < entries_.size() ? entries_[value.index()] : unused_;
  }

  std::vector<Entry> entries_;
  Entry unused_;
};

}  // namespace ferrite
