#pragma once

#include <cstddef>
#include <span>
#include <string_view>

// What core/exec runs on the host: control flow, containers, text and image decoding.
namespace ferrite::ops {

// Whether `op` is one that has no definition in this module.
bool IsHostOperator(std::string_view op);
std::span<const std::string_view> HostOperatorNames();

// Whether `op` only moves or compares elements. Given strings, it runs as usual on their codes.
bool RunsOnCodes(std::string_view op);
// For such an operator, whether input k holds those elements, and not indices, sizes or conditions.
bool IsElementInput(std::string_view op, size_t k);

}  // namespace ferrite::ops
