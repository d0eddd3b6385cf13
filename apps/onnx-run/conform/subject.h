#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "api/abi/steps_generated.h"
#include "apps/onnx-run/conform/conform.h"
#include "core/kernel/kernel.h"
#include "core/plugin/device.h"

// The provider under test, and the means to hand it bare programs.
namespace ferrite::conform {

struct Subject {
  static StatusOr<Subject> Load(const Request& request);

  // The device is lent several threads, and the request's options.
  StatusOr<std::shared_ptr<plugin::Device>> Open(plugin::Bytes blob = {}) const;

  const Request* request;
  std::string path;
  uint32_t device_index = 0;
  ferrite_provider table = {};
};

inline abi::Size Fixed(int64_t value) { return {value, -1}; }

struct StepSpec {
  int kernel = 0;
  std::vector<abi::Size> grid;
  std::vector<abi::Size> parameters;
  std::vector<abi::Binding> bindings;
  std::optional<abi::Size> repeats;  // Counted in the last slot.
};

struct ProgramSpec {
  std::vector<kernel::Kernel> kernels;
  std::vector<StepSpec> steps;
  int size_count = 0;
  int buffer_count = 0;
  int language = FERRITE_KERNEL_LANGUAGE_VERSION;

  std::vector<uint8_t> Write() const;
};

using Buffers = std::vector<std::vector<char>>;

// Copies `buffers` to the device, runs once, and copies them back.
StatusOr<ferrite_fault> RunOnce(plugin::Device& device, plugin::Context& context,
                                const std::vector<int64_t>& sizes, Buffers& buffers,
                                bool cancelled = false);

}  // namespace ferrite::conform
