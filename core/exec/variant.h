#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/exec/host/host_node.h"
#include "core/exec/loaded_region.h"
#include "core/passes/specialise.h"

namespace ferrite::exec {

class Executable;

// One compilation of a graph, for one class of inputs. It is immutable, and runs may overlap.
class Variant {
 public:
  // With `loop_states`, the source is a RepeatableBody with that many, and a run is many
  // iterations.
  static StatusOr<std::shared_ptr<const Variant>> Compile(
      const Graph& source, std::span<const Value> samples,
      std::span<const passes::InputPolicy> policies, Resources& resources,
      std::optional<size_t> loop_states);
  Variant();
  ~Variant();

  const passes::Signature& signature() const { return signature_; }
  // Whether this is a loop's body that a device cannot repeat by itself, and so cannot be run.
  bool declined() const { return declined_; }

  // Returns the inputs of `rest()` if there is one, and otherwise the graph's outputs.
  StatusOr<Values> Run(std::span<const int64_t> symbols, Values inputs,
                       const RunControl& control) const;
  // The part of the graph that can be compiled only once this one has run. May be null.
  const std::shared_ptr<Executable>& rest() const { return rest_; }

  // The types of what Run returns; undefined for a result of a host node.
  const std::vector<TensorType>& result_types() const { return result_types_; }
  Report Describe(std::span<const int64_t> symbols) const;

 private:
  class Compiler;

  // Positions in a run's list of values, which begins with the inputs. -1 for an omitted one.
  using Slots = std::vector<int>;
  template <typename Work>
  struct Stage {
    Work work;
    Slots inputs;
    Slots outputs;
  };
  // A tensor that follows from the symbols, and so needs no device.
  struct Sizes {
    int slot;
    TensorType type;
    std::vector<Dim> elements;
  };

  passes::Signature signature_;
  bool declined_ = false;
  std::vector<std::string> symbol_names_;
  size_t slot_count_ = 0;
  size_t entropy_count_ = 0;  // These follow the inputs.
  Resources* resources_ = nullptr;
  std::vector<std::pair<int, Tensor>> constants_;
  std::vector<Sizes> sizes_;
  std::vector<Stage<std::unique_ptr<LoadedRegion>>> regions_;
  std::vector<Stage<HostFunction>> host_nodes_;
  Slots results_;
  std::vector<TensorType> result_types_;
  std::shared_ptr<Executable> rest_;
  std::vector<Report::Placement> placements_;
  std::vector<std::string> deferred_nodes_;
};

}  // namespace ferrite::exec
