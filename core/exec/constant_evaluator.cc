#include "core/exec/constant_evaluator.h"

#include <algorithm>
#include <numeric>

#include "core/exec/loaded_region.h"
#include "core/schedule/dataflow.h"
#include "core/schedule/schedule.h"

namespace ferrite::exec {
namespace {

// Up to here, interpreting or copying takes less time than compiling.
constexpr int64_t kSmallElementCount = 4096;
constexpr double kFewReads = 1 << 17;
// Enough for a product of two matrices of 6000 by 6000.
constexpr double kMostReadsPerElement = 4096;

// Runs a region that has no inputs, no symbols and no native steps.
class RegionInterpreter {
 public:
  explicit RegionInterpreter(const plan::Region& region) : region_(region) {}

  StatusOr<std::vector<Tensor>> Run() {
    std::vector<int64_t> offsets;
    FERRITE_ASSIGN(arena_, AllocateHost(static_cast<size_t>(region_.arena.Place(offsets))));
    for (const TensorType& type : region_.outputs) {
      FERRITE_ASSIGN(outputs_.emplace_back(), Tensor::Allocate(type.dtype, Evaluate(type.shape)));
    }
    for (const plan::Step& step : region_.steps) {
      const auto* repeat = std::get_if<plan::Repeat>(&step.work);
      if (repeat == nullptr) {
        FERRITE_TRY(Launch(step, std::get<plan::Launch>(step.work), 0));
        continue;
      }
      for (int64_t iteration = 0; iteration < repeat->count.constant(); ++iteration) {
        for (const plan::Launch& each : repeat->launches)
          FERRITE_TRY(Launch(step, each, iteration));
      }
    }
    return std::move(outputs_);
  }

 private:
  void* Address(const plan::Allocation& allocation) const {
    using Kind = plan::Allocation::Kind;
    if (allocation.kind == Kind::kOutput) return outputs_[allocation.index].data();
    if (allocation.kind == Kind::kWeight) return region_.weights[allocation.index].tensor.data();
    return static_cast<std::byte*>(arena_->data) + allocation.offset.constant();
  }

  Status Launch(const plan::Step& step, const plan::Launch& launch, int64_t iteration) const {
    std::vector<int64_t> parameters;
    for (const kernel::Parameter& parameter : launch.parameters) {
      parameters.push_back(parameter.is_iteration ? iteration : parameter.size.constant());
    }
    std::vector<void*> buffers;
    for (const plan::AllocationId id : launch.buffers) {
      buffers.push_back(Address(region_.allocations[id.index()]));
    }
    const std::vector<int64_t> grid = Evaluate(launch.grid);
    const auto fault =
        kernel::Interpret(region_.kernels[launch.kernel], {grid, parameters, buffers});
    return fault ? FaultError(plan::LabelOf(step), *fault, {}) : OkStatus();
  }

  const plan::Region& region_;
  std::shared_ptr<Storage> arena_;
  std::vector<Tensor> outputs_;
};

bool IsSmall(const Graph& graph) {
  return std::ranges::all_of(graph.values, [](const ValueInfo& value) {
    return ElementCount(value.type.shape).constant() <= kSmallElementCount;
  });
}

double CountElements(const Graph& graph) {
  double elements = 0;
  for (const ValueInfo& value : graph.values) {
    elements += static_cast<double>(ElementCount(value.type.shape).constant());
  }
  return elements;
}

double CountReads(const schedule::Dataflow& flow) {
  double reads = 0;
  for (const schedule::Task& task : flow.tasks) {
    for (const schedule::Access& read : task.reads)
      reads += flow.SampleCount(task.shape) * read.repeats;
  }
  return reads;
}

// One result for each of the graph's outputs, or none.
StatusOr<std::vector<Tensor>> Compute(const Graph& alone, Resources& resources) {
  ShapeContext shapes;
  const partition::Partition all{.nodes = {{NodeId(0)}}, .outputs = alone.outputs};
  FERRITE_ASSIGN(const schedule::Dataflow flow, schedule::BuildDataflow(alone, all, shapes));
  const double reads = CountReads(flow);
  if (reads > kFewReads + kMostReadsPerElement * CountElements(alone)) return std::vector<Tensor>();

  const auto& devices = resources.options.devices;
  const auto device = std::ranges::find_if(
      devices, [](const auto& each) { return each->info().kernel_language != 0; });
  const bool interpret = (IsSmall(alone) && reads <= kFewReads) || device == devices.end();
  FERRITE_ASSIGN(
      plan::Region region,
      schedule::Schedule(alone, all, shapes, interpret ? 0 : (*device)->info().max_bindings));
  if (interpret) return RegionInterpreter(region).Run();

  FERRITE_ASSIGN(const auto loaded,
                 LoadedRegion::Load(plan::WriteRegion(region, 0, {}), **device, resources));
  Values frame(alone.outputs.size());
  std::vector<int> slots(frame.size());
  std::iota(slots.begin(), slots.end(), 0);
  FERRITE_TRY(loaded->Run({}, frame, {}, slots, {}));
  std::vector<Tensor> results;
  for (const Value& result : frame) {
    FERRITE_ASSIGN(results.emplace_back(), OnHost(*result.tensor()));
  }
  return results;
}

}  // namespace

StatusOr<std::vector<Tensor>> EvaluateConstants(const Graph& graph, const Node& node,
                                                Resources& resources) {
  FERRITE_ASSIGN(std::optional<std::vector<Tensor>> views, schedule::FoldViews(graph, node));
  if (views) {
    for (Tensor& view : *views) {
      if (!view.defined() || view.element_count() > kSmallElementCount) continue;
      FERRITE_ASSIGN(view, view.Dense());
    }
    return *std::move(views);
  }
  FERRITE_ASSIGN(std::vector<Tensor> results, Compute(Isolate(graph, node), resources));
  if (results.empty()) return results;
  std::vector<Tensor> outputs(node.outputs.size());
  auto next = results.begin();
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (node.outputs[k].valid()) outputs[k] = AsWeight(*next++);
  }
  return outputs;
}

}  // namespace ferrite::exec
