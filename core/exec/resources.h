#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "core/exec/buffer_pool.h"
#include "core/exec/engine.h"
#include "core/exec/weight_store.h"

namespace ferrite::exec {

// Whether `tensor` is dense, and in memory that `device` can use.
inline bool IsReadyFor(const plugin::Device& device, const Tensor& tensor) {
  return tensor.storage()->device == device.memory_space() && tensor.is_dense();
}

// What all the compilations and runs of one engine share.
struct Resources {
  explicit Resources(EngineOptions engine_options)
      : options(std::move(engine_options)),
        pool(std::make_shared<BufferPool>(options.memory_budget)),
        weights(options.memory_budget) {}

  StatusOr<Tensor> NewTensor(plugin::Device& device, DType dtype, std::vector<int64_t> shape) const;
  // `tensor`, dense and in memory that `device` can use. It is copied only if it has to be.
  StatusOr<Tensor> OnDevice(plugin::Device& device, const Tensor& tensor) const;
  // The value of a ferrite.Entropy: the seed, and how many were drawn before.
  Tensor DrawEntropy();

  const EngineOptions options;
  const std::shared_ptr<BufferPool> pool;
  // Held to compile, to load or to save a variant, since those move the elements of weights.
  std::mutex compile_mutex;
  WeightStore weights;
  std::atomic<uint64_t> compilations = 0;
  std::atomic<uint64_t> draws = 0;
};

}  // namespace ferrite::exec
