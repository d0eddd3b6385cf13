// A provider that implements the kernel language, and so has every operator. It works in host
// memory, and finishes each run during `submit`.

#include <cstdio>

#include "evaluator.h"

// The ABI leaves these three types to the provider.
struct ferrite_device {
  const ferrite_services& services;
};

struct ferrite_program {
  const ferrite_device& device;
  example::Program source;
  std::vector<example::CompiledKernel> kernels;
};

struct ferrite_context {
  const ferrite_program& program;
  ferrite_fault fault;
};

namespace example {
namespace {

ferrite_provider_error* CountDevices(uint32_t* count) {
  *count = 1;
  return nullptr;
}

ferrite_provider_error* DescribeDevice(uint32_t, ferrite_device_info* info) {
  std::snprintf(info->name, sizeof(info->name), "Example evaluator");
  std::snprintf(info->fingerprint, sizeof(info->fingerprint), "example-1");
  info->kind = FERRITE_DEVICE_SOFTWARE;
  info->kernel_language = FERRITE_KERNEL_LANGUAGE_VERSION;
  info->features = FERRITE_FEATURE_INT64 | FERRITE_FEATURE_FLOAT64 | FERRITE_FEATURE_NARROW_STORAGE;
  return nullptr;
}

ferrite_provider_error* Open(const ferrite_open_info* info, ferrite_device** device) {
  return Guard([&] { *device = new ferrite_device{*info->services}; });
}

ferrite_provider_error* Compile(ferrite_device* device, ferrite_bytes steps,
                                ferrite_program** program) {
  return Guard([&] {
    Program source = ReadProgram(steps);
    std::vector<CompiledKernel> kernels(source.kernels.begin(), source.kernels.end());
    *program = new ferrite_program{*device, std::move(source), std::move(kernels)};
  });
}

ferrite_provider_error* CreateContext(ferrite_program* program, ferrite_context** context) {
  return Guard([&] { *context = new ferrite_context{*program, kNoFault}; });
}

ferrite_provider_error* Submit(ferrite_context* context, const ferrite_submission* submission) {
  return Guard([&] {
    const ferrite_program& program = context->program;
    Run run(program.source, *submission);
    context->fault = run.Steps([&](const Launch& launch) {
      const Kernel& kernel = program.source.kernels[launch.kernel];
      Arguments arguments = {run.Evaluate(launch.grid), run.Evaluate(launch.parameters), {}};
      for (size_t k = 0; k < kernel.buffers.size(); ++k) {
        arguments.buffers.push_back({kernel.buffers[k].dtype, run.Address(launch.bindings[k])});
      }
      return RunKernel(program.kernels[launch.kernel], arguments, program.device.services);
    });
  });
}

ferrite_provider_error* Wait(ferrite_context* context, ferrite_fault* fault) {
  *fault = context->fault;
  return nullptr;
}

// The functions that are not set here are optional.
constexpr ferrite_provider kTable = [] {
  ferrite_provider table = {};
  table.struct_size = sizeof(table);
  table.abi_major = FERRITE_PROVIDER_ABI_MAJOR;
  table.abi_minor = FERRITE_PROVIDER_ABI_MINOR;
  table.name = "example";
  table.count_devices = CountDevices;
  table.describe_device = DescribeDevice;
  table.open = Open;
  table.close = [](ferrite_device* device) { delete device; };
  table.compile = Compile;
  table.release_program = [](ferrite_program* program) { delete program; };
  table.create_context = CreateContext;
  table.release_context = [](ferrite_context* context) { delete context; };
  table.submit = Submit;
  table.wait = Wait;
  return table;
}();

}  // namespace
}  // namespace example

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return ferrite::provider::Connect(host, example::kTable);
}
