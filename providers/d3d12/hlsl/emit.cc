#include "providers/d3d12/hlsl/emit.h"

#include <algorithm>
#include <vector>

#include "core/kernel/operations.h"
#include "providers/d3d12/hlsl/arithmetic.h"

namespace ferrite::hlsl {
namespace {

using kernel::Instruction;
using kernel::Op;
using kernel::Type;
using kernel::ValueIndex;

constexpr std::string_view kAgree = R"(groupshared uint agreed;
uint agree(uint local, uint value) {
  [branch] if (local == 0u) agreed = value;
  GroupMemoryBarrierWithGroupSync();
  value = agreed;
  GroupMemoryBarrierWithGroupSync();
  return value;
}
)";

class Emitter {
 public:
  Emitter(const kernel::Kernel& kernel, const Options& options)
      : kernel_(kernel), code_(kernel.instructions), options_(options), values_(code_.size()) {}

  StatusOr<std::string> Run() && {
    if (kernel_.workgroup_size <= 0 || kernel_.grid_rank > 3 || kernel_.index_bits != 32) {
      return Internal("a shader needs a workgroup size, three axes at most, and 32-bit indices");
    }
    Survey();
    text_ = absl::StrCat(Prelude(), kAgree);
    FERRITE_TRY(DeclareMemory());
    Line("[numthreads(", kernel_.workgroup_size, ", 1, 1)]");
    Open("void main(uint3 group : SV_GroupID, uint local : SV_GroupIndex)");
    for (ValueIndex at = 0; at < std::ssize(code_); ++at) FERRITE_TRY(Translate(at));
    Close();
    return std::move(text_);
  }

 private:
  struct Facts {
    bool is_uniform = false;  // Evidently the same in all invocations that may reach a barrier.
    // These two are for a kIf or a kLoop.
    bool holds_barrier = false;
    ValueIndex end = kernel::kNoValue;
  };

  struct Block {
    ValueIndex head;
    bool in_second_branch = false;
    std::vector<ValueIndex> carries;
  };

  template <typename... Parts>
  void Line(const Parts&... parts) {
    text_.append(2 * depth_, ' ');
    absl::StrAppend(&text_, parts..., "\n");
  }
  template <typename... Parts>
  void Open(const Parts&... parts) {
    Line(parts..., " {");
    ++depth_;
  }
  void Close() {
    --depth_;
    Line("}");
  }

  void Survey() {
    facts_.resize(code_.size());
    std::vector<ValueIndex> heads;
    for (ValueIndex at = 0; at < std::ssize(code_); ++at) {
      const Instruction& in = code_[at];
      const auto is_uniform = [&](ValueIndex k) {
        return k == kernel::kNoValue || facts_[k].is_uniform;
      };
      facts_[at].is_uniform = kernel::IsArithmetic(in.op)
                                  ? std::ranges::all_of(in.operands, is_uniform)
                                  : in.op <= Op::kGridIndex || in.op == Op::kLoop;
      if (in.op == Op::kIf || in.op == Op::kLoop) heads.push_back(at);
      if (in.op == Op::kBarrier) {
        for (const ValueIndex head : heads) facts_[head].holds_barrier = true;
      }
      if (in.op != Op::kEnd) continue;
      facts_[heads.back()].end = at;
      heads.pop_back();
    }
  }

  // The operand that steers the block at `head`. Where a barrier depends on it, all invocations
  // have the same value, but the compiler believes that of a loaded one only once they have shared
  // it.
  std::string Steering(ValueIndex at, ValueIndex head) {
    if (!facts_[head].holds_barrier || facts_[code_[at].operands[0]].is_uniform) return Text(at, 0);
    Line("uint agreed", at, " = agree(local, ", Text(at, 0), ");");
    return absl::StrCat("agreed", at);
  }

  // The instructions of one kind that directly follow `at`.
  std::vector<ValueIndex> Following(ValueIndex at, Op op) const {
    std::vector<ValueIndex> run;
    while (++at < std::ssize(code_) && code_[at].op == op) run.push_back(at);
    return run;
  }

