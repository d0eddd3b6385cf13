#include "providers/gpu/pipelines.h"

#include "providers/gpu/footprint.h"

namespace ferrite::gpu {

Status Variant::Build(Backend& backend) {
  const std::lock_guard lock(mutex_);
  if (pipeline_ != nullptr) return OkStatus();
  const Capabilities& device = backend.capabilities();
  FERRITE_ASSIGN(const kernel::Kernel bound,
                 Bind(kernel_, forms_, PieceBytes(device), device.features));
  FERRITE_ASSIGN(pipeline_, backend.CreatePipeline(bound));
  return OkStatus();
}

Variant& VariantCache::Find(const kernel::Kernel& kernel, const std::vector<BufferForm>& forms) {
  const uint64_t fingerprint = kernel::Fingerprint(kernel);
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = by_fingerprint_.equal_range(fingerprint); entry != end; ++entry) {
    if (entry->second->forms() == forms && entry->second->kernel() == kernel) return *entry->second;
  }
  return *by_fingerprint_.emplace(fingerprint, std::make_unique<Variant>(kernel, forms))->second;
}

}  // namespace ferrite::gpu
