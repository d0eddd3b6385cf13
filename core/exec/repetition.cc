#include "core/exec/repetition.h"

#include <algorithm>

#include "core/partition/cost.h"
#include "core/schedule/schedule.h"

namespace ferrite::exec {
namespace {

using kernel::Expr;
using plan::AllocationId;
using Kind = plan::Allocation::Kind;

// A GPU does about this many multiplications in plain kernels during one round trip to the host.
constexpr double kRoundTripWork = 1 << 24;

// A repeat holds only kernels.
bool UseKernels(const Graph& graph, partition::Partition& whole, const plugin::Device& device,
                const ShapeContext& shapes) {
  double work = 0;
  for (partition::PlacedNode& placed : whole.nodes) {
    if (placed.claim.answer != plugin::Claim::Answer::kNative) continue;
    if (device.memory_space() == nullptr) return false;
    work += partition::ProductWork(graph, graph[placed.id], shapes.samples());
    placed.claim = {};
  }
  return device.info().kernel_language != 0 && work <= kRoundTripWork;
}

// Rewrites the region of one iteration. What the next one needs is kept in further outputs.
class Repeater {
 public:
  Repeater(plan::Region region, Dim count, ShapeContext& shapes)
      : region_(std::move(region)), repeat_{std::move(count)}, shapes_(shapes) {}

  // Makes the body read, in place of input `input`, its value plus the counter.
  Status Count(int input) {
    const TensorType type = {DType::kInt64};
    const auto [first, current] = Divert(input, type);
    return Copy(repeat_.launches, type, first, current, Mode::kCounted);
  }

  void AddBody() {
    for (plan::Step& step : std::exchange(region_.steps, {})) {
      plan::Launch& launch = repeat_.launches.emplace_back(std::get<plan::Launch>(step.work));
      if (!step.checks.empty() && !checks_.empty()) {
        kernel::Kernel renumbered = region_.kernels[launch.kernel];
        for (kernel::Instruction& instruction : renumbered.instructions) {
          if (instruction.op == kernel::Op::kFault) instruction.immediate += std::ssize(checks_);
        }
        launch.kernel = AddKernel(std::move(renumbered));
      }
      checks_.insert(checks_.end(), step.checks.begin(), step.checks.end());
    }
  }

  // Makes the body read, in place of input `input`, what the iteration before gave as `output`.
  Status Carry(int input, int output) {
    const TensorType type = region_.outputs[output];
    const auto [first, current] = Divert(input, type);
    FERRITE_TRY(Copy(before_, type, first, current, Mode::kPlain));
    return Copy(repeat_.launches, type, Allocate(Kind::kOutput, output, type), current,
                Mode::kPlain);
  }

  // Returns the output that holds `output` of every iteration.
  StatusOr<size_t> Stack(int output) {
    const TensorType slice = region_.outputs[output];
    TensorType whole = slice;
    whole.shape.insert(whole.shape.begin(), repeat_.count);
    FERRITE_TRY(Copy(repeat_.launches, slice, Allocate(Kind::kOutput, output, slice),
                     Allocate(Kind::kOutput, AddOutput(whole), whole), Mode::kStacked));
    return region_.outputs.size() - 1;
  }

  plan::Region Finish() {
    for (plan::Launch& launch : before_) {
      region_.steps.push_back({.work = std::move(launch), .name = "Copy"});
    }
    region_.steps.push_back({std::move(repeat_), std::move(checks_), "Loop"});
    return std::move(region_);
  }

 private:
  enum class Mode : uint8_t { kPlain, kCounted, kStacked };

  int AddOutput(const TensorType& type) {
    region_.outputs.push_back(type);
    return static_cast<int>(region_.outputs.size()) - 1;
  }

  int AddKernel(kernel::Kernel kernel) {
    region_.kernels.push_back(std::move(kernel));
    return static_cast<int>(region_.kernels.size()) - 1;
  }

  // The one allocation of an input or an output.
  AllocationId Allocate(Kind kind, int index, const TensorType& type) {
    for (size_t k = 0; k < region_.allocations.size(); ++k) {
      const plan::Allocation& known = region_.allocations[k];
      if (known.kind == kind && known.index == index) return AllocationId(k);
    }
    const auto element_bytes = static_cast<int64_t>(ByteSize(type.dtype));
    region_.allocations.push_back({kind, index, ElementCount(type.shape) * element_bytes});
    return AllocationId(region_.allocations.size() - 1);
  }

  // Returns the input itself, and the new output that the body now reads in its place.
  std::pair<AllocationId, AllocationId> Divert(int input, const TensorType& type) {
    const AllocationId current = Allocate(Kind::kInput, input, type);
    region_.allocations[current.index()].kind = Kind::kOutput;
    region_.allocations[current.index()].index = AddOutput(type);
    return {Allocate(Kind::kInput, input, type), current};
  }

