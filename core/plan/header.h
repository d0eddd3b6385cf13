#pragma once

#include <array>
#include <cstdint>

namespace ferrite::plan {

inline constexpr uint64_t kFormatVersion = 1;
inline constexpr uint64_t kSegmentAlignment = 64;
// The first byte is no Protobuf tag, and the last two show a transfer that has changed line ends.
inline constexpr std::array<char, 8> kMagic = {'\x87', 'F', 'P', 'L', 'A', 'N', '\r', '\n'};

constexpr uint64_t AlignSegment(uint64_t offset) {
  return (offset + kSegmentAlignment - 1) / kSegmentAlignment * kSegmentAlignment;
}

// The start of a plan file. The metadata follows at once, and then the segments.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  uint64_t file_bytes = 0;
  uint64_t metadata_bytes = 0;
  uint64_t metadata_checksum = 0;

  uint64_t segments_start() const { return AlignSegment(sizeof(Header) + metadata_bytes); }
};

}  // namespace ferrite::plan
