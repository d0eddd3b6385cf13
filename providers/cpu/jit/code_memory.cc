#include "providers/cpu/jit/code_memory.h"

#include <asmjit/core.h>

#include <algorithm>
#include <cerrno>

namespace ferrite::cpu {
namespace {

namespace pages = asmjit::VirtMem;

constexpr size_t kSmallestMapping = size_t{256} * 1024;

Status NoRoomForCode() { return Exhausted("out of memory for machine code"); }

}  // namespace

CodeMemory::~CodeMemory() {
  for (const std::span<std::byte> mapping : mappings_)
    pages::release(mapping.data(), mapping.size());
}

StatusOr<void*> CodeMemory::Add(size_t size,
                                absl::FunctionRef<Status(std::span<std::byte>)> write) {
  const size_t rounded = asmjit::Support::alignUp(size, pages::info().pageSize);
  if (rounded > unused_.size()) {
    const size_t mapped = std::max(rounded, kSmallestMapping);
    mappings_.reserve(mappings_.size() + 1);  // First, so that a failure leaks no mapping.
    void* start = nullptr;
    if (pages::alloc(&start, mapped, pages::MemoryFlags::kAccessRW)) return NoRoomForCode();
    unused_ = mappings_.emplace_back(static_cast<std::byte*>(start), mapped);
  }
  std::byte* code = unused_.data();
  FERRITE_TRY(write({code, size}));
  errno = 0;
  if (pages::protect(code, rounded, pages::MemoryFlags::kAccessRX)) {
    if (errno == ENOMEM) return NoRoomForCode();
    return absl::UnavailableError(
        "the CPU provider generates machine code, and the system forbids this process to make "
        "memory executable");
  }
  unused_ = unused_.subspan(rounded);
  pages::flushInstructionCache(code, size);
  return code;
}

Status CheckCodeIsAllowed() {
  return CodeMemory().Add(1, [](std::span<std::byte>) { return OkStatus(); }).status();
}

}  // namespace ferrite::cpu
