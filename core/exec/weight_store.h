#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "core/plan/region.h"
#include "core/plugin/device.h"

namespace ferrite::exec {

// A weight as a device's steps bind it.
struct LoadedWeight {
  std::shared_ptr<Storage> storage;
  void* handle = nullptr;
};

// Packs and uploads each weight once, however many compilations use it. Safe to use from any
// thread.
class WeightStore {
 public:
  // `samples` are typical values of the region's symbols.
  StatusOr<LoadedWeight> Load(plugin::Device& device, const plan::Region& region,
                              const plan::Weight& weight, std::span<const int64_t> samples);

 private:
  // The device, the first element, the shape, the strides and the packing.
  using Key =
      std::tuple<const void*, const void*, std::vector<int64_t>, std::vector<int64_t>, std::string>;
  struct Entry {
    std::weak_ptr<Storage> source;  // Tells a constant from a later one at the same address.
    std::weak_ptr<Storage> loaded;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace ferrite::exec
