#include <bit>
#include <optional>

#include "providers/cpu/native/microkernel_x86.h"

namespace ferrite::cpu {
namespace {

class GemmFunction : Microkernel {
 public:
  GemmFunction(const GemmSpec& spec, asmjit::CodeHolder& code)
      : Microkernel(code, spec.lanes), spec_(spec), columns_(spec.vectors * spec.panels) {}

  Status Emit() {
    mov(kC, Field(offsetof(Arguments, c)));
    mov(kTiles, Field(offsetof(Arguments, tiles)));
    mov(kPrefetch, Field(offsetof(Arguments, prefetch)));
    mov(kPrefetchStep, Field(offsetof(Arguments, prefetch_step)));

    const Label tile = Here();
    if (spec_.panels == 1) PrefetchStreams();
    StartSums();
    FindOperands();
    mov(kCount, Field(offsetof(Arguments, depth)));
    shr(kCount, std::countr_zero(unsigned{kDepthUnroll}));
    DepthLoop(kDepthUnroll);
    mov(kCount, Field(offsetof(Arguments, depth)));
    and_(kCount, kDepthUnroll - 1);
    DepthLoop(1);
    if (SumsFloats(spec_.arithmetic)) AddC();
    ForEachSum(kC, offsetof(Arguments, c_stride),
               [&](const x86::Vec& sum, const x86::Mem& place) { vmovups(place, sum); });
    dec(kTiles);
    jnz(tile);

    mov(Field(offsetof(Arguments, c)), kC);
    mov(Field(offsetof(Arguments, prefetch)), kPrefetch);
    Return();
    if (graded()) {
      CarefulSteps();
      Constant(ones_, 0x00010001);
      Constant(low_bytes_, 0x00FF00FF);
    }
    return status();
  }

 private:
  using Arguments = GemmArguments;

  // The rows of A from the front, and the panels of B from the back.
  static constexpr x86::Gp kPointers[] = {x86::r8,  x86::r9,  x86::r10, x86::r11,
                                          x86::r12, x86::r13, x86::rsi};
  static constexpr x86::Gp kIndex = x86::rax;
  static constexpr x86::Gp kCount = x86::rcx;
  static constexpr x86::Gp kOffsets = x86::rdx;
  static constexpr x86::Gp kC = x86::rbx;
  static constexpr x86::Gp kTiles = x86::rbp;
  static constexpr x86::Gp kPrefetch = x86::r14;
  static constexpr x86::Gp kPrefetchStep = x86::r15;
  // A graded tile has fewer rows, which leaves these two free.
  static constexpr x86::Gp kNextIndex = x86::r12;
  static constexpr x86::Gp kGrades = x86::r13;

  static constexpr int kFewRowsLookAhead = 1024;  // In bytes.

  // How one step multiplies a word of A by a row of B.
  enum class Way : uint8_t { kPlain, kPairs, kEvenBytes, kOddBytes };

  static x86::Gp Row(int row) { return kPointers[row]; }
  static x86::Gp Panel(int panel) { return kPointers[std::size(kPointers) - 1 - panel]; }
  x86::Vec Sum(int row, int column) const { return Vector(row * columns_ + column); }
  x86::Vec Spare(int index) const { return Vector(spec_.rows * columns_ + index); }
  bool graded() const { return spec_.arithmetic == Arithmetic::kGradedBytes; }
  x86::Vec Ones() const { return Spare(columns_ + 2); }  // Only while taking pairs.

  // Visits each sum with its place in a matrix, and moves `cursor` past the tile.
  template <typename Visit>
  void ForEachSum(const x86::Gp& cursor, size_t stride_field, const Visit& visit) {
    mov(kIndex, Field(stride_field));
    for (int row = 0; row < spec_.rows; ++row) {
      for (int column = 0; column < columns_; ++column) {
        visit(Sum(row, column), x86::ptr(cursor, column * vector_bytes()));
      }
      lea(cursor, x86::ptr(cursor, kIndex, kLogFloat));
    }
  }

  void PrefetchStreams() {
    const Label done = newLabel();
    for (size_t index = 0; index < std::tuple_size_v<Streams>; ++index) {
      const size_t stream = offsetof(Arguments, streams) + index * sizeof(Stream);
      mov(kCount, Field(stream + offsetof(Stream, data)));
      test(kCount, kCount);
      jz(done);
      mov(kIndex, Field(stream + offsetof(Stream, stride)));
      for (int row = 0; row < spec_.rows; ++row) {
        for (int offset = 0; offset < columns_ * vector_bytes(); offset += kLine) {
          prefetcht1(x86::ptr(kCount, offset));
        }
        lea(kCount, x86::ptr(kCount, kIndex, kLogFloat));
      }
      mov(Field(stream + offsetof(Stream, data)), kCount);
    }
    bind(done);
  }

