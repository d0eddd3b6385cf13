#pragma once

#include "api/abi/ferrite_provider.h"
#include "api/tests/faults/countdown.h"

// The plugin is `cpu` with memory of its own, as a GPU has. This counts its calls that can fail.
FERRITE_PROVIDER_EXPORT Countdown& ProviderCountdown();
