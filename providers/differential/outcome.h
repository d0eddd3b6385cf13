#pragma once

#include <optional>
#include <vector>

#include "core/base/status.h"
#include "core/kernel/interpreter.h"
#include "providers/differential/case.h"

namespace ferrite::differential {

// The bytes of a kernel's buffers, and its fault.
struct Outcome {
  std::vector<std::vector<char>> buffers;
  std::optional<kernel::Fault> fault;
};

// Before the launch runs.
Outcome Initial(const kernel::Kernel& kernel, const Launch& launch);

// Fails with the first difference from the interpreter that the language does not allow. It allows
// flushed float32 denormals, an unfused mul_add, and a float32 root that is two units off.
Status CheckOutcome(const Case& test, const Launch& launch, const Outcome& actual);

}  // namespace ferrite::differential
