#include "core/import/packing.h"

namespace ferrite::importer {

size_t PackedSize(size_t count, int bits) {
  return (count / 8 * bits) + ((count % 8 * bits + 7) / 8);
}

void UnpackCodes(const uint8_t* packed, int bits, std::span<uint8_t> codes) {
  uint32_t stream = 0;
  int held = 0;
  for (uint8_t& code : codes) {
    if (held < bits) {
      stream |= uint32_t{*packed++} << held;
      held += 8;
    }
    code = static_cast<uint8_t>(stream & ((1U << bits) - 1));
    stream >>= bits;
    held -= bits;
  }
}

std::string RawData(const Tensor& dense) {
  const int bits = BitWidth(dense.dtype());
  if (bits >= 8) return {static_cast<const char*>(dense.data()), dense.byte_size()};
  std::string packed;
  packed.reserve(PackedSize(dense.byte_size(), bits));
  uint32_t stream = 0;
  int held = 0;
  for (const uint8_t code :
       std::span(static_cast<const uint8_t*>(dense.data()), dense.byte_size())) {
    stream |= (code & ((1U << bits) - 1)) << held;
    held += bits;
    if (held < 8) continue;
    packed.push_back(static_cast<char>(stream));
    stream >>= 8;
    held -= 8;
  }
  if (held > 0) packed.push_back(static_cast<char>(stream));
  return packed;
}

}  // namespace ferrite::importer