  Status DeclareMemory() {
    const int vectors = (std::max(kernel_.parameter_count, 1) + 3) / 4;
    Line("cbuffer Parameters : register(b0) { uint4 parameters[", vectors, "]; };");
    for (size_t k = 0; k < kernel_.buffers.size(); ++k) {
      const kernel::Buffer& buffer = kernel_.buffers[k];
      if (buffer.dtype != DType::kFloat32 && buffer.dtype != DType::kInt32 &&
          buffer.dtype != DType::kUint32) {
        return Internal("a shader can address only 32-bit words");
      }
      if (buffer.workgroup_elements == 0) {
        Line("RWByteAddressBuffer b", k, " : register(u", k, ");");
      } else {
        const char* type = IsFloat(buffer.dtype)    ? "float"
                           : IsSigned(buffer.dtype) ? "int"
                                                    : "uint";
        Line("groupshared ", type, " b", k, "[", buffer.workgroup_elements, "];");
      }
    }
    return OkStatus();
  }

  const std::string& Text(ValueIndex at, int k) const {
    return values_[code_[at].operands[k]].text;
  }

  // Gives the instruction a variable, and returns its declaration.
  std::string Declare(ValueIndex at) {
    values_[at] = {absl::StrCat("v", at), code_[at].type};
    return absl::StrCat(TypeText(code_[at].type), " v", at);
  }
  template <typename... Parts>
  void Define(ValueIndex at, const Parts&... expression) {
    Line(Declare(at), " = ", expression..., ";");
  }

  Status Translate(ValueIndex at) {
    const Instruction& in = code_[at];
    if (kernel::IsArithmetic(in.op)) return Compute(at);
    if (kernel::IsAtomic(in.op)) {
      Atomic(at);
      return OkStatus();
    }
    switch (in.op) {
      case Op::kConstant:
        values_[at] = Constant(in.type, in.immediate);
        break;
      case Op::kParameter:
        Define(at, "parameters[", in.immediate / 4, "].", Component(in.immediate % 4));
        break;
      case Op::kGridIndex:
        Define(at, "group.", Component(kernel_.grid_rank - 1 - in.immediate));
        break;
      case Op::kLocalIndex:
        Define(at, "local");
        break;
      case Op::kLoad:
      case Op::kLoadQuad:
        Load(at);
        break;
      case Op::kLane:
        Define(at, Text(at, 0), ".", Component(in.immediate));
        break;
      case Op::kStore:
        Store(at);
        break;
      case Op::kBarrier:
        Line("GroupMemoryBarrierWithGroupSync();");
        break;
      case Op::kIf:
        StartIf(at);
        break;
      case Op::kElse:
        StartElse();
        break;
      case Op::kLoop:
        StartLoop(at);
        break;
      case Op::kNext:
        Line(TypeText(values_[in.operands[0]].type), " next", in.operands[0], " = ", Text(at, 1),
             ";");
        break;
      case Op::kBreakIf:
        Break(at);
        break;
      case Op::kEnd:
        End();
        break;
      case Op::kPhi:
      case Op::kCarry:
        break;
      default:
        return Internal("a shader cannot hold the operation ", kernel::OpName(in.op));
    }
    return OkStatus();
  }

  static std::string_view Component(int64_t k) { return std::string_view("xyzw").substr(k, 1); }

  Status Compute(ValueIndex at) {
    const Instruction& in = code_[at];
    std::vector<Operand> operands;
    for (int k = 0; k < kernel::OperandCount(in.op); ++k)
      operands.push_back(values_[in.operands[k]]);
    FERRITE_ASSIGN(const std::string expression, Arithmetic(in.op, in.type, operands, options_));
    Define(at, expression);
    return OkStatus();
  }

  bool IsShared(ValueIndex access) const {
    return kernel_.buffers[code_[access].immediate].workgroup_elements > 0;
  }
  std::string Element(ValueIndex access) const {
    return absl::StrCat("b", code_[access].immediate, "[", Text(access, 0), "]");
  }
  // A call to a method of a raw view, up to the end of its first argument.
  std::string Call(ValueIndex access, std::string_view method) const {
    return absl::StrCat("b", code_[access].immediate, ".", method, "(", Text(access, 0), " << 2");
  }

  void Load(ValueIndex at) {
    const Type type = code_[at].type;
    if (IsShared(at)) return Define(at, Element(at));
    const std::string words = Call(at, type == Type::kQuad ? "Load4" : "Load") + ")";
    if (type == Type::kF32 || type == Type::kQuad) return Define(at, "asfloat(", words, ")");
    Define(at, words);
  }

