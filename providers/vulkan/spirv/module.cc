#include "providers/vulkan/spirv/module.h"

#include <algorithm>
#include <utility>

namespace ferrite::spirv {
namespace {

using kernel::Type;

constexpr uint32_t kVersion = 0x00010300;

void Append(std::vector<uint32_t>& section, spv::Op op, std::initializer_list<uint32_t> first,
            const Words& rest = {}) {
  section.push_back((1 + first.size() + rest.size()) << spv::WordCountShift | op);
  section.insert(section.end(), first);
  section.insert(section.end(), rest.begin(), rest.end());
}

Words Text(std::string_view text) {
  Words words(text.size() / 4 + 1, 0);
  for (size_t k = 0; k < text.size(); ++k) {
    words[k / 4] |= static_cast<uint32_t>(text[k]) << (k % 4 * 8);
  }
  return words;
}

template <typename T>
void AddOnce(std::vector<T>& set, T item) {
  if (std::ranges::find(set, item) == set.end()) set.push_back(item);
}

}  // namespace

Module::Module(const kernel::Kernel& kernel, const Options& options)
    : kernel_(kernel), options_(options) {
  Require(spv::CapabilityShader);
  if (uses_vulkan_memory_model()) {
    Require(spv::CapabilityVulkanMemoryModel, "SPV_KHR_vulkan_memory_model");
  }
  const Id nothing = TypeOf(Type::kVoid);
  Do(spv::OpFunction,
     {nothing, main_, spv::FunctionControlMaskNone, Shared(spv::OpTypeFunction, {nothing})});
  StartBlock(NewId());
}

void Module::Require(spv::Capability capability, std::string_view extension) {
  AddOnce(capabilities_, capability);
  if (!extension.empty()) AddOnce(extensions_, extension);
}

void Module::Decorate(Id target, spv::Decoration decoration, const Words& operands) {
  Append(decorations_, spv::OpDecorate, {target, decoration}, operands);
}

void Module::DecorateFirstMember(Id structure, spv::Decoration decoration, const Words& operands) {
  Append(decorations_, spv::OpMemberDecorate, {structure, 0, decoration}, operands);
}

Id Module::Shared(spv::Op op, const Words& operands) {
  Words key = operands;
  key.push_back(op);
  Id& id = declared_[key];
  if (id == 0) id = Unique(op, operands);
  return id;
}

Id Module::Unique(spv::Op op, const Words& operands) {
  const Id id = NewId();
  Append(declarations_, op, {id}, operands);
  return id;
}

Id Module::Integer(uint32_t bits) {
  if (bits == 64) Require(spv::CapabilityInt64);
  return Shared(spv::OpTypeInt, {bits, 0});
}

Id Module::Float(uint32_t bits) {
  if (bits == 64) Require(spv::CapabilityFloat64);
  AddOnce(float_widths_, bits);
  return Shared(spv::OpTypeFloat, {bits});
}

Id Module::Pointer(spv::StorageClass storage, Id pointee) {
  return Shared(spv::OpTypePointer, {storage, pointee});
}

Id Module::Matrix(uint32_t bits, int rows, int columns, uint32_t use) {
  Require(kCapabilityMatrix, "SPV_KHR_cooperative_matrix");
  if (bits == 16) Require(spv::CapabilityFloat16);
  return Shared(kOpTypeMatrix,
                {Float(bits), Word(spv::ScopeSubgroup), Word(rows), Word(columns), Word(use)});
}

Id Module::TypeOf(Type type) {
  const auto& [rows, columns, depth] = kernel_.matrix;
  switch (type) {
    case Type::kVoid:
      return Shared(spv::OpTypeVoid, {});
    case Type::kBool:
      return Shared(spv::OpTypeBool, {});
    case Type::kF32:
    case Type::kF64:
      return Float(WidthOf(type));
    case Type::kQuad:
      return Vector(Float(32), 4);
    case Type::kMatrixA:
      return Matrix(16, rows, depth, 0);
    case Type::kMatrixB:
      return Matrix(16, depth, columns, 1);
    case Type::kMatrixSum:
      return Matrix(32, rows, columns, 2);
    default:
      return Integer(WidthOf(type));
  }
}

uint32_t Module::WidthOf(Type type) const {
  if (type == Type::kIndex) return kernel_.index_bits;
  return type == Type::kI64 || type == Type::kU64 || type == Type::kF64 ? 64 : 32;
}

Id Module::SharedConstant(spv::Op op, Id type, const Words& literals) {
  Words key = literals;
  key.insert(key.end(), {type, op});
  Id& id = declared_[key];
  if (id == 0) {
    id = NewId();
    Append(declarations_, op, {type, id}, literals);
  }
  return id;
}

Id Module::Constant(Type type, int64_t bits) {
  const Id id = TypeOf(type);
  if (type == Type::kBool) {
    return SharedConstant(bits != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, id, {});
  }
  if (type == Type::kMatrixSum) {
    return SharedConstant(spv::OpConstantComposite, id, {Constant(Type::kF32, bits)});
  }
  Words literals = {static_cast<uint32_t>(bits)};
  if (WidthOf(type) == 64) literals.push_back(static_cast<uint32_t>(bits >> 32));
  return SharedConstant(spv::OpConstant, id, literals);
}

Id Module::Variable(spv::StorageClass storage, Id pointee) {
  const Id pointer = Pointer(storage, pointee);
  const Id id = NewId();
  Append(declarations_, spv::OpVariable, {pointer, id, storage});
  return id;
}

Id Module::BuiltIn(spv::BuiltIn name, Id type) {
  auto input = std::ranges::find(inputs_, name, &std::pair<spv::BuiltIn, Id>::first);
  if (input == inputs_.end()) {
    input = inputs_.emplace(input, name, Variable(spv::StorageClassInput, type));
    Decorate(input->second, spv::DecorationBuiltIn, {name});
  }
  return Value(spv::OpLoad, type, {input->second});
}

void Module::Do(spv::Op op, const Words& operands) { Append(body_, op, {}, operands); }

Id Module::Value(spv::Op op, Id type, const Words& operands) {
  const Id id = NewId();
  Append(body_, op, {type, id}, operands);
  return id;
}

Id Module::Extended(uint32_t glsl_instruction, Id type, const Words& operands) {
  const Id id = NewId();
  Append(body_, spv::OpExtInst, {type, id, glsl_, glsl_instruction}, operands);
  return id;
}

void Module::StartBlock(Id label) {
  Do(spv::OpLabel, {label});
  block_ = label;
}

Module::OpenPhi Module::StartPhi(Id type, Id first, Id first_block, Id second_block) {
  const Id value = Value(spv::OpPhi, type, {first, first_block, 0, second_block});
  return {value, body_.size() - 2};
}

const FloatControls& Module::ControlsFor(uint32_t bits) const {
  return bits == 16 ? options_.float16 : bits == 32 ? options_.float32 : options_.float64;
}

Module::Section Module::ExecutionModes() {
  Section modes;
  const auto size = static_cast<uint32_t>(kernel_.workgroup_size);
  Append(modes, spv::OpExecutionMode, {main_, spv::ExecutionModeLocalSize, size, 1, 1});
  for (const uint32_t bits : float_widths_) {
    const auto ask = [&](bool offered, spv::Capability capability, spv::ExecutionMode mode) {
      if (!offered) return;
      Require(capability, "SPV_KHR_float_controls");
      Append(modes, spv::OpExecutionMode, {main_, mode, bits});
    };
    const FloatControls& controls = ControlsFor(bits);
    ask(controls.preserve_specials, spv::CapabilitySignedZeroInfNanPreserve,
        spv::ExecutionModeSignedZeroInfNanPreserve);
    ask(controls.preserve_denormals, spv::CapabilityDenormPreserve,
        spv::ExecutionModeDenormPreserve);
    ask(controls.round_to_even, spv::CapabilityRoundingModeRTE, spv::ExecutionModeRoundingModeRTE);
  }
  return modes;
}

std::vector<uint32_t> Module::Finish() && {
  Do(spv::OpReturn, {});
  Do(spv::OpFunctionEnd, {});
  Section modes = ExecutionModes();

  Section words = {spv::MagicNumber, kVersion, 0, bound_, 0};
  for (const spv::Capability capability : capabilities_) {
    Append(words, spv::OpCapability, {capability});
  }
  for (const std::string_view name : extensions_) Append(words, spv::OpExtension, {}, Text(name));
  Append(words, spv::OpExtInstImport, {glsl_}, Text("GLSL.std.450"));
  Append(words, spv::OpMemoryModel,
         {spv::AddressingModelLogical,
          uses_vulkan_memory_model() ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  Words entry = Text("main");
  for (const auto& [name, variable] : inputs_) entry.push_back(variable);
  Append(words, spv::OpEntryPoint, {spv::ExecutionModelGLCompute, main_}, entry);
  for (const Section* section : {&modes, &decorations_, &declarations_, &body_}) {
    words.insert(words.end(), section->begin(), section->end());
  }
  return words;
}

}  // namespace ferrite::spirv