  void StartSums() {
    const Label started = newLabel();
    for (int sum = 0; sum < spec_.rows * columns_; ++sum) Zero(Vector(sum));
    mov(kCount, Field(offsetof(Arguments, start)));
    test(kCount, kCount);
    jz(started);
    ForEachSum(kCount, offsetof(Arguments, start_stride),
               [&](const x86::Vec& sum, const x86::Mem& place) { vmovups(sum, place); });
    mov(Field(offsetof(Arguments, start)), kCount);
    bind(started);
  }

  void AddC() {
    const Label done = newLabel();
    cmp(x86::byte_ptr(kArguments, offsetof(Arguments, adds_to_c)), 0);
    je(done);
    mov(kCount, kC);
    ForEachSum(kCount, offsetof(Arguments, c_stride),
               [&](const x86::Vec& sum, const x86::Mem& place) { vaddps(sum, sum, place); });
    bind(done);
  }

  void FindOperands() {
    mov(kCount, Field(offsetof(Arguments, a)));
    if (spec_.listed) {
      mov(kOffsets, Field(offsetof(Arguments, row_offsets)));
      for (int row = 0; row < spec_.rows; ++row) {
        mov(kIndex, x86::qword_ptr(kOffsets, row * 8));
        lea(Row(row), x86::ptr(kCount, kIndex, kLogFloat));
      }
      add(kOffsets, spec_.rows * 8);
      mov(Field(offsetof(Arguments, row_offsets)), kOffsets);
      mov(kOffsets, Field(offsetof(Arguments, depth_offsets)));
    } else {
      mov(kIndex, Field(offsetof(Arguments, a_stride)));
      for (int row = 0; row < spec_.rows; ++row) {
        mov(Row(row), kCount);
        lea(kCount, x86::ptr(kCount, kIndex, kLogFloat));
      }
      mov(Field(offsetof(Arguments, a)), kCount);
      xor_(kIndex, kIndex);
    }
    if (graded()) mov(kGrades, Field(offsetof(Arguments, grades)));
    mov(Panel(0), Field(offsetof(Arguments, b)));
    if (spec_.panels > 1) mov(kCount, Field(offsetof(Arguments, panel_stride)));
    for (int panel = 1; panel < spec_.panels; ++panel) {
      lea(Panel(panel), x86::ptr(Panel(panel - 1), kCount, kLogFloat));
    }
  }

  // Runs kCount times, which the flags already compare with zero.
  void DepthLoop(int steps) {
    const Label done = newLabel();
    jz(done);
    if (steps > 1) align(asmjit::AlignMode::kCode, 32);
    const Label top = Here();
    if (!graded()) {
      for (int step = 0; step < steps; ++step) {
        ListStep(step);
        spec_.panels == 1 ? TallStep(step, Way::kPlain) : WideStep(step);
        if (steps > 1 && spec_.panels == 1) PrefetchAfter(step);
      }
    } else if (steps == 1) {
      WidenedStep(0);
    } else {
      cmp(x86::byte_ptr(kGrades), Grade::kQuads);
      jne(careful_);
      QuadSteps();
      bind(after_careful_);
      inc(kGrades);
      for (int step = 0; step < steps; ++step) PrefetchAfter(step);
    }
    spec_.listed ? add(kOffsets, steps * 8) : add(kIndex, steps);
    for (int panel = 0; panel < spec_.panels; ++panel) {
      add(Panel(panel), steps * spec_.b_stride * kFloat);
    }
    dec(kCount);
    jnz(top);
    bind(done);
  }

  void ListStep(int step) {
    if (spec_.listed) mov(kIndex, x86::qword_ptr(kOffsets, step * 8));
  }

  void PrefetchAfter(int step) {
    if ((step + 1) % StepsPerPrefetch(spec_.lanes) != 0) return;
    prefetcht1(x86::ptr(kPrefetch));
    add(kPrefetch, kPrefetchStep);
  }

  x86::Mem A(int row, int step, const x86::Gp& index = kIndex) const {
    return x86::dword_ptr(Row(row), index, kLogFloat, spec_.listed ? 0 : step * kFloat);
  }
  x86::Mem B(int column, int step) const {
    const int bytes = vector_bytes() / (spec_.arithmetic == Arithmetic::kHalves ? 2 : 1);
    return x86::ptr(Panel(column / spec_.vectors),
                    step * spec_.b_stride * kFloat + column % spec_.vectors * bytes);
  }

  void LoadA(const x86::Vec& a, int row, int step, Way way) {
    vbroadcastss(a, A(row, step));
    if (way == Way::kEvenBytes) vandps(a, a, x86::ptr(low_bytes_));
    if (way == Way::kOddBytes) vpsrlw(a, a, 8);
  }

  void LoadB(const x86::Vec& b, int column, int step, Way way) {
    const bool halves = spec_.arithmetic == Arithmetic::kHalves;
    halves ? vcvtph2ps(b, B(column, step)) : vmovups(b, B(column, step));
    if (way == Way::kEvenBytes) vpsllw(b, b, 8);
    if (way == Way::kEvenBytes || way == Way::kOddBytes) vpsraw(b, b, 8);
  }

