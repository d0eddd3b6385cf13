#include "core/kernel/legalise/bits.h"

namespace ferrite::kernel::legalise {

Value HighWord(Value x) { return U32(x >> 32); }

Value BitLength(Value x) {
  if (x.type() == Type::kU64) {
    const Value is_long = HighWord(x) != 0;
    return BitLength(Select(is_long, HighWord(x), U32(x))) + I32(Select(is_long, 32, 0));
  }
  // With the bit below the highest cleared, the conversion cannot round up to a power of two.
  const Value exponent = Bitcast(F32(x & ~(x >> 1)), Type::kI32) >> 23;
  return Max(exponent - 126, 0);
}

Value StickyShiftRight(Value x, Value count) {
  const Value by = Convert(count, x.type());
  const Value kept = x >> by;
  return kept | Convert((kept << by) != x, x.type());
}

}  // namespace ferrite::kernel::legalise
