#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "core/exec/weight_slabs.h"
#include "core/plan/region.h"
#include "core/plugin/device.h"

namespace ferrite::exec {

// A weight as a device's steps bind it.
struct LoadedWeight {
  std::shared_ptr<Storage> storage;
  void* handle = nullptr;
};

// Packs and uploads each weight once, however many compilations use it. Its user holds
// Resources::compile_mutex.
class WeightStore {
 public:
  StatusOr<LoadedWeight> Load(plugin::Device& device, const plan::Weight& weight);

 private:
  // The device, the storage, the elements in it, and the packing.
  using Key = std::tuple<const void*, const Storage*, TensorView, std::string>;
  struct Entry {
    std::weak_ptr<Storage> source;  // Tells a constant from a later one at the same address.
    std::weak_ptr<Storage> loaded;
  };

  std::map<Key, Entry> entries_;
  size_t sweep_at_ = 0;
  WeightSlabs slabs_;
};

}  // namespace ferrite::exec
