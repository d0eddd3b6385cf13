// The interpreter as a provider. It keeps its own memory, as a discrete device would, so running on
// it also exercises the runtime's copies.

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/kernel/interpreter.h"
#include "core/kernel/serialise.h"
#include "providers/reference/work_counter.h"
#include "providers/sdk/errors.h"
#include "providers/sdk/program.h"
#include "providers/sdk/sizes.h"

struct ferrite_device {};

struct ferrite_program {
  ferrite::sdk::StoredProgram stored;
  std::vector<ferrite::kernel::Kernel> kernels;
  bool counts_work = false;
};

struct ferrite_context {
  const ferrite_program& program;
  std::vector<uint64_t> nanoseconds;
  std::vector<int64_t> sizes;
  ferrite_fault fault = ferrite::sdk::kNoFault;
  uint64_t work = 0;
};

namespace ferrite::reference {
namespace {

// Reads as NaN, -1 or a huge index, so that a use of memory that nothing wrote shows.
constexpr int kPoison = 0xFF;

ferrite_provider_error* CountDevices(uint32_t* count) {
  *count = 1;
  return nullptr;
}

ferrite_provider_error* DescribeDevice(uint32_t, ferrite_device_info* info) {
  std::snprintf(info->name, sizeof(info->name), "Kernel interpreter");
  std::snprintf(info->fingerprint, sizeof(info->fingerprint), "reference-1");
  info->kind = FERRITE_DEVICE_SOFTWARE;
  info->kernel_language = FERRITE_KERNEL_LANGUAGE_VERSION;
  info->features = FERRITE_FEATURE_INT64 | FERRITE_FEATURE_FLOAT64 | FERRITE_FEATURE_NARROW_STORAGE;
  return nullptr;
}

ferrite_provider_error* Open(const ferrite_open_info*, ferrite_device** device) {
  return sdk::Guard([&] {
    *device = new ferrite_device;
    return OkStatus();
  });
}

ferrite_provider_error* Compile(ferrite_device*, ferrite_bytes steps, ferrite_program** result) {
  return sdk::Guard([&]() -> Status {
    auto program = std::make_unique<ferrite_program>(ferrite_program{sdk::StoredProgram(steps)});
    FERRITE_TRY(program->stored.CheckLanguage());
    program->counts_work = std::getenv("FERRITE_COUNT_WORK") != nullptr;
    for (const abi::Kernel* stored : *program->stored->kernels()) {
      FERRITE_ASSIGN(kernel::Kernel kernel, kernel::Read(*stored));
      program->kernels.push_back(program->counts_work ? CountingWork(kernel) : std::move(kernel));
    }
    *result = program.release();
    return OkStatus();
  });
}

ferrite_provider_error* Allocate(ferrite_device*, size_t size, void** buffer) {
  return sdk::Guard([&] {
    *buffer = std::malloc(std::max<size_t>(size, 1));
    if (*buffer == nullptr) return Exhausted("cannot allocate ", size, " bytes");
    std::memset(*buffer, kPoison, size);
    return OkStatus();
  });
}

ferrite_provider_error* Upload(ferrite_device*, void* buffer, size_t offset, const void* source,
                               size_t size) {
  std::copy_n(static_cast<const char*>(source), size, static_cast<char*>(buffer) + offset);
  return nullptr;
}

ferrite_provider_error* Download(ferrite_device*, void* buffer, size_t offset, void* destination,
                                 size_t size) {
  std::copy_n(static_cast<const char*>(buffer) + offset, size, static_cast<char*>(destination));
  return nullptr;
}

ferrite_provider_error* CreateContext(ferrite_program* program, ferrite_context** context) {
  return sdk::Guard([&] {
    *context =
        new ferrite_context{*program, std::vector<uint64_t>(program->stored->steps()->size())};
    return OkStatus();
  });
}

void RunLaunch(ferrite_context& context, const abi::Launch& launch, void* const* buffers) {
  const int64_t* sizes = context.sizes.data();
  std::vector<int64_t> grid;
  std::vector<int64_t> parameters;
  std::vector<void*> addresses;
  for (const abi::Size* size : *launch.grid()) grid.push_back(sdk::Evaluate(*size, sizes));
  if (std::ranges::any_of(grid, [](int64_t extent) { return extent <= 0; })) return;
  for (const abi::Size* size : *launch.parameters()) {
    parameters.push_back(sdk::Evaluate(*size, sizes));
  }
  for (const abi::Binding* binding : *launch.bindings()) {
    addresses.push_back(sdk::Resolve(*binding, sizes, buffers));
  }
  if (context.program.counts_work) addresses.push_back(&context.work);
  const kernel::Kernel& kernel = context.program.kernels[launch.kernel()];
  if (const auto fault = kernel::Interpret(kernel, {grid, parameters, addresses})) {
    context.fault.check = static_cast<int32_t>(fault->check);
    context.fault.value = fault->value;
  }
}

Status RunStep(ferrite_context& context, const abi::Step& step,
               const ferrite_submission& submission) {
  if (const abi::Launch* launch = step.work_as_Launch()) {
    RunLaunch(context, *launch, submission.buffers);
    return OkStatus();
  }
  const abi::Repeat* repeat = step.work_as_Repeat();
  if (repeat == nullptr) return Unsupported("the reference provider runs only kernels");
  const int64_t count = sdk::Evaluate(*repeat->count(), context.sizes.data());
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    FERRITE_TRY(sdk::CheckCancelled(submission));
    context.sizes[repeat->counter_slot()] = iteration;
    for (const abi::Launch* launch : *repeat->launches()) {
      RunLaunch(context, *launch, submission.buffers);
      if (context.fault.check >= 0) return OkStatus();
    }
  }
  return OkStatus();
}

ferrite_provider_error* Submit(ferrite_context* context, const ferrite_submission* submission) {
  return sdk::Guard([&] {
    const sdk::StoredProgram& stored = context->program.stored;
    context->sizes.assign(submission->sizes, submission->sizes + stored->size_count());
    return sdk::RunSteps(*submission, context->nanoseconds, context->fault, [&](size_t step) {
      return RunStep(*context, *stored->steps()->Get(step), *submission);
    });
  });
}

ferrite_provider_error* Wait(ferrite_context* context, ferrite_fault* fault) {
  *fault = context->fault;
  if (context->program.counts_work)
    std::fprintf(stderr, "work %" PRIu64 "\n", std::exchange(context->work, 0));
  return nullptr;
}

void Timings(ferrite_context* context, uint64_t* nanoseconds, size_t step_count) {
  std::copy_n(context->nanoseconds.begin(), std::min(step_count, context->nanoseconds.size()),
              nanoseconds);
}

constexpr ferrite_provider kProvider = {
    .struct_size = sizeof(ferrite_provider),
    .abi_major = FERRITE_PROVIDER_ABI_MAJOR,
    .abi_minor = FERRITE_PROVIDER_ABI_MINOR,
    .name = "reference",
    .count_devices = CountDevices,
    .describe_device = DescribeDevice,
    .open = Open,
    .close = [](ferrite_device* device) { delete device; },
    .compile = Compile,
    .release_program = [](ferrite_program* program) { delete program; },
    .allocate = Allocate,
    .release_buffer = [](ferrite_device*, void* buffer) { std::free(buffer); },
    .upload = Upload,
    .download = Download,
    .create_context = CreateContext,
    .release_context = [](ferrite_context* context) { delete context; },
    .submit = Submit,
    .wait = Wait,
    .timings = Timings,
};

}  // namespace
}  // namespace ferrite::reference

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return ferrite::sdk::Connect(host) ? &ferrite::reference::kProvider : nullptr;
}
