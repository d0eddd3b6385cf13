#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "core/kernel/kernel.h"
#include "providers/vulkan/spirv/module.h"

namespace ferrite::spirv {

struct Operand {
  Id id = 0;
  kernel::Type type = kernel::Type::kVoid;
  std::optional<double> constant;  // Known only for floats.

  bool may_be_nan() const { return !constant || std::isnan(*constant); }
};

// Appends an operation for which kernel::IsArithmetic holds, in its legalised meaning.
Id EmitArithmetic(Module& module, kernel::Op op, kernel::Type result,
                  std::span<const Operand> operands);

Id EmitConvert(Module& module, kernel::Type result, const Operand& operand);
Id EmitSubgroupReduce(Module& module, kernel::Op combine, const Operand& operand);

}  // namespace ferrite::spirv
