#pragma once

#include <string>

#include "core/base/status.h"
#include "providers/cpu/jit/jit.h"

namespace ferrite::cpu {

std::string ProcessorName();

bool ProcessorHas(const Isa& isa);

// The last of kIsas that this processor has. `max_isa`, which may be null, is the
// session option that caps it.
StatusOr<Isa> ChooseIsa(const char* max_isa);

// Whether multiplying one takes a hundred cycles. On AMD processors it takes no longer than usual,
// while changing the mode is slow.
bool DenormalsAreSlow();

}  // namespace ferrite::cpu
