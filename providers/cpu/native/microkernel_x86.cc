#include <asmjit/x86.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "providers/cpu/native/microkernel.h"

namespace ferrite::cpu {
namespace {

namespace x86 = asmjit::x86;
using asmjit::Label;

constexpr int kFloat = sizeof(float);
constexpr int kLogFloat = 2;
constexpr int kLine = 64;

// A function of one pointer that may use every register, in either calling convention.
class Function : public x86::Assembler, private asmjit::ErrorHandler {
 protected:
  static constexpr x86::Gp kArguments = x86::rdi;

  Function(asmjit::CodeHolder& code, int lanes) : x86::Assembler(&code), lanes_(lanes) {
    setErrorHandler(this);
    asmjit::FuncDetail detail;
    detail.init(asmjit::FuncSignatureT<void, void*>(asmjit::CallConvId::kHost), code.environment());
    frame_.init(detail);
    frame_.setAvxEnabled();
    frame_.setAvxCleanup();
    frame_.setDirtyRegs(asmjit::RegGroup::kGp, 0xffff & ~(1u << x86::Gp::kIdSp));
    frame_.setDirtyRegs(asmjit::RegGroup::kVec, 0xffff);
    asmjit::FuncArgsAssignment assignment(&detail);
    assignment.assignAll(kArguments);
    assignment.updateFuncFrame(frame_);
    frame_.finalize();
    emitProlog(frame_);
    emitArgsAssignment(frame_, assignment);
  }

  void Return() { emitEpilog(frame_); }
  const Status& status() const { return status_; }

  int vector_bytes() const { return lanes_ * kFloat; }
  x86::Vec Vector(int id) const {
    return lanes_ == 16 ? x86::Vec(x86::zmm(id)) : x86::Vec(x86::ymm(id));
  }
  void Zero(const x86::Vec& vector) { vxorps(vector, vector, vector); }
  static x86::Mem Field(size_t offset) {
    return x86::qword_ptr(kArguments, static_cast<int32_t>(offset));
  }
  Label Here() {
    const Label label = newLabel();
    bind(label);
    return label;
  }

 private:
  void handleError(asmjit::Error, const char* message, asmjit::BaseEmitter*) override {
    status_.Update(Internal("cannot assemble a microkernel: ", message));
  }

  int lanes_;
  asmjit::FuncFrame frame_;
  Status status_;
};

class GemmFunction : Function {
 public:
  GemmFunction(const GemmSpec& spec, asmjit::CodeHolder& code)
      : Function(code, spec.lanes), spec_(spec), columns_(spec.vectors * spec.panels) {}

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
    ForEachSum(kC, offsetof(Arguments, c_stride),
               [&](const x86::Vec& sum, const x86::Mem& place) { vmovups(place, sum); });
    dec(kTiles);
    jnz(tile);

    mov(Field(offsetof(Arguments, c)), kC);
    mov(Field(offsetof(Arguments, prefetch)), kPrefetch);
    Return();
    if (needs_temporary()) {
      align(asmjit::AlignMode::kData, kLine);
      bind(constant_);
      embedUInt16(passes() == 2 ? 0xFF : 1, vector_bytes() / 2);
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

  static x86::Gp Row(int row) { return kPointers[row]; }
  static x86::Gp Panel(int panel) { return kPointers[std::size(kPointers) - 1 - panel]; }
  x86::Vec Sum(int row, int column) const { return Vector(row * columns_ + column); }
  x86::Vec Spare(int index) const { return Vector(spec_.rows * columns_ + index); }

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
    for (int step = 0; step < steps; ++step) {
      if (spec_.listed) mov(kIndex, x86::qword_ptr(kOffsets, step * 8));
      for (int pass = 0; pass < passes(); ++pass) {
        spec_.panels == 1 ? TallStep(step, pass) : WideStep(step, pass);
      }
      if (steps > 1 && spec_.panels == 1 && (step + 1) % StepsPerPrefetch(spec_.lanes) == 0) {
        prefetcht1(x86::ptr(kPrefetch));
        add(kPrefetch, kPrefetchStep);
      }
    }
    spec_.listed ? add(kOffsets, steps * 8) : add(kIndex, steps);
    for (int panel = 0; panel < spec_.panels; ++panel) {
      add(Panel(panel), steps * spec_.b_stride * kFloat);
    }
    dec(kCount);
    jnz(top);
    bind(done);
  }

