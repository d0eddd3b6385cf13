#include "providers/gpu/provider.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "api/abi/steps_generated.h"
#include "providers/gpu/compile.h"
#include "providers/gpu/context.h"
#include "providers/sdk/errors.h"

struct ferrite_device {
  ferrite::gpu::Device device;
  std::string blob;
};

struct ferrite_program {
  std::unique_ptr<ferrite::gpu::Program> program;
};

struct ferrite_context {
  ferrite::gpu::Context context;
};

namespace ferrite::gpu {
namespace {

// A kernel with more operands than this is no faster for being one.
constexpr int kMostFusedBindings = 24;
// For a fault record, and the operands of a native node beside those of its epilogue.
constexpr int kSpareBindings = 4;
constexpr int kFewestFusedBindings = 3;

const abi::Node& AsNode(ferrite_bytes node) { return *flatbuffers::GetRoot<abi::Node>(node.data); }

const Buffer& BufferIn(void* handle) { return *static_cast<const Buffer*>(handle); }

ferrite_provider_error* Claim(ferrite_device* device, ferrite_bytes node, ferrite_claim* claim) {
  return sdk::Guard([&] {
    ClaimNative(device->device.capabilities(), AsNode(node), *claim);
    return OkStatus();
  });
}

ferrite_provider_error* Pack(ferrite_device* device, ferrite_bytes node, int32_t input,
                             const void* source, void* packed) {
  return sdk::Guard([&] {
    return PackNative(device->device.capabilities(), AsNode(node), input, source, packed);
  });
}

ferrite_provider_error* CompileSteps(ferrite_device* device, ferrite_bytes steps,
                                     ferrite_program** result) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(std::unique_ptr<Program> program, Compile(device->device, steps));
    *result = new ferrite_program{std::move(program)};
    return OkStatus();
  });
}

ferrite_provider_error* SaveBlob(ferrite_device* device, ferrite_bytes* blob) {
  return sdk::Guard([&] {
    device->blob = device->device.backend->SaveBlob();
    *blob = {device->blob.data(), device->blob.size()};
    return OkStatus();
  });
}

ferrite_provider_error* Allocate(ferrite_device* device, size_t size, void** handle) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(std::unique_ptr<Buffer> buffer, device->device.tensors.Allocate(size));
    *handle = buffer.release();
    return OkStatus();
  });
}

ferrite_provider_error* Upload(ferrite_device* device, void* handle, size_t offset,
                               const void* source, size_t size) {
  return sdk::Guard([&] {
    const Buffer& buffer = BufferIn(handle);
    return buffer.is_imported() ? device->device.interop.Upload(buffer, offset, source, size)
                                : device->device.transfers.Upload(buffer, offset, source, size);
  });
}

ferrite_provider_error* Download(ferrite_device* device, void* handle, size_t offset,
                                 void* destination, size_t size) {
  return sdk::Guard([&] {
    const Buffer& buffer = BufferIn(handle);
    return buffer.is_imported()
               ? device->device.interop.Download(buffer, offset, destination, size)
               : device->device.transfers.Download(buffer, offset, destination, size);
  });
}

ferrite_provider_error* ImportBuffer(ferrite_device* device, const void* description, size_t size,
                                     void** handle) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(std::unique_ptr<Buffer> buffer,
                   device->device.interop.Import(description, size));
    *handle = buffer.release();
    return OkStatus();
  });
}

int32_t BuffersOverlap(ferrite_device*, void* first, void* second) {
  return BufferIn(first).slice().Overlaps(BufferIn(second).slice()) ? 1 : 0;
}

ferrite_provider_error* CopyBuffer(ferrite_device* device, void* from, void* to, size_t size) {
  return sdk::Guard(
      [&] { return device->device.interop.Copy(BufferIn(from), BufferIn(to), size); });
}

ferrite_provider_error* BeginRun(ferrite_device* device, const void* sync,
                                 int32_t (*cancelled)(void*), void* closure) {
  return sdk::Guard([&] {
    return device->device.interop.BeginRun(sync, [&] { return cancelled(closure) != 0; });
  });
}

ferrite_provider_error* EndRun(ferrite_device* device, const void* sync) {
  return sdk::Guard([&] { return device->device.interop.EndRun(sync); });
}

ferrite_provider_error* CreateContext(ferrite_program* program, ferrite_context** context) {
  return sdk::Guard([&] {
    *context = new ferrite_context{Context(*program->program)};
    return OkStatus();
  });
}

ferrite_provider_error* Submit(ferrite_context* context, const ferrite_submission* submission) {
  return sdk::Guard([&] { return context->context.Submit(*submission); });
}

ferrite_provider_error* Wait(ferrite_context* context, ferrite_fault* fault) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(*fault, context->context.Wait());
    return OkStatus();
  });
}

