#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/base/status.h"
#include "core/kernel/kernel.h"

namespace asmjit {
inline namespace _abi_1_9 {
class CodeHolder;
}
}  // namespace asmjit

namespace ferrite::cpu {

// The instruction set to emit for.
struct Isa {
  const char* name = "avx2";  // As the option `max_isa` has it.
  int lanes = 8;              // Floats in a vector.
  int vector_registers = 16;
  bool vnni = false;
};
inline constexpr Isa kAvx2;
inline constexpr Isa kAvx512{"avx512", 16, 32};
inline constexpr std::array kIsas = {kAvx2, Isa{"avx2_vnni", 8, 16, true}, kAvx512,
                                     Isa{"avx512_vnni", 16, 32, true}};

// Where a kernel records a failed check. Threads may race to write it, so each has its own.
struct FaultRecord {
  int64_t check = -1;
  int64_t value = 0;
};

// A compiled kernel runs the box of its grid from `begin` up to `end`, which may not be empty.
struct KernelArguments {
  void* const* buffers = nullptr;
  const int64_t* parameters = nullptr;
  const int64_t* begin = nullptr;
  const int64_t* end = nullptr;
  // For an epilogue: the result at `begin`, and the elements from one of its rows to the next.
  const void* accumulator = nullptr;
  int64_t accumulator_stride = 0;
  FaultRecord* fault = nullptr;
};
using KernelFunction = void (*)(const KernelArguments*);

// Owns a device's machine code, which lives as long as it does. Safe to use from any thread.
class Jit {
 public:
  explicit Jit(Isa isa);
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;
  ~Jit();

  const Isa& isa() const;

  // Equal kernels are compiled once. `columns` is the size of the grid's last axis if that is
  // fixed, and otherwise 0. It matters only when it is less than a vector, and then only to speed.
  StatusOr<KernelFunction> Compile(const kernel::Kernel& kernel, int64_t columns = 0);
  // For microkernels. `emit` writes one function, and runs only the first time that `key` is seen.
  // It may not call this object.
  StatusOr<void*> Assemble(const std::string& key,
                           const std::function<Status(asmjit::CodeHolder&)>& emit);

  uint64_t compiled_count() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferrite::cpu
