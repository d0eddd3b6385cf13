#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

// Both are XXH3, and so the same in every process and release. They find accidents, not forgeries.
namespace ferrite {

uint64_t Checksum(std::span<const std::byte> bytes);

// 128 bits as 32 hexadecimal digits, for naming content.
std::string Digest(std::span<const std::byte> bytes);

}  // namespace ferrite
