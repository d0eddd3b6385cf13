#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <string>

#include "core/import/import.h"

// DecodeValue and EncodeValue, which may throw here.
namespace ferrite::importer {

inline constexpr size_t kMaxProtoBytes = std::numeric_limits<int>::max();

StatusOr<NamedValue> ParseValue(std::span<const std::byte> bytes, ValueKind kind);
StatusOr<std::string> SerialiseValue(const NamedValue& named, ValueKind kind);

}  // namespace ferrite::importer
