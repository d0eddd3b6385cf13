// DequantizePacked. Each of GGUF's block formats is a formula for element j of a block.

#include <algorithm>

#include "core/kernel/math.h"
#include "core/ops/expansion.h"
#include "core/ops/gguf_codebooks.h"
#include "core/ops/lowering.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

Expr Int(const Expr& x) { return Convert(x, Type::kI32); }
Expr AsFloat(const Expr& x) { return Convert(x, Type::kF32); }
Expr Bits(const Expr& x, const Expr& first, int count) {
  return (x >> Int(first)) & ((1 << count) - 1);
}

// Of a table of at most 16 small numbers.
Expr Lookup(std::initializer_list<int8_t> table, const Expr& k) {
  Expr value = Int(*table.begin());
  for (size_t n = 1; n < table.size(); ++n) value = Select(k == n, table.begin()[n], value);
  return AsFloat(value);
}

Expr HalfFromBits(const Expr& bits) {
  const Expr magnitude = bits & 0x7FFF;
  const Expr rebias = Select(magnitude >= 0x7C00, Int((255 - 31) << 23), (127 - 15) << 23);
  const Expr value = Select(magnitude < 0x400, AsFloat(magnitude) * 0x1p-24,
                            Bitcast((magnitude << 13) + rebias, Type::kF32));
  return Select(bits >= 0x8000, -value, value);
}

// The bytes of one block. Positions are indices, and integer results are kI32.
class Block {
 public:
  // `i` is [block, element].
  Block(Operand bytes, Operand grid, Index i)
      : bytes_(std::move(bytes)), grid_(std::move(grid)), i_(std::move(i)) {}

  Expr Byte(const Expr& at) const { return Int(bytes_[i_.With(1, at)]); }
  Expr SignedByte(const Expr& at) const { return (Byte(at) << 24) >> 24; }
  Expr Short(const Expr& at) const { return Byte(at) | (Byte(at + 1) << 8); }
  Expr Word(const Expr& at) const { return Short(at) | (Short(at + 2) << 16); }
  Expr Half(const Expr& at) const { return HalfFromBits(Short(at)); }

  // Code `k` of an array at `start`. Each `run` of bytes holds that many codes in its low bits, the
  // next so many above those, and so on.
  Expr Code(int start, int bits, int run, const Expr& k) const {
    const int planes = 8 / bits;
    return Bits(Byte(start + k / (run * planes) * run + k % run), k / run % planes * bits, bits);
  }

  // The number of the level in place `k` of a row of the format's grid.
  Expr Level(const Expr& row, int bits, const Expr& k) const {
    return Bits(Int(grid_[i_.At({Convert(row, Type::kIndex)})]), k * bits, bits);
  }

 private:
  Operand bytes_;
  Operand grid_;
  Index i_;
};

Expr FiveBits(const Block& b, int start, const Expr& j) {
  return b.Code(start + 4, 4, 16, j) | (b.Code(start, 1, 1, j) << 4);
}

Expr Q40(const Block& b, const Expr& j) { return b.Half(0) * AsFloat(b.Code(2, 4, 16, j) - 8); }
Expr Q41(const Block& b, const Expr& j) {
  return b.Half(0) * AsFloat(b.Code(4, 4, 16, j)) + b.Half(2);
}
Expr Q50(const Block& b, const Expr& j) { return b.Half(0) * AsFloat(FiveBits(b, 2, j) - 16); }
Expr Q51(const Block& b, const Expr& j) {
  return b.Half(0) * AsFloat(FiveBits(b, 4, j)) + b.Half(2);
}
Expr Q80(const Block& b, const Expr& j) { return b.Half(0) * AsFloat(b.SignedByte(2 + j)); }
Expr Q81(const Block& b, const Expr& j) { return b.Half(0) * AsFloat(b.SignedByte(4 + j)); }
Expr Q10(const Block& b, const Expr& j) { return b.Half(0) * AsFloat(b.Code(2, 1, 1, j) * 2 - 1); }
Expr Q20(const Block& b, const Expr& j) { return b.Half(0) * AsFloat(b.Code(2, 2, 1, j) - 1); }

Expr Q2K(const Block& b, const Expr& j) {
  const Expr scales = b.Byte(j / 16);
  return b.Half(80) * AsFloat(scales & 15) * AsFloat(b.Code(16, 2, 32, j)) -
         b.Half(82) * AsFloat(scales >> 4);
}

