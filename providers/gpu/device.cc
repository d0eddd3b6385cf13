#include "providers/gpu/device.h"

#include <exception>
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

// No exception may leave a task, and making a status of one could throw another.
struct Loop {
  static void Run(void* closure, int64_t index, int32_t) {
    Loop& loop = *static_cast<Loop*>(closure);
    try {
      loop.results[index] = loop.task(index);
    } catch (...) {
      loop.exceptions[index] = std::current_exception();
    }
  }

  const std::function<Status(size_t)>& task;
  std::vector<Status> results;
  std::vector<std::exception_ptr> exceptions;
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
  Loop loop{task, std::vector<Status>(count), std::vector<std::exception_ptr>(count)};
  if (services != nullptr && count > 1) {
    services->parallel_for(services->self, static_cast<int64_t>(count), Loop::Run, &loop);
  } else {
    for (size_t index = 0; index < count; ++index) Loop::Run(&loop, static_cast<int64_t>(index), 0);
  }
  for (size_t index = 0; index < count; ++index) {
    if (loop.exceptions[index]) std::rethrow_exception(loop.exceptions[index]);
    FERRITE_TRY(loop.results[index]);
  }
  return OkStatus();
}

}  // namespace ferrite::gpu
