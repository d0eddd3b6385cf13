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
  // Its copies may take `budget`, and kGrowth times the size of the constants that they come from.
  explicit WeightStore(size_t budget) : budget_(budget) {}

  StatusOr<LoadedWeight> Load(plugin::Device& device, const plan::Weight& weight);

 private:
  // The device, the storage, the elements in it, and the packing.
  using Key = std::tuple<const void*, const Storage*, TensorView, std::string>;
  struct Entry {
    std::weak_ptr<Storage> source;  // Tells a constant from a later one at the same address.
    std::weak_ptr<Storage> loaded;
    size_t source_bytes = 0;
  };

  static constexpr double kGrowth = 8;

  // Fails unless there is room for one more copy.
  Status Reserve(size_t bytes, const Storage& source);

  const size_t budget_;
  double room_ = 0;  // At least this many bytes are left.
  std::map<Key, Entry> entries_;
  size_t sweep_at_ = 0;
  WeightSlabs slabs_;
};

}  // namespace ferrite::exec