void Timings(ferrite_context* context, uint64_t* nanoseconds, size_t step_count) {
  const std::vector<uint64_t>& recorded = context->context.nanoseconds();
  std::copy_n(recorded.begin(), std::min(step_count, recorded.size()), nanoseconds);
}

void ReadCounters(ferrite_device* device, ferrite_device_counters* result) {
  const Counters& counters = device->device.counters;
  const ferrite_device_counters now = {.struct_size = result->struct_size,
                                       .allocations = counters.allocations,
                                       .recordings = counters.recordings,
                                       .submissions = counters.submissions,
                                       .waits = counters.waits};
  std::memcpy(result, &now, std::min(sizeof(now), now.struct_size));
}

std::string_view Option(const ferrite_services& services, const char* key, const char* fallback) {
  const char* value = services.option(services.self, key);
  return value != nullptr ? value : fallback;
}

int64_t LoweredBindingBytes() {
  const char* value = std::getenv("FERRITE_GPU_BINDING_KIB");
  return value != nullptr ? std::strtoll(value, nullptr, 10) * 1024 : 0;
}

std::optional<DeviceClass> ClassNamed(std::string_view name) {
  if (name == "software") return DeviceClass::kSoftware;
  if (name == "integrated") return DeviceClass::kIntegrated;
  if (name == "discrete") return DeviceClass::kDiscrete;
  return std::nullopt;
}

}  // namespace

BackendOptions ReadOptions(const ferrite_open_info& info) {
  const ferrite_services& services = *info.services;
  using Matrices = BackendOptions::Matrices;
  const std::string_view matrices = Option(services, "cooperative_matrix", "auto");
  const char* cache = services.option(services.self, "shader_cache");
  return BackendOptions{
      .minimal = Option(services, "mask_features", "none") == "all",
      .matrices = matrices == "on"    ? Matrices::kWhereOffered
                  : matrices == "off" ? Matrices::kNever
                                      : Matrices::kWhereNative,
      .device_class = ClassNamed(Option(services, "device_class", "auto")),
      .optimise_shaders = Option(services, "optimise_shaders", "1") == "1",
      .shader_cache = cache != nullptr ? std::optional<std::string>(cache) : std::nullopt,
      .blob = {static_cast<const char*>(info.blob.data), info.blob.size}};
}

bool IsSwitchedOn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

void Describe(const Capabilities& device, ferrite_device_info& info) {
  info.kind =
      device.device_class == DeviceClass::kSoftware ? FERRITE_DEVICE_SOFTWARE : FERRITE_DEVICE_GPU;
  info.kernel_language = FERRITE_KERNEL_LANGUAGE_VERSION;
  // The provider legalises kernels itself.
  info.features = FERRITE_FEATURE_INT64 | FERRITE_FEATURE_FLOAT64 | FERRITE_FEATURE_NARROW_STORAGE;
  info.max_bindings =
      std::clamp(device.max_bindings - kSpareBindings, kFewestFusedBindings, kMostFusedBindings);
  info.max_buffer_bytes = MaxBufferBytes(device);
}

ferrite_device* NewDevice(std::unique_ptr<Backend> backend, const ferrite_services& services,
                          const char* fingerprint) {
  const DeviceOptions options = {.check = IsSwitchedOn("FERRITE_GPU_CHECK"),
                                 .binding_bytes = LoweredBindingBytes(),
                                 .services = &services};
  std::unique_ptr<ferrite_device> opened(new ferrite_device{Device(std::move(backend), options)});
  if (const std::string_view path = Option(services, "tuning_file", ""); !path.empty())
    opened->device.tuner.emplace(std::string(path), fingerprint);
  return opened.release();
}

ferrite_provider CompleteTable(ferrite_provider table) {
  table.struct_size = sizeof(table);
  table.abi_major = FERRITE_PROVIDER_ABI_MAJOR;
  table.abi_minor = FERRITE_PROVIDER_ABI_MINOR;
  table.close = [](ferrite_device* device) { delete device; };
  table.claim = Claim;
  table.pack = Pack;
  table.compile = CompileSteps;
  table.save_blob = SaveBlob;
  table.release_program = [](ferrite_program* program) { delete program; };
  table.allocate = Allocate;
  table.release_buffer = [](ferrite_device*, void* buffer) { delete static_cast<Buffer*>(buffer); };
  table.upload = Upload;
  table.download = Download;
  table.create_context = CreateContext;
  table.release_context = [](ferrite_context* context) { delete context; };
  table.submit = Submit;
  table.wait = Wait;
  table.timings = Timings;
  table.compiled_count = [](ferrite_device* device) {
    return device->device.counters.pipelines.load();
  };
  table.counters = ReadCounters;
  table.import_buffer = ImportBuffer;
  table.buffers_overlap = BuffersOverlap;
  table.copy_buffer = CopyBuffer;
  table.begin_run = BeginRun;
  table.end_run = EndRun;
  return table;
}

}  // namespace ferrite::gpu
