#include "providers/gpu/device.h"

#include <exception>
#include <new>
#include <vector>

#include "providers/gpu/observed_backend.h"

namespace ferrite::gpu {
namespace {

// Meant to take a slow member of the class a tenth of the two seconds that a watchdog allows.
int64_t SubmissionWork(DeviceClass device_class) {
  switch (device_class) {
    case DeviceClass::kSoftware:
      return int64_t{1} << 31;
    case DeviceClass::kIntegrated:
      return int64_t{1} << 33;
    case DeviceClass::kDiscrete:
      break;
  }
  return int64_t{1} << 36;
}

struct Loop {
  static void Run(void* closure, int64_t index, int32_t) {
    Loop& loop = *static_cast<Loop*>(closure);
    try {
      loop.results[index] = loop.task(index);
    } catch (const std::bad_alloc&) {
      loop.results[index] = absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& error) {
      loop.results[index] = absl::InternalError(error.what());
    }
  }

  const std::function<Status(size_t)>& task;
  std::vector<Status> results;
};

}  // namespace

Device::Device(std::unique_ptr<Backend> opened, const DeviceOptions& options)
    : services(options.services),
      submission_work(options.submission_work > 0
                          ? options.submission_work
                          : SubmissionWork(opened->capabilities().device_class)),
      backend(Observe(std::move(opened), counters, options.check, options.binding_bytes)),
      tensors(*backend, MemoryKind::kTensors),
      parameters(*backend, MemoryKind::kParameters),
      readbacks(*backend, MemoryKind::kReadback),
      transfers(*backend, readbacks),
      interop(*backend, tensors, transfers) {}

Status Device::ParallelFor(size_t count, const std::function<Status(size_t)>& task) const {
  Loop loop{task, std::vector<Status>(count)};
  if (services != nullptr && count > 1) {
    services->parallel_for(services->self, static_cast<int64_t>(count), Loop::Run, &loop);
  } else {
    for (size_t index = 0; index < count; ++index) Loop::Run(&loop, static_cast<int64_t>(index), 0);
  }
  for (const Status& result : loop.results) FERRITE_TRY(result);
  return OkStatus();
}

}  // namespace ferrite::gpu
