#include "core/exec/resources.h"

namespace ferrite::exec {

StatusOr<Tensor> Resources::NewTensor(plugin::Device& device, DType dtype,
                                      std::vector<int64_t> shape) const {
  FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, pool->Acquire(device, bytes));
  return Tensor(dtype, std::move(shape), std::move(storage));
}

StatusOr<Tensor> Resources::OnDevice(plugin::Device& device, const Tensor& tensor) const {
  if (IsReadyFor(device, tensor)) return tensor;
  FERRITE_ASSIGN(Tensor host, OnHost(tensor));
  if (device.memory_space() == nullptr) return host;
  FERRITE_ASSIGN(Tensor copy, NewTensor(device, host.dtype(), host.shape()));
  FERRITE_TRY(device.Upload(*copy.storage(), 0, host.data(), host.byte_size()));
  return copy;
}

StatusOr<Tensor> OnHost(const Tensor& tensor) {
  const Storage& storage = *tensor.storage();
  if (storage.device == nullptr) {
    if (tensor.element_count() == 0) return Tensor::Allocate(tensor.dtype(), tensor.shape());
    return storage.data == nullptr && storage.weight == nullptr ? Tensor() : tensor.Dense();
  }
  FERRITE_ASSIGN(Tensor host, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  FERRITE_TRY(
      plugin::Device::Holding(storage)->Download(storage, 0, host.data(), host.byte_size()));
  return host;
}

Tensor Resources::DrawEntropy() {
  std::vector<int64_t> words;
  for (const uint64_t number : {options.seed, draws++}) {
    words.push_back(static_cast<int64_t>(number & UINT32_MAX));
    words.push_back(static_cast<int64_t>(number >> 32));
  }
  return Tensor::FromInts(DType::kUint32, {4}, words);
}

Tensor ShapeOnly(DType dtype, std::vector<int64_t> shape) {
  return {dtype, std::move(shape), std::make_shared<Storage>()};
}

}  // namespace ferrite::exec
