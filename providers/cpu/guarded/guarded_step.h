#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "api/abi/ferrite_provider.h"
#include "api/abi/steps_generated.h"
#include "core/base/status.h"

namespace ferrite::cpu::guarded {

// One step of a program as a program of its own, in which each binding is a whole buffer.
class GuardedStep {
 public:
  GuardedStep(ferrite_bytes program, size_t index);

  ferrite_bytes program() const { return {program_.data(), program_.size()}; }

  // Copies each tensor into a guarded block, and calls `run` with the buffers of `program()`. It
  // does so once for each side, from the same elements, and then copies the results back.
  Status Run(const ferrite_submission& submission,
             absl::FunctionRef<Status(void* const* buffers)> run) const;

 private:
  struct Use {
    abi::Binding binding;  // In the original program.
    bool written;
  };

  void Rebind(const abi::Binding* binding, bool written);
  void Rebind(const abi::Program& program, const abi::Launch* launch);

  std::vector<Use> uses_;
  flatbuffers::DetachedBuffer program_;
};

}  // namespace ferrite::cpu::guarded
