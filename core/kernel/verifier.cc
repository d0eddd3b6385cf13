#include <algorithm>
#include <vector>

#include "core/kernel/kernel.h"
#include "core/kernel/operations.h"

namespace ferrite::kernel {
namespace {

// Whether `bits` is the one way to hold a constant of `type`.
bool IsConstantOf(Type type, Bits bits) {
  if (type == Type::kMatrixSum) return bits == 0;
  const Type holder = type == Type::kF32 ? Type::kU32 : type == Type::kF64 ? Type::kU64 : type;
  const Evaluator wrap = FindEvaluator(Op::kConvert, holder, Type::kI64);
  return wrap != nullptr && wrap(bits, 0, 0) == bits;
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel)
      : kernel_(kernel), code_(kernel.instructions), block_of_(code_.size()) {}

  Status Run() {
    for (; at_ < std::ssize(code_); ++at_) {
      const Instruction& in = code_[at_];
      if (static_cast<int>(in.op) >= kOpCount || static_cast<int>(in.type) >= kTypeCount) {
        return Invalid("kernel instruction ", at_, " has an unknown operation or type");
      }
      if (Status status = Check(in); !status.ok()) {
        return Within(absl::StrCat("kernel instruction ", at_, " (", OpName(in.op), ")"), status);
      }
    }
    if (current_ != 0) return Invalid("kernel instruction ", blocks_[current_].head, " has no end");
    return OkStatus();
  }

 private:
  struct Block {
    ValueIndex head = kNoValue;  // The kIf or kLoop.
    int parent = 0;
    int first_branch = 0;  // Nonzero for a second branch.
    bool open = true;
    bool in_reduction = false;
    std::vector<ValueIndex> carries;
    std::vector<ValueIndex> advanced;  // The carries that a kNext has named.
  };

  Block& block() { return blocks_[current_]; }
  Op Previous() const { return at_ > 0 ? code_[at_ - 1].op : Op::kConstant; }
  bool DirectlyIn(Op head) { return current_ != 0 && code_[block().head].op == head; }
  bool DirectlyIn(LoopKind kind) {
    return DirectlyIn(Op::kLoop) && code_[block().head].immediate == static_cast<int64_t>(kind);
  }
  Type OperandType(int k) const { return code_[code_[at_].operands[k]].type; }

  void Open(ValueIndex head, bool reducing) {
    blocks_.push_back(
        {.head = head, .parent = current_, .in_reduction = reducing || block().in_reduction});
    current_ = static_cast<int>(blocks_.size()) - 1;
  }

  void Close() {
    block().open = false;
    for (ValueIndex carry : block().carries) block_of_[carry] = block().parent;
    closed_ = current_;
    current_ = block().parent;
  }

  // Operand k must have `type`, and be visible here or belong to `branch`.
  Status Use(int k, Type type, int branch = 0) const {
    const ValueIndex value = code_[at_].operands[k];
    const Block& home = blocks_[block_of_[value]];
    if (!home.open && block_of_[value] != branch)
      return Invalid("%", value, " is used outside its block");
    if (code_[value].op == Op::kCarry && code_[value].immediate != 0 &&
        std::ranges::count(home.carries, value) != 0) {
      return Invalid("a reducing loop may not read its carry %", value);
    }
    if (code_[value].type == type && type != Type::kVoid) return OkStatus();
    return Invalid("expected ", type == Type::kVoid ? "a value" : TypeName(type), " for %", value,
                   ", got ", TypeName(code_[value].type));
  }

  Status Gives(Type type) const {
    if (code_[at_].type == type) return OkStatus();
    return Invalid("the result must be ", TypeName(type), ", not ", TypeName(code_[at_].type));
  }

  Status Numbered(std::string_view what, int64_t count) const {
    const int64_t number = code_[at_].immediate;
    return number >= 0 && number < count ? OkStatus() : Invalid("there is no ", what, " ", number);
  }

