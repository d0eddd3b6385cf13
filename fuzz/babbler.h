#pragma once

#include <cstdint>
#include <span>

#include "api/abi/ferrite_provider.h"

// A provider that computes nothing, and takes each of its replies from these bytes. Its pointers
// are valid, since the host cannot check those.
FERRITE_PROVIDER_EXPORT void SetReplies(std::span<const uint8_t> bytes);
