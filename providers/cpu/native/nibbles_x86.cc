#include <bit>

#include "providers/cpu/native/microkernel_x86.h"

// The codes are multiplied as they are, and the zero point enters once for each run:
//
//   sum a (code - zero) scale = (sum a code - zero sum a) scale.
namespace ferrite::cpu {
namespace {

class NibbleFunction : Microkernel {
 public:
  NibbleFunction(const NibbleSpec& spec, asmjit::CodeHolder& code)
      : Microkernel(code, spec.lanes),
        spec_(spec),
        chains_(spec.bytes ? 1 : kTileRows / spec.rows) {}

  Status Emit() {
    mov(kRows[0], Field(offsetof(Arguments, runs)));
    mov(kIndex, Field(offsetof(Arguments, row_stride)));
    for (int row = 1; row < spec_.rows; ++row) {
      lea(kRows[row], x86::ptr(kRows[row - 1], kIndex, kLogFloat));
    }
    mov(kWords, Field(offsetof(Arguments, words)));
    mov(kScales, Field(offsetof(Arguments, scales)));
    mov(kZeroPoints, Field(offsetof(Arguments, zero_points)));
    xor_(kIndex, kIndex);
    xor_(kBlock, kBlock);
    vmovups(Mask(), x86::ptr(mask_));
    for (int row = 0; row < spec_.rows; ++row) Zero(Total(row));

    align(asmjit::AlignMode::kCode, 32);
    const Label top = Here();
    Block();
    cmp(kBlock, Field(offsetof(Arguments, blocks)));
    jne(top);

    mov(kWords, Field(offsetof(Arguments, c)));
    mov(kIndex, Field(offsetof(Arguments, c_stride)));
    for (int row = 0; row < spec_.rows; ++row) {
      vmovups(x86::ptr(kWords), Total(row));
      lea(kWords, x86::ptr(kWords, kIndex, kLogFloat));
    }
    Return();
    Constant(mask_, spec_.bytes ? 0x0F0F0F0F : 0x0F);
    Constant(ones_, 0x00010001);
    Constant(middle_, std::bit_cast<uint32_t>(8.0f));
    Constant(shifts_, 0);
    embedUInt32(4, spec_.lanes);
    return status();
  }

 private:
  using Arguments = NibbleArguments;

  static constexpr x86::Gp kRows[] = {x86::r8, x86::r9, x86::r10, x86::r11, x86::r12, x86::r13};
  static constexpr x86::Gp kIndex = x86::rax;
  static constexpr x86::Gp kBlock = x86::rcx;
  static constexpr x86::Gp kWords = x86::rdx;
  static constexpr x86::Gp kScales = x86::rbx;
  static constexpr x86::Gp kZeroPoints = x86::rsi;
  static constexpr x86::Gp kAddress = x86::r14;
  static constexpr int kCodesPerWord = 8;
  // Blocks ahead, in bytes of words. Far enough for memory's latency at its full speed.
  static constexpr int kPrefetchBytes = 3072;

  x86::Vec Total(int row) const { return Vector(row); }
  // With few rows, floats go to several partial sums in turn, so that none waits for itself.
  x86::Vec Partial(int row, int chain = 0) const {
    return Vector(kTileRows + row * chains_ + chain);
  }
  x86::Vec Low() const { return Vector(12); }
  x86::Vec High() const { return Vector(13); }
  x86::Vec Temporary() const { return Vector(14); }
  x86::Vec Mask() const { return Vector(15); }

  x86::Mem Word(int run, int word) const {
    return x86::ptr(kWords, (run * spec_.run() / kCodesPerWord + word) * vector_bytes());
  }
  x86::Mem Activation(int row, int run, int word) const {
    return x86::dword_ptr(kRows[row], kIndex, 0, (run * spec_.run_words() + word) * kFloat);
  }

  void Block() {
    const int runs = spec_.block / spec_.run();
    const int bytes = spec_.block / kCodesPerWord * vector_bytes();
    for (int offset = 0; offset < bytes; offset += kLine) {
      prefetcht0(x86::ptr(kWords, kPrefetchBytes + offset));
    }
    prefetcht0(x86::ptr(kScales, kPrefetchBytes / 4));
    for (int run = 0; run < runs; ++run) {
      spec_.bytes ? MultiplyBytes(run) : MultiplyFloats(run);
      Scale(run);
    }
    add(kWords, bytes);
    add(kScales, vector_bytes());
    add(kIndex, runs * spec_.run_words() * kFloat);
    inc(kBlock);
  }