  Status Check(const Instruction& in) {
    for (int k = 0; k < 3; ++k) {
      const ValueIndex value = in.operands[k];
      if (k < OperandCount(in.op) ? value < 0 || value >= at_ : value != kNoValue) {
        return Invalid("takes ", OperandCount(in.op), " operands, each an earlier value");
      }
    }
    if (!HasImmediate(in.op) && in.immediate != 0) return Invalid("takes no immediate");
    if (Previous() == Op::kNext && in.op != Op::kNext && in.op != Op::kEnd) {
      return Invalid("only the end of the loop may follow a next");
    }
    block_of_[at_] = current_;
    if (in.type >= Type::kMatrixA && kernel_.matrix.rows == 0)
      return Invalid("the kernel has no matrix shape");
    if (in.op >= Op::kLocalIndex) return CheckWorkgroup(in);
    if (in.type > Type::kIndex &&
        (in.type != Type::kMatrixSum || (in.op != Op::kConstant && in.op != Op::kCarry))) {
      return Invalid("the result cannot be ", TypeName(in.type));
    }
    if (IsArithmetic(in.op)) return CheckArithmetic(in);
    if (in.op == Op::kLoad || in.op == Op::kStore || IsAtomic(in.op)) return CheckMemory(in);
    switch (in.op) {
      case Op::kConstant:
        if (IsConstantOf(in.type, in.immediate)) return OkStatus();
        return Invalid(in.immediate, " is not a constant of type ", TypeName(in.type));
      case Op::kParameter:
        FERRITE_TRY(Numbered("parameter", kernel_.parameter_count));
        return Gives(Type::kIndex);
      case Op::kGridIndex:
        FERRITE_TRY(Numbered("grid axis", kernel_.grid_rank));
        return Gives(Type::kIndex);
      case Op::kAccumulator:
        if (in.type != Type::kVoid && in.type != Type::kIndex) return OkStatus();
        return Invalid("the result cannot be ", TypeName(in.type));
      case Op::kFault:
        FERRITE_TRY(Use(0, Type::kI64));
        return Gives(Type::kVoid);
      case Op::kPhi:
        return CheckPhi(in);
      case Op::kLoop:
        return CheckLoop(in);
      case Op::kCarry:
        return CheckCarry(in);
      default:
        FERRITE_TRY(Gives(Type::kVoid));
        return CheckControl(in);
    }
  }

  Status CheckArithmetic(const Instruction& in) const {
    const int first = in.op == Op::kSelect ? 1 : 0;
    if (first == 1) FERRITE_TRY(Use(0, Type::kBool));
    const Type operand = OperandType(first);
    for (int k = first; k < OperandCount(in.op); ++k) FERRITE_TRY(Use(k, operand));
    if (FindEvaluator(in.op, in.type, operand) != nullptr) return OkStatus();
    return Invalid("cannot give ", TypeName(in.type), " from ", TypeName(operand));
  }

  Status CheckMemory(const Instruction& in) {
    FERRITE_TRY(Numbered("buffer", std::ssize(kernel_.buffers)));
    const Buffer& buffer = kernel_.buffers[in.immediate];
    const Type element = ComputeType(buffer.dtype);
    FERRITE_TRY(Use(0, Type::kIndex));
    for (int k = 1; k < OperandCount(in.op); ++k) FERRITE_TRY(Use(k, element));
    FERRITE_TRY(Gives(in.op == Op::kStore ? Type::kVoid : element));
    if (in.op == Op::kLoad) return OkStatus();
    if (!buffer.written) return Invalid("buffer ", in.immediate, " is read-only");
    if (block().in_reduction) return Invalid("a reducing loop may not write memory");
    if (IsAtomic(in.op) && (!IsInteger(buffer.dtype) || ByteSize(buffer.dtype) < 4)) {
      return Invalid("needs a buffer of 32- or 64-bit integers, not ", Name(buffer.dtype));
    }
    return OkStatus();
  }

