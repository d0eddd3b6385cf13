#include "providers/vulkan/spirv/emit.h"

#include <fstream>
#include <string_view>

#include "core/base/checksum.h"
#include "core/kernel/operations.h"
#include "providers/vulkan/spirv/arithmetic.h"
#include "providers/vulkan/spirv/memory.h"
#include "providers/vulkan/spirv/module.h"

namespace ferrite::spirv {
namespace {

using kernel::Instruction;
using kernel::Op;
using kernel::Type;

Status CheckLegal(const kernel::Kernel& kernel) {
  if (kernel.workgroup_size <= 0) return Internal("a shader needs a workgroup size");
  if (kernel.grid_rank > 3) return Internal("a shader cannot have ", kernel.grid_rank, " axes");
  for (const kernel::Buffer& buffer : kernel.buffers) {
    if (buffer.dtype == DType::kBfloat16) return Internal("a shader cannot address bfloat16");
  }
  for (const Instruction& in : kernel.instructions) {
    if (in.op == Op::kAccumulator || in.op == Op::kFault || in.op == Op::kFloorDiv ||
        in.op == Op::kFloorMod) {
      return Internal("a shader cannot hold the operation ", kernel::OpName(in.op));
    }
  }
  return OkStatus();
}

std::optional<double> FloatConstant(const Instruction& in) {
  if (in.op != Op::kConstant) return std::nullopt;
  if (in.type == Type::kF32) return kernel::FromBits<float>(in.immediate);
  if (in.type == Type::kF64) return kernel::FromBits<double>(in.immediate);
  return std::nullopt;
}

class Emitter {
 public:
  Emitter(const kernel::Kernel& kernel, const Options& options)
      : kernel_(kernel),
        module_(kernel, options),
        memory_(module_, kernel),
        values_(kernel.instructions.size()),
        carries_(kernel.instructions.size()) {}

  std::vector<uint32_t> Run() && {
    for (; at_ < kernel_.instructions.size(); ++at_) {
      const Instruction& in = kernel_.instructions[at_];
      std::array<Operand, 3> operands;
      const auto count = static_cast<size_t>(kernel::OperandCount(in.op));
      for (size_t k = 0; k < count; ++k) operands[k] = values_[in.operands[k]];
      values_[at_] = {Translate(in, std::span(operands).first(count)), in.type, FloatConstant(in)};
    }
    return std::move(module_).Finish();
  }

 private:
  // An if or a loop that has not ended. A loop's carries are phis in its header, which is also
  // where they stand when either its count or a break ends it.
  struct Construct {
    Id merge = 0;
    Id second = 0;  // The second branch, or the block that advances the counter.
    // For an if: the blocks in which the branches end, or 0 until they do.
    Id first_exit = 0;
    Id second_exit = 0;
    // For a loop.
    Id entry = 0;
    Id header = 0;
    Id count = 0;
    spv::LoopControlMask control = spv::LoopControlMaskNone;
    Module::OpenPhi counter;
  };

  Id Translate(const Instruction& in, std::span<const Operand> operands) {
    if (kernel::IsArithmetic(in.op)) return EmitArithmetic(module_, in.op, in.type, operands);
    if (kernel::IsAccess(in.op)) return memory_.Access(at_, operands, values_);
    switch (in.op) {
      case Op::kConstant:
        return module_.Constant(in.type, in.immediate);
      case Op::kParameter:
        return memory_.Parameter(in.immediate);
      case Op::kGridIndex:
        return GridIndex(in.immediate);
      case Op::kLocalIndex:
        return LocalIndex();
      case Op::kLane:
        return module_.Value(spv::OpCompositeExtract, module_.TypeOf(in.type),
                             {operands[0].id, static_cast<uint32_t>(in.immediate)});
      case Op::kSubgroupReduce:
        return EmitSubgroupReduce(module_, static_cast<Op>(in.immediate), operands[0]);
      case Op::kMatrixMulAdd:
        return module_.Value(kOpMatrixMulAdd, module_.TypeOf(in.type),
                             {operands[0].id, operands[1].id, operands[2].id});
      case Op::kPhi:
        return module_.Value(
            spv::OpPhi, module_.TypeOf(in.type),
            {operands[0].id, ended_.first_exit, operands[1].id, ended_.second_exit});
      case Op::kLoop:
        return StartLoop(operands[0].id);
      case Op::kCarry:
        carries_[at_] = LoopPhi(operands[0]);
        return carries_[at_].value;
      default:
        Perform(in, operands);
        return 0;
    }
  }

  void Perform(const Instruction& in, std::span<const Operand> operands) {
    switch (in.op) {
      case Op::kBarrier:
        return memory_.Barrier();
      case Op::kIf:
        return StartIf(operands[0].id);
      case Op::kElse:
        return StartElse();
      case Op::kNext:
        return Advance(in.operands[0], operands);
      case Op::kBreakIf:
        return BreakIf(operands[0].id);
      default:
        return End();
    }
  }

  Id AsIndex(Id word) { return EmitConvert(module_, Type::kIndex, {word, Type::kU32}); }

  Id GridIndex(int64_t axis) {
    const Id word = module_.Integer(32);
    const Id group = module_.BuiltIn(spv::BuiltInWorkgroupId, module_.Vector(word, 3));
    const auto component = static_cast<uint32_t>(kernel_.grid_rank - 1 - axis);
    return AsIndex(module_.Value(spv::OpCompositeExtract, word, {group, component}));
  }

