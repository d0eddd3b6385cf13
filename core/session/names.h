#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace ferrite {

// For example "unknown input 'pixel'; did you mean 'pixels'? The inputs are 'pixels', 'mask'".
Status UnknownName(std::string_view noun, std::string_view name,
                   std::span<const std::string> known);

}  // namespace ferrite
