#pragma once

#include <vector>

#include "core/kernel/kernel.h"

namespace ferrite::kernel {

// Removes from a well-nested kernel all that no store, atomic or fault depends on. Returns the old
// number of each parameter that is left.
std::vector<int> Prune(Kernel& kernel);

}  // namespace ferrite::kernel
