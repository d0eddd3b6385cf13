#pragma once

#include <span>

#include "api/boundary.h"
#include "core/exec/custom_operator.h"

namespace ferrite::api {

StatusOr<exec::CustomOperators> CustomOperatorsOf(std::span<const ferrite_custom_operator> given);

}  // namespace ferrite::api
