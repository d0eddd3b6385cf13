#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "providers/gpu/backend.h"
#include "providers/gpu/binder.h"

namespace ferrite::gpu {

// A kernel with the forms of its buffers, and its pipeline once that has been built.
class Variant {
 public:
  Variant(kernel::Kernel kernel, std::vector<BufferForm> forms)
      : kernel_(std::move(kernel)), forms_(std::move(forms)) {}

  // Does nothing once it has succeeded. Thread-safe.
  Status Build(Backend& backend);

  const kernel::Kernel& kernel() const { return kernel_; }
  const std::vector<BufferForm>& forms() const { return forms_; }
  const Pipeline& pipeline() const { return *pipeline_; }

 private:
  const kernel::Kernel kernel_;
  const std::vector<BufferForm> forms_;
  std::mutex mutex_;
  std::unique_ptr<Pipeline> pipeline_;
};

// Gives equal kernels one Variant, which lasts as long as the cache. Thread-safe.
class VariantCache {
 public:
  Variant& Find(const kernel::Kernel& kernel, const std::vector<BufferForm>& forms);

 private:
  std::mutex mutex_;
  std::multimap<uint64_t, std::unique_ptr<Variant>> by_fingerprint_;
};

}  // namespace ferrite::gpu
