#pragma once

#include <cstddef>

#include "providers/d3d12/script.h"

// Follows the rules of Direct3D 12 that vkd3d forgives and Windows does not.
namespace ferrite::d3d12 {

// Finds a resource in the wrong state, a hazard that no barrier or transition covers, and a table
// without its heap or with an empty slot. The heap has room for `heap_size` views. It allows no
// implicit change of state, and shares no logic with Translate.
Status CheckScript(const Script& script, size_t heap_size);

// Follows one command list and its allocator. Each mistake that this refuses removes a real device.
class ListChecker {
 public:
  Status Reset();
  void Closed() { stage_ = Stage::kRecorded; }
  Status Execute();
  void Finished();
  bool is_running() const { return stage_ == Stage::kRunning; }

 private:
  enum class Stage : uint8_t { kReset, kRecorded, kRunning };

  Stage stage_ = Stage::kReset;
};

}  // namespace ferrite::d3d12
