#pragma once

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

}  // namespace ferrite::plugin
