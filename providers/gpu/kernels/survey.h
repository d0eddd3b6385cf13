#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/kernel/kernel.h"
#include "core/shape/dim.h"

namespace ferrite::gpu {

// The loops and addresses of a verified kernel, for estimates.
class Survey {
 public:
  using ValueIndex = kernel::ValueIndex;

  Survey(const kernel::Kernel& kernel, std::span<const Dim> parameters);

  // The kIf or kLoop around an instruction, or kNoValue.
  ValueIndex Parent(ValueIndex at) const { return parents_[at]; }
  bool IsInside(ValueIndex at, ValueIndex construct) const;
  // Roughly the count of a loop: what depends on positions or data is taken at 0.
  Dim Count(ValueIndex loop) const;
  // Whether the iterations of a loop touch neighbouring elements of some buffer.
  bool IsContiguous(ValueIndex loop) const;
  // Certain, unlike the rest: whether only constants and parameters decide the value.
  bool IsUniform(ValueIndex value) const { return uniform_[value]; }

  // Roughly the instructions that one point runs, if each loop is cut into `parts(loop)`.
  Dim Work(const std::function<int(ValueIndex loop)>& parts = nullptr) const;

 private:
  Dim Index(ValueIndex at, std::span<const Dim> parameters) const;

  const std::vector<kernel::Instruction>& code_;
  std::vector<ValueIndex> parents_;
  std::vector<bool> uniform_;
  // Index values. One that is not arithmetic is the counter numbered as its instruction.
  std::vector<Dim> indices_;
};

}  // namespace ferrite::gpu
