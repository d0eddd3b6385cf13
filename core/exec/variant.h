#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/exec/loaded_region.h"
#include "core/passes/specialise.h"

namespace ferrite::exec {

class ControlNode;
class Executable;

// One compilation of a graph, for one class of inputs. It is immutable, and runs may overlap.
class Variant {
 public:
  static StatusOr<std::shared_ptr<const Variant>> Compile(
      const Graph& source, std::span<const Tensor> samples,
      std::span<const passes::InputPolicy> policies, Resources& resources);
  Variant();
  ~Variant();

  const passes::Signature& signature() const { return signature_; }

  // Returns the inputs of `rest()` if there is one, and otherwise the graph's outputs.
  StatusOr<std::vector<Tensor>> Run(std::span<const int64_t> symbols, std::vector<Tensor> inputs,
                                    const RunControl& control) const;
  // The part of the graph that can be compiled only once this one has run. May be null.
  const std::shared_ptr<Executable>& rest() const { return rest_; }

  // The types of what Run returns; undefined for a result of control flow.
  const std::vector<TensorType>& result_types() const { return result_types_; }
  Report Describe(std::span<const int64_t> symbols) const;

 private:
  class Compiler;

  // Positions in a run's list of tensors, which begins with the inputs. -1 for an omitted one.
  using Slots = std::vector<int>;
  template <typename Work>
  struct Stage {
    std::unique_ptr<Work> work;
    Slots inputs;
    Slots outputs;
  };

  passes::Signature signature_;
  std::vector<std::string> symbol_names_;
  size_t slot_count_ = 0;
  size_t entropy_count_ = 0;  // These follow the inputs.
  Resources* resources_ = nullptr;
  std::vector<std::pair<int, Tensor>> constants_;
  std::vector<Stage<LoadedRegion>> regions_;
  std::vector<Stage<ControlNode>> controls_;
  Slots results_;
  std::vector<TensorType> result_types_;
  std::shared_ptr<Executable> rest_;
  std::vector<Report::Placement> placements_;
  std::vector<std::string> deferred_nodes_;
};

}  // namespace ferrite::exec