Expr Q3K(const Block& b, const Expr& j) {
  const Expr scale = b.Code(96, 4, 8, j / 16) | (b.Code(104, 2, 4, j / 16) << 4);
  const Expr code = b.Code(32, 2, 32, j) | (b.Code(0, 1, 32, j) << 2);
  return b.Half(108) * AsFloat(scale - 32) * AsFloat(code - 4);
}

// Twelve bytes hold a six-bit scale and minimum for each 32 codes.
Expr ScaledK(const Block& b, const Expr& j, const Expr& code) {
  const Expr k = j / 32 % 4;
  const auto six_bits = [&](int which) {
    const Expr own = b.Byte(4 + (4 * which) + k);
    return AsFloat(
        Select(j < 128, own & 63, Bits(b.Byte(12 + k), 4 * which, 4) | ((own >> 6) << 4)));
  };
  return b.Half(0) * six_bits(0) * AsFloat(code) - b.Half(2) * six_bits(1);
}

Expr Q4K(const Block& b, const Expr& j) { return ScaledK(b, j, b.Code(16, 4, 32, j)); }
Expr Q5K(const Block& b, const Expr& j) {
  return ScaledK(b, j, b.Code(48, 4, 32, j) | (b.Code(16, 1, 32, j) << 4));
}

Expr Q6K(const Block& b, const Expr& j) {
  const Expr code = b.Code(0, 4, 64, j) | (b.Code(128, 2, 32, j) << 4);
  return b.Half(208) * AsFloat(b.SignedByte(192 + j / 16)) * AsFloat(code - 32);
}

Expr Q8K(const Block& b, const Expr& j) {
  return Bitcast(b.Word(0), Type::kF32) * AsFloat(b.SignedByte(4 + j));
}

Expr Signed(const Expr& value, const Expr& bit) { return Select(bit != 0, -value, value); }

// Seven bits give eight signs, because an even number of them are negative.
Expr EvenSign(const Expr& seven, const Expr& j) {
  Expr parity = seven ^ (seven >> 4);
  parity = parity ^ (parity >> 2);
  return Bits(seven | ((parity ^ (parity >> 1)) << 7), j % 8, 1);
}

Expr Iq2(const Block& b, const Expr& j, const Expr& scale, const Expr& row, const Expr& sign) {
  const Expr level = Lookup({8, 25, 43}, b.Level(row, 2, j % 8));
  return Signed(b.Half(0) * (AsFloat(scale) + 0.5) * 0.25 * level, sign);
}

Expr Iq2Xxs(const Block& b, const Expr& j) {
  const Expr start = 2 + j / 32 * 8;
  const Expr extra = b.Word(start + 4);
  return Iq2(b, j, Bits(extra, 28, 4), b.Byte(start + j / 8 % 4),
             EvenSign(Bits(extra, j / 8 % 4 * 7, 7), j));
}

Expr Iq2Xs(const Block& b, const Expr& j) {
  const Expr entry = b.Short(2 + j / 8 * 2);
  return Iq2(b, j, b.Code(66, 4, 1, j / 16), entry & 511, EvenSign(entry >> 9, j));
}

Expr Iq2S(const Block& b, const Expr& j) {
  const Expr row = b.Byte(2 + j / 8) | (b.Code(66, 2, 1, j / 8) << 8);
  return Iq2(b, j, b.Code(74, 4, 1, j / 16), row, b.Code(34, 1, 1, j));
}

Expr Iq3Xxs(const Block& b, const Expr& j) {
  const Expr extra = b.Word(66 + j / 32 * 4);
  const Expr level = Lookup({4, 12, 20, 28, 36, 44, 52, 62}, b.Level(b.Byte(2 + j / 4), 4, j % 4));
  return Signed(b.Half(0) * (AsFloat(Bits(extra, 28, 4)) + 0.5) * 0.5 * level,
                EvenSign(Bits(extra, j / 8 % 4 * 7, 7), j));
}

Expr Odd(const Expr& k) { return AsFloat(k * 2 + 1); }

