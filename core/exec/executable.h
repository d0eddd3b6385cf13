#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/exec/variant.h"

namespace ferrite::exec {

// A source graph and a bounded cache of its variants, each compiled when a run first needs it. An
// axis that its policy takes for fixed becomes symbolic once it has been seen to change. Safe to
// use from any thread.
class Executable {
 public:
  // `policies` may be shorter than the graph's inputs. `loop_states` is for CompileGraph. When
  // `source` is the rest of another graph, `stage_cost` measures the stages before it.
  Executable(std::shared_ptr<const Graph> source, std::vector<passes::InputPolicy> policies,
             Resources& resources, std::optional<size_t> loop_states = std::nullopt,
             size_t stage_cost = 0);

  // The variant that serves `inputs`, and in `symbols` their values for it.
  StatusOr<std::shared_ptr<const Variant>> VariantFor(std::span<const Value> inputs,
                                                      std::vector<int64_t>& symbols,
                                                      ProgressMeter meter);

  // Runs the whole graph. The results may be anywhere, and may share memory with inputs or weights.
  // `targets` are as for Variant::Run.
  StatusOr<Values> Run(Values inputs, const RunControl& control,
                       std::span<const Tensor> targets = {});

  void Trim();

  // For these two, the caller holds Resources::compile_mutex or is alone. A saved variant is loaded
  // when a run first needs it.
  void Restore(SavedVariants saved) { saved_ = std::move(saved); }
  SavedVariants Save();

 private:
  // A saved variant that serves `inputs`, or else a new one.
  StatusOr<SavedVariant> TakeOrCompile(std::span<const Value> inputs, std::vector<int64_t>& symbols,
                                       ProgressMeter meter);
  StatusOr<std::shared_ptr<const Variant>> Find(std::span<const Value> inputs,
                                                std::vector<int64_t>& symbols);
  void WidenPolicies(std::span<const Value> inputs);

  const std::shared_ptr<const Graph> source_;
  const std::optional<size_t> loop_states_;
  const size_t stage_cost_;
  Resources& resources_;

  std::mutex cache_mutex_;
  std::vector<std::shared_ptr<const Variant>> variants_;  // Most recently used first.

  // Resources::compile_mutex guards the rest, and cached variants run meanwhile.
  SavedVariants saved_;
  size_t compilations_ = 0;
  std::vector<passes::InputPolicy> policies_;
  std::vector<std::vector<int64_t>> last_shapes_;
};

}  // namespace ferrite::exec
