#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/kernel/kernel.h"
#include "providers/vulkan/spirv/arithmetic.h"
#include "providers/vulkan/spirv/module.h"
#include "providers/vulkan/spirv/patterns.h"

namespace ferrite::spirv {

// A kernel's parameters, buffers and workgroup memory. Each is declared when it is first used.
class Memory {
 public:
  Memory(Module& module, const kernel::Kernel& kernel);

  Id Parameter(int64_t number);
  // Appends instruction `at`, for which kernel::IsAccess holds. Gives 0 if it has no result.
  // `values` has those of the instructions before it.
  Id Access(size_t at, std::span<const Operand> operands, std::span<const Operand> values);
  void Barrier();

 private:
  // A buffer that is read both by elements and by quads is two variables on one binding. Workgroup
  // memory is one variable, made of quads if it is ever accessed by them.
  enum View { kElements, kQuads };

  bool IsShared(int buffer) const { return kernel_.buffers[buffer].workgroup_elements > 0; }
  Id StoredType(int buffer, View view);
  Id Bind(spv::StorageClass storage, uint32_t binding, Id array, uint32_t stride, bool read_only);
  Id Declare(int buffer, View view);
  Id Address(int buffer, View view, Id index);
  Words WithAccessMask(int buffer, Words operands) const;

  Id Load(int buffer, Id index);
  Id LoadQuad(int buffer, Id index);
  void Store(int buffer, Id index, const Operand& value);
  Id QuadNumber(Id index);
  Id AccessLane(const kernel::Instruction& instruction, const QuadLane& lane,
                std::span<const Operand> values);
  Id AccessMatrix(const kernel::Instruction& instruction, std::span<const Operand> operands);
  Id Atomic(kernel::Op op, int buffer, std::span<const Operand> operands);

  Module& module_;
  const kernel::Kernel& kernel_;
  Id parameters_ = 0;
  std::vector<std::array<Id, 2>> variables_;  // By buffer and view.
  std::vector<std::optional<QuadLane>> lanes_;
  std::vector<View> shared_views_;  // By buffer.
  Id loaded_quad_ = 0;
  Words stored_lanes_;
};

}  // namespace ferrite::spirv