  // Without VNNI the sums have 16 bits, which hold sixteen products of at most 15 * 127.
  void AddProducts(const x86::Vec& sum, const x86::Vec& codes, const x86::Mem& word, bool first) {
    vbroadcastss(Temporary(), word);
    if (spec_.vnni) {
      if (first) Zero(sum);
      return AddByteDots(sum, codes, Temporary());
    }
    vpmaddubsw(first ? sum : Temporary(), codes, Temporary());
    if (!first) vpaddw(sum, sum, Temporary());
  }

  void MultiplyBytes(int run) {
    const int words = spec_.run() / kCodesPerWord;
    for (int word = 0; word < words; ++word) {
      vmovups(Low(), Word(run, word));
      vpsrlw(High(), Low(), 4);
      vandps(Low(), Low(), Mask());
      vandps(High(), High(), Mask());
      for (int row = 0; row < spec_.rows; ++row) {
        AddProducts(Partial(row), Low(), Activation(row, run, word), word == 0);
        AddProducts(Partial(row), High(), Activation(row, run, words + word), false);
      }
    }
    for (int row = 0; row < spec_.rows; ++row) {
      if (!spec_.vnni) vpmaddwd(Partial(row), Partial(row), x86::ptr(ones_));
      vcvtdq2ps(Partial(row), Partial(row));
      vbroadcastss(Temporary(), Activation(row, run, spec_.value_words()));
      vmulps(Partial(row), Partial(row), Temporary());
    }
  }

  void MultiplyFloats(int run) {
    for (int k = 0; k < spec_.run(); ++k) {
      const int place = k % kCodesPerWord;
      if (place == 0) vmovups(High(), Word(run, k / kCodesPerWord));
      if (place > 0) vpsrld(Low(), High(), 4 * place);
      if (place + 1 < kCodesPerWord) vandps(Low(), place == 0 ? High() : Low(), Mask());
      vcvtdq2ps(Low(), Low());
      for (int row = 0; row < spec_.rows; ++row) {
        const x86::Vec partial = Partial(row, k % chains_);
        vbroadcastss(Temporary(), Activation(row, run, k));
        k < chains_ ? vmulps(partial, Low(), Temporary())
                    : vfmadd231ps(partial, Low(), Temporary());
      }
    }
    for (int row = 0; row < spec_.rows; ++row) {
      for (int chain = 1; chain < chains_; ++chain) {
        vaddps(Partial(row), Partial(row), Partial(row, chain));
      }
    }
  }

  void LoadZeroPoints(const x86::Vec& zeros) {
    if (!spec_.has_zero_points) {
      vmovups(zeros, x86::ptr(middle_));
      return;
    }
    mov(kAddress, kBlock);
    shr(kAddress, 1);
    imul(kAddress, kAddress, spec_.lanes);
    vpmovzxbd(zeros, x86::ptr(kZeroPoints, kAddress));
    mov(kAddress, kBlock);
    and_(kAddress, 1);
    imul(kAddress, kAddress, vector_bytes());
    lea(x86::r15, x86::ptr(shifts_));
    vpsrlvd(zeros, zeros, x86::ptr(x86::r15, kAddress));
    vandps(zeros, zeros, Mask());
    vcvtdq2ps(zeros, zeros);
  }

  void Scale(int run) {
    LoadZeroPoints(Low());
    vmovups(High(), x86::ptr(kScales));
    for (int row = 0; row < spec_.rows; ++row) {
      vbroadcastss(Temporary(), Activation(row, run, spec_.value_words() + 1));
      vfnmadd231ps(Partial(row), Low(), Temporary());
      vfmadd231ps(Total(row), Partial(row), High());
    }
  }

  NibbleSpec spec_;
  int chains_;
  Label mask_ = newLabel();
  Label ones_ = newLabel();
  Label middle_ = newLabel();
  Label shifts_ = newLabel();  // For the zero points of even blocks, and then of odd ones.
};

}  // namespace

std::string NibbleSpec::Key() const {
  return absl::StrCat("nibbles ", lanes, " ", rows, " ", block, " ", bytes, " ", has_zero_points,
                      " ", vnni);
}

Status EmitNibbles(const NibbleSpec& spec, asmjit::CodeHolder& code) {
  return NibbleFunction(spec, code).Emit();
}

}  // namespace ferrite::cpu
