#include "providers/cpu/jit/x86/memory.h"

#include <algorithm>
#include <array>
#include <bit>

#include "providers/cpu/jit/x86/mask.h"
#include "providers/cpu/jit/x86/select.h"

namespace ferrite::cpu::jit {
namespace {

namespace x86 = asmjit::x86;

constexpr int kXmmBytes = 16;
constexpr int kRoundToEven = 0;
constexpr int kOtherOfPair = 0xB1;

int SizeOf(DType dtype) { return static_cast<int>(ByteSize(dtype)); }
int Log2(int size) { return std::countr_zero(static_cast<unsigned>(size)); }

Gp OfSize(const Gp& reg, int size) {
  return size == 1 ? Gp(reg.r8()) : size == 2 ? Gp(reg.r16()) : size == 4 ? Gp(reg.r32()) : reg;
}

// Gives each lane's result in its low 16 bits.
Vec RoundToBfloat16(Machine& m, const Vec& x) {
  const Vec kept = m.Do(Inst::kIdVpsrld, x, Imm(16));
  const Vec odd = m.Do(Inst::kIdVpand, kept, m.Bits(x, 1));
  const Vec biased = m.Do(Inst::kIdVpaddd, m.Do(Inst::kIdVpaddd, x, odd), m.Bits(x, 0x7FFF));
  const Vec rounded = m.Do(Inst::kIdVpsrld, biased, Imm(16));
  const Vec quiet_nan = m.Do(Inst::kIdVpor, kept, m.Bits(x, 0x40));
  MoveWhere(m, CompareFloats(m, x, Predicate::kUnordered, x), rounded, quiet_nan);
  return rounded;
}

// From elements that lie side by side, in memory or in a register, to lanes.
Reg Unpack(Machine& m, DType dtype, const Operand& packed) {
  if (SizeOf(dtype) == 4 && packed.isReg()) return packed.as<Vec>();
  const Vec lanes = m.NewVector();
  const InstId widen = SizeOf(dtype) == 4         ? Inst::kIdVmovups
                       : dtype == DType::kFloat16 ? Inst::kIdVcvtph2ps
                       : dtype == DType::kInt8    ? Inst::kIdVpmovsxbd
                       : dtype == DType::kInt16   ? Inst::kIdVpmovsxwd
                       : SizeOf(dtype) == 1       ? Inst::kIdVpmovzxbd
                                                  : Inst::kIdVpmovzxwd;
  m.cc.emit(widen, lanes, packed);
  if (dtype == DType::kBfloat16) return m.Do(Inst::kIdVpslld, lanes, Imm(16));
  if (dtype != DType::kBool) return lanes;
  return CompareIntegers(m, Op::kLess, {Type::kI32, true, {}, 0}, {Type::kI32, true, lanes});
}

Vec Pack(Machine& m, DType dtype, const Vec& lanes) {
  const int size = SizeOf(dtype);
  if (size == 4) return lanes;
  const Vec packed = m.NewBytes(m.lanes() * ByteSize(dtype));
  if (dtype == DType::kFloat16) {
    m.cc.vcvtps2ph(packed, lanes, kRoundToEven);
    return packed;
  }
  const uint32_t kept = dtype == DType::kBool ? 1 : size == 1 ? 0xFF : 0xFFFF;
  const bool truncates = lanes.isZmm() && dtype != DType::kBool;
  const Vec low = dtype == DType::kBfloat16 ? RoundToBfloat16(m, lanes)
                  : truncates               ? lanes
                                            : m.Do(Inst::kIdVpand, lanes, m.Bits(lanes, kept));
  if (low.isZmm()) {
    m.cc.emit(size == 1 ? Inst::kIdVpmovdb : Inst::kIdVpmovdw, packed, low);
    return packed;
  }
  m.cc.vpackusdw(packed, low.xmm(), low.isYmm() ? m.UpperHalf(low) : low);
  return size == 2 ? packed : m.Do(Inst::kIdVpackuswb, packed, packed);
}

// Stores piece number `position` of the register, counting in pieces of `bytes`.
void StorePiece(Machine& m, const Mem& address, const Vec& packed, int bytes, int position = 0) {
  if (bytes >= kXmmBytes) {
    m.cc.vmovups(address, FirstBytes(packed, bytes));
  } else if (bytes >= 4 && position == 0) {
    m.cc.emit(bytes == 8 ? Inst::kIdVmovq : Inst::kIdVmovd, address, packed.xmm());
  } else {
    constexpr InstId kExtract[] = {Inst::kIdVpextrb, Inst::kIdVpextrw, Inst::kIdVpextrd};
    m.cc.emit(kExtract[Log2(bytes)], address, packed.xmm(), position);
  }
}

// AVX2's masked stores are slow on AMD processors, and absent for narrow elements.
void StoreFirst(Machine& m, const Mem& address, const Vec& packed, int size, const Gp& count) {
  auto& cc = m.cc;
  const Label partial = cc.newLabel();
  const Label done = cc.newLabel();
  cc.cmp(count, m.lanes());
  cc.jl(partial);
  StorePiece(m, address, packed, m.lanes() * size);
  cc.jmp(done);

  cc.bind(partial);
  const Gp pointer = cc.newIntPtr();
  const Vec rest = cc.newXmm();
  cc.lea(pointer, address);
  cc.vmovaps(rest, packed.xmm());
  for (int elements = m.lanes() / 2; elements >= 1; elements /= 2) {
    const int bytes = elements * size;
    const Label skip = elements == 1 ? done : cc.newLabel();
    cc.test(count, elements);
    cc.jz(skip);
    StorePiece(m, x86::ptr(pointer), rest, bytes);
    if (elements > 1) {
      cc.add(pointer, bytes);
      if (bytes == kXmmBytes) {
        cc.vextracti128(rest, packed, 1);
      } else {
        cc.vpsrldq(rest, rest, bytes);
      }
    }
    cc.bind(skip);
  }
}

Mem LaneAddress(const VectorAccess& access, int lane) {
  return access.address.cloneAdjusted(lane * access.stride * SizeOf(access.dtype));
}

// Gives `count` elements side by side, from lane `first` on.
Vec LoadStrided(Machine& m, const VectorAccess& access, int first, int count) {
  auto& cc = m.cc;
  const int size = SizeOf(access.dtype);
  const int bytes = count * size;
  if (count > 8 && bytes > kXmmBytes) {
    const Vec lower = LoadStrided(m, access, first, count / 2);
    return m.Join(lower, LoadStrided(m, access, first + count / 2, count / 2));
  }
  const Mem start = LaneAddress(access, first);
  if (size == 4 && access.stride == 2) {
    // The second load starts one element early, so that it ends at the last element wanted.
    const Vec front = m.Load(m.NewBytes(bytes), start);
    const Vec mixed = m.Do(Inst::kIdVshufps, front, start.cloneAdjusted(bytes - size), Imm(0xD8));
    return count == 4 ? mixed : m.Do(Inst::kIdVpermpd, mixed, Imm(0xD8));
  }
  if (size == 4) {
    // Broadcasts from memory and blends need no shuffle unit.
    const Vec result = m.NewBytes(bytes);
    cc.vbroadcastss(result, start);
    for (int lane = 1; lane < count; ++lane) {
      const Vec element = m.NewLike(result);
      cc.vbroadcastss(element, LaneAddress(access, first + lane));
      cc.vblendps(result, result, element, 1 << lane);
    }
    return result;
  }
  const Vec packed = m.Zero(cc.newXmm());
  for (int lane = 0; lane < count; ++lane) {
    cc.emit(size == 1 ? Inst::kIdVpinsrb : Inst::kIdVpinsrw, packed, packed,
            LaneAddress(access, first + lane), lane);
  }
  return packed;
}

void StoreStrided(Machine& m, const VectorAccess& access, const Vec& packed, int first, int count) {
  if (!packed.isXmm()) {
    StoreStrided(m, access, FirstBytes(packed, packed.size() / 2), first, count / 2);
    return StoreStrided(m, access, m.UpperHalf(packed), first + count / 2, count / 2);
  }
  for (int lane = 0; lane < count; ++lane) {
    StorePiece(m, LaneAddress(access, first + lane), packed, SizeOf(access.dtype), lane);
  }
}

Gp BaseOf(Machine& m, const VectorAccess& access) {
  const Gp base = m.cc.newIntPtr();
  m.cc.lea(base, access.address);
  return base;
}

Vec IndicesOf(Machine& m, const VectorAccess& access) {
  if (access.indices) return *access.indices;
  const Vec like = m.NewVector();
  return m.Load(like, m.Ramp(like, 0, access.stride));
}

// A gather or a scatter clears its mask, so it gets one of its own.
KReg SpareMask(Machine& m, const VectorAccess& access) {
  const KReg mask = m.cc.newKw();
  const Gp all = m.cc.newInt32();
  if (!access.active.mask) m.cc.mov(all, 0xFFFF);
  m.cc.emit(Inst::kIdKmovw, mask, access.active.mask.value_or(Reg(all)));
  return mask;
}

Vec Gather(Machine& m, const VectorAccess& access) {
  const Vec indices = IndicesOf(m, access);
  const Vec result = m.Zero(indices);
  const Mem elements = x86::ptr(BaseOf(m, access), indices, 2);
  if (m.has_mask_registers()) {
    const KReg mask = SpareMask(m, access);
    m.cc.k(mask).vgatherdps(result, elements);
    return result;
  }
  const Vec mask = access.active.mask ? m.Do(Inst::kIdVmovaps, access.active.mask->as<Vec>())
                                      : m.Load(result, m.Bits(result, ~0u));
  m.cc.vgatherdps(result, elements, mask);
  return result;
}

// Loads the elements from `address` up to number `last`, and gives each lane the one at its offset.
Vec Permuted(Machine& m, const Mem& address, const Vec& offsets, const Vec& last) {
  const Vec wanted = m.Do(Inst::kIdVpcmpgtd, last, m.Ramp(last, -1, 1));
  return m.Do(Inst::kIdVpermps, offsets, m.Do(Inst::kIdVmaskmovps, wanted, address));
}

// A gather is slow. The indices of an enlargement or of swapped neighbours mostly lie between those
// of the first two lanes and the last two, and less than a vector apart, so one load holds them
// all.
Vec GatherNearby(Machine& m, const VectorAccess& access) {
  auto& cc = m.cc;
  const Label scattered = cc.newLabel();
  const Label done = cc.newLabel();
  const Vec& indices = *access.indices;
  const Vec first = m.NewVector();
  const Vec result = m.NewVector();
  const Vec neighbours = m.Do(Inst::kIdVpshufd, indices, Imm(kOtherOfPair));
  cc.vpbroadcastd(first, m.Do(Inst::kIdVpminsd, indices, neighbours).xmm());
  const Vec offsets = m.Do(Inst::kIdVpsubd, indices, first);
  const Vec larger = m.Do(Inst::kIdVpsubd, m.Do(Inst::kIdVpmaxsd, indices, neighbours), first);
  const Vec last = m.Do(Inst::kIdVpermd, m.Load(first, m.Bits(first, m.lanes() - 1)), larger);
  const Vec distances = m.Do(Inst::kIdVpor, m.Do(Inst::kIdVpsubd, last, offsets), offsets);
  cc.vptest(distances, m.Bits(first, -m.lanes()));
  cc.jnz(scattered);
  const Gp start = cc.newInt64();
  cc.vmovd(start.r32(), first.xmm());
  cc.movsxd(start, start.r32());
  m.Move(result, Permuted(m, x86::ptr(BaseOf(m, access), start, 2), offsets, last));
  cc.jmp(done);
  cc.bind(scattered);
  m.Move(result, Gather(m, access));
  cc.bind(done);
  return result;
}

void Scatter(Machine& m, const VectorAccess& access, const Vec& value) {
  const Vec indices = IndicesOf(m, access);
  const Mem elements = x86::ptr(BaseOf(m, access), indices, 2);
  const KReg mask = SpareMask(m, access);
  m.cc.k(mask).vscatterdps(elements, value);
}

// The move whose K register has a bit for each element of that size.
InstId MaskedMove(int size) {
  return size == 1 ? Inst::kIdVmovdqu8 : size == 2 ? Inst::kIdVmovdqu16 : Inst::kIdVmovups;
}

// Copies the active elements, one at a time, between their addresses and a packed stack slot.
void CopyLanes(Machine& m, const VectorAccess& access, const Mem& slot, bool to_slot) {
  auto& cc = m.cc;
  const int size = SizeOf(access.dtype);
  const Mem indices = m.Slot(1);
  const Gp base = BaseOf(m, access);
  const Gp pending = access.active.mask
                         ? MaskBits(m, *access.active.mask)
                         : m.TakeGp({.type = Type::kI32, .constant = (1 << m.lanes()) - 1});

  const Label top = cc.newLabel();
  const Label done = cc.newLabel();
  const Gp lane = cc.newInt64();
  const Gp index = cc.newInt64();
  const Gp element = cc.newInt32();
  const auto at_lane = [&](Mem array, int element_size) {
    array.setIndex(lane, Log2(element_size));
    array.setSize(element_size);
    return array;
  };
  if (!access.indices && access.stride == 1) {
    // Neighbours under a full mask are one piece.
    const Label partial = cc.newLabel();
    const Mem whole = x86::ptr(base);
    const int bytes = m.lanes() * size;
    const Vec piece = m.NewBytes(bytes);
    cc.cmp(pending, (1 << m.lanes()) - 1);
    cc.jne(partial);
    cc.emit(bytes == 4   ? Inst::kIdVmovd
            : bytes == 8 ? Inst::kIdVmovq
                         : Inst::kIdVmovups,
            piece, to_slot ? whole : slot);
    StorePiece(m, to_slot ? slot : whole, piece, bytes);
    cc.jmp(done);
    cc.bind(partial);
  }
  cc.vmovups(indices, IndicesOf(m, access));
  cc.test(pending, pending);
  cc.jz(done);
  cc.bind(top);
  // A processor without tzcnt runs it as bsf, which agrees for operands other than zero.
  cc.tzcnt(lane.r32(), pending);
  cc.movsxd(index, at_lane(indices, 4));
  const Mem scattered = x86::ptr(base, index, Log2(size), 0, size);
  const Mem in_slot = at_lane(slot, size);
  cc.emit(size == 4 ? Inst::kIdMov : Inst::kIdMovzx, element, to_slot ? scattered : in_slot);
  cc.mov(to_slot ? in_slot : scattered, OfSize(element, size));
  cc.lea(element, x86::ptr(pending, -1));
  cc.and_(pending, element);
  cc.jnz(top);
  cc.bind(done);
}

}  // namespace

void StoreMasked(Machine& m, const Mem& address, const Vec& value, const Vec& mask) {
  auto& cc = m.cc;
  const Label partial = cc.newLabel();
  const Label done = cc.newLabel();
  cc.vtestps(mask, m.Bits(mask, ~0u));
  cc.jnc(partial);
  cc.vmovups(address, value);
  cc.jmp(done);
  cc.bind(partial);
  cc.vmaskmovps(address, mask, value);
  cc.bind(done);
}

Reg LoadScalar(Machine& m, DType dtype, Mem address) {
  auto& cc = m.cc;
  const int size = SizeOf(dtype);
  const Type type = kernel::ComputeType(dtype);
  const Reg result = m.New(type, false);
  address.setSize(size);
  if (size >= 4) {
    const InstId real = size == 4 ? Inst::kIdVmovss : Inst::kIdVmovsd;
    cc.emit(IsFloat(type) ? real : InstId{Inst::kIdMov}, result, address);
  } else if (dtype == DType::kBool) {
    cc.emit(Inst::kIdXor, result, result);
    cc.cmp(address, 0);
    cc.setne(result.as<Gp>().r8());
  } else if (IsFloat(type)) {
    const Gp bits = cc.newInt32();
    cc.movzx(bits, address);
    if (dtype == DType::kBfloat16) cc.shl(bits, 16);
    cc.emit(Inst::kIdVmovd, result, bits);
    if (dtype == DType::kFloat16) cc.emit(Inst::kIdVcvtph2ps, result, result);
  } else {
    cc.emit(IsSigned(dtype) ? Inst::kIdMovsx : Inst::kIdMovzx, result, address);
  }
  return result;
}

void StoreScalar(Machine& m, DType dtype, Mem address, const Value& value) {
  const int size = SizeOf(dtype);
  if (!IsFloat(value.type)) {
    address.setSize(size);
    m.cc.mov(address, OfSize(m.InGp(value), size));
    return;
  }
  Vec x = m.InVec(value);
  if (dtype == DType::kFloat16) x = m.Do(Inst::kIdVcvtps2ph, x, Imm(kRoundToEven));
  if (dtype == DType::kBfloat16) x = RoundToBfloat16(m, x);
  StorePiece(m, address, x, size);
}

Gp Atomic(Machine& m, Op op, Mem address, const Value& value, const Value& replacement) {
  auto& cc = m.cc;
  address.setSize(Is64Bit(value.type) ? 8 : 4);
  const Gp old = m.NewGp(value.type);
  if (op == Op::kAtomicAdd) {
    m.Move(old, value);
    cc.lock().xadd(address, old);
  } else if (op == Op::kAtomicCompareSwap) {
    const Gp desired = m.InGp(replacement);
    m.Move(old, value);
    cc.lock().cmpxchg(address, desired, old);
  } else {
    const Label retry = cc.newLabel();
    const Value other{.type = value.type, .reg = m.InGp(value)};
    cc.mov(old, address);
    cc.bind(retry);
    const Op combine = op == Op::kAtomicMin ? Op::kMin : Op::kMax;
    const Reg desired = SelectScalar(m, {combine, value.type, {value.type, false, old}, other});
    cc.lock().cmpxchg(address, desired.as<Gp>(), old);
    cc.jnz(retry);
  }
  return old;
}

ActiveLanes FirstLanes(Machine& m, const Gp& count) {
  const Vec counts = Broadcast(m, {Type::kIndex, false, count});
  const Vec numbers = m.Load(counts, m.Ramp(counts, 0, 1));
  return {CompareIntegers(m, Op::kLess, {Type::kI32, true, numbers}, {Type::kI32, true, counts}),
          count};
}

Reg LoadVector(Machine& m, const VectorAccess& access) {
  const int size = SizeOf(access.dtype);
  const bool contiguous = !access.indices && access.stride == 1;
  const std::optional<Reg>& mask = access.active.mask;
  if (contiguous && !mask) return Unpack(m, access.dtype, access.address);
  if (!access.indices && !mask)
    return Unpack(m, access.dtype, LoadStrided(m, access, 0, m.lanes()));
  if (contiguous && m.has_mask_registers()) {
    const Vec packed = m.NewBytes(m.lanes() * ByteSize(access.dtype));
    m.cc.k(mask->as<KReg>()).z().emit(MaskedMove(size), packed, access.address);
    return Unpack(m, access.dtype, packed);
  }
  if (size < 4) {
    const Mem slot = m.Slot(0);
    CopyLanes(m, access, slot, true);
    return Unpack(m, access.dtype, slot);
  }
  if (contiguous) return m.Do(Inst::kIdVmaskmovps, mask->as<Vec>(), access.address);
  return access.nearby && !mask && m.lanes() == kWideLanes ? GatherNearby(m, access)
                                                           : Gather(m, access);
}

Vec LoadRepeated(Machine& m, VectorAccess access, int64_t repeats, const Gp& phase) {
  std::array<int32_t, 2 * size_t{kWideLanes}> quotients;
  for (size_t k = 0; k < quotients.size(); ++k) quotients[k] = static_cast<int32_t>(k / repeats);
  const Gp table = m.cc.newIntPtr();
  m.cc.lea(table,
           m.cc.newConst(asmjit::ConstPoolScope::kLocal, quotients.data(), sizeof(quotients)));
  const Vec last = m.NewVector();
  access.indices = m.Load(last, x86::ptr(table, phase, 2));
  if (access.active.mask) return Gather(m, access);
  m.cc.vpbroadcastd(last, x86::dword_ptr(table, phase, 2, 4 * (kWideLanes - 1)));
  return Permuted(m, access.address, *access.indices, last);
}

void StoreBytes(Machine& m, DType dtype, const Mem& address, std::span<const Vec> vectors) {
  // A true lane is -1, which survives signed saturation.
  const bool is_bool = dtype == DType::kBool;
  const auto words = [&](size_t k) {
    if (is_bool) return m.Do(Inst::kIdVpackssdw, vectors[k], vectors[k + 1]);
    const auto low = [&](const Vec& x) { return m.Do(Inst::kIdVpand, x, m.Bits(x, 0xFF)); };
    const Vec first = low(vectors[k]);
    return m.Do(Inst::kIdVpackusdw, first, low(vectors[k + 1]));
  };
  const Vec front = words(0);
  Vec bytes = m.Do(is_bool ? Inst::kIdVpacksswb : Inst::kIdVpackuswb, front,
                   vectors.size() == 4 ? words(2) : front);
  if (is_bool) bytes = m.Do(Inst::kIdVpabsb, bytes);
  // Packing works within each half of a register.
  constexpr int32_t kOrder[] = {0, 4, 1, 5, 2, 6, 3, 7};
  const Mem order = m.cc.newConst(asmjit::ConstPoolScope::kLocal, kOrder, sizeof(kOrder));
  StorePiece(m, address, m.Do(Inst::kIdVpermd, m.Load(bytes, order), bytes),
             static_cast<int>(vectors.size()) * m.lanes());
}

void StoreVector(Machine& m, const VectorAccess& access, const Vec& value) {
  const int size = SizeOf(access.dtype);
  const bool contiguous = !access.indices && access.stride == 1;
  const auto& [mask, count] = access.active;
  const Vec packed = Pack(m, access.dtype, value);
  if (contiguous && !mask) {
    StorePiece(m, access.address, packed, m.lanes() * size);
  } else if (contiguous && m.has_mask_registers()) {
    m.cc.k(mask->as<KReg>()).emit(MaskedMove(size), access.address, packed);
  } else if (contiguous && count) {
    StoreFirst(m, access.address, packed, size, *count);
  } else if (contiguous && size == 4) {
    StoreMasked(m, access.address, packed, mask->as<Vec>());
  } else if (!access.indices && !mask) {
    StoreStrided(m, access, packed, 0, m.lanes());
  } else if (size == 4 && m.has_mask_registers()) {
    Scatter(m, access, packed);
  } else {
    const Mem slot = m.Slot(0);
    m.cc.vmovups(slot, packed);
    CopyLanes(m, access, slot, false);
  }
}

}  // namespace ferrite::cpu::jit
