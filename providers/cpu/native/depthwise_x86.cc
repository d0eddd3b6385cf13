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
      : Microkernel(code, spec.lanes),
        spec_(spec),
        pixel_bytes_(spec.channels * spec.input_bytes()) {}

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

    const int last = spec_.channels - spec_.lanes;
    const Label done = newLabel();
    const Label top = Here();
    Channels();
    cmp(kChannel, last);
    je(done);
    add(kChannel, spec_.lanes);
    mov(kSpare, last);
    cmp(kChannel, kSpare);
    cmova(kChannel, kSpare);
    jmp(top);
    bind(done);
    Return();
    if (spec_.group > 1) WriteRotation();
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
  static constexpr x86::Gp kChannel = x86::r11;
  static constexpr x86::Gp kLines = x86::r12;
  static constexpr x86::Gp kLinesEnd = x86::r13;
  static constexpr x86::Gp kPrefetch = x86::r14;
  static constexpr x86::Gp kResults = x86::r15;
  static constexpr x86::Gp kTurns = x86::rbp;
  static constexpr int kHeldTaps = 7;

  x86::Vec Sum(int pixel) const { return Vector(pixel); }
  x86::Vec Weight(int tap) const { return Vector(spec_.pixels + tap % kHeldTaps); }
  x86::Vec Temporary() const { return Vector(spec_.pixels + kHeldTaps); }
  bool has_bytes() const { return spec_.input != DType::kFloat32; }

  void Prefetch(const x86::Gp& cursor, int bytes) {
    for (int offset = 0; offset < bytes; offset += kLine) prefetcht1(x86::ptr(cursor, offset));
    add(cursor, bytes);
  }

  // One vector of channels.
  void Channels() {
    Prefetch(kPrefetch, spec_.pixels * spec_.InputsPerPixel() * spec_.lanes * spec_.input_bytes());
    if (!has_bytes()) Prefetch(kResults, spec_.pixels * vector_bytes());
    for (int pixel = 0; pixel < spec_.pixels; ++pixel) Zero(Sum(pixel));
    spec_.group > 1 ? Turns() : Lines();
    for (int pixel = 0; pixel < spec_.pixels; ++pixel) {
      if (has_bytes()) vcvtps2dq(Sum(pixel), Sum(pixel));
      vmovups(x86::ptr(kOutput, kChannel, kLogFloat, pixel * spec_.channels * kFloat), Sum(pixel));
    }
  }

  void Turns() {
    const Label first = newLabel();
    mov(kTurns, spec_.group);
    jmp(first);
    const Label top = Here();
    vmovups(Temporary(), x86::ptr(rotation_));
    for (int pixel = 0; pixel < spec_.pixels; ++pixel) vpermps(Sum(pixel), Temporary(), Sum(pixel));
    bind(first);
    Lines();
    dec(kTurns);
    jnz(top);
  }

  // The lane after each, within its group.
  void WriteRotation() {
    align(asmjit::AlignMode::kData, kLine);
    bind(rotation_);
    for (int lane = 0; lane < spec_.lanes; ++lane) {
      embedUInt32(lane - lane % spec_.group + (lane + 1) % spec_.group);
    }
  }

  void Lines() {
    const Label done = newLabel();
    mov(kLines, Field(offsetof(Arguments, lines)));
    cmp(kLines, kLinesEnd);
    je(done);
    const Label top = Here();
    lea(kLineInput, x86::ptr(kInput, kChannel, has_bytes() ? 0 : kLogFloat));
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
    add(kWeights, spec_.taps * vector_bytes());
  }

  void Load(const x86::Vec& input, const x86::Mem& place) {
    if (!has_bytes()) {
      vmovups(input, place);
      return;
    }
    spec_.input == DType::kInt8 ? vpmovsxbd(input, place) : vpmovzxbd(input, place);
    vpsubd(input, input, x86::ptr(kArguments, offsetof(Arguments, zero_point)));
    vcvtdq2ps(input, input);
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
    const x86::Vec input = Temporary();
    for (const auto& [column, meetings] : uses) {
      const Label outside = newLabel();
      if (spec_.clipped) {
        lea(kSpare, x86::ptr(kFirstColumn, column));
        cmp(kSpare, kWidth);
        jae(outside);
      }
      Load(input, x86::ptr(kLineInput, column * pixel_bytes_));
      for (const auto& [pixel, tap] : meetings) vfmadd231ps(Sum(pixel), Weight(tap), input);
      bind(outside);
    }
  }

  DepthwiseSpec spec_;
  int pixel_bytes_;  // Of the input.
  Label rotation_ = newLabel();
};

}  // namespace

std::string DepthwiseSpec::Key() const {
  return absl::StrCat("depthwise ", lanes, " ", channels, " ", pixels, " ", width, " ", stride, " ",
                      dilation, " ", taps, " ", clipped, " ", group, " ", static_cast<int>(input));
}

Status EmitDepthwise(const DepthwiseSpec& spec, asmjit::CodeHolder& code) {
  return DepthwiseFunction(spec, code).Emit();
}

}  // namespace ferrite::cpu
