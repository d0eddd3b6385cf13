#include "core/schedule/schedule.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/plan/write_steps.h"
#include "core/schedule/fusion.h"
#include "core/schedule/in_place.h"
#include "core/schedule/layouts.h"
#include "core/schedule/loop_nests.h"
#include "core/schedule/memory.h"
#include "core/schedule/sharing.h"

namespace ferrite::schedule {
namespace {

using AllocationKind = plan::Allocation::Kind;

class StepWriter {
 public:
  StepWriter(Dataflow& flow, std::vector<Group> groups)
      : flow_(flow), groups_(std::move(groups)), allocation_of_(flow.tensors.size()) {}

  StatusOr<plan::Region> Run() {
    FERRITE_TRY(ChooseEpilogues());
    for (size_t n = 0; n < flow_.tasks.size(); ++n) {
      if (groups_[n].exists) FERRITE_TRY(AddStep(TaskId(n)));
    }
    region_.preferred_inputs = flow_.preferred_inputs;
    region_.preferred_outputs = flow_.preferred_outputs;
    OverwriteDeadInputs(region_, defining_steps_);
    return std::move(region_);
  }

 private:
  // A group that runs inside a native node, which is delayed to the group's place.
  struct Epilogue {
    TaskId native;
    FusedKernel kernel;
    std::vector<plan::Check> checks;
  };

  Status ChooseEpilogues() {
    for (size_t n = 0; n < flow_.tasks.size(); ++n) {
      if (groups_[n].has_loop) continue;
      for (const TaskId native : groups_[n].epilogue_of) {
        std::vector<plan::Check> checks;
        FERRITE_ASSIGN(std::optional<FusedKernel> fused,
                       WriteEpilogue(flow_, flow_.tasks[n], flow_[native].writes.front(), checks));
        if (!fused) continue;
        epilogues_[TaskId(n)] = {native, *std::move(fused), std::move(checks)};
        groups_[native.index()].exists = false;
        groups_[n].members.push_back(native);
        break;
      }
    }
    return OkStatus();
  }

  Status AddStep(TaskId id) {
    const Task& task = flow_[id];
    plan::Step step = Labelled(id);
    if (const auto fused = epilogues_.find(id); fused != epilogues_.end()) {
      Epilogue& epilogue = fused->second;
      step.checks = std::move(epilogue.checks);
      step.work =
          plan::Native{BindNative(flow_[epilogue.native]), Bind(std::move(epilogue.kernel))};
    } else if (task.kind == Task::Kind::kNative) {
      plan::Native native{BindNative(task)};
      if (task.claim->takes_epilogue) {
        FERRITE_ASSIGN(FusedKernel store, WritePlainEpilogue(flow_, task.writes.front()));
        native.epilogue = Bind(std::move(store));
      }
      step.work = std::move(native);
    } else if (task.kind == Task::Kind::kLaunches) {
      plan::Repeat repeat{task.repeat_count.value_or(1)};
      for (const ops::LoweredNode::Launch& launch : task.launches) {
        FERRITE_ASSIGN(FusedKernel fused_launch, WriteLaunch(flow_, task, launch, step.checks));
        repeat.launches.push_back(Bind(std::move(fused_launch)));
      }
      step.work = task.repeat_count ? decltype(step.work)(std::move(repeat))
                                    : decltype(step.work)(std::move(repeat.launches.front()));
    } else {
      FERRITE_ASSIGN(FusedKernel elements,
                     WriteElements(flow_, task, groups_[id.index()], step.checks));
      step.work = Bind(std::move(elements));
    }
    if (task.kind == Task::Kind::kDefinition) defining_steps_.push_back(region_.steps.size());
    region_.steps.push_back(std::move(step));
    return OkStatus();
  }