  Status Copy(std::vector<plan::Launch>& launches, const TensorType& type, AllocationId from,
              AllocationId to, Mode mode) {
    const Shape grid = {ElementCount(type.shape)};
    if (grid[0] == 0) return OkStatus();
    kernel::Builder builder(grid);
    const int source = builder.AddBuffer(type.dtype, false);
    const int target = builder.AddBuffer(type.dtype, true);
    Expr at = builder.GridIndex(0);
    Expr element = builder.Load(source, at);
    if (mode == Mode::kCounted) element = element + builder.Iteration();
    if (mode == Mode::kStacked) at = at + (builder.Iteration() * grid[0]);
    builder.Store(target, at, element);
    const Dim reach = mode == Mode::kStacked ? grid[0] * repeat_.count : grid[0];
    FERRITE_ASSIGN(kernel::BuiltKernel built,
                   builder.Finish(shapes_.AtMost(reach, INT32_MAX) ? 32 : 64));
    launches.push_back(
        {AddKernel(std::move(built.kernel)), grid, std::move(built.parameters), {from, to}});
    return OkStatus();
  }

  plan::Region region_;
  std::vector<plan::Launch> before_;
  plan::Repeat repeat_;
  std::vector<plan::Check> checks_;
  ShapeContext& shapes_;
};

std::optional<int> PositionIn(const std::vector<ValueId>& ids, ValueId id) {
  const auto found = std::ranges::find(ids, id);
  if (found == ids.end()) return std::nullopt;
  return static_cast<int>(found - ids.begin());
}

}  // namespace

Graph RepeatableBody(const Graph& body) {
  Graph graph = body;
  graph.inputs.push_back(graph.AddValue({}));
  graph.outputs.erase(graph.outputs.begin());
  return graph;
}

bool KeepsItsTypes(passes::Specialisation& parts, size_t state_count, ShapeContext& shapes) {
  Graph& graph = parts.graph;
  if (parts.rest != nullptr || !parts.host_nodes.empty()) return false;
  for (size_t k = 0; k < kFirstLoopState + state_count; ++k) {
    if (parts.signature.ReadsElements(k)) return false;
  }
  for (size_t k = 0; k < parts.results.size(); ++k) {
    const TensorType& next = graph[parts.results[k]].type;
    if (next.dtype == DType::kUndefined || next.dtype == DType::kString) return false;
    if (k >= state_count) continue;
    const TensorType& last = graph[graph.inputs[kFirstLoopState + k]].type;
    if (next.dtype != last.dtype || next.rank() != last.rank() ||
        !shapes.Equal(next.shape, last.shape)) {
      return false;
    }
  }
  graph.outputs = parts.results;
  return true;
}

void SeparateOutputs(Graph& graph, size_t state_count) {
  std::vector<bool> is_free(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id.valid()) is_free[id.index()] = true;
    }
  }
  for (size_t k = 0; k < graph.outputs.size(); ++k) {
    const ValueId output = graph.outputs[k];
    if (k < state_count && output == graph.inputs[kFirstLoopState + k]) continue;
    if (is_free[output.index()]) {
      is_free[output.index()] = false;
      continue;
    }
    graph.outputs[k] = graph.AddValue({"", graph[output].type});
    graph.nodes.push_back({"Identity", {output}, {graph.outputs[k]}});
  }
}

StatusOr<std::optional<Repetition>> ScheduleRepetition(const Graph& graph,
                                                       partition::Partition whole,
                                                       const plugin::Device& device,
                                                       size_t state_count, ShapeContext& shapes) {
  if (!UseKernels(graph, whole, device, shapes)) return std::nullopt;
  FERRITE_ASSIGN(plan::Region once,
                 schedule::Schedule(graph, whole, shapes, device.info().max_bindings));
  const auto is_launch = [](const plan::Step& step) {
    return std::holds_alternative<plan::Launch>(step.work);
  };
  if (!std::ranges::all_of(once.steps, is_launch)) return std::nullopt;

  Repeater repeater(std::move(once), graph[graph.inputs.back()].type.shape[0] - 1, shapes);
  if (const auto input = PositionIn(whole.inputs, graph.inputs.front())) {
    FERRITE_TRY(repeater.Count(*input));
  }
  repeater.AddBody();
  Repetition repetition;
  for (size_t k = 0; k < graph.outputs.size(); ++k) {
    const std::optional<int> output = PositionIn(whole.outputs, graph.outputs[k]);
    std::optional<size_t>& result = repetition.results.emplace_back(output);
    if (!output) continue;
    if (k >= state_count) {
      FERRITE_ASSIGN(result, repeater.Stack(*output));
    } else if (const auto input = PositionIn(whole.inputs, graph.inputs[kFirstLoopState + k])) {
      FERRITE_TRY(repeater.Carry(*input, *output));
    }
  }
  repetition.region = repeater.Finish();
  return repetition;
}

}  // namespace ferrite::exec
