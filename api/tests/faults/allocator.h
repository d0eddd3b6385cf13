#pragma once

#include <cstdint>

#include "api/tests/faults/countdown.h"

// These are for operator new in the whole process, libraries included.
Countdown& AllocationCountdown();
int64_t LiveAllocations();
