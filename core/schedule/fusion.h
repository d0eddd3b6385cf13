#pragma once

#include <vector>

#include "core/schedule/dataflow.h"

namespace ferrite::schedule {

// A task that becomes a step, with all that is inlined into it.
struct Group {
  bool exists = false;
  std::vector<TaskId> members;  // Latest first, so the task itself leads.
  // When the group reduces over rows: how many of its moving axes, outermost first, pick a row.
  std::optional<size_t> row_axes;
  bool has_loop = false;
  // Native tasks whose result only this group reads, once for each element and in the order in
  // which it lies, so that the group could be their epilogue. Latest first.
  std::vector<TaskId> epilogue_of;
};

// Decides which definitions are stored, and returns a group for each task. A definition is inlined
// unless that would repeat real work or make a kernel too large. `max_bindings` is the device's
// limit, or 0 if it has none.
std::vector<Group> Fuse(Dataflow& flow, size_t max_bindings);

}  // namespace ferrite::schedule
