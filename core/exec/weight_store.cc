#include "core/exec/weight_store.h"

#include "core/plan/write_steps.h"

namespace ferrite::exec {
namespace {

StatusOr<std::shared_ptr<Storage>> Upload(plugin::Device& device, const void* data, size_t bytes) {
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, device.Allocate(bytes));
  FERRITE_TRY(device.Upload(*storage, 0, data, bytes));
  return storage;
}

StatusOr<std::shared_ptr<Storage>> Pack(plugin::Device& device, const plan::Region& region,
                                        const plan::Weight& weight,
                                        std::span<const int64_t> samples) {
  const plan::Weight::Packing& packing = *weight.packing;
  const auto& native = std::get<plan::Native>(region.steps[packing.step].work);
  FERRITE_ASSIGN(std::shared_ptr<Storage> packed, AllocateHost(packing.bytes));
  FERRITE_TRY(device.Pack(plan::WriteNode(native.node, samples), packing.input,
                          weight.tensor.data(), packed->data));
  if (device.memory_space() == nullptr) return packed;
  return Upload(device, packed->data, packing.bytes);
}

}  // namespace

StatusOr<LoadedWeight> WeightStore::Load(plugin::Device& device, const plan::Region& region,
                                         const plan::Weight& weight,
                                         std::span<const int64_t> samples) {
  const Tensor& tensor = weight.tensor;
  if (!weight.packing && device.memory_space() == nullptr) {
    return LoadedWeight{tensor.storage(), tensor.data()};
  }
  const std::lock_guard lock(mutex_);
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.loaded.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  const std::string form = absl::StrCat(
      Name(tensor.dtype()),
      weight.packing ? absl::StrCat(" ", weight.packing->name, " ", weight.packing->bytes) : "");
  Entry& entry = entries_[{&device, tensor.data(), tensor.shape(), tensor.strides(), form}];
  std::shared_ptr<Storage> loaded = entry.loaded.lock();
  if (loaded == nullptr || entry.source.lock() != tensor.storage()) {
    FERRITE_ASSIGN(loaded, weight.packing ? Pack(device, region, weight, samples)
                                          : Upload(device, tensor.data(), weight.ByteCount()));
    entry = {tensor.storage(), loaded};
  }
  return LoadedWeight{loaded, loaded->data};
}

}  // namespace ferrite::exec