  void Store(ValueIndex at) {
    if (IsShared(at)) return Line(Element(at), " = ", Text(at, 1), ";");
    Line(Call(at, "Store"), ", asuint(", Text(at, 1), "));");
  }

  void Atomic(ValueIndex at) {
    const Op op = code_[at].op;
    const char* method = op == Op::kAtomicAdd   ? "InterlockedAdd"
                         : op == Op::kAtomicMin ? "InterlockedMin"
                         : op == Op::kAtomicMax ? "InterlockedMax"
                                                : "InterlockedCompareExchange";
    const char* type = code_[at].type == Type::kI32 ? "int" : "uint";
    std::string call = IsShared(at) ? absl::StrCat(method, "(", Element(at)) : Call(at, method);
    for (int k = 1; k < kernel::OperandCount(op); ++k) {
      absl::StrAppend(&call, ", as", type, "(", Text(at, k), ")");
    }
    Line(type, " old", at, ";");
    Line(call, ", old", at, ");");
    Define(at, "asuint(old", at, ")");
  }

  // A flattened branch would run its loads whatever the condition.
  void StartIf(ValueIndex at) {
    for (const ValueIndex phi : Following(facts_[at].end, Op::kPhi)) Line(Declare(phi), ";");
    // The compiler drops a constant condition, and moves its attribute onto a statement within.
    const bool is_constant = code_[code_[at].operands[0]].op == Op::kConstant;
    Open(is_constant ? "" : "[branch] ", "if (", Steering(at, at), ")");
    blocks_.push_back({at});
  }

  void AssignPhis() {
    const Block& block = blocks_.back();
    for (const ValueIndex phi : Following(facts_[block.head].end, Op::kPhi)) {
      const Operand& second = values_[code_[phi].operands[1]];
      Line(values_[phi].text, " = ",
           block.in_second_branch ? Alternative(second, options_) : Text(phi, 0), ";");
    }
  }

  void StartElse() {
    AssignPhis();
    --depth_;
    Open("} else");
    blocks_.back().in_second_branch = true;
  }

  // Left to itself, the compiler simulates and unrolls loops for many seconds.
  void StartLoop(ValueIndex at) {
    blocks_.push_back({.head = at, .carries = Following(at, Op::kCarry)});
    // The optimiser can take what it knows of a carry's first value to hold in every round.
    for (const ValueIndex carry : blocks_.back().carries) {
      Define(carry, Hidden(values_[code_[carry].operands[0]]));
    }
    const std::string declaration = Declare(at);
    const std::string& counter = values_[at].text;
    Open("[loop] [fastopt] [allow_uav_condition] for (", declaration, " = 0u; asint(", counter,
         ") < asint(", Steering(at, at), "); ++", counter, ")");
  }

  // vkd3d cannot translate a loop that the compiler has found to end in a plain break. Hiding the
  // condition slows the compiler, and is needless where it asks whether a swap succeeded.
  void Break(ValueIndex at) {
    const Instruction& test = code_[code_[at].operands[0]];
    const auto is_swap = [&](int k) {
      return code_[test.operands[k]].op == Op::kAtomicCompareSwap;
    };
    const bool awaits_swap = test.op == Op::kEqual && is_swap(0) != is_swap(1);
    const std::string condition = Steering(at, blocks_.back().head);
    Line("if (", awaits_swap ? condition : Hidden({condition, Type::kBool}), ") break;");
  }

  void End() {
    const Block& block = blocks_.back();
    if (code_[block.head].op == Op::kLoop) {
      for (const ValueIndex carry : block.carries) Line(values_[carry].text, " = next", carry, ";");
    } else if (!Following(facts_[block.head].end, Op::kPhi).empty()) {
      if (!block.in_second_branch) StartElse();
      AssignPhis();
    }
    Close();
    blocks_.pop_back();
  }

  const kernel::Kernel& kernel_;
  const std::vector<Instruction>& code_;
  const Options& options_;
  std::vector<Operand> values_;  // By instruction.
  std::vector<Facts> facts_;     // By instruction.
  std::vector<Block> blocks_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

StatusOr<std::string> Emit(const kernel::Kernel& kernel, const Options& options) {
  return Emitter(kernel, options).Run();
}

}  // namespace ferrite::hlsl