Expr Iq3S(const Block& b, const Expr& j) {
  const Expr row = b.Byte(2 + j / 4) | (b.Code(66, 1, 1, j / 4) << 8);
  return Signed(b.Half(0) * Odd(b.Code(106, 4, 1, j / 32)) * Odd(b.Level(row, 4, j % 4)),
                b.Code(74, 1, 1, j));
}

Expr Iq1(const Block& b, const Expr& j, const Expr& row, const Expr& lowers) {
  return Lookup({0, 1, -1}, b.Level(row, 2, j % 8)) + Signed(AsFloat(0.125), lowers);
}

Expr Iq1S(const Block& b, const Expr& j) {
  const Expr extra = b.Short(34 + j / 32 * 2);
  const Expr row = b.Byte(2 + j / 8) | (Bits(extra, j / 8 % 4 * 3, 3) << 8);
  return b.Half(0) * Odd(Bits(extra, 12, 3)) * Iq1(b, j, row, extra >> 15);
}

// The block's scale is spread over the top four bits of its last four shorts.
Expr Iq1M(const Block& b, const Expr& j) {
  Expr half = Int(0);
  for (int k = 0; k < 4; ++k) half = half | ((b.Byte(49 + (2 * k)) >> 4) << (4 * k));
  const Expr extra = b.Code(32, 4, 1, j / 8);
  const Expr scale = Bits(b.Short(48 + j / 64 * 2), j / 16 % 4 * 3, 3);
  return HalfFromBits(half) * Odd(scale) *
         Iq1(b, j, b.Byte(j / 8) | ((extra & 7) << 8), extra >> 3);
}

