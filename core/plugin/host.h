#pragma once

#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"

// The runtime's side of the provider ABI.
namespace ferrite::plugin {

// What a provider's entry function is given.
const ferrite_host& Host();

// Frees `error`, which may be null, and returns what it said.
Status TakeError(const ferrite_provider& table, ferrite_provider_error* error);

// Checks a provider's version and required functions. Returns a full-size copy of its table, null
// beyond the provider's own size.
StatusOr<ferrite_provider> AdoptTable(const ferrite_provider& theirs);

// `table` has been adopted. The text in each description ends with a zero byte.
StatusOr<std::vector<ferrite_device_info>> DescribeDevices(const ferrite_provider& table);

}  // namespace ferrite::plugin
