#pragma once

#include <cstdint>

#include "api/tests/faults/countdown.h"

// These are for the memory that Ferrite's libraries take from operator new and, unless a sanitizer
// has it, from malloc. Drivers are left alone: they keep caches, and do not survive a failure.
Countdown& AllocationCountdown();
int64_t LiveAllocations();

// Narrows the countdown to the libraries whose names hold `library`, and there to the first
// allocation that each chain of calls makes from now on. Null widens it again.
void CountEachPlaceOnceIn(const char* library);
