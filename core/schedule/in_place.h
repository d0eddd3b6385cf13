#pragma once

#include <cstddef>
#include <span>

#include "core/plan/region.h"

namespace ferrite::schedule {

// Has a kernel or an epilogue write its result over a temporary that nothing reads afterwards, if
// each point reads only the element that it then replaces. `defining_steps` are ascending, and are
// those that store each element of their result once.
void OverwriteDeadInputs(plan::Region& region, std::span<const size_t> defining_steps);

}  // namespace ferrite::schedule
