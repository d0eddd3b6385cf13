#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"
#include "providers/cpu/jit/jit.h"

namespace ferrite::abi {
struct Node;
}

// The operators that the CPU provider runs with its own code.
namespace ferrite::cpu {

// The session's threads.
class Threads {
 public:
  explicit Threads(const ferrite_services& services) : services_(services) {}

  int count() const { return services_.thread_count; }
  uint64_t memory_budget() const { return services_.memory_budget; }

  // Runs task(index, worker) for each index below `tasks`. Does not nest.
  void ForEach(int64_t tasks, absl::FunctionRef<void(int64_t, int)> task) const {
    if (tasks <= 1 || count() == 1) {
      for (int64_t index = 0; index < tasks; ++index) task(index, 0);
      return;
    }
    const auto call = [](void* closure, int64_t index, int32_t worker) {
      (*static_cast<decltype(task)*>(closure))(index, worker);
    };
    services_.parallel_for(services_.self, tasks, call, &task);
  }

 private:
  const ferrite_services& services_;
};

// A matrix that an epilogue reads or writes at each result's row and column. It is only a hint for
// prefetching, and is never accessed through this.
struct Stream {
  const float* data = nullptr;
  int64_t stride = 0;
};
using Streams = std::array<Stream, 2>;  // Those that are absent come last.

inline Streams Moved(Streams streams, int64_t rows, int64_t columns) {
  for (Stream& stream : streams) {
    if (stream.data) stream.data += rows * stream.stride + columns;
  }
  return streams;
}

// A step's epilogue, bound to one run.
struct Epilogue {
  KernelFunction function = nullptr;
  void* const* buffers = nullptr;
  const int64_t* parameters = nullptr;
  FaultRecord* faults = nullptr;  // One for each worker.
  Streams streams{};

  // Finishes a tile of results, whose rows are `stride` floats apart.
  void Apply(int worker, const float* tile, int64_t stride, int64_t first_row, int64_t rows,
             int64_t first_column, int64_t columns) const {
    const int64_t begin[] = {first_row, first_column};
    const int64_t end[] = {first_row + rows, first_column + columns};
    const KernelArguments arguments{buffers, parameters, begin, end, tile, stride, faults + worker};
    function(&arguments);
  }
};

// Memory that a context keeps between runs and lends to each step in turn.
class Scratch {
 public:
  explicit Scratch(const Threads& threads) : threads_(threads) {}

  // At least `bytes`, aligned to 64 and uninitialised. It replaces the previous loan.
  StatusOr<std::byte*> Reserve(size_t bytes);

 private:
  const Threads& threads_;
  std::shared_ptr<void> memory_;
  size_t capacity_ = 0;
};

// One run of one native step.
struct NativeCall {
  const int64_t* sizes;            // What an abi::Size's slot indexes.
  std::span<void* const> inputs;   // The first element of each operand; null when omitted.
  std::span<void* const> outputs;  // Null too when the epilogue writes it.
  Epilogue epilogue;
  const Threads& threads;
  Scratch& scratch;
};

// Compiled for a class of sizes. Running it compiles nothing.
class NativeOp {
 public:
  virtual ~NativeOp() = default;
  virtual Status Run(const NativeCall& call) const = 0;
};

// Leaves the answer as FERRITE_CLAIM_KERNELS, with a reason, when there is no tuned code. Fails if
// an input is too large for any run.
Status ClaimNative(const Isa& isa, const abi::Node& node, ferrite_claim& claim);
Status PackNative(const Isa& isa, const Threads& threads, const abi::Node& node, int input,
                  const void* source, void* packed);
// `node` and `jit` outlive the result.
StatusOr<std::unique_ptr<NativeOp>> CompileNative(Jit& jit, const abi::Node& node);

}  // namespace ferrite::cpu
