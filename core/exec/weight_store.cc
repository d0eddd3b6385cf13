#include "core/exec/weight_store.h"

#include "core/base/hash.h"

namespace ferrite::exec {
namespace {

StatusOr<std::shared_ptr<Storage>> Upload(plugin::Device& device, const void* data, size_t bytes) {
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, device.Allocate(bytes));
  FERRITE_TRY(device.Upload(*storage, 0, data, bytes));
  return storage;
}

StatusOr<std::shared_ptr<Storage>> Pack(plugin::Device& device, const plan::Weight& weight,
                                        WeightSlabs& slabs) {
  const plan::Weight::Packing& packing = *weight.packing;
  const bool stays = device.memory_space() == nullptr;
  WeightStorage* holder =
      stays && !packing.addressing.digits.empty() ? weight.tensor.storage()->weight : nullptr;
  PackedCopy copy = {TensorView::Of(weight.tensor),
                     absl::StrCat(device.provider_name(), " ", packing.name), packing.addressing};
  if (holder != nullptr) copy.packed = holder->Find(copy, packing.bytes);
  if (copy.packed != nullptr) return copy.packed;

  FERRITE_ASSIGN(copy.packed, stays ? slabs.Allocate(packing.bytes) : AllocateHost(packing.bytes));
  FERRITE_TRY(device.Pack(packing.node, packing.input, weight.tensor.data(), copy.packed->data));
  if (holder != nullptr) holder->Add(copy);
  return stays ? copy.packed : Upload(device, copy.packed->data, packing.bytes);
}

}  // namespace

Status WeightStore::Reserve(size_t bytes, const Storage& source) {
  const auto wanted = static_cast<double>(bytes);
  if (wanted > room_) {
    HashSet<const Storage*> sources = {&source};
    room_ = static_cast<double>(budget_) + (kGrowth * static_cast<double>(source.size));
    for (const auto& [key, entry] : entries_) {
      const std::shared_ptr<Storage> copy = entry.loaded.lock();
      if (copy == nullptr) continue;
      room_ -= static_cast<double>(copy->size);
      if (sources.insert(std::get<const Storage*>(key)).second) {
        room_ += kGrowth * static_cast<double>(entry.source_bytes);
      }
    }
  }
  if (wanted > room_) {
    return Exhausted("a provider's copy of a constant of ", source.size, " bytes needs ", bytes,
                     " bytes, and memory_budget is ", budget_);
  }
  room_ -= wanted;
  return OkStatus();
}

StatusOr<LoadedWeight> WeightStore::Load(plugin::Device& device, const plan::Weight& weight) {
  const Tensor& tensor = weight.tensor;
  if (!weight.packing && device.memory_space() == nullptr) {
    const Tensor pinned = Pinned(tensor);
    return LoadedWeight{pinned.storage(), pinned.data()};
  }
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.loaded.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  const std::string form =
      weight.packing ? absl::StrCat(weight.packing->name, " ", weight.packing->bytes) : "";
  Entry& entry = entries_[{&device, tensor.storage().get(), TensorView::Of(tensor), form}];
  std::shared_ptr<Storage> loaded = entry.loaded.lock();
  if (loaded == nullptr || entry.source.lock() != tensor.storage()) {
    FERRITE_TRY(Reserve(weight.ByteCount(), *tensor.storage()));
    FERRITE_ASSIGN(loaded, weight.packing ? Pack(device, weight, slabs_)
                                          : Upload(device, tensor.data(), weight.ByteCount()));
    entry = {tensor.storage(), loaded, tensor.storage()->size};
  }
  return LoadedWeight{loaded, loaded->data};
}

}  // namespace ferrite::exec
