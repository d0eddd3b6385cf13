// The CPU provider with an inaccessible page on each side of everything that it reads or writes, so
// that generated code which strays crashes at once. For tests only.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/tensor/dtype.h"
#include "providers/cpu/guarded/guarded_block.h"
#include "providers/cpu/guarded/guarded_step.h"
#include "providers/cpu/guarded/planted_fault.h"
#include "providers/sdk/errors.h"
#include "providers/sdk/program.h"

// The entry point of ../plugin.cc, as CMakeLists.txt renames it.
extern "C" const ferrite_provider* ferrite_cpu_entry(const ferrite_host* host);

namespace ferrite::cpu::guarded {
namespace {

const ferrite_provider& Cpu() {
  static const ferrite_provider* const table = ferrite_cpu_entry(sdk::connected_host);
  return *table;
}

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct SplitProgram {
  std::vector<GuardedStep> steps;
  std::vector<Owned<ferrite_program>> compiled;
};

struct SplitContext {
  const SplitProgram& program;
  std::vector<Owned<ferrite_context>> contexts;
  std::vector<uint64_t> nanoseconds;
  ferrite_fault fault = sdk::kNoFault;
};

// Carries an error of the CPU provider, which only the host can read, past code that uses Status.
class Relay {
 public:
  Status operator()(ferrite_provider_error* error) {
    if (error == nullptr) return OkStatus();
    error_ = error;
    return Internal("the CPU provider failed");
  }

  template <typename Body>
  static ferrite_provider_error* Guard(const Body& body) {
    Relay relay;
    ferrite_provider_error* own = sdk::Guard([&] {
      const Status status = body(relay);
      return relay.error_ ? OkStatus() : status;
    });
    return own ? own : relay.error_;
  }

 private:
  ferrite_provider_error* error_ = nullptr;
};

// The bytes that an operand covers before its first element, and in all.
std::pair<int64_t, int64_t> Extent(const abi::Operand& operand) {
  const auto element = static_cast<int64_t>(ByteSize(static_cast<DType>(operand.dtype())));
  int64_t before = 0;
  int64_t all = element;
  for (flatbuffers::uoffset_t axis = 0; axis < operand.shape()->size(); ++axis) {
    const int64_t last = operand.shape()->Get(axis)->value() - 1;
    if (last < 0) return {0, 0};
    const int64_t reach = last * operand.strides()->Get(axis)->value() * element;
    before -= std::min<int64_t>(reach, 0);
    all += std::abs(reach);
  }
  return {before, all};
}

ferrite_provider_error* Claim(ferrite_device* device, ferrite_bytes bytes, ferrite_claim* claim) {
  ferrite_provider_error* error = Cpu().claim(device, bytes, claim);
  if (!IsPlanted("vast-packing")) return error;
  const size_t count = flatbuffers::GetRoot<abi::Node>(bytes.data)->inputs()->size();
  for (ferrite_layout_request& input : std::span(claim->inputs, count)) {
    if (input.packed_bytes != 0) input.packed_bytes = uint64_t{1} << 40;
  }
  return error;
}

ferrite_provider_error* Pack(ferrite_device* device, ferrite_bytes bytes, int32_t input,
                             const void* source, void* packed) {
  return Relay::Guard([&](Relay& relay) -> Status {
    const abi::Node& node = *flatbuffers::GetRoot<abi::Node>(bytes.data);
    std::vector<ferrite_layout_request> inputs(node.inputs()->size());
    std::vector<ferrite_layout_request> outputs(node.outputs()->size());
    ferrite_claim claim{
        .struct_size = sizeof(claim), .inputs = inputs.data(), .outputs = outputs.data()};
    FERRITE_TRY(relay(Cpu().claim(device, bytes, &claim)));
    const size_t packed_bytes = inputs[input].packed_bytes;
    const auto [before, source_bytes] = Extent(*node.inputs()->Get(input));
    for (const Side side : kSides) {
      current_side = side;
      const auto from = GuardedBlock(source_bytes);
      const auto to = GuardedBlock(packed_bytes - (IsPlanted("short-packing") ? 4 : 0));
      std::copy_n(static_cast<const std::byte*>(source) - before, source_bytes, from.get());
      FERRITE_TRY(relay(Cpu().pack(device, bytes, input, from.get() + before, to.get())));
      std::copy_n(to.get(), packed_bytes, static_cast<std::byte*>(packed));
    }
    return OkStatus();
  });
}

ferrite_provider_error* Compile(ferrite_device* device, ferrite_bytes steps,
                                ferrite_program** result) {
  return Relay::Guard([&](Relay& relay) -> Status {
    auto program = std::make_unique<SplitProgram>();
    for (size_t index = 0; index < abi::GetProgram(steps.data)->steps()->size(); ++index) {
      const GuardedStep& step = program->steps.emplace_back(steps, index);
      ferrite_program* compiled = nullptr;
      FERRITE_TRY(relay(Cpu().compile(device, step.program(), &compiled)));
      program->compiled.emplace_back(compiled, Cpu().release_program);
    }
    *result = reinterpret_cast<ferrite_program*>(program.release());
    return OkStatus();
  });
}

ferrite_provider_error* CreateContext(ferrite_program* program, ferrite_context** result) {
  return Relay::Guard([&](Relay& relay) -> Status {
    auto split =
        std::make_unique<SplitContext>(SplitContext{*reinterpret_cast<SplitProgram*>(program)});
    for (const Owned<ferrite_program>& compiled : split->program.compiled) {
      ferrite_context* context = nullptr;
      FERRITE_TRY(relay(Cpu().create_context(compiled.get(), &context)));
      split->contexts.emplace_back(context, Cpu().release_context);
    }
    split->nanoseconds.resize(split->contexts.size());
    *result = reinterpret_cast<ferrite_context*>(split.release());
    return OkStatus();
  });
}

ferrite_provider_error* Submit(ferrite_context* context, const ferrite_submission* submission) {
  SplitContext& split = *reinterpret_cast<SplitContext*>(context);
  return Relay::Guard([&](Relay& relay) {
    return sdk::RunSteps(*submission, split.nanoseconds, split.fault, [&](size_t index) {
      return split.program.steps[index].Run(*submission, [&](void* const* buffers) -> Status {
        ferrite_submission moved = *submission;
        moved.buffers = buffers;
        FERRITE_TRY(relay(Cpu().submit(split.contexts[index].get(), &moved)));
        ferrite_fault fault;
        FERRITE_TRY(relay(Cpu().wait(split.contexts[index].get(), &fault)));
        if (fault.step >= 0) split.fault = fault;
        return OkStatus();
      });
    });
  });
}

ferrite_provider Table() {
  ferrite_provider table = Cpu();
  table.name = "guarded";
  table.claim = Claim;
  table.pack = Pack;
  table.compile = Compile;
  table.release_program = [](ferrite_program* program) {
    delete reinterpret_cast<SplitProgram*>(program);
  };
  table.create_context = CreateContext;
  table.release_context = [](ferrite_context* context) {
    delete reinterpret_cast<SplitContext*>(context);
  };
  table.submit = Submit;
  table.wait = [](ferrite_context* context, ferrite_fault* fault) -> ferrite_provider_error* {
    *fault = reinterpret_cast<SplitContext*>(context)->fault;
    return nullptr;
  };
  table.timings = nullptr;
  return table;
}

}  // namespace
}  // namespace ferrite::cpu::guarded

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  if (!ferrite::sdk::Connect(host)) return nullptr;
  static const ferrite_provider table = ferrite::cpu::guarded::Table();
  return &table;
}
