#pragma once

#include <string_view>

namespace ferrite::ops {

// The host operator that stands for one that the application defines. Node::source_op says which.
inline constexpr std::string_view kCustomOperator = "ferrite.Custom";
// Goes before the name of each of its attributes, so that none is taken for one of Ferrite's.
inline constexpr std::string_view kCustomAttributePrefix = "custom.";

}  // namespace ferrite::ops