  // Vulkan does not say how LocalInvocationIndex falls into subgroups, so a kernel that has them
  // numbers its invocations by them.
  Id LocalIndex() {
    const Id word = module_.Integer(32);
    if (kernel_.subgroup_size == 0) {
      return AsIndex(module_.BuiltIn(spv::BuiltInLocalInvocationIndex, word));
    }
    module_.Require(spv::CapabilityGroupNonUniform);
    const Id subgroup = module_.BuiltIn(spv::BuiltInSubgroupId, word);
    const Id lane = module_.BuiltIn(spv::BuiltInSubgroupLocalInvocationId, word);
    const Id first =
        module_.Value(spv::OpIMul, word, {subgroup, module_.Word(kernel_.subgroup_size)});
    return AsIndex(module_.Value(spv::OpIAdd, word, {first, lane}));
  }

  // Ends the current block with a jump to `target`, and goes on in `next`.
  void Jump(Id target, Id next) {
    module_.Do(spv::OpBranch, {target});
    module_.StartBlock(next);
  }

  // Goes on in a new block that runs if `condition` holds.
  void Branch(Id condition, Id otherwise) {
    const Id taken = module_.NewId();
    module_.Do(spv::OpBranchConditional, {condition, taken, otherwise});
    module_.StartBlock(taken);
  }

  Construct& Open() {
    return open_.emplace_back(Construct{.merge = module_.NewId(), .second = module_.NewId()});
  }

  void StartIf(Id condition) {
    const Construct& branch = Open();
    module_.Do(spv::OpSelectionMerge, {branch.merge, spv::SelectionControlMaskNone});
    Branch(condition, branch.second);
  }

  void StartElse() {
    Construct& branch = open_.back();
    branch.first_exit = module_.block();
    Jump(branch.merge, branch.second);
  }

  Id StartLoop(Id count) {
    Construct& loop = Open();
    loop.entry = module_.block();
    loop.header = module_.NewId();
    loop.count = count;
    if (RepaysUnrolling(kernel_, static_cast<kernel::ValueIndex>(at_)))
      loop.control = spv::LoopControlUnrollMask;
    Jump(loop.header, loop.header);
    return LoopPhi({module_.Constant(Type::kIndex, 0), Type::kIndex}).value;
  }

  // The first phi of a header is the counter, and the last is followed by the test of the count.
  Module::OpenPhi LoopPhi(const Operand& initial) {
    Construct& loop = open_.back();
    const Module::OpenPhi phi =
        module_.StartPhi(module_.TypeOf(initial.type), initial.id, loop.entry, loop.second);
    if (loop.counter.value == 0) loop.counter = phi;
    if (kernel_.instructions[at_ + 1].op != Op::kCarry) {
      const Id more = module_.Value(spv::OpSLessThan, module_.TypeOf(Type::kBool),
                                    {loop.counter.value, loop.count});
      module_.Do(spv::OpLoopMerge, {loop.merge, loop.second, loop.control});
      Branch(more, loop.merge);
    }
    return phi;
  }

  void Advance(kernel::ValueIndex carry, std::span<const Operand> operands) {
    const Instruction& declared = kernel_.instructions[carry];
    const Id next =
        declared.immediate == 0
            ? operands[1].id
            : EmitArithmetic(module_, static_cast<Op>(declared.immediate), declared.type, operands);
    module_.FinishPhi(carries_[carry], next);
  }

  void BreakIf(Id condition) {
    const Id rest = module_.NewId();
    module_.Do(spv::OpSelectionMerge, {rest, spv::SelectionControlMaskNone});
    Branch(condition, rest);
    Jump(open_.back().merge, rest);
  }

  void End() {
    Construct& construct = open_.back();
    if (construct.header == 0) {
      if (construct.first_exit == 0) StartElse();
      construct.second_exit = module_.block();
      Jump(construct.merge, construct.merge);
    } else {
      Jump(construct.second, construct.second);
      const Id one = module_.Constant(Type::kIndex, 1);
      module_.FinishPhi(construct.counter, module_.Value(spv::OpIAdd, module_.TypeOf(Type::kIndex),
                                                         {construct.counter.value, one}));
      Jump(construct.header, construct.merge);
    }
    ended_ = construct;
    open_.pop_back();
  }

  const kernel::Kernel& kernel_;
  Module module_;
  Memory memory_;
  std::vector<Operand> values_;           // By instruction.
  std::vector<Module::OpenPhi> carries_;  // By instruction.
  std::vector<Construct> open_;
  Construct ended_;
  size_t at_ = 0;
};

}  // namespace

StatusOr<std::vector<uint32_t>> Emit(const kernel::Kernel& kernel, const Options& options) {
  FERRITE_TRY(CheckLegal(kernel));
  return Emitter(kernel, options).Run();
}

int64_t ParameterBytes(const kernel::Kernel& kernel) {
  return (int64_t{kernel.parameter_count} * kernel.index_bits / 8 + 15) / 16 * 16;
}

Status Save(std::span<const uint32_t> module, const std::string& folder) {
  const std::string_view bytes(reinterpret_cast<const char*>(module.data()), module.size_bytes());
  const absl::Hex name(Checksum(std::as_bytes(module)), absl::kZeroPad16);
  const std::string path = absl::StrCat(folder, "/", name, ".spv");
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  return file ? OkStatus() : Invalid("cannot write the shader ", path);
}

}  // namespace ferrite::spirv
