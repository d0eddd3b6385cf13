#pragma once

#include <cstdint>
#include <spirv/unified1/spirv.hpp>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/hash.h"
#include "core/kernel/kernel.h"
#include "providers/vulkan/spirv/emit.h"

namespace ferrite::spirv {

using Id = uint32_t;
using Words = absl::InlinedVector<uint32_t, 8>;

// From SPV_KHR_cooperative_matrix, which is newer than Debian 12's headers.
inline constexpr auto kCapabilityMatrix = static_cast<spv::Capability>(6022);
inline constexpr auto kOpTypeMatrix = static_cast<spv::Op>(4456);
inline constexpr auto kOpMatrixLoad = static_cast<spv::Op>(4457);
inline constexpr auto kOpMatrixStore = static_cast<spv::Op>(4458);
inline constexpr auto kOpMatrixMulAdd = static_cast<spv::Op>(4459);

// Collects the sections of one kernel's module. Types and constants are declared on first use, and
// bring their capabilities with them.
//
// Every integer type is unsigned: the operation says how to read the bits.
class Module {
 public:
  Module(const kernel::Kernel& kernel, const Options& options);

  Id NewId() { return bound_++; }
  void Require(spv::Capability capability, std::string_view extension = {});
  void Decorate(Id target, spv::Decoration decoration, const Words& operands = {});
  void DecorateFirstMember(Id structure, spv::Decoration decoration, const Words& operands = {});

  // `Unique` is for a type that will be decorated, and so cannot be shared.
  Id Shared(spv::Op op, const Words& operands);
  Id Unique(spv::Op op, const Words& operands);
  // Narrow ones need a capability that depends on their use, which the caller requires.
  Id Integer(uint32_t bits);
  Id Float(uint32_t bits);
  Id Vector(Id element, uint32_t count) { return Shared(spv::OpTypeVector, {element, count}); }
  Id Pointer(spv::StorageClass storage, Id pointee);
  Id TypeOf(kernel::Type type);
  uint32_t WidthOf(kernel::Type type) const;

  Id Constant(kernel::Type type, int64_t bits);
  Id Word(uint32_t value) { return Constant(kernel::Type::kU32, value); }
  Id Variable(spv::StorageClass storage, Id pointee);
  // Loads an input that holds one word, or three.
  Id BuiltIn(spv::BuiltIn name, Id type);

  // These append to the body of the entry point.
  void Do(spv::Op op, const Words& operands);
  Id Value(spv::Op op, Id type, const Words& operands);
  Id Extended(uint32_t glsl_instruction, Id type, const Words& operands);
  void StartBlock(Id label);
  Id block() const { return block_; }

  // A loop's phi is written before the value that arrives along its back edge exists.
  struct OpenPhi {
    Id value = 0;
    size_t hole = 0;
  };
  OpenPhi StartPhi(Id type, Id first, Id first_block, Id second_block);
  void FinishPhi(const OpenPhi& phi, Id second) { body_[phi.hole] = second; }

  // Matrices need Vulkan's memory model, under which accesses must say that they are shared.
  bool uses_vulkan_memory_model() const { return kernel_.matrix.rows > 0; }
  const FloatControls& ControlsFor(uint32_t bits) const;

  std::vector<uint32_t> Finish() &&;

 private:
  using Section = std::vector<uint32_t>;

  Id Matrix(uint32_t bits, int rows, int columns, uint32_t use);
  Id SharedConstant(spv::Op op, Id type, const Words& literals);
  Section ExecutionModes();

  const kernel::Kernel& kernel_;
  const Options& options_;
  Id bound_ = 1;
  Id glsl_ = NewId();
  Id main_ = NewId();
  Id block_ = 0;
  std::vector<spv::Capability> capabilities_;
  std::vector<std::string_view> extensions_;
  std::vector<uint32_t> float_widths_;
  std::vector<std::pair<spv::BuiltIn, Id>> inputs_;
  HashMap<Words, Id> declared_;
  Section decorations_;
  Section declarations_;
  Section body_;
};

}  // namespace ferrite::spirv
