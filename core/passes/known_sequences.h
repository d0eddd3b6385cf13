#pragma once

#include <vector>

#include "core/ops/expansion.h"

namespace ferrite::passes {

// A sequence whose items are typed values of the graph.
struct KnownSequence {
  DType dtype = DType::kUndefined;
  std::vector<ValueId> items;
};

// Rewrites a sequence operator without its sequence where it can, so that an export's split, unbind
// or stack fuses as any Split or Concat does. `sequence` is the node's first input, or null if that
// is not a known one. What would fail is left as it is, to fail when it runs.
void ExpandSequenceOperator(ops::Expansion& op, const KnownSequence* sequence);

}  // namespace ferrite::passes
