#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "api/abi/ferrite_provider.h"
#include "providers/gpu/allocator.h"
#include "providers/gpu/counters.h"
#include "providers/gpu/interop.h"
#include "providers/gpu/pipelines.h"
#include "providers/gpu/transfers.h"
#include "providers/gpu/tuner.h"

namespace ferrite::gpu {

struct DeviceOptions {
  // Whether recordings go through the command checker.
  bool check = false;
  // The most Dispatch::work_per_group in one submission, or 0 for what suits the device.
  int64_t submission_work = 0;
  // If positive, lowers the limit on a binding to this, and that on an allocation to four times it.
  int64_t binding_bytes = 0;
  // Lends threads. Without it, everything is compiled on the calling thread.
  const ferrite_services* services = nullptr;
};

// What the programs and contexts of one session share. Thread-safe.
struct Device {
  Device(std::unique_ptr<Backend> opened, const DeviceOptions& options);

  const Capabilities& capabilities() const { return backend->capabilities(); }
  // Runs every task, and returns or throws the failure of the first that failed.
  Status ParallelFor(size_t count, const std::function<Status(size_t)>& task) const;

  const ferrite_services* const services;
  const int64_t submission_work;
  Counters counters;
  const std::unique_ptr<Backend> backend;
  Allocator tensors;
  Allocator parameters;
  Allocator readbacks;
  VariantCache variants;
  Transfers transfers;
  Interop interop;
  std::optional<Tuner> tuner;  // Present if the session asks for tuning by timing.
};

}  // namespace ferrite::gpu