  Status CheckWorkgroup(const Instruction& in) const {
    if (kernel_.workgroup_size == 0) return Invalid("needs a workgroup kernel");
    if (IsAccess(in.op)) return CheckWideAccess(in);
    switch (in.op) {
      case Op::kLocalIndex:
        return Gives(Type::kIndex);
      case Op::kLane:
        FERRITE_TRY(Numbered("lane", 4));
        FERRITE_TRY(Use(0, Type::kQuad));
        return Gives(Type::kF32);
      case Op::kSubgroupReduce: {
        if (kernel_.subgroup_size == 0) return Invalid("the kernel has no subgroup size");
        FERRITE_TRY(Numbered("operation", kOpCount));
        const auto combine = static_cast<Op>(in.immediate);
        const bool rounds = in.type == Type::kF32 && (combine == Op::kAdd || combine == Op::kMul);
        if (!IsCombiner(combine) || (in.type != Type::kI32 && in.type != Type::kU32 && !rounds))
          return Invalid("cannot reduce ", TypeName(in.type), " with ", OpName(combine));
        return Use(0, in.type);
      }
      case Op::kMatrixMulAdd:
        FERRITE_TRY(Use(0, Type::kMatrixA));
        FERRITE_TRY(Use(1, Type::kMatrixB));
        FERRITE_TRY(Use(2, Type::kMatrixSum));
        return Gives(Type::kMatrixSum);
      default:
        return Gives(Type::kVoid);
    }
  }

  Status CheckWideAccess(const Instruction& in) const {
    FERRITE_TRY(Numbered("buffer", std::ssize(kernel_.buffers)));
    const Buffer& buffer = kernel_.buffers[in.immediate];
    FERRITE_TRY(Use(0, Type::kIndex));
    if (in.op == Op::kLoadQuad) {
      if (buffer.written || (buffer.dtype != DType::kFloat32 && buffer.dtype != DType::kFloat16))
        return Invalid("needs a read-only buffer of float32 or float16");
      return Gives(Type::kQuad);
    }
    FERRITE_TRY(Use(1, Type::kIndex));
    const bool halves = in.op == Op::kMatrixLoad && buffer.dtype == DType::kFloat16;
    if (buffer.workgroup_elements == 0 || (buffer.dtype != DType::kFloat32 && !halves))
      return Invalid("needs workgroup memory of ", in.op == Op::kMatrixLoad ? "floats" : "float32");
    if (in.op == Op::kMatrixLoad)
      return Gives(in.type == Type::kMatrixB ? in.type : Type::kMatrixA);
    FERRITE_TRY(Use(2, Type::kMatrixSum));
    return Gives(Type::kVoid);
  }

  Status CheckPhi(const Instruction& in) const {
    if ((Previous() != Op::kEnd && Previous() != Op::kPhi) ||
        code_[blocks_[closed_].head].op != Op::kIf) {
      return Invalid("must follow the end of an if");
    }
    const int first = blocks_[closed_].first_branch;
    FERRITE_TRY(Use(0, in.type, first != 0 ? first : closed_));
    FERRITE_TRY(Use(1, in.type, first != 0 ? closed_ : 0));
    for (int k = 0; k < 2; ++k) {
      if (code_[in.operands[k]].op == Op::kPhi && block_of_[in.operands[k]] == current_ &&
          in.operands[k] > blocks_[closed_].head) {
        return Invalid("may not name another phi of the same if");
      }
    }
    return OkStatus();
  }

  Status CheckLoop(const Instruction& in) {
    FERRITE_TRY(Numbered("kind of loop", static_cast<int>(LoopKind::kReducing) + 1));
    FERRITE_TRY(Use(0, Type::kIndex));
    Open(at_, in.immediate == static_cast<int64_t>(LoopKind::kReducing));
    block_of_[at_] = current_;
    return Gives(Type::kIndex);
  }

