#include <limits>

#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"

namespace ferrite::kernel::legalise {
namespace {

DType StorageFor(const Buffer& buffer, const Features& features) {
  const DType dtype = buffer.dtype;
  if (buffer.workgroup_elements > 0 || ByteSize(dtype) >= 4) return dtype;
  if (ByteSize(dtype) == 1) return features.storage8 ? dtype : DType::kUint32;
  if (dtype == DType::kFloat16 && features.storage_float16) return dtype;
  if (!features.storage16) return DType::kUint32;
  return IsFloat(dtype) ? DType::kUint16 : dtype;
}

// `bits` / 2^`count`, rounded to nearest even. `count` is from 1 to 31.
Value RoundOff(Value bits, Value count) {
  const Value below_half = (bits.writer->Constant(Type::kU32, 0x7FFFFFFF) >> (32 - count));
  return (bits + below_half + ((bits >> count) & 1)) >> count;
}

// No float here is denormal, so a target that flushes gives the same.
Value WidenFloat16(Value bits) {
  const Value magnitude = bits & 0x7FFF;
  const Value small = F32(magnitude) * bits.writer->Float(Type::kF32, 0x1p-24);
  const Value rebias = Select(magnitude >= 0x7C00, (255 - 31) << 23, (127 - 15) << 23);
  const Value wide =
      Select(magnitude < 0x400, Bitcast(small, Type::kU32), (magnitude << 13) + rebias);
  return Bitcast(wide | ((bits & 0x8000) << 16), Type::kF32);
}

Value NarrowToFloat16(Value bits) {
  const Value magnitude = bits & 0x7FFFFFFF;
  constexpr int kLeastNormal = 127 - 14;
  const Value exponent = Min(magnitude >> 23, kLeastNormal);
  // Takes off the exponent but for a leading one, or for a normal result the change of bias.
  const Value unbiased = magnitude - ((exponent - 1) << 23);
  const Value rounded = RoundOff(unbiased, Min(13 + kLeastNormal - exponent, 31));
  const Value nan = ((magnitude >> 13) & 0x3FF) | 0x7E00;
  return Select(magnitude > 0x7F800000, nan, Min(rounded, 0x7C00)) | ((bits >> 16) & 0x8000);
}

Value NarrowToBfloat16(Value bits) {
  return Select((bits & 0x7FFFFFFF) > 0x7F800000, (bits >> 16) | 0x40,
                RoundOff(bits, bits.writer->Constant(Type::kU32, 16)));
}

int StoredWidth(DType dtype) { return 8 * static_cast<int>(ByteSize(dtype)); }
int Mask(DType dtype) { return (1 << StoredWidth(dtype)) - 1; }

// An element's bits, in the low end of a kU32 that is otherwise 0, and back.
Value Encode(DType dtype, Value value) {
  if (dtype == DType::kFloat16) return NarrowToFloat16(Bitcast(value, Type::kU32));
  if (dtype == DType::kBfloat16) return NarrowToBfloat16(Bitcast(value, Type::kU32));
  return U32(value) & Mask(dtype);
}

Value Decode(DType dtype, Value bits) {
  if (dtype == DType::kFloat16) return WidenFloat16(bits);
  if (dtype == DType::kBfloat16) return Bitcast(bits << 16, Type::kF32);
  if (dtype == DType::kBool) return bits != 0;
  const int spare = 32 - StoredWidth(dtype);
  return IsSigned(dtype) ? I32(bits << spare) >> spare : bits;
}

// A buffer of narrow elements, seen through one of 16- or 32-bit unsigned integers.
class NarrowBuffer {
 public:
  NarrowBuffer(Rewriter& out, int64_t number, DType element)
      : out_(out),
        number_(number),
        element_(element),
        packed_(out.buffers()[number].dtype == DType::kUint32) {}

  Value Load(Value index) const {
    if (!packed_) return Decode(element_, out_.Emit(Op::kLoad, Type::kU32, {index}, number_));
    return Field(LoadWord(WordOf(index)), ShiftOf(index));
  }

  // `index` is a multiple of four, and the elements have 16 bits.
  std::array<Value, 4> LoadQuad(Value index) const {
    if (!packed_) return {Load(index), Load(index + 1), Load(index + 2), Load(index + 3)};
    const Value first = LoadWord(WordOf(index));
    const Value second = LoadWord(WordOf(index) + 1);
    return {Field(first, 0), Field(first, 16), Field(second, 0), Field(second, 16)};
  }

  void Store(Value index, Value value) const {
    const Value bits = Encode(element_, value);
    if (!packed_) {
      out_.Emit(Op::kStore, Type::kVoid, {index, bits}, number_);
      return;
    }
    const Value word = WordOf(index);
    const Value field = bits << ShiftOf(index);
    const Value others = ~(Mask(element_) << ShiftOf(index));
    const Value first_seen = LoadWord(word);
    // A swap fails only when another store to this word has succeeded, so the loop ends soon.
    out_.Emit(Op::kLoop, Type::kIndex,
              {out_.Constant(Type::kIndex, std::numeric_limits<int32_t>::max())});
    const Value expected = out_.Emit(Op::kCarry, Type::kU32, {first_seen});
    const Value seen = out_.Emit(Op::kAtomicCompareSwap, Type::kU32,
                                 {word, expected, (expected & others) | field}, number_);
    out_.Emit(Op::kBreakIf, Type::kVoid, {seen == expected});
    out_.Emit(Op::kNext, Type::kVoid, {expected, seen});
    out_.Emit(Op::kEnd, Type::kVoid);
  }

 private:
  Value WordOf(Value index) const { return index >> (StoredWidth(element_) == 8 ? 2 : 1); }
  Value ShiftOf(Value index) const { return (U32(index) * StoredWidth(element_)) & 31; }
  Value Field(Value word, Value shift) const {
    return Decode(element_, (word >> shift) & Mask(element_));
  }

  // A plain load would race with another point's store to the rest of the word.
  Value LoadWord(Value word) const {
    if (!out_.buffers()[number_].written) return out_.Emit(Op::kLoad, Type::kU32, {word}, number_);
    return out_.Emit(Op::kAtomicAdd, Type::kU32, {word, out_.Constant(Type::kU32, 0)}, number_);
  }

  Rewriter& out_;
  int64_t number_;
  DType element_;
  bool packed_;
};

}  // namespace

Kernel WidenStorage(const Kernel& kernel, const Features& features) {
  Rewriter out(kernel);
  for (Buffer& buffer : out.buffers()) buffer.dtype = StorageFor(buffer, features);
  if (out.buffers() == kernel.buffers) return kernel;
  HashMap<ValueIndex, std::array<Value, 4>> quads;
  return out.Run([&](const Instruction& in, ValueIndex at) -> Value {
    if (in.op == Op::kLane && quads.contains(in.operands[0]))
      return quads[in.operands[0]][in.immediate];
    if (!IsAccess(in.op) || out.buffers()[in.immediate] == kernel.buffers[in.immediate])
      return out.Copy(in);
    const NarrowBuffer buffer(out, in.immediate, kernel.buffers[in.immediate].dtype);
    const Value index = out.Operand(in, 0);
    if (in.op == Op::kLoad) return buffer.Load(index);
    if (in.op == Op::kLoadQuad) {
      quads[at] = buffer.LoadQuad(index);
    } else {
      buffer.Store(index, out.Operand(in, 1));
    }
    return {};
  });
}

}  // namespace ferrite::kernel::legalise