Expr Iq4(const Expr& code) {
  return Lookup({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

Expr Iq4Nl(const Block& b, const Expr& j) { return b.Half(0) * Iq4(b.Code(2, 4, 16, j)); }

Expr Iq4Xs(const Block& b, const Expr& j) {
  const Expr scale = b.Code(4, 4, 1, j / 32) | (b.Code(2, 2, 1, j / 32) << 4);
  return b.Half(0) * AsFloat(scale - 32) * Iq4(b.Code(8, 4, 16, j));
}

// A byte is a fraction of 256, whose ternary digits lie in planes over runs of 32, 16 and 4 bytes.
Expr Tq10(const Block& b, const Expr& j) {
  const Expr at = Select(j < 160, j % 32, Select(j < 240, 32 + j % 16, 48 + j % 4));
  const Expr plane = Select(j < 160, j / 32, Select(j < 240, j / 16 - 10, j / 4 - 60));
  const Expr fraction = (b.Byte(at) * Int(Lookup({1, 3, 9, 27, 81}, plane))) & 255;
  return b.Half(52) * AsFloat(((fraction * 3) >> 8) - 1);
}

Expr Tq20(const Block& b, const Expr& j) { return b.Half(64) * AsFloat(b.Code(0, 2, 32, j) - 1); }

// Twice the value of a float4e2m1.
Expr DoubledFloat4(const Expr& code) {
  return Lookup({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

Expr Mxfp4(const Block& b, const Expr& j) {
  const Expr exponent = b.Byte(0);
  const Expr half_scale = Select(exponent < 2, Int(1 << 21) << exponent, (exponent - 1) << 23);
  return Bitcast(half_scale, Type::kF32) * DoubledFloat4(b.Code(1, 4, 16, j));
}

// The scale is a float8e4m3fn whose sign is ignored, and whose positive NaN counts as 0.
Expr Nvfp4(const Block& b, const Expr& j) {
  const Expr code = b.Byte(j / 16);
  const Expr magnitude = code & 127;
  const Expr half_scale = Select(magnitude < 8, AsFloat(magnitude) * 0x1p-10,
                                 Bitcast((magnitude << 20) + ((127 - 8) << 23), Type::kF32));
  return Select(code == 127, 0, half_scale) * DoubledFloat4(b.Code(4, 4, 8, j));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Expr (*element)(const Block&, const Expr& j);
  const std::span<const uint16_t>* grid = nullptr;
};

constexpr Format kFormats[] = {
    {"gguf:iq1_m", 256, 56, Iq1M, &kIq1Grid},
    {"gguf:iq1_s", 256, 50, Iq1S, &kIq1Grid},
    {"gguf:iq2_s", 256, 82, Iq2S, &kIq2SGrid},
    {"gguf:iq2_xs", 256, 74, Iq2Xs, &kIq2XsGrid},
    {"gguf:iq2_xxs", 256, 66, Iq2Xxs, &kIq2XxsGrid},
    {"gguf:iq3_s", 256, 110, Iq3S, &kIq3SGrid},
    {"gguf:iq3_xxs", 256, 98, Iq3Xxs, &kIq3XxsGrid},
    {"gguf:iq4_nl", 32, 18, Iq4Nl},
    {"gguf:iq4_xs", 256, 136, Iq4Xs},
    {"gguf:mxfp4", 32, 17, Mxfp4},
    {"gguf:nvfp4", 64, 36, Nvfp4},
    {"gguf:q1_0", 128, 18, Q10},
    {"gguf:q2_0", 64, 18, Q20},
    {"gguf:q2_k", 256, 84, Q2K},
    {"gguf:q3_k", 256, 110, Q3K},
    {"gguf:q4_0", 32, 18, Q40},
    {"gguf:q4_1", 32, 20, Q41},
    {"gguf:q4_k", 256, 144, Q4K},
    {"gguf:q5_0", 32, 22, Q50},
    {"gguf:q5_1", 32, 24, Q51},
    {"gguf:q5_k", 256, 176, Q5K},
    {"gguf:q6_k", 256, 210, Q6K},
    {"gguf:q8_0", 32, 34, Q80},
    {"gguf:q8_1", 32, 36, Q81},
    {"gguf:q8_k", 256, 292, Q8K},
    {"gguf:tq1_0", 256, 54, Tq10},
    {"gguf:tq2_0", 256, 66, Tq20},
};

StatusOr<Format> ReadFormat(const OpContext& op) {
  const std::string name = op.attributes().String("format");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == std::end(kFormats)) return Unsupported("unknown format '", name, "'");
  return *format;
}

// A format's grid becomes a second input.
Status ExpandDequantizePacked(Expansion& op) {
  FERRITE_ASSIGN(const Format format, ReadFormat(op));
  if (format.grid == nullptr || op.HasInput(1)) return OkStatus();
  const std::vector<int64_t> rows(format.grid->begin(), format.grid->end());
  const ValueId grid = op.Constant(Tensor::FromInts(DType::kUint16, {std::ssize(rows)}, rows));
  op.SetOutput(0, op.Emit(op.node().op, {op.Input(0), grid}, op.attributes()));
  return OkStatus();
}

Status LowerDequantizePacked(Lowering& op) {
  FERRITE_TRY(RequireTypeAmong(op, 0, {DType::kUint8}));
  FERRITE_TRY(RequireRank(op, 0, 1));
  FERRITE_ASSIGN(const Format format, ReadFormat(op));
  FERRITE_ASSIGN(const DType dtype, ElementType(op.attributes().Int("output_dtype", 1)));
  if (!IsFloat(dtype) || IsCoded(dtype))
    return Invalid("cannot dequantise to ", std::string(Name(dtype)));
  const std::vector<int64_t> sizes = op.attributes().Ints("shape");
  FERRITE_TRY(CheckedByteSize(dtype, sizes).status());
  const Shape shape(sizes.begin(), sizes.end());
  if (sizes.empty() || sizes.back() % format.elements != 0) {
    return Invalid("the shape ", ToString(shape), " must end in a multiple of ", format.elements);
  }
  const Dim blocks = ElementCount(shape) / format.elements;
  const Dim given = op.InputType(0).shape[0];
  if (!op.shapes().Equal(given, blocks * format.bytes)) {
    return Invalid("the shape ", ToString(shape), " takes ", blocks.constant() * format.bytes,
                   " bytes, but there are ", op.shapes().Sample(given));
  }
  const Operand bytes = op.Input(0).Reshaped({blocks, format.bytes});
  const Operand grid = op.Input(1);
  const Operand y = op.Compute(dtype, {blocks, format.elements}, [=](const Index& i) {
    return CastTo(format.element({bytes, grid, i}, i[1]), dtype);
  });
  return op.SetOutput(0, y.Reshaped(shape));
}

constexpr Operator kGgufOperators[] = {
    {"DequantizePacked", LowerDequantizePacked, ExpandDequantizePacked},
};

}  // namespace

std::span<const Operator> GgufOperators() { return kGgufOperators; }

}  // namespace ferrite::ops
