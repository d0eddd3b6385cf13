#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/status.h"
#include "core/kernel/kernel.h"
#include "providers/gpu/capabilities.h"

// All that the GPU runtime asks of a graphics API.
namespace ferrite::gpu {

// Buffers, bindings and parameter blocks start on multiples of this. No API asks for more.
inline constexpr int64_t kAlignment = 256;

constexpr int64_t RoundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

enum class MemoryKind : uint8_t {
  kTensors,     // Bound to kernels.
  kParameters,  // Read by kernels as their parameters.
  kUpload,      // Written by the host, and copied from.
  kReadback,    // Copied to, and read by the host.
};

// One allocation of the driver's.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual int64_t size() const = 0;
  // Never null for uploads and readbacks. For another kind it is null either always or never.
  virtual std::byte* mapped() const = 0;
  // After the host writes, and before it reads.
  virtual Status Flush(int64_t offset, int64_t bytes) = 0;
  virtual Status Invalidate(int64_t offset, int64_t bytes) = 0;
};

struct Slice {
  Memory* memory = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;

  Slice Part(int64_t start, int64_t length) const { return {memory, offset + start, length}; }
  std::byte* mapped() const { return memory->mapped() + offset; }
  bool Overlaps(const Slice& other) const {
    return other.memory == memory && other.offset < offset + bytes &&
           offset < other.offset + other.bytes;
  }

  friend bool operator==(const Slice&, const Slice&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Slice& slice) {
    return H::combine(std::move(state), slice.memory, slice.offset, slice.bytes);
  }
};

// What a compiled kernel takes.
struct Signature {
  explicit Signature(const kernel::Kernel& kernel);

  std::vector<bool> written;    // For each binding.
  int64_t parameter_bytes = 0;  // A positive multiple of 16.
  int workgroup_size = 0;
  int64_t workgroup_bytes = 0;
};

class Pipeline {
 public:
  explicit Pipeline(const kernel::Kernel& kernel) : signature_(kernel) {}
  virtual ~Pipeline() = default;

  const Signature& signature() const { return signature_; }

 private:
  Signature signature_;
};

struct Launch {
  const Pipeline* pipeline = nullptr;
  size_t first_binding = 0;                   // In Commands::bindings.
  int64_t parameter_offset = 0;               // In Commands::parameters.
  std::array<int64_t, 3> groups = {1, 1, 1};  // The kernel's last axis comes last.
};

struct Copy {
  Slice from;
  Slice to;
};

struct Clear {
  Slice words;
};

// Later commands start after all earlier ones, and see their results. So does the host after
// waiting, if `to_host`. Nothing else orders commands, even in different submissions.
struct Barrier {
  bool to_host = false;
};

// Notes the time at which all earlier commands have finished.
struct Timestamp {};

using Command = std::variant<Launch, Copy, Clear, Barrier, Timestamp>;

struct Commands {
  std::span<const Slice> BindingsOf(const Launch& launch) const {
    return std::span(bindings).subspan(launch.first_binding,
                                       launch.pipeline->signature().written.size());
  }

  std::vector<Command> list;
  std::vector<Slice> bindings;
  Slice parameters;
};

// Commands in the driver's form. One thread uses a list at a time, and destroying it waits for it.
class CommandList {
 public:
  virtual ~CommandList() = default;

  // These two may not be called between a Submit and its Wait.
  virtual Status Record(const Commands& commands) = 0;
  // All lists go to one queue. A recording may be submitted many times.
  virtual Status Submit() = 0;
  // Returns at once if nothing is running.
  virtual Status Wait() = 0;
  // The nanoseconds from each Timestamp of the finished submission to the next.
  virtual StatusOr<std::vector<uint64_t>> Intervals() = 0;
};

class Application;

// An open device. It may be called from any thread, and outlives what it makes. Running out of
// memory is a ResourceExhausted status, and losing the device an Unavailable one.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Capabilities& capabilities() const = 0;
  // `bytes` is a multiple of kAlignment.
  virtual StatusOr<std::shared_ptr<Memory>> Allocate(MemoryKind kind, int64_t bytes) = 0;
  // `kernel` is a legalised workgroup kernel without faults. Its bindings never alias.
  virtual StatusOr<std::unique_ptr<Pipeline>> CreatePipeline(const kernel::Kernel& kernel) = 0;
  virtual StatusOr<std::unique_ptr<CommandList>> CreateCommandList() = 0;
  // What a later backend could use, as BackendOptions::blob, to make the same pipelines sooner.
  virtual std::string SaveBlob() const { return ""; }
  // Null unless the device is the application's. Then each list also runs after all that was
  // submitted to the queue before it, and before all that is submitted later.
  virtual Application* application() { return nullptr; }
};

}  // namespace ferrite::gpu
