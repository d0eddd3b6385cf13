#pragma once

#include <asmjit/core.h>

#include <array>
#include <string_view>

#include "core/base/status.h"

namespace ferrite::cpu {

inline Status ToStatus(asmjit::Error error, const char* message = nullptr) {
  if (error == asmjit::kErrorOk) return OkStatus();
  if (error == asmjit::kErrorOutOfMemory) return Exhausted("out of memory for machine code");
  return Internal("cannot emit machine code: ",
                  message ? message : asmjit::DebugUtils::errorAsString(error));
}

// Keeps the first error, so that an emitter need not check each instruction.
class FirstError : public asmjit::ErrorHandler {
 public:
  // It must not allocate: AsmJit calls it from functions that may not throw.
  void handleError(asmjit::Error error, const char* message, asmjit::BaseEmitter*) override {
    if (error_ != asmjit::kErrorOk) return;
    error_ = error;
    std::string_view(message).copy(message_.data(), message_.size() - 1);
  }
  Status status() const { return ToStatus(error_, message_.data()); }

 private:
  asmjit::Error error_ = asmjit::kErrorOk;
  std::array<char, 256> message_ = {};
};

}  // namespace ferrite::cpu
