#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/progress.h"
#include "core/base/status.h"
#include "core/exec/custom_operator.h"
#include "core/graph/arranged.h"
#include "core/graph/model.h"
#include "core/partition/partition.h"
#include "core/passes/numerics.h"
#include "core/plan/plan_file.h"
#include "core/plugin/device.h"

namespace ferrite::exec {

struct EngineOptions {
  // In priority order.
  std::vector<std::shared_ptr<plugin::Device>> devices;
  std::map<std::string, partition::Wishes> wishes;  // By the provider's name.
  bool weigh_copies = true;
  bool optimise = true;
  passes::Numerics numerics;
  // The most bytes of intermediate tensors and results to hold at once.
  size_t memory_budget = SIZE_MAX;
  // For random operators that have no seed of their own.
  uint64_t seed = 0;
  CustomOperators custom_operators;
};

struct StepTime {
  std::string name;
  std::string provider;
  uint64_t nanoseconds = 0;
};

struct RunControl {
  // Polled between steps, from the calling thread. May be empty.
  std::function<bool()> cancelled;
  // When set, receives each step that ran, in order.
  std::vector<StepTime>* profile = nullptr;
  // Goes from 0 to 1 for each graph that has to be compiled.
  ProgressMeter compiling;
};

// How a model runs for one class of input sizes.
struct Report {
  struct Placement {
    std::string node;
    std::string op;
    std::string provider;
    std::string reason;
    std::vector<int> reads;  // The earlier placements whose results it takes.
  };
  struct Step {
    std::string name;  // For example "Conv+Add+Relu".
    std::string kind;  // "native", "kernel" or "repeat".
    std::string provider;
    std::string output;  // The type of its result, for example "float32[batch,64,56,56]".
    std::vector<std::string> nodes;
    size_t live_bytes = 0;  // Of the arena's tensors, while it runs.
  };
  // An input or an output, with the order of axes in memory that needs no reordering.
  struct Crossing {
    DType dtype = DType::kUndefined;  // Unless it is a tensor whose type is known before a run.
    std::vector<int64_t> shape;
    AxisOrder order;
  };

  std::vector<Placement> placements;
  std::vector<Step> steps;
  // Nodes that wait for a value known only at run time, and are compiled then.
  std::vector<std::string> deferred_nodes;
  std::vector<Crossing> inputs;
  std::vector<Crossing> outputs;
  size_t arena_bytes = 0;
  size_t weight_bytes = 0;
};

// `tensor`, dense and on the host. It is undefined for a tensor that is only a shape.
StatusOr<Tensor> OnHost(const Tensor& tensor);
// A tensor with no elements, to compile for.
Tensor ShapeOnly(DType dtype, std::vector<int64_t> shape);
// `value`, with each tensor in it dense, on the host and sharing its elements with nothing.
// With `keep_on_device`, those in a device's memory stay as they are.
StatusOr<Value> HostCopy(const Value& value, bool keep_on_device = false);

// Compiles a model on demand and runs it. Every function may be called from any thread.
class Engine {
 public:
  Engine(const Model& model, EngineOptions options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Compiles for the class that `inputs` are in, unless that has been done. Their tensors may be
  // only shapes.
  StatusOr<Report> Prepare(std::span<const Value> inputs, ProgressMeter meter = {});

  // `inputs` are in the graph's order, with their declared types, on the host or on any device.
  // Values for the model's `initializers` may follow, and an undefined one replaces nothing.
  //
  // The results' tensors are dense, on the host and share memory with nothing else, except that an
  // output whose flag in `keep_on_device` is set stays on the device that made it, if one did.
  // Nothing writes a device tensor or a map again, so those may share memory.
  //
  // Where `arrangements` says, an input or a result is a stored tensor, and the results go on as
  // Arranged adds to them. An output that is `bound` to an imported tensor is delivered as
  // FillImported says.
  StatusOr<Values> Run(Values inputs, const RunControl& control,
                       const std::vector<bool>& keep_on_device = {},
                       const Arrangements& arrangements = {}, std::span<const Tensor> bound = {});

  // Takes over what an engine for the same model, devices and options has saved. Call it first.
  Status Restore(plan::Plan& plan);
  // Adds all that has been compiled to `plan`, which has the model and its tables, and calls
  // `write` while nothing changes.
  Status Save(plan::Plan plan, const std::function<Status(plan::Plan)>& write);

  // `tensor` in the memory of the first device. A result on the host shares nothing.
  StatusOr<Tensor> Upload(const Tensor& tensor);

  // Frees the idle buffers and contexts.
  void Trim();

  // How many times a graph or a part of one has been compiled.
  uint64_t compilation_count() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferrite::exec