  x86::Mem A(int row, int step) const {
    return x86::dword_ptr(Row(row), kIndex, kLogFloat, spec_.listed ? 0 : step * kFloat);
  }
  x86::Mem B(int column, int step) const {
    return x86::ptr(Panel(column / spec_.vectors),
                    step * spec_.b_stride * kFloat + column % spec_.vectors * vector_bytes());
  }

  int passes() const { return spec_.arithmetic == Arithmetic::kWidenedBytes ? 2 : 1; }
  bool needs_temporary() const {
    return spec_.arithmetic != Arithmetic::kFloats && spec_.arithmetic != Arithmetic::kByteDots;
  }

  void LoadA(const x86::Vec& a, int row, int step, int pass) {
    vbroadcastss(a, A(row, step));
    if (passes() == 1) return;
    pass == 0 ? vandps(a, a, x86::ptr(constant_)) : vpsrlw(a, a, 8);
  }

  void LoadB(const x86::Vec& b, int column, int step, int pass) {
    vmovups(b, B(column, step));
    if (passes() == 1) return;
    if (pass == 0) vpsllw(b, b, 8);
    vpsraw(b, b, 8);
  }

  void MultiplyAdd(const x86::Vec& sum, const x86::Vec& a, const x86::Vec& b,
                   const x86::Vec& temporary) {
    switch (spec_.arithmetic) {
      case Arithmetic::kFloats:
        vfmadd231ps(sum, a, b);
        return;
      case Arithmetic::kByteDots:
        if (sum.isYmm()) vex();
        vpdpbusd(sum, a, b);
        return;
      case Arithmetic::kBytePairs:
        vpmaddubsw(temporary, a, b);
        vpmaddwd(temporary, temporary, x86::ptr(constant_));
        break;
      case Arithmetic::kWidenedBytes:
        vpmaddwd(temporary, a, b);
        break;
    }
    vpaddd(sum, sum, temporary);
  }

  // Holds the row of B in registers.
  void TallStep(int step, int pass) {
    for (int column = 0; column < columns_; ++column) LoadB(Spare(column), column, step, pass);
    const x86::Vec a = Spare(columns_);
    for (int row = 0; row < spec_.rows; ++row) {
      LoadA(a, row, step, pass);
      for (int column = 0; column < columns_; ++column) {
        MultiplyAdd(Sum(row, column), a, Spare(column), Spare(columns_ + 1));
      }
    }
  }

  // Holds the column of A in registers. The processor follows the panels best without prefetches.
  void WideStep(int step, int pass) {
    for (int row = 0; row < spec_.rows; ++row) LoadA(Spare(row), row, step, pass);
    const x86::Vec b = Spare(spec_.rows);
    for (int column = 0; column < columns_; ++column) {
      for (int row = 0; row < spec_.rows; ++row) {
        if (row == 0 || needs_temporary()) LoadB(b, column, step, pass);
        MultiplyAdd(Sum(row, column), Spare(row), b, b);
      }
    }
  }

  GemmSpec spec_;
  int columns_;  // In vectors.
  // A vector of 16-bit numbers: masks of their low bytes, or ones.
  Label constant_ = newLabel();
};

class DepthwiseFunction : Function {
 public:
  DepthwiseFunction(const DepthwiseSpec& spec, asmjit::CodeHolder& code)
      : Function(code, spec.lanes), spec_(spec), pixel_bytes_(spec.channels * kFloat) {}

  Status Emit() {
    mov(kFirstColumn, Field(offsetof(Arguments, first_column)));
    mov(kWidth, Field(offsetof(Arguments, input_width)));
    imul(kInput, kFirstColumn, pixel_bytes_);
    add(kInput, Field(offsetof(Arguments, input)));
    mov(kWeights, Field(offsetof(Arguments, weights)));
    mov(kOutput, Field(offsetof(Arguments, output)));
    mov(kLinesEnd, Field(offsetof(Arguments, lines_end)));
    mov(kPrefetch, Field(offsetof(Arguments, prefetch)));
    mov(kResults, Field(offsetof(Arguments, results)));
    xor_(kChannel, kChannel);

    const int last = pixel_bytes_ - vector_bytes();
    const Label done = newLabel();
    const Label top = Here();
    Channels();
    cmp(kChannel, last);
    je(done);
    add(kWeights, spec_.taps * vector_bytes());
    add(kChannel, vector_bytes());
    mov(kSpare, last);
    cmp(kChannel, kSpare);
    cmova(kChannel, kSpare);
    jmp(top);
    bind(done);
    Return();
    return status();
  }

 private:
  using Arguments = DepthwiseArguments;

