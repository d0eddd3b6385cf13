// Pack and Unpack. Each group of codes is the digits of a number, and the numbers of a row form one
// stream of bits, least significant first.

#include <bit>
#include <limits>
#include <numeric>

#include "core/ops/lowering.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// A run of `word_bits` groups fills exactly `group_bits` words. Positions are worked out within
// their run, because the number of a bit in its row might not fit an index.
struct Packing {
  int axis = 0;
  int64_t radix = 0;
  int64_t group_size = 1;
  int group_bits = 0;
  int word_bits = 0;

  DType group_dtype() const { return group_bits < 32 ? DType::kUint32 : DType::kUint64; }
  Type group_type() const { return kernel::ComputeType(group_dtype()); }
  Dim Groups(const Dim& codes) const { return CeilDiv(codes, group_size); }
  Dim Words(const Dim& codes) const { return CeilDiv(Groups(codes) * group_bits, word_bits); }
};

StatusOr<Packing> ReadPacking(const OpContext& op, DType word) {
  if (word != DType::kUint8 && word != DType::kUint32) {
    return Invalid("the words are ", std::string(Name(word)), ", but must be uint8 or uint32");
  }
  const Attributes& given = op.attributes();
  Packing p = {.radix = given.Int("radix"),
               .group_size = given.Int("group_size", 1),
               .word_bits = BitWidth(word)};
  FERRITE_ASSIGN(p.axis, op.Axis(given.Int("axis", -1), op.InputType(0).rank()));
  if (given.Has("bits") == given.Has("radix") || given.Has("radix") != given.Has("group_size")) {
    return Invalid("give either bits, or both radix and group_size");
  }
  if (given.Has("bits")) {
    const int64_t bits = given.Int("bits");
    if (bits < 1 || bits > 8) return Invalid("bits is ", bits, ", but must be from 1 to 8");
    p.radix = int64_t{1} << bits;
  }
  if (p.radix < 2 || p.radix > 256)
    return Invalid("radix is ", p.radix, ", but must be from 2 to 256");
  if (p.group_size < 1) return Invalid("group_size is ", p.group_size, ", but must be positive");
  int64_t values = 1;
  for (int64_t k = 0; k < p.group_size; ++k) {
    if (values > std::numeric_limits<int64_t>::max() / p.radix) {
      return Invalid("radix ", p.radix, " to the power of group_size ", p.group_size,
                     " exceeds int64");
    }
    values *= p.radix;
  }
  p.group_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(values - 1)));
  return p;
}

Status LowerPack(Lowering& op) {
  FERRITE_ASSIGN(const DType word, ElementType(op.attributes().Int("output_type", 2)));
  FERRITE_ASSIGN(const Packing p, ReadPacking(op, word));
  const Operand x = op.Input(0);
  const Dim count = x.size(p.axis);
  // Zero beyond the end of the row.
  const auto read = [p](const Operand& row, const Index& i, const Expr& k) {
    const Dim& size = row.size(p.axis);
    return Select(k < size, Convert(row[i.With(p.axis, Min(k, size - 1))], p.group_type()), 0);
  };
  Shape shape = x.shape();
  shape[p.axis] = p.Groups(count);
  const Operand groups =
      p.group_size == 1 ? x : op.Compute(p.group_dtype(), shape, [=](const Index& i) {
        Expr number = 0;
        for (int64_t k = p.group_size; k-- > 0;) {
          number = read(x, i, i[p.axis] * p.group_size + k) + number * p.radix;
        }
        return number;
      });
  shape[p.axis] = p.Words(count);
  return op.Define(0, word, shape, [=](const Index& i) {
    const Expr run = i[p.axis] / p.group_bits;
    const Expr first_bit = i[p.axis] % p.group_bits * p.word_bits;
    const int overlapping = ((p.word_bits + p.group_bits - 2) / p.group_bits) + 1;
    return i.body().Sum(overlapping, [&](const Expr& k) {
      const Expr group = first_bit / p.group_bits + k;
      const Expr place = group * p.group_bits - first_bit;
      const Expr number = read(groups, i, run * p.word_bits + group);
      return Convert(number >> Max(-place, 0) << Max(place, 0), Type::kU32);
    });
  });
}

// Digit number `k` of a group.
Expr Digit(const Packing& p, const Expr& group, const Expr& k) {
  if (p.group_size == 1) return group;
  const Type type = p.group_type() == Type::kU32 ? Type::kI32 : Type::kI64;
  Expr divisor = Convert(1, type);
  int64_t power = 1;
  for (int64_t place = 1; place < p.group_size; ++place) {
    power *= p.radix;
    divisor = Select(k == place, power, divisor);
  }
  return Convert(group, type) / divisor % p.radix;
}

Status LowerUnpack(Lowering& op) {
  FERRITE_TRY(RequireScalar(op, 1));
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const Packing p, ReadPacking(op, x.dtype()));
  FERRITE_ASSIGN(const Shape count, op.InputDims(1));
  FERRITE_TRY(RequireSizes(op, count, "the count"));
  ShapeContext& shapes = op.shapes();
  const Dim words = x.size(p.axis);
  if (!shapes.Equal(words, p.Words(count[0]))) {
    return Invalid(shapes.Sample(count[0]), " codes take ", shapes.Sample(p.Words(count[0])),
                   " words, but axis ", p.axis, " has ", shapes.Sample(words));
  }
  Shape shape = x.shape();
  shape[p.axis] = count[0];
  return op.Define(0, DType::kUint8, shape, [=](const Index& i) {
    const Expr group = i[p.axis] / p.group_size;
    const Expr bit = group % p.word_bits * p.group_bits;
    const Expr first_word = group / p.word_bits * p.group_bits + bit / p.word_bits;
    const Expr skipped = bit % p.word_bits;
    // A word that the group does not reach lands above it, and is masked off.
    const auto word = [&](int k) {
      return Convert(x[i.With(p.axis, Min(first_word + k, words - 1))], p.group_type());
    };
    const int most_skipped = p.word_bits - std::gcd(p.word_bits, p.group_bits);
    Expr bits = word(0) >> skipped;
    for (int k = 1; k * p.word_bits < most_skipped + p.group_bits; ++k) {
      bits = bits | (word(k) << (k * p.word_bits - skipped));
    }
    const int64_t mask = std::numeric_limits<int64_t>::max() >> (63 - p.group_bits);
    return Digit(p, bits & mask, i[p.axis] % p.group_size);
  });
}

constexpr Operator kBitPackingOperators[] = {
    {"Pack", LowerPack},
    {"Unpack", LowerUnpack},
};

}  // namespace

std::span<const Operator> BitPackingOperators() { return kBitPackingOperators; }

}  // namespace ferrite::ops
