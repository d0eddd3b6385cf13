#pragma once

#include <optional>
#include <span>
#include <vector>

#include "providers/gpu/binder.h"
#include "providers/gpu/footprint.h"

namespace ferrite::gpu {

// Fits the ranges of one dispatch after another into a device's bindings, at one run's sizes.
class Fitter {
 public:
  Fitter(const Capabilities& device, std::span<const int64_t> sizes)
      : device_(device), sizes_(sizes.begin(), sizes.end()) {}

  // `counter_slot` is negative unless the dispatch repeats. `loads_quads` is by range.
  Status Fit(const Dispatch& dispatch, int counter_slot, const std::vector<bool>& loads_quads);

  // The rest describes the last dispatch.
  const std::vector<BufferForm>& forms() const { return forms_; }
  // If the whole ranges need too many bindings, the grid runs in boxes of this size, and each box
  // binds only the windows that it touches.
  const std::optional<Groups>& box() const { return box_; }
  // The room for the ranges that `forms` gather, or nothing if those forms will not do.
  std::optional<int64_t> GatheredBytes(std::span<const BufferForm> forms) const;

 private:
  // The most that a range needs in any launch.
  struct Need {
    int64_t pieces = 1;
    int64_t gathered_bytes = 0;
    bool misaligned = false;
  };

  void FindNeeds(const std::optional<Groups>& box);
  bool ChooseForms();
  bool HalveBox();

  const Capabilities& device_;
  std::vector<int64_t> sizes_;
  const Dispatch* dispatch_ = nullptr;
  int counter_slot_ = -1;
  const std::vector<bool>* loads_quads_ = nullptr;
  std::optional<Groups> box_;
  std::vector<Extent> extents_;
  std::vector<Need> needs_;
  std::vector<BufferForm> forms_;
};

}  // namespace ferrite::gpu