  Status CheckCarry(const Instruction& in) {
    if (Previous() != Op::kLoop && Previous() != Op::kCarry)
      return Invalid("must come at the start of a loop");
    if (DirectlyIn(LoopKind::kParallel)) return Invalid("a parallel loop has no carries");
    if (in.operands[0] >= block().head) return Invalid("must start from a value outside its loop");
    FERRITE_TRY(Use(0, in.type));
    if (DirectlyIn(LoopKind::kReducing)) {
      FERRITE_TRY(Numbered("operation", kOpCount));
      const auto combine = static_cast<Op>(in.immediate);
      if (!IsCombiner(combine) || in.type == Type::kBool || !IsScalar(in.type)) {
        return Invalid("cannot reduce ", TypeName(in.type), " with ", OpName(combine));
      }
    } else if (in.immediate != 0) {
      return Invalid("takes no immediate in a serial loop");
    }
    block().carries.push_back(at_);
    return OkStatus();
  }

  Status CheckControl(const Instruction& in) {
    switch (in.op) {
      case Op::kIf:
        FERRITE_TRY(Use(0, Type::kBool));
        Open(at_, false);
        return OkStatus();
      case Op::kElse:
        if (!DirectlyIn(Op::kIf) || block().first_branch != 0) return Invalid("has no if");
        Close();
        Open(blocks_[closed_].head, false);
        block().first_branch = closed_;
        return OkStatus();
      case Op::kEnd:
        if (current_ == 0) return Invalid("has no if or loop");
        if (block().advanced.size() != block().carries.size())
          return Invalid("a carry has no next");
        Close();
        return OkStatus();
      case Op::kNext:
        if (std::ranges::count(block().carries, in.operands[0]) == 0 ||
            std::ranges::count(block().advanced, in.operands[0]) != 0) {
          return Invalid("must name each carry of its loop once");
        }
        block().advanced.push_back(in.operands[0]);
        return Use(1, OperandType(0));
      default:
        if (!DirectlyIn(LoopKind::kSerial)) return Invalid("must be directly inside a serial loop");
        return Use(0, Type::kBool);
    }
  }

  const Kernel& kernel_;
  const std::vector<Instruction>& code_;
  std::vector<int> block_of_;
  std::vector<Block> blocks_ = {Block{}};
  int current_ = 0;
  int closed_ = 0;  // The block that ended last.
  ValueIndex at_ = 0;
};

Status CheckWorkgroupHeader(const Kernel& kernel) {
  const int size = kernel.workgroup_size;
  const int subgroup = kernel.subgroup_size;
  if (size < 0 || subgroup < 0 || subgroup > size || (subgroup > 0 && size % subgroup != 0))
    return Invalid("a workgroup of ", size, " cannot have subgroups of ", subgroup);
  const auto& [rows, columns, depth] = kernel.matrix;
  const bool has_matrices = kernel.matrix != MatrixShape{};
  if (has_matrices && (subgroup == 0 || std::min({rows, columns, depth}) <= 0))
    return Invalid("a kernel's matrices need positive sizes, and a subgroup size");
  bool in_workgroup_memory = false;
  for (const auto& [dtype, written, elements] : kernel.buffers) {
    if (elements == 0 && !in_workgroup_memory) continue;
    in_workgroup_memory = true;
    if (size == 0 || elements <= 0 || !written)
      return Invalid("workgroup memory is written, and comes last in a workgroup kernel's buffers");
    if (ByteSize(dtype) != 4 && (dtype != DType::kFloat16 || !has_matrices))
      return Invalid("this kernel's workgroup memory cannot hold ", Name(dtype));
  }
  return OkStatus();
}

}  // namespace

Status Verify(const Kernel& kernel) {
  if (kernel.index_bits != 32 && kernel.index_bits != 64) {
    return Invalid("a kernel's indices have 32 or 64 bits, not ", kernel.index_bits);
  }
  if (kernel.grid_rank < 0 || kernel.parameter_count < 0) {
    return Invalid("a kernel's grid rank and parameter count cannot be negative");
  }
  for (const Buffer& buffer : kernel.buffers) {
    if (ComputeType(buffer.dtype) == Type::kVoid || IsCoded(buffer.dtype)) {
      return Invalid("a kernel's buffer has the unknown element type ",
                     static_cast<int>(buffer.dtype));
    }
  }
  FERRITE_TRY(CheckWorkgroupHeader(kernel));
  return Verifier(kernel).Run();
}

}  // namespace ferrite::kernel
