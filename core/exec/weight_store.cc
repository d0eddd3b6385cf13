#include "core/exec/weight_store.h"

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
    FERRITE_ASSIGN(loaded, weight.packing ? Pack(device, weight, slabs_)
                                          : Upload(device, tensor.data(), weight.ByteCount()));
    entry = {tensor.storage(), loaded};
  }
  return LoadedWeight{loaded, loaded->data};
}

}  // namespace ferrite::exec