  void MultiplyAdd(const x86::Vec& sum, const x86::Vec& a, const x86::Vec& b, Way way) {
    if (way != Way::kPlain) {
      const x86::Vec temporary = Spare(columns_ + 1);
      if (way == Way::kPairs) {
        vpmaddubsw(temporary, a, b);
        vpmaddwd(temporary, temporary, Ones());
      } else {
        vpmaddwd(temporary, a, b);
      }
      vpaddd(sum, sum, temporary);
    } else if (spec_.arithmetic == Arithmetic::kByteDots) {
      AddByteDots(sum, a, b);
    } else {
      vfmadd231ps(sum, a, b);
    }
  }

  // Holds the row of B in registers.
  void TallStep(int step, Way way) {
    for (int column = 0; column < columns_; ++column) LoadB(Spare(column), column, step, way);
    const x86::Vec a = Spare(columns_);
    for (int row = 0; row < spec_.rows; ++row) {
      LoadA(a, row, step, way);
      for (int column = 0; column < columns_; ++column) {
        MultiplyAdd(Sum(row, column), a, Spare(column), way);
      }
    }
  }

  // Holds the column of A in registers. The processor follows the panels best without prefetches.
  void WideStep(int step) {
    for (int row = 0; row < spec_.rows; ++row) LoadA(Spare(row), row, step, Way::kPlain);
    const x86::Vec b = Spare(spec_.rows);
    for (int column = 0; column < columns_; ++column) {
      LoadB(b, column, step, Way::kPlain);
      for (int row = 0; row < spec_.rows; ++row) {
        MultiplyAdd(Sum(row, column), Spare(row), b, Way::kPlain);
      }
    }
  }

  void WidenedStep(int step) {
    ListStep(step);
    TallStep(step, Way::kEvenBytes);
    TallStep(step, Way::kOddBytes);
  }

  x86::Vec Quad(int column) const { return Spare(2 * columns_ + column); }

  // The unrolled steps, two at a time, whose products are added in 16 bits. Each row's are widened
  // during the next row's, which is the fastest of some hundred orders that were timed on Zen 3.
  void QuadSteps() {
    std::optional<int> pending;
    const auto widen = [&](int column) {
      if (!pending) return;
      vpmaddwd(Quad(column), Quad(column), x86::ptr(ones_));
      vpaddd(Sum(*pending, column), Sum(*pending, column), Quad(column));
    };
    const x86::Vec first = Quad(columns_);
    const x86::Vec second = Quad(columns_ + 1);
    for (int step = 0; step < kDepthUnroll; step += 2) {
      LoadTwoRowsOfB(step);
      for (int row = 0; row < spec_.rows; pending = row++) {
        vbroadcastss(first, A(row, step));
        vbroadcastss(second, A(row, step + 1, spec_.listed ? kNextIndex : kIndex));
        widen(0);
        for (int column = 0; column < columns_; ++column) {
          vpmaddubsw(Quad(column), second, Spare(columns_ + column));
          if (column + 1 < columns_) widen(column + 1);
          vpmaddubsw(Quad(column + 1), first, Spare(column));
          vpaddw(Quad(column), Quad(column), Quad(column + 1));
        }
      }
    }
    for (int column = 0; column < columns_; ++column) widen(column);
  }

  void LoadTwoRowsOfB(int step) {
    ListStep(step);
    if (spec_.listed) mov(kNextIndex, x86::qword_ptr(kOffsets, (step + 1) * 8));
    for (int k = 0; k < 2 * columns_; ++k) vmovups(Spare(k), B(k % columns_, step + k / columns_));
    // One or two rows outrun what the processor fetches by itself.
    for (int offset = 0; spec_.rows <= 2 && offset < 2 * spec_.b_stride * kFloat; offset += kLine) {
      prefetcht0(B(0, step).cloneAdjusted(kFewRowsLookAhead + offset));
    }
  }

  // The unrolled steps for the other grades, out of the loop's way.
  void CarefulSteps() {
    const Label widened = newLabel();
    bind(careful_);
    cmp(x86::byte_ptr(kGrades), Grade::kPairs);
    jne(widened);
    vmovups(Ones(), x86::ptr(ones_));
    for (int step = 0; step < kDepthUnroll; ++step) {
      ListStep(step);
      TallStep(step, Way::kPairs);
    }
    jmp(after_careful_);
    bind(widened);
    for (int step = 0; step < kDepthUnroll; ++step) WidenedStep(step);
    jmp(after_careful_);
  }

  GemmSpec spec_;
  int columns_;  // In vectors.
  Label careful_ = newLabel();
  Label after_careful_ = newLabel();
  // Vectors of 16-bit numbers.
  Label ones_ = newLabel();
  Label low_bytes_ = newLabel();
};

}  // namespace

std::string GemmSpec::Key() const {
  return absl::StrCat("gemm ", lanes, " ", rows, " ", vectors, " ", panels, " ", listed, " ",
                      b_stride, " ", static_cast<int>(arithmetic));
}

Status EmitGemm(const GemmSpec& spec, asmjit::CodeHolder& code) {
  return GemmFunction(spec, code).Emit();
}

}  // namespace ferrite::cpu