  static constexpr x86::Gp kSpare = x86::rax;
  static constexpr x86::Gp kLineInput = x86::rcx;
  static constexpr x86::Gp kLineWeights = x86::rdx;
  static constexpr x86::Gp kFirstColumn = x86::rbx;
  static constexpr x86::Gp kWidth = x86::rsi;
  static constexpr x86::Gp kInput = x86::r8;
  static constexpr x86::Gp kWeights = x86::r9;
  static constexpr x86::Gp kOutput = x86::r10;
  static constexpr x86::Gp kChannel = x86::r11;  // In bytes.
  static constexpr x86::Gp kLines = x86::r12;
  static constexpr x86::Gp kLinesEnd = x86::r13;
  static constexpr x86::Gp kPrefetch = x86::r14;
  static constexpr x86::Gp kResults = x86::r15;
  static constexpr int kHeldTaps = 7;

  x86::Vec Sum(int pixel) const { return Vector(pixel); }
  x86::Vec Weight(int tap) const { return Vector(kMaxDepthwisePixels + tap % kHeldTaps); }

  void Prefetch(const x86::Gp& cursor, int bytes) {
    for (int offset = 0; offset < bytes; offset += kLine) prefetcht1(x86::ptr(cursor, offset));
    add(cursor, bytes);
  }

  // One vector of channels.
  void Channels() {
    Prefetch(kPrefetch, spec_.pixels * spec_.InputsPerPixel() * vector_bytes());
    Prefetch(kResults, spec_.pixels * vector_bytes());
    for (int pixel = 0; pixel < spec_.pixels; ++pixel) Zero(Sum(pixel));
    const Label done = newLabel();
    mov(kLines, Field(offsetof(Arguments, lines)));
    cmp(kLines, kLinesEnd);
    je(done);
    const Label top = Here();
    lea(kLineInput, x86::ptr(kInput, kChannel));
    add(kLineInput, x86::qword_ptr(kLines, offsetof(FilterLine, input_offset)));
    mov(kLineWeights, x86::qword_ptr(kLines, offsetof(FilterLine, weight_offset)));
    add(kLineWeights, kWeights);
    for (int tap = 0; tap < spec_.width; tap += kHeldTaps) {
      Taps(tap, std::min(tap + kHeldTaps, spec_.width));
    }
    add(kLines, sizeof(FilterLine));
    cmp(kLines, kLinesEnd);
    jne(top);
    bind(done);
    for (int pixel = 0; pixel < spec_.pixels; ++pixel) {
      vmovups(x86::ptr(kOutput, kChannel, 0, pixel * pixel_bytes_), Sum(pixel));
    }
  }

  // Loads each input column once, for all the pixels and taps that meet it.
  void Taps(int begin, int end) {
    std::map<int, std::vector<std::pair<int, int>>> uses;
    for (int tap = begin; tap < end; ++tap) {
      vmovups(Weight(tap), x86::ptr(kLineWeights, tap * vector_bytes()));
      for (int pixel = 0; pixel < spec_.pixels; ++pixel) {
        uses[pixel * spec_.stride + tap * spec_.dilation].emplace_back(pixel, tap);
      }
    }
    const x86::Vec input = Vector(kMaxDepthwisePixels + kHeldTaps);
    for (const auto& [column, meetings] : uses) {
      const Label outside = newLabel();
      if (spec_.clipped) {
        lea(kSpare, x86::ptr(kFirstColumn, column));
        cmp(kSpare, kWidth);
        jae(outside);
      }
      vmovups(input, x86::ptr(kLineInput, column * pixel_bytes_));
      for (const auto& [pixel, tap] : meetings) vfmadd231ps(Sum(pixel), Weight(tap), input);
      bind(outside);
    }
  }

  DepthwiseSpec spec_;
  int pixel_bytes_;
};

}  // namespace

std::string GemmSpec::Key() const {
  return absl::StrCat("gemm ", lanes, " ", rows, " ", vectors, " ", panels, " ", listed, " ",
                      b_stride, " ", static_cast<int>(arithmetic));
}

std::string DepthwiseSpec::Key() const {
  return absl::StrCat("depthwise ", lanes, " ", channels, " ", pixels, " ", width, " ", stride, " ",
                      dilation, " ", taps, " ", clipped);
}

Status EmitGemm(const GemmSpec& spec, asmjit::CodeHolder& code) {
  return GemmFunction(spec, code).Emit();
}

Status EmitDepthwise(const DepthwiseSpec& spec, asmjit::CodeHolder& code) {
  return DepthwiseFunction(spec, code).Emit();
}

}  // namespace ferrite::cpu
