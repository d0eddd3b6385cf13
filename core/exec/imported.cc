#include "core/exec/imported.h"

#include <algorithm>

namespace ferrite::exec {
namespace {

bool Touches(const Value& value, const Tensor& target) {
  if (const Sequence* sequence = value.sequence()) {
    return std::ranges::any_of(sequence->items(),
                               [&](const Value& item) { return Touches(item, target); });
  }
  return value.tensor() != nullptr && ShareImportedBytes(*value.tensor(), target);
}

bool NeedsFilling(const Tensor& target, const Tensor* result) {
  return IsImported(target) && result != nullptr && result->dtype() == target.dtype() &&
         result->shape() == target.shape() && result->storage() != target.storage();
}

Status Fill(const Tensor& target, const Tensor& result) {
  const plugin::Device& device = *plugin::Device::Holding(*target.storage());
  if (IsReadyFor(device, result)) {
    return device.Copy(*result.storage(), *target.storage(), target.byte_size());
  }
  FERRITE_ASSIGN(const Tensor host, OnHost(result));
  return device.Upload(*target.storage(), 0, host.data(), host.byte_size());
}

}  // namespace

bool IsImported(const Tensor& tensor) {
  return tensor.defined() && tensor.storage()->device != nullptr &&
         plugin::Device::IsImported(tensor.storage());
}

bool ShareImportedBytes(const Tensor& first, const Tensor& second) {
  return IsImported(first) && IsImported(second) &&
         first.storage()->device == second.storage()->device && first.element_count() > 0 &&
         second.element_count() > 0 &&
         plugin::Device::Holding(*first.storage())->Overlap(*first.storage(), *second.storage());
}

StatusOr<Tensor> CopyImported(const Tensor& imported, const Resources& resources) {
  plugin::Device& device = *resources.options.devices.front();
  if (!IsReadyFor(device, imported)) return resources.OnDevice(device, imported);
  FERRITE_ASSIGN(Tensor copy, resources.NewTensor(device, imported.dtype(), imported.shape()));
  FERRITE_TRY(device.Copy(*imported.storage(), *copy.storage(), imported.byte_size()));
  return copy;
}

Status Detach(Value& value, const Resources& resources) {
  if (const Sequence* sequence = value.sequence()) {
    Values items(sequence->items().begin(), sequence->items().end());
    for (Value& item : items) FERRITE_TRY(Detach(item, resources));
    value = Sequence(sequence->dtype(), std::move(items));
  } else if (value.tensor() != nullptr && IsImported(*value.tensor())) {
    FERRITE_ASSIGN(value, CopyImported(*value.tensor(), resources));
  }
  return OkStatus();
}

std::vector<Tensor> DirectTargets(std::span<const Tensor> bound, std::span<const Value> inputs) {
  std::vector<Tensor> targets;
  for (size_t k = 0; k < bound.size(); ++k) {
    const auto touches = [&](const Value& input) { return Touches(input, bound[k]); };
    if (!IsImported(bound[k]) || std::ranges::any_of(inputs, touches)) continue;
    targets.resize(bound.size());
    targets[k] = bound[k];
  }
  return targets;
}

Status FillImported(std::span<const Tensor> bound, std::span<Value> results,
                    const Resources& resources) {
  // A result that is an input must be saved before any output is written over it.
  for (size_t k = 0; k < bound.size(); ++k) {
    const Tensor* result = results[k].tensor();
    const auto is_covered = [&](const Tensor& target) {
      return ShareImportedBytes(*result, target);
    };
    if (NeedsFilling(bound[k], result) && std::ranges::any_of(bound, is_covered)) {
      FERRITE_TRY(Detach(results[k], resources));
    }
  }
  for (size_t k = 0; k < bound.size(); ++k) {
    if (!NeedsFilling(bound[k], results[k].tensor())) continue;
    FERRITE_TRY(Fill(bound[k], *results[k].tensor()));
    results[k] = bound[k];
  }
  return OkStatus();
}

}  // namespace ferrite::exec
