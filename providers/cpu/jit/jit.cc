#include "providers/cpu/jit/jit.h"

#include <asmjit/core.h>

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "providers/cpu/jit/code_memory.h"
#include "providers/cpu/jit/emit.h"
#include "providers/cpu/jit/first_error.h"

namespace ferrite::cpu {
namespace {

struct KernelHash {
  size_t operator()(const kernel::Kernel& kernel) const { return kernel::Fingerprint(kernel); }
};

}  // namespace

struct Jit::State {
  StatusOr<void*> Build(const std::function<Status(asmjit::CodeHolder&)>& emit) {
    FirstError errors;
    asmjit::CodeHolder code;
    asmjit::Environment host = asmjit::Environment::host();
    host.setObjectFormat(asmjit::ObjectFormat::kJIT);
    FERRITE_TRY(ToStatus(code.init(host)));
    code.setErrorHandler(&errors);
    const Status emitted = emit(code);
    FERRITE_TRY(errors.status());
    FERRITE_TRY(emitted);
    FERRITE_TRY(ToStatus(code.flatten()));
    FERRITE_TRY(ToStatus(code.resolveUnresolvedLinks()));
    const auto write = [&](std::span<std::byte> place) {
      FERRITE_TRY(ToStatus(code.relocateToBase(reinterpret_cast<uintptr_t>(place.data()))));
      return ToStatus(code.copyFlattenedData(place.data(), place.size(),
                                             asmjit::CopySectionFlags::kPadSectionBuffer));
    };
    FERRITE_ASSIGN(void* function, memory.Add(code.codeSize(), write));
    ++compiled_count;
    return function;
  }

  Isa isa;
  CodeMemory memory;
  std::atomic<uint64_t> compiled_count = 0;
  std::mutex mutex;
  std::unordered_map<kernel::Kernel, std::map<int64_t, void*>, KernelHash> kernels;  // By columns.
  std::unordered_map<std::string, void*> microkernels;
};

Jit::Jit(Isa isa) : state_(std::make_unique<State>()) { state_->isa = isa; }

Jit::~Jit() = default;

const Isa& Jit::isa() const { return state_->isa; }

StatusOr<KernelFunction> Jit::Compile(const kernel::Kernel& kernel, int64_t columns) {
  if (columns >= isa().lanes) columns = 0;
  const std::scoped_lock lock(state_->mutex);
  void*& function = state_->kernels[kernel][columns];
  if (function == nullptr) {
    const auto emit = [&](asmjit::CodeHolder& code) {
      return EmitKernel(kernel, columns, isa(), code);
    };
    FERRITE_ASSIGN(function, state_->Build(emit));
  }
  return reinterpret_cast<KernelFunction>(function);
}

StatusOr<void*> Jit::Assemble(const std::string& key,
                              const std::function<Status(asmjit::CodeHolder&)>& emit) {
  const std::scoped_lock lock(state_->mutex);
  if (const auto found = state_->microkernels.find(key); found != state_->microkernels.end()) {
    return found->second;
  }
  FERRITE_ASSIGN(void* function, state_->Build(emit));
  state_->microkernels.emplace(key, function);
  return function;
}

uint64_t Jit::compiled_count() const { return state_->compiled_count; }

}  // namespace ferrite::cpu
