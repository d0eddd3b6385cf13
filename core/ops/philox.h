#pragma once

#include <array>
#include <cstdint>

#include "core/kernel/expr.h"

namespace ferrite::ops {

// Philox4x32-10 (Salmon et al., 2011): four random words for each counter. All values are kU32.
inline std::array<kernel::Expr, 4> Philox(std::array<kernel::Expr, 4> counter,
                                          std::array<kernel::Expr, 2> key) {
  const auto word = [](uint32_t value) { return kernel::Convert(value, kernel::Type::kU32); };
  const kernel::Expr first = word(0xD2511F53), second = word(0xCD9E8D57);
  for (int round = 0; round < 10; ++round) {
    counter = {MulHigh(counter[2], second) ^ counter[1] ^ key[0], counter[2] * second,
               MulHigh(counter[0], first) ^ counter[3] ^ key[1], counter[0] * first};
    key = {key[0] + word(0x9E3779B9), key[1] + word(0xBB67AE85)};
  }
  return counter;
}

}  // namespace ferrite::ops
