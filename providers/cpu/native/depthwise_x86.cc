#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "providers/cpu/native/microkernel_x86.h"

namespace ferrite::cpu {
namespace {

class DepthwiseFunction : Microkernel {
 public:
  DepthwiseFunction(const DepthwiseSpec& spec, asmjit::CodeHolder& code)
      : Microkernel(code, spec.lanes), spec_(spec), pixel_bytes_(spec.channels * kFloat) {}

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

std::string DepthwiseSpec::Key() const {
  return absl::StrCat("depthwise ", lanes, " ", channels, " ", pixels, " ", width, " ", stride, " ",
                      dilation, " ", taps, " ", clipped);
}

Status EmitDepthwise(const DepthwiseSpec& spec, asmjit::CodeHolder& code) {
  return DepthwiseFunction(spec, code).Emit();
}

}  // namespace ferrite::cpu
