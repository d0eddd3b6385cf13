#include "providers/gpu/tests/interpreted_backend.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernel/interpreter.h"
#include "core/kernel/legalise/rewriter.h"

namespace ferrite::gpu {
namespace {

class HostMemory final : public Memory {
 public:
  HostMemory(InterpretedDevice& device, MemoryKind kind, int64_t bytes)
      : device_(device), kind_(kind), bytes_(bytes, std::byte{0xFF}) {
    device_.used_bytes += bytes;
  }
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory() override { device_.used_bytes -= size(); }

  static std::byte* At(const Slice& slice) {
    return static_cast<HostMemory*>(slice.memory)->bytes_.data() + slice.offset;
  }

  int64_t size() const override { return std::ssize(bytes_); }
  std::byte* mapped() const override {
    return kind_ == MemoryKind::kUpload || kind_ == MemoryKind::kReadback ? bytes_.data() : nullptr;
  }
  Status Flush(int64_t, int64_t) override { return OkStatus(); }
  Status Invalidate(int64_t, int64_t) override { return OkStatus(); }

 private:
  InterpretedDevice& device_;
  MemoryKind kind_;
  mutable std::vector<std::byte> bytes_;
};

struct KernelPipeline final : Pipeline {
  explicit KernelPipeline(const kernel::Kernel& source) : Pipeline(source), kernel(source) {}
  kernel::Kernel kernel;
};

kernel::Kernel NarrowDoubles(const kernel::Kernel& source) {
  using kernel::Type;
  kernel::legalise::Rewriter out(source);
  return out.Run([&](const kernel::Instruction& in, kernel::ValueIndex) {
    if (in.op != kernel::Op::kStore || out.Operand(in, 1).type() != Type::kF64) return out.Copy(in);
    const auto bits = Bitcast(out.Operand(in, 1), Type::kU64) >> 29 << 29;
    return out.Emit(in.op, in.type, {out.Operand(in, 0), Bitcast(bits, Type::kF64)}, in.immediate);
  });
}

kernel::Kernel CutLoops(const kernel::Kernel& source, int64_t most_rounds) {
  kernel::legalise::Rewriter out(source);
  return out.Run([&](const kernel::Instruction& in, kernel::ValueIndex) {
    if (in.op != kernel::Op::kLoop) return out.Copy(in);
    return out.Emit(in.op, in.type, {Min(out.Operand(in, 0), most_rounds)}, in.immediate);
  });
}

// A kernel gets a copy of each binding, followed by NaNs, so that it cannot reach past one.
void RunLaunch(const Launch& launch, const Commands& commands) {
  const kernel::Kernel& kernel = static_cast<const KernelPipeline*>(launch.pipeline)->kernel;
  std::vector<int32_t> words(kernel.parameter_count);
  std::memcpy(words.data(), HostMemory::At(commands.parameters) + launch.parameter_offset,
              words.size() * sizeof(int32_t));
  const std::vector<int64_t> parameters(words.begin(), words.end());
  const std::span<const Slice> bindings = commands.BindingsOf(launch);
  std::vector<std::vector<std::byte>> copies;
  std::vector<void*> addresses;
  for (const Slice& binding : bindings) {
    copies.emplace_back(binding.bytes + (1 << 16), std::byte{0xFF});
    addresses.push_back(std::memcpy(copies.back().data(), HostMemory::At(binding), binding.bytes));
  }
  kernel::Interpret(kernel,
                    {std::span(launch.groups).last(kernel.grid_rank), parameters, addresses});
  for (size_t k = 0; k < bindings.size(); ++k) {
    if (!kernel.buffers[k].written) continue;
    std::memcpy(HostMemory::At(bindings[k]), addresses[k], bindings[k].bytes);
  }
}

class List final : public CommandList {
 public:
  explicit List(InterpretedDevice& device) : device_(device) {}

  Status Record(const Commands& commands) override {
    commands_ = commands;
    return device_.on_record ? device_.on_record(commands) : OkStatus();
  }

  Status Submit() override {
    if (std::exchange(running_, true)) return Internal("a running list was submitted again");
    ++device_.running_lists;
    for (const Command& command : commands_.list) {
      if (const auto* launch = std::get_if<Launch>(&command)) RunLaunch(*launch, commands_);
      if (const auto* copy = std::get_if<Copy>(&command)) {
        std::memcpy(HostMemory::At(copy->to), HostMemory::At(copy->from), copy->to.bytes);
      }
      if (const auto* clear = std::get_if<Clear>(&command)) {
        std::memset(HostMemory::At(clear->words), 0, clear->words.bytes);
      }
    }
    return OkStatus();
  }

  Status Wait() override {
    if (std::exchange(running_, false)) --device_.running_lists;
    return OkStatus();
  }

  // A group takes one nanosecond.
  StatusOr<std::vector<uint64_t>> Intervals() override {
    std::vector<uint64_t> intervals;
    for (const Command& command : commands_.list) {
      if (std::holds_alternative<Timestamp>(command)) intervals.push_back(0);
      if (const auto* launch = std::get_if<Launch>(&command)) {
        intervals.back() += launch->groups[0] * launch->groups[1] * launch->groups[2];
      }
    }
    intervals.pop_back();
    return intervals;
  }

 private:
  InterpretedDevice& device_;
  Commands commands_;
  bool running_ = false;
};

class InterpretedBackend final : public Backend {
 public:
  explicit InterpretedBackend(InterpretedDevice& device) : device_(device) {}

  const Capabilities& capabilities() const override { return device_.capabilities; }
  StatusOr<std::shared_ptr<Memory>> Allocate(MemoryKind kind, int64_t bytes) override {
    if (device_.used_bytes + bytes > device_.memory_bytes) return Exhausted("out of device memory");
    return std::make_shared<HostMemory>(device_, kind, bytes);
  }
  StatusOr<std::unique_ptr<Pipeline>> CreatePipeline(const kernel::Kernel& kernel) override {
    if (device_.most_rounds > 0)
      return std::make_unique<KernelPipeline>(CutLoops(kernel, device_.most_rounds));
    return std::make_unique<KernelPipeline>(device_.narrows_doubles ? NarrowDoubles(kernel)
                                                                    : kernel);
  }
  StatusOr<std::unique_ptr<CommandList>> CreateCommandList() override {
    return std::make_unique<List>(device_);
  }

 private:
  InterpretedDevice& device_;
};

}  // namespace

std::unique_ptr<Backend> OpenInterpreted(InterpretedDevice& device) {
  return std::make_unique<InterpretedBackend>(device);
}

}  // namespace ferrite::gpu
