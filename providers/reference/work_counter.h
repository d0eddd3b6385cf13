#pragma once

#include "core/kernel/kernel.h"

namespace ferrite::reference {

// Gives the kernel a last buffer of one uint64, to which it adds 1 for each point, each round of a
// loop and each branch. Unlike a time, that count is the same in every run.
kernel::Kernel CountingWork(const kernel::Kernel& kernel);

}  // namespace ferrite::reference
