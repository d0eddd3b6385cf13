#pragma once

#include <string>
#include <string_view>

namespace ferrite::exec {

// Each changes UTF-8 text one character at a time, the same in every locale and on every system.
// Bytes that are not UTF-8 stay as they are.
std::string ToLower(std::string_view text);
std::string ToUpper(std::string_view text);

}  // namespace ferrite::exec
