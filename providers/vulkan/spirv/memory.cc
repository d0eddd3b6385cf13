#include "providers/vulkan/spirv/memory.h"

#include <utility>

namespace ferrite::spirv {
namespace {

using kernel::Op;
using kernel::Type;

constexpr uint32_t kRowMajor = 0;

// Converts between a narrow element and its compute type, in either direction.
spv::Op Resize(DType dtype) {
  if (IsFloat(dtype)) return spv::OpFConvert;
  return IsSigned(dtype) ? spv::OpSConvert : spv::OpUConvert;
}

}  // namespace

Memory::Memory(Module& module, const kernel::Kernel& kernel)
    : module_(module),
      kernel_(kernel),
      variables_(kernel.buffers.size()),
      lanes_(FindQuadLanes(kernel)),
      shared_views_(kernel.buffers.size(), kElements) {
  for (size_t at = 0; at < lanes_.size(); ++at) {
    const kernel::Instruction& in = kernel.instructions[at];
    // A driver loads a matrix in wide pieces only from memory that it knows to be aligned.
    const bool is_matrix = in.op == Op::kMatrixLoad || in.op == Op::kMatrixStore;
    if (lanes_[at] || (is_matrix && kernel.buffers[in.immediate].dtype == DType::kFloat32))
      shared_views_[in.immediate] = kQuads;
  }
}

Id Memory::StoredType(int buffer, View view) {
  const DType dtype = kernel_.buffers[buffer].dtype;
  const auto bits = static_cast<uint32_t>(ByteSize(dtype) * 8);
  if (bits == 8) module_.Require(spv::CapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage");
  if (bits == 16) {
    module_.Require(IsShared(buffer) ? spv::CapabilityFloat16
                                     : spv::CapabilityStorageBuffer16BitAccess);
  }
  const Id element = IsFloat(dtype) ? module_.Float(bits) : module_.Integer(bits);
  return view == kQuads ? module_.Vector(element, 4) : element;
}

Id Memory::Bind(spv::StorageClass storage, uint32_t binding, Id array, uint32_t stride,
                bool read_only) {
  const Id block = module_.Unique(spv::OpTypeStruct, {array});
  const Id variable = module_.Variable(storage, block);
  module_.Decorate(array, spv::DecorationArrayStride, {stride});
  module_.Decorate(block, spv::DecorationBlock);
  module_.DecorateFirstMember(block, spv::DecorationOffset, {0});
  if (read_only) module_.DecorateFirstMember(block, spv::DecorationNonWritable);
  module_.Decorate(variable, spv::DecorationDescriptorSet, {0});
  module_.Decorate(variable, spv::DecorationBinding, {binding});
  return variable;
}

Id Memory::Declare(int buffer, View view) {
  const kernel::Buffer& declared = kernel_.buffers[buffer];
  const Id element = StoredType(buffer, view);
  if (IsShared(buffer)) {
    const Id length = module_.Word(view == kQuads ? (declared.workgroup_elements + 3) / 4
                                                  : declared.workgroup_elements);
    return module_.Variable(spv::StorageClassWorkgroup,
                            module_.Shared(spv::OpTypeArray, {element, length}));
  }
  return Bind(spv::StorageClassStorageBuffer, buffer + 1,
              module_.Unique(spv::OpTypeRuntimeArray, {element}),
              ByteSize(declared.dtype) * (view == kQuads ? 4 : 1), !declared.written);
}

Id Memory::Address(int buffer, View view, Id index) {
  const View declared = IsShared(buffer) ? shared_views_[buffer] : view;
  Id& variable = variables_[buffer][declared];
  if (variable == 0) variable = Declare(buffer, declared);
  const Id element = StoredType(buffer, view);
  if (IsShared(buffer)) {
    Words chain = {variable, index};
    if (declared != view) {
      const Id lane = module_.Value(spv::OpBitwiseAnd, module_.TypeOf(Type::kIndex),
                                    {index, module_.Constant(Type::kIndex, 3)});
      chain = {variable, QuadNumber(index), lane};
    }
    return module_.Value(spv::OpAccessChain, module_.Pointer(spv::StorageClassWorkgroup, element),
                         chain);
  }
  return module_.Value(spv::OpAccessChain, module_.Pointer(spv::StorageClassStorageBuffer, element),
                       {variable, module_.Word(0), index});
}

Words Memory::WithAccessMask(int buffer, Words operands) const {
  if (IsShared(buffer) && module_.uses_vulkan_memory_model()) {
    operands.push_back(spv::MemoryAccessNonPrivatePointerMask);
  }
  return operands;
}

Id Memory::Parameter(int64_t number) {
  const Id word = module_.Integer(32);
  if (parameters_ == 0) {
    const Id array = module_.Unique(
        spv::OpTypeArray, {module_.Vector(word, 4), module_.Word(ParameterBytes(kernel_) / 16)});
    parameters_ = Bind(spv::StorageClassUniform, 0, array, 16, false);
  }
  const auto load = [&](int64_t position) {
    const Id address = module_.Value(
        spv::OpAccessChain, module_.Pointer(spv::StorageClassUniform, word),
        {parameters_, module_.Word(0), module_.Word(position / 4), module_.Word(position % 4)});
    return module_.Value(spv::OpLoad, word, {address});
  };
  if (kernel_.index_bits == 32) return load(number);
  const Words halves = {load(2 * number), load(2 * number + 1)};
  const Id pair = module_.Value(spv::OpCompositeConstruct, module_.Vector(word, 2), halves);
  return module_.Value(spv::OpBitcast, module_.Integer(64), {pair});
}

Id Memory::Load(int buffer, Id index) {
  const DType dtype = kernel_.buffers[buffer].dtype;
  const Id address = Address(buffer, kElements, index);
  const Id stored =
      module_.Value(spv::OpLoad, StoredType(buffer, kElements), WithAccessMask(buffer, {address}));
  if (ByteSize(dtype) >= 4) return stored;
  const Type wide = IsFloat(dtype) ? Type::kF32 : Type::kU32;
  const Id value = module_.Value(Resize(dtype), module_.TypeOf(wide), {stored});
  return dtype == DType::kBool ? EmitConvert(module_, Type::kBool, {value, wide}) : value;
}

Id Memory::QuadNumber(Id index) {
  const Id two = module_.Word(2);
  return module_.Value(spv::OpShiftRightLogical, module_.TypeOf(Type::kIndex), {index, two});
}

Id Memory::LoadQuad(int buffer, Id index) {
  const Id address = Address(buffer, kQuads, QuadNumber(index));
  const Id stored = module_.Value(spv::OpLoad, StoredType(buffer, kQuads), {address});
  if (kernel_.buffers[buffer].dtype == DType::kFloat32) return stored;
  return module_.Value(spv::OpFConvert, module_.TypeOf(Type::kQuad), {stored});
}

void Memory::Store(int buffer, Id index, const Operand& value) {
  const DType dtype = kernel_.buffers[buffer].dtype;
  Id stored = dtype == DType::kBool ? EmitConvert(module_, Type::kU32, value) : value.id;
  if (ByteSize(dtype) < 4) {
    stored = module_.Value(Resize(dtype), StoredType(buffer, kElements), {stored});
    // Only a conversion on its way to a storage buffer may name its own rounding.
    if (IsFloat(dtype) && !IsShared(buffer)) {
      module_.Decorate(stored, spv::DecorationFPRoundingMode, {spv::FPRoundingModeRTE});
    }
  }
  module_.Do(spv::OpStore, WithAccessMask(buffer, {Address(buffer, kElements, index), stored}));
}

Id Memory::Atomic(Op op, int buffer, std::span<const Operand> operands) {
  const DType dtype = kernel_.buffers[buffer].dtype;
  if (ByteSize(dtype) == 8) module_.Require(spv::CapabilityInt64Atomics);
  const Id type = StoredType(buffer, kElements);
  const Id address = Address(buffer, kElements, operands[0].id);
  // Under Vulkan's memory model the device's scope is a feature of its own.
  const spv::Scope everyone =
      module_.uses_vulkan_memory_model() ? spv::ScopeQueueFamily : spv::ScopeDevice;
  const Id scope = module_.Word(IsShared(buffer) ? spv::ScopeWorkgroup : everyone);
  const Id relaxed = module_.Word(spv::MemorySemanticsMaskNone);
  if (op == Op::kAtomicCompareSwap) {
    return module_.Value(spv::OpAtomicCompareExchange, type,
                         {address, scope, relaxed, relaxed, operands[2].id, operands[1].id});
  }
  const spv::Op least = IsSigned(dtype) ? spv::OpAtomicSMin : spv::OpAtomicUMin;
  const spv::Op greatest = IsSigned(dtype) ? spv::OpAtomicSMax : spv::OpAtomicUMax;
  const spv::Op instruction = op == Op::kAtomicAdd   ? spv::OpAtomicIAdd
                              : op == Op::kAtomicMin ? least
                                                     : greatest;
  return module_.Value(instruction, type, {address, scope, relaxed, operands[1].id});
}

// The first load of four reads the quad, and the last store writes it.
Id Memory::AccessLane(const kernel::Instruction& instruction, const QuadLane& lane,
                      std::span<const Operand> values) {
  const auto buffer = static_cast<int>(instruction.immediate);
  const auto position = static_cast<uint32_t>(lane.offset % 4);
  const Id type = StoredType(buffer, kQuads);
  const auto address = [&] {
    Id quad = module_.Constant(Type::kIndex, lane.offset / 4);
    if (lane.base != kernel::kNoValue) {
      const Id base = QuadNumber(values[lane.base].id);
      quad = module_.Value(spv::OpIAdd, module_.TypeOf(Type::kIndex), {base, quad});
    }
    return Address(buffer, kQuads, quad);
  };
  if (instruction.op == Op::kLoad) {
    if (position == 0)
      loaded_quad_ = module_.Value(spv::OpLoad, type, WithAccessMask(buffer, {address()}));
    return module_.Value(spv::OpCompositeExtract, module_.Float(32), {loaded_quad_, position});
  }
  stored_lanes_.push_back(values[instruction.operands[1]].id);
  if (position < 3) return 0;
  const Id quad = module_.Value(spv::OpCompositeConstruct, type, std::exchange(stored_lanes_, {}));
  module_.Do(spv::OpStore, WithAccessMask(buffer, {address(), quad}));
  return 0;
}

// The pointer and the stride count whatever the variable is made of.
Id Memory::AccessMatrix(const kernel::Instruction& instruction, std::span<const Operand> operands) {
  const auto buffer = static_cast<int>(instruction.immediate);
  const View view = shared_views_[buffer];
  const auto count = [&](const Operand& elements) {
    return view == kQuads ? QuadNumber(elements.id) : elements.id;
  };
  const Id address = Address(buffer, view, count(operands[0]));
  const Id stride = EmitConvert(module_, Type::kU32, {count(operands[1]), Type::kIndex});
  const Id order = module_.Word(kRowMajor);
  if (instruction.op == Op::kMatrixLoad) {
    return module_.Value(kOpMatrixLoad, module_.TypeOf(instruction.type),
                         WithAccessMask(buffer, {address, order, stride}));
  }
  module_.Do(kOpMatrixStore, WithAccessMask(buffer, {address, operands[2].id, order, stride}));
  return 0;
}

Id Memory::Access(size_t at, std::span<const Operand> operands, std::span<const Operand> values) {
  const kernel::Instruction& instruction = kernel_.instructions[at];
  if (const std::optional<QuadLane>& lane = lanes_[at])
    return AccessLane(instruction, *lane, values);
  const auto buffer = static_cast<int>(instruction.immediate);
  const Id index = operands[0].id;
  switch (instruction.op) {
    case Op::kLoad:
      return Load(buffer, index);
    case Op::kLoadQuad:
      return LoadQuad(buffer, index);
    case Op::kStore:
      Store(buffer, index, operands[1]);
      return 0;
    case Op::kMatrixLoad:
    case Op::kMatrixStore:
      return AccessMatrix(instruction, operands);
    default:
      return Atomic(instruction.op, buffer, operands);
  }
}

void Memory::Barrier() {
  auto semantics = spv::MemorySemanticsAcquireReleaseMask | spv::MemorySemanticsWorkgroupMemoryMask;
  if (module_.uses_vulkan_memory_model()) {
    semantics =
        semantics | spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask;
  }
  const Id scope = module_.Word(spv::ScopeWorkgroup);
  module_.Do(spv::OpControlBarrier, {scope, scope, module_.Word(semantics)});
}

}  // namespace ferrite::spirv
