#pragma once

#include <cstdint>
#include <string>

namespace ferrite {

// The system's words for a result of GetLastError, in UTF-8, with the number.
std::string WindowsErrorText(uint32_t error);

}  // namespace ferrite
