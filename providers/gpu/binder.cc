#include "providers/gpu/binder.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/kernel/legalise/passes.h"
#include "core/kernel/legalise/rewriter.h"
#include "core/kernel/operations.h"

namespace ferrite::gpu {
namespace {

using kernel::Instruction;
using kernel::Kernel;
using kernel::Op;
using kernel::Type;
using kernel::ValueIndex;
using kernel::legalise::Rewriter;
using kernel::legalise::Value;

// A load, store or atomic, with its operands in the kernel being written.
struct BufferUse {
  BufferUse(const Rewriter& out, const Instruction& in)
      : op(in.op), type(in.type), buffer(in.immediate) {
    for (int k = 0; k < kernel::OperandCount(op); ++k) operands[k] = out.Operand(in, k);
  }

  Value Emit(Rewriter& out) const {
    return out.Emit(op, type, {operands[0], operands[1], operands[2]}, buffer);
  }

  Op op;
  Type type;
  int64_t buffer;
  std::array<Value, 3> operands;
};

int BoundBufferCount(const Kernel& kernel) {
  return static_cast<int>(
      std::ranges::count(kernel.buffers, 0, &kernel::Buffer::workgroup_elements));
}

Value WriteFault(Rewriter& out, int64_t check, Value value, int record) {
  const auto word = [&](int64_t k) { return out.Constant(Type::kIndex, k); };
  const Value earlier =
      out.Emit(Op::kAtomicCompareSwap, Type::kU32,
               {word(0), out.Constant(Type::kU32, 0), out.Constant(Type::kU32, check + 1)}, record);
  out.Emit(Op::kIf, Type::kVoid, {earlier == 0});
  out.Emit(Op::kStore, Type::kVoid, {word(1), U32(value)}, record);
  out.Emit(Op::kStore, Type::kVoid, {word(2), U32(value >> 32)}, record);
  return out.Emit(Op::kEnd, Type::kVoid);
}

// Repeats `access` in a branch for each of the `count` pieces that start at its buffer.
Value AccessPieces(Rewriter& out, BufferUse access, int count, Value first_elements,
                   int64_t later_elements) {
  std::vector<Value> results;
  for (int piece = 1; piece < count; ++piece) {
    const Value elements = piece == 1 ? first_elements : Value(later_elements);
    out.Emit(Op::kIf, Type::kVoid, {access.operands[0] < elements});
    results.push_back(access.Emit(out));
    out.Emit(Op::kElse, Type::kVoid);
    access.operands[0] = access.operands[0] - elements;
    ++access.buffer;
  }
  Value result = access.Emit(out);
  for (; !results.empty(); results.pop_back()) {
    out.Emit(Op::kEnd, Type::kVoid);
    if (access.type != Type::kVoid)
      result = out.Emit(Op::kPhi, access.type, {results.back(), result});
  }
  return result;
}

// Adds the offsets and the pieces. Gathered buffers move after the other bound ones.
Kernel Relocate(Kernel kernel, std::span<const BufferForm> forms, int64_t piece_bytes) {
  const int64_t first_start = kernel.parameter_count;
  const int64_t first_group = first_start + std::ssize(forms);
  kernel.parameter_count = static_cast<int>(first_group) + kernel.grid_rank;
  std::vector<int> first_piece(forms.size());
  for (size_t k = 0; k < forms.size(); ++k) {
    if (forms[k].pieces > 1) first_piece[k] = kernel.parameter_count++;
  }
  Rewriter out(kernel);
  out.buffers().clear();
  std::vector<int64_t> first_binding(kernel.buffers.size());
  const auto place = [&](size_t k, int copies) {
    first_binding[k] = std::ssize(out.buffers());
    out.buffers().insert(out.buffers().end(), copies, kernel.buffers[k]);
  };
  for (const bool gathered : {false, true}) {
    for (size_t k = 0; k < forms.size(); ++k) {
      if (forms[k].gathered == gathered) place(k, forms[k].pieces);
    }
  }
  for (size_t k = forms.size(); k < kernel.buffers.size(); ++k) place(k, 1);

  std::vector<Value> parameters(kernel.parameter_count);
  for (int64_t k = first_start; k < kernel.parameter_count; ++k) {
    parameters[k] = out.Emit(Op::kParameter, Type::kIndex, {}, k);
  }
  const auto relocate = [&](BufferUse access) {
    const int64_t k = std::exchange(access.buffer, first_binding[access.buffer]);
    if (k >= std::ssize(forms)) return access.Emit(out);
    access.operands[0] = access.operands[0] + parameters[first_start + k];
    return AccessPieces(out, access, forms[k].pieces, parameters[first_piece[k]],
                        piece_bytes / static_cast<int64_t>(ByteSize(kernel.buffers[k].dtype)));
  };
  // Such a load is dropped, and each of its lanes loaded alone.
  const auto is_scalar = [&](const Instruction& quad) {
    return quad.immediate < std::ssize(forms) && forms[quad.immediate] != BufferForm();
  };
  return out.Run([&](const Instruction& in, ValueIndex) {
    if (in.op == Op::kGridIndex) return out.Copy(in) + parameters[first_group + in.immediate];
    if (in.op == Op::kLoadQuad && is_scalar(in)) return Value();
    if (in.op == Op::kLane && is_scalar(kernel.instructions[in.operands[0]])) {
      BufferUse lane(out, kernel.instructions[in.operands[0]]);
      lane.op = Op::kLoad;
      lane.type = in.type;
      lane.operands[0] = lane.operands[0] + in.immediate;
      return relocate(lane);
    }
    return kernel::IsAccess(in.op) ? relocate(BufferUse(out, in)) : out.Copy(in);
  });
}

std::span<const kernel::Buffer> LastBound(const Kernel& kernel, int count) {
  return std::span(kernel.buffers).subspan(BoundBufferCount(kernel) - count, count);
}

bool CanShare(std::span<const kernel::Buffer> buffers) {
  return std::ranges::all_of(buffers, [&](const kernel::Buffer& buffer) {
    const DType first = buffers.front().dtype;
    return buffer.dtype == first || (ByteSize(buffer.dtype) == 4 && ByteSize(first) == 4);
  });
}

// Makes the last `count` bound buffers one. They pass CanShare.
StatusOr<Kernel> Share(const Kernel& kernel, int count) {
  const int end = BoundBufferCount(kernel);
  const int first = end - count;
  const std::span<const kernel::Buffer> sharers = LastBound(kernel, count);
  kernel::Buffer shared = {sharers.front().dtype,
                           std::ranges::any_of(sharers, &kernel::Buffer::written)};
  if (std::ranges::count(sharers, shared.dtype, &kernel::Buffer::dtype) != count) {
    shared.dtype = DType::kUint32;
  }
  // These depend on the sign, so the shared buffer takes their type.
  const auto compares = [&](const Instruction& in) {
    return (in.op == Op::kAtomicMin || in.op == Op::kAtomicMax) && in.immediate >= first &&
           in.immediate < end;
  };
  for (const Instruction& in : kernel.instructions) {
    if (compares(in)) shared.dtype = kernel.buffers[in.immediate].dtype;
  }
  for (const Instruction& in : kernel.instructions) {
    if (compares(in) && kernel.buffers[in.immediate].dtype != shared.dtype) {
      return Unsupported("signed and unsigned atomic comparisons cannot share a binding");
    }
  }
  Rewriter out(kernel);
  out.buffers().erase(out.buffers().begin() + first + 1, out.buffers().begin() + end);
  out.buffers()[first] = shared;
  const Type held = kernel::ComputeType(shared.dtype);
  return out.Run([&](const Instruction& in, ValueIndex) {
    if (!kernel::IsAccess(in.op) || in.immediate < first) return out.Copy(in);
    BufferUse access(out, in);
    access.buffer = in.immediate < end ? first : in.immediate - count + 1;
    if (in.immediate >= end) return access.Emit(out);
    for (int k = 1; k < kernel::OperandCount(in.op); ++k) {
      access.operands[k] = Bitcast(access.operands[k], held);
    }
    if (in.type == Type::kVoid) return access.Emit(out);
    access.type = held;
    return Bitcast(access.Emit(out), in.type);
  });
}

}  // namespace

bool RecordFaults(Kernel& kernel) {
  if (std::ranges::count(kernel.instructions, Op::kFault, &Instruction::op) == 0) return false;
  // A reducing loop may not write memory.
  const Kernel serial = kernel::legalise::SerialiseLoops(kernel);
  const int record = BoundBufferCount(serial);
  Rewriter out(serial);
  out.buffers().insert(out.buffers().begin() + record, {DType::kUint32, true});
  kernel = out.Run([&](Instruction in, ValueIndex) {
    if (in.op == Op::kFault) return WriteFault(out, in.immediate, out.Operand(in, 0), record);
    if (kernel::IsAccess(in.op) && in.immediate >= record) ++in.immediate;
    return out.Copy(in);
  });
  return true;
}

// Such a driver has one budget for all loops, so a last loop of two rounds shows if it is spent.
void GuardLoops(Dispatch& dispatch) {
  Kernel source = dispatch.kernel;
  if (std::ranges::count(source.instructions, Op::kLoop, &Instruction::op) == 0) return;
  // A constant count would be unrolled.
  dispatch.parameters.emplace_back(2);
  const int parameter = source.parameter_count++;
  Rewriter out(source);
  for (ValueIndex at = 0; at < std::ssize(source.instructions); ++at)
    out[at] = out.Copy(source.instructions[at]);
  const Value count = out.Emit(Op::kParameter, Type::kIndex, {}, parameter);
  const Value zero = out.Constant(Type::kIndex, 0);
  out.Emit(Op::kLoop, Type::kIndex, {count}, static_cast<int64_t>(kernel::LoopKind::kSerial));
  const Value rounds = out.Emit(Op::kCarry, Type::kIndex, {zero});
  out.Emit(Op::kNext, Type::kVoid, {rounds, rounds + 1});
  out.Emit(Op::kEnd, Type::kVoid);
  out.Emit(Op::kIf, Type::kVoid, {rounds < count});
  out.Emit(Op::kFault, Type::kVoid, {out.Constant(Type::kI64, 0)}, kLoopWasCut);
  out.Emit(Op::kEnd, Type::kVoid);
  dispatch.kernel = out.Finish();
}

StatusOr<Kernel> Bind(const Kernel& kernel, std::span<const BufferForm> forms, int64_t piece_bytes,
                      const kernel::Features& features) {
  const Kernel relocated = Relocate(kernel, forms, piece_bytes);
  FERRITE_TRY(kernel::Verify(relocated));
  FERRITE_ASSIGN(Kernel legal, kernel::Legalise(relocated, features));
  const auto gathered = static_cast<int>(std::ranges::count_if(forms, &BufferForm::gathered));
  if (gathered == 0) return legal;
  if (!CanShare(LastBound(legal, gathered))) {
    // Without any features, every buffer is made of words.
    FERRITE_ASSIGN(legal, kernel::Legalise(relocated, {}));
  }
  FERRITE_ASSIGN(legal, Share(legal, gathered));
  FERRITE_TRY(kernel::Verify(legal));
  return legal;
}

}  // namespace ferrite::gpu
