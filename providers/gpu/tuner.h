#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "core/base/status.h"
#include "providers/gpu/kernels/dispatch.h"

namespace ferrite::gpu {

struct Device;

// Picks among the ways to do a step by timing them, and keeps its picks in a text file, which
// several devices may share. Thread-safe.
class Tuner {
 public:
  using Compiler = std::function<StatusOr<StepDispatches>(int choice)>;

  // `device` names the hardware and its driver, and has no spaces. The file need not exist.
  Tuner(std::string path, std::string device);

  // Replaces `step`, which is choice 0, with the one that is fastest at these sizes.
  Status Tune(Device& device, const Compiler& compile, std::span<const int64_t> sizes,
              StepDispatches& step);

 private:
  Status Load();
  Status Save(const std::string& key, int choice);

  const std::string path_;
  const std::string device_;
  std::mutex mutex_;
  bool loaded_ = false;
  bool lacks_last_break_ = false;  // As an editor may leave the file.
  std::map<std::string, int> choices_;
};

}  // namespace ferrite::gpu
