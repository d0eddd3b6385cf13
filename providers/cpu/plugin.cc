// The CPU provider's side of the ABI. It works in host memory, on the session's threads.

#include <algorithm>
#include <cstdio>
#include <memory>

#include "api/abi/ferrite_provider.h"
#include "providers/cpu/context.h"
#include "providers/cpu/jit/code_memory.h"
#include "providers/cpu/processor.h"
#include "providers/cpu/program.h"
#include "providers/sdk/errors.h"

struct ferrite_device {
  ferrite::cpu::Jit jit;
  ferrite::cpu::Threads threads;
};

struct ferrite_program {
  const ferrite_device& device;
  std::unique_ptr<ferrite::cpu::Program> program;
};

struct ferrite_context {
  ferrite::cpu::Context context;
};

namespace ferrite::cpu {
namespace {

const abi::Node& AsNode(ferrite_bytes node) { return *flatbuffers::GetRoot<abi::Node>(node.data); }

ferrite_provider_error* CountDevices(uint32_t* count) {
  *count = 1;
  return sdk::Guard([] {
    FERRITE_TRY(ChooseIsa(nullptr).status());
    return CheckCodeIsAllowed();
  });
}

ferrite_provider_error* DescribeDevice(uint32_t, ferrite_device_info* info) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const Isa isa, ChooseIsa(nullptr));
    std::snprintf(info->name, sizeof(info->name), "%s (%s)", ProcessorName().c_str(), isa.name);
    std::snprintf(info->fingerprint, sizeof(info->fingerprint), "cpu-2-%s", isa.name);
    info->kind = FERRITE_DEVICE_CPU;
    info->kernel_language = FERRITE_KERNEL_LANGUAGE_VERSION;
    info->features =
        FERRITE_FEATURE_INT64 | FERRITE_FEATURE_FLOAT64 | FERRITE_FEATURE_NARROW_STORAGE;
    return OkStatus();
  });
}

ferrite_provider_error* Open(const ferrite_open_info* info, ferrite_device** device) {
  return sdk::Guard([&]() -> Status {
    const ferrite_services& services = *info->services;
    FERRITE_ASSIGN(const Isa isa, ChooseIsa(services.option(services.self, "max_isa")));
    *device = new ferrite_device{Jit(isa), Threads(services)};
    return OkStatus();
  });
}

ferrite_provider_error* Claim(ferrite_device* device, ferrite_bytes node, ferrite_claim* claim) {
  return sdk::Guard([&] { return ClaimNative(device->jit.isa(), AsNode(node), *claim); });
}

ferrite_provider_error* Pack(ferrite_device* device, ferrite_bytes node, int32_t input,
                             const void* source, void* packed) {
  return sdk::Guard([&] {
    return PackNative(device->jit.isa(), device->threads, AsNode(node), input, source, packed);
  });
}

ferrite_provider_error* Compile(ferrite_device* device, ferrite_bytes steps,
                                ferrite_program** result) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(std::unique_ptr<Program> program, Program::Compile(device->jit, steps));
    *result = new ferrite_program{*device, std::move(program)};
    return OkStatus();
  });
}

ferrite_provider_error* CreateContext(ferrite_program* program, ferrite_context** context) {
  return sdk::Guard([&] {
    *context = new ferrite_context{Context(*program->program, program->device.threads)};
    return OkStatus();
  });
}

ferrite_provider_error* Submit(ferrite_context* context, const ferrite_submission* submission) {
  return sdk::Guard([&] { return context->context.Run(*submission); });
}

ferrite_provider_error* Wait(ferrite_context* context, ferrite_fault* fault) {
  *fault = context->context.fault();
  return nullptr;
}

void Timings(ferrite_context* context, uint64_t* nanoseconds, size_t step_count) {
  const std::span<const uint64_t> recorded = context->context.nanoseconds();
  std::copy_n(recorded.begin(), std::min(step_count, recorded.size()), nanoseconds);
}

constexpr ferrite_provider kProvider = {
    .struct_size = sizeof(ferrite_provider),
    .abi_major = FERRITE_PROVIDER_ABI_MAJOR,
    .abi_minor = FERRITE_PROVIDER_ABI_MINOR,
    .name = "cpu",
    .count_devices = CountDevices,
    .describe_device = DescribeDevice,
    .open = Open,
    .close = [](ferrite_device* device) { delete device; },
    .claim = Claim,
    .pack = Pack,
    .compile = Compile,
    .release_program = [](ferrite_program* program) { delete program; },
    .create_context = CreateContext,
    .release_context = [](ferrite_context* context) { delete context; },
    .submit = Submit,
    .wait = Wait,
    .timings = Timings,
    .compiled_count = [](ferrite_device* device) { return device->jit.compiled_count(); },
};

}  // namespace
}  // namespace ferrite::cpu

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return ferrite::sdk::Connect(host) ? &ferrite::cpu::kProvider : nullptr;
}