  // A step with only its name, its nodes and the type of its result.
  plan::Step Labelled(TaskId id) const {
    plan::Step step;
    std::vector<NodeId> nodes;
    for (const TaskId member : groups_[id.index()].members) nodes.push_back(flow_[member].node);
    std::erase(nodes, NodeId());
    std::ranges::sort(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    for (const NodeId node : nodes) {
      absl::StrAppend(&step.name, step.name.empty() ? "" : "+", flow_.graph[node].op);
      step.nodes.push_back(flow_.graph[node].name);
    }
    if (step.name.empty()) step.name = "Copy";
    const auto& writes = flow_[id].writes;
    const auto result = std::ranges::find_if(writes, &TensorId::valid);
    if (result != writes.end()) step.result = flow_[*result].type;
    return step;
  }

  plan::Launch Bind(FusedKernel fused) {
    const int number = KernelNumber(std::move(fused.built.kernel));
    plan::Launch launch{number, std::move(fused.grid), std::move(fused.built.parameters)};
    for (const TensorId id : fused.buffers) launch.buffers.push_back(AllocationOf(id));
    return launch;
  }

  int KernelNumber(kernel::Kernel kernel) {
    std::vector<int>& alike = kernel_numbers_[kernel::Fingerprint(kernel)];
    for (const int number : alike) {
      if (region_.kernels[number] == kernel) return number;
    }
    region_.kernels.push_back(std::move(kernel));
    return alike.emplace_back(static_cast<int>(region_.kernels.size()) - 1);
  }

  // With strides, but without bindings.
  plan::NativeNode Strided(const Task& task) const {
    plan::NativeNode node = plan::ToNativeNode(flow_.graph, flow_.graph[task.node]);
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const TensorId id = task.operands[k];
      if (id.valid()) node.inputs[k].strides = AsStrided(flow_, id)->layout.strides;
    }
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      const TensorId id = task.writes[k];
      if (!id.valid()) continue;
      node.outputs[k].strides = Layout::Dense(flow_[id].type.shape, flow_[id].order).strides;
    }
    return node;
  }

  plan::NativeNode BindNative(const Task& task) {
    plan::NativeNode node = Strided(task);
    for (int k = 0; k < std::ssize(node.inputs); ++k) {
      if (!task.operands[k].valid()) continue;
      if (task.claim->inputs[k].kind == FERRITE_LAYOUT_PACKED) {
        node.inputs[k].binding = {AddPacked(task, k)};
        continue;
      }
      const StridedView view = *AsStrided(flow_, task.operands[k]);
      node.inputs[k].binding = {AllocationOf(flow_.HomeOf(view.base)),
                                view.layout.offset * ElementBytes(view.base)};
    }
    for (size_t k = task.claim->takes_epilogue ? 1 : 0; k < node.outputs.size(); ++k) {
      if (task.writes[k].valid()) node.outputs[k].binding = {AllocationOf(task.writes[k])};
    }
    return node;
  }

  plan::AllocationId AddPacked(const Task& task, int input) {
    const ferrite_layout_request& request = task.claim->inputs[input];
    return AddWeight(
        {flow_[task.operands[input]].constant,
         plan::Weight::Packing{request.packing, request.packed_bytes, plugin::AddressingOf(request),
                               plan::WriteNode(Strided(task), flow_.shapes.samples()), input}});
  }

  Dim ElementBytes(TensorId id) const {
    return static_cast<int64_t>(ByteSize(flow_[id].type.dtype));
  }

  plan::AllocationId AllocationOf(TensorId id) {
    plan::AllocationId& known = allocation_of_[id.index()];
    if (known.valid()) return known;
    const TensorInfo& info = flow_[id];
    if (info.packed) return known = AddPacked(flow_[info.packed->task], info.packed->input);
    if (info.constant.defined()) return known = AddWeight({info.constant});
    const Dim bytes = ElementCount(info.type.shape) * ElementBytes(id);
    if (info.input >= 0) return known = AddAllocation({AllocationKind::kInput, info.input, bytes});
    if (info.output < 0) return known = AddAllocation({.bytes = bytes});
    return known = AddAllocation({AllocationKind::kOutput, info.output, bytes});
  }

  plan::AllocationId AddWeight(plan::Weight weight) {
    const size_t bytes = weight.ByteCount();
    const auto number = static_cast<int>(region_.weights.size());
    region_.weights.push_back(std::move(weight));
    return AddAllocation({AllocationKind::kWeight, number, static_cast<int64_t>(bytes)});
  }

  plan::AllocationId AddAllocation(plan::Allocation allocation) {
    region_.allocations.push_back(std::move(allocation));
    return plan::AllocationId(region_.allocations.size() - 1);
  }

  Dataflow& flow_;
  std::vector<Group> groups_;
  HashMap<TaskId, Epilogue> epilogues_;
  std::vector<plan::AllocationId> allocation_of_;
  HashMap<uint64_t, std::vector<int>> kernel_numbers_;
  std::vector<size_t> defining_steps_;
  plan::Region region_;
};

}  // namespace

StatusOr<plan::Region> Schedule(const Graph& graph, const partition::Partition& partition,
                                ShapeContext& shapes, size_t max_bindings) {
  FERRITE_ASSIGN(Dataflow flow, BuildDataflow(graph, partition, shapes));
  std::vector<Group> groups = Fuse(flow, max_bindings);
  HouseConcatInputs(flow, groups);
  ReadPackedTables(flow);
  FERRITE_ASSIGN(plan::Region region, StepWriter(flow, std::move(groups)).Run());
  for (const ValueId output : partition.outputs) region.outputs.push_back(graph[output].type);
  PlanMemory(region, shapes);
  return region;
}

}  // namespace ferrite::schedule
