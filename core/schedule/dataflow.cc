#include "core/schedule/dataflow.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/ops/registry.h"
#include "core/schedule/layouts.h"
#include "core/schedule/probe.h"

namespace ferrite::schedule {
namespace {

using Origin = TensorInfo::Origin;
using Stages = ops::LoweredNode;

// Index expressions can double with each view, so a longer chain is cut by storing a link.
constexpr int kMaxViewDepth = 8;

class DataflowBuilder {
 public:
  DataflowBuilder(const Graph& graph, ShapeContext& shapes) : flow_{graph, shapes} {}

  StatusOr<Dataflow> Build(const partition::Partition& partition) {
    for (size_t k = 0; k < partition.inputs.size(); ++k) {
      const TensorId id = AddTensor(Origin::kInput, flow_.graph[partition.inputs[k]].type);
      flow_[id].input = static_cast<int>(k);
      tensor_of_[partition.inputs[k]] = id;
    }
    outputs_.insert(partition.outputs.begin(), partition.outputs.end());
    for (const partition::PlacedNode& placed : partition.nodes) {
      node_ = placed.id;
      const Node& node = flow_.graph[node_];
      if (placed.claim.answer == plugin::Claim::Answer::kNative) {
        AddNative(node, placed.claim);
      } else {
        FERRITE_TRY(Within(Describe(node), AddLowered(node)));
      }
    }
    node_ = NodeId();
    for (size_t k = 0; k < partition.outputs.size(); ++k) {
      const TensorId result = TensorOf(partition.outputs[k]);
      const TensorId stored = StoreAsOutput(result);
      flow_[stored].output = static_cast<int>(k);
      if (flow_[result].origin != Origin::kView && stored != result) {
        flow_.preferred_outputs[static_cast<int>(k)] = flow_[result].order;
      }
    }
    return std::move(flow_);
  }

  StatusOr<std::optional<std::vector<Tensor>>> FoldViews(const Node& node) {
    FERRITE_TRY(AddLowered(node));
    std::vector<Tensor> outputs(node.outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (!node.outputs[k].valid()) continue;
      const TensorId id = TensorOf(node.outputs[k]);
      const std::optional<StridedView> view = AsStrided(flow_, id);
      if (!view || flow_[view->base].origin != Origin::kConstant) return std::nullopt;
      outputs[k] = ConstantAt(*view, flow_[id].type.shape);
    }
    return outputs;
  }

 private:
  TensorId AddTensor(Origin origin, const TensorType& type) {
    const TensorId id(flow_.tensors.size());
    flow_.tensors.push_back({origin, type});
    flow_[id].stored = origin != Origin::kDefinition && origin != Origin::kNative;
    SetOrder(id, RowMajorOrder(type.rank()));
    return id;
  }

  TensorId AddConstant(const Tensor& constant) {
    const TensorId id = AddTensor(Origin::kConstant, constant.type());
    TensorInfo& info = flow_[id];
    info.constant = constant;
    for (int axis = 0; axis < constant.rank(); ++axis) {
      info.layout.strides[axis] = constant.shape()[axis] == 1 ? 0 : constant.strides()[axis];
    }
    return id;
  }

  void SetOrder(TensorId id, AxisOrder order) {
    flow_[id].layout = Layout::Dense(flow_[id].type.shape, order);
    flow_[id].order = std::move(order);
  }

  TensorId TensorOf(ValueId value) {
    if (!value.valid()) return {};
    TensorId& id = tensor_of_[value];
    if (!id.valid()) id = AddConstant(flow_.graph[value].constant);
    return id;
  }

  TaskId Append(Task task) {
    flow_.tasks.push_back(std::move(task));
    return TaskId(flow_.tasks.size() - 1);
  }

  Status AddLowered(const Node& node) {
    ops::Lowering lowering(flow_.graph, node, flow_.shapes);
    const ops::Operator* definition = ops::FindOperator(node.op);
    if (definition == nullptr || definition->lower == nullptr)
      return Internal("it has no lowering");
    FERRITE_TRY(definition->lower(lowering));
    FERRITE_ASSIGN(Stages lowered, lowering.Finish());

    auto locals = std::make_shared<std::vector<TensorId>>();
    for (const ValueId input : node.inputs) locals->push_back(TensorOf(input));
    while (locals->size() < lowered.tensors.size()) {
      locals->push_back(AddTensor(Origin::kScratch, lowered.tensors[locals->size()]));
    }
    largest_fill_.clear();
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (!node.outputs[k].valid()) continue;
      const TensorId id = (*locals)[lowered.outputs[k].index()];
      tensor_of_[node.outputs[k]] = id;
      // Scratch memory that is an output stays row-major, which saves a copy.
      if (outputs_.contains(node.outputs[k])) largest_fill_[id] = HUGE_VAL;
    }
    for (Stages::Stage& stage : lowered.stages) {
      std::visit([&](auto& each) { AddStage(each, Task{.node = node_, .locals = locals}); }, stage);
    }
    return OkStatus();
  }

  void AddStage(Stages::Definition& stage, Task task) {
    const TensorId id = (*task.locals)[stage.tensor.index()];
    if (flow_[id].empty()) return;
    task.target = id;
    task.shape = flow_[id].type.shape;
    task.element = std::move(stage.element);
    const int view_depth = Probe(flow_, task);
    TensorInfo& info = flow_[id];
    info.stored = view_depth > kMaxViewDepth;
    if (view_depth > 0 && !info.stored) {
      info.origin = Origin::kView;
      info.source = task.reads.front();
      info.view_depth = view_depth;
    } else {
      info.origin = Origin::kDefinition;
      SetOrder(id, NaturalOrder(flow_, task));
    }
    info.producer = Append(std::move(task));
  }

  void AddStage(Stages::Fill& stage, Task task) {
    if (ElementCount(stage.shape) == 0) return;
    task.kind = Task::Kind::kFill;
    task.target = (*task.locals)[stage.tensor.index()];
    task.origin = std::move(stage.origin);
    task.shape = std::move(stage.shape);
    task.element = std::move(stage.element);
    task.only_moves = Probe(flow_, task) > 0;
    double& largest = largest_fill_[task.target];
    if (flow_[task.target].origin == Origin::kScratch && flow_.SampleCount(task.shape) > largest) {
      largest = flow_.SampleCount(task.shape);
      SetOrder(task.target, NaturalOrder(flow_, task));
    }
    Append(std::move(task));
  }

  void AddStage(Stages::Launch& stage, Task task) { AddLaunches({stage}, std::move(task)); }

  void AddStage(Stages::Repeat& stage, Task task) {
    if (stage.count == 0) return;
    task.repeat_count = stage.count;
    AddLaunches(std::move(stage.launches), std::move(task));
  }

  void AddLaunches(std::vector<Stages::Launch> launches, Task task) {
    std::erase_if(launches, [](const auto& launch) { return ElementCount(launch.grid) == 0; });
    if (launches.empty()) return;
    task.kind = Task::Kind::kLaunches;
    task.launches = std::move(launches);
    Probe(flow_, task);
    Append(std::move(task));
  }

  void AddNative(const Node& node, const plugin::Claim& claim) {
    Task task{.kind = Task::Kind::kNative, .node = node_, .claim = &claim};
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      auto& operand = task.operands.emplace_back();
      if (node.inputs[k].valid()) operand = Arrange(TensorOf(node.inputs[k]), claim.inputs[k]);
    }
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      TensorId& id = task.writes.emplace_back();
      if (!node.outputs[k].valid()) continue;
      id = AddTensor(Origin::kNative, flow_.graph[node.outputs[k]].type);
      SetOrder(id, OrderFor(claim.outputs[k], flow_[id].type.rank()));
      flow_[id].stored = k > 0 || !claim.takes_epilogue;
      flow_[id].producer = TaskId(flow_.tasks.size());
      tensor_of_[node.outputs[k]] = id;
    }
    Append(std::move(task));
  }

  // Returns a tensor with `id`'s elements, in memory that meets `request`.
  TensorId Arrange(TensorId id, const ferrite_layout_request& request) {
    const TensorType type = flow_[id].type;
    const std::optional<StridedView> view = AsStrided(flow_, id);
    if (view && Satisfies(view->layout, type.shape, request)) {
      flow_[view->base].stored = true;
      return id;
    }
    const AxisOrder order = OrderFor(request, type.rank());
    TensorId& copy = copies_[{id, order}];
    if (!copy.valid()) copy = AddCopy(id, order);
    if (flow_[id].input >= 0) flow_.preferred_inputs.emplace(flow_[id].input, order);
    return copy;
  }

  TensorId StoreAsOutput(TensorId id) {
    const TensorType type = flow_[id].type;
    const AxisOrder row_major = RowMajorOrder(type.rank());
    if (const std::optional<StridedView> view = AsStrided(flow_, id)) {
      TensorInfo& base = flow_[view->base];
      if (base.origin != Origin::kInput && base.origin != Origin::kConstant && base.output < 0 &&
          view->layout == Layout::Dense(type.shape, row_major) &&
          ElementCount(base.type.shape) == ElementCount(type.shape)) {
        base.stored = true;
        return view->base;
      }
    }
    return AddCopy(id, row_major);
  }

  // Fusion inlines the source if nothing else reads it, so a copy is often free.
  TensorId AddCopy(TensorId source, const AxisOrder& order) {
    const TensorId id = AddTensor(Origin::kScratch, TensorType(flow_[source].type));
    SetOrder(id, order);
    if (flow_[id].empty()) return id;
    Task task{.locals = std::make_shared<std::vector<TensorId>>(1, source),
              .target = id,
              .shape = flow_[id].type.shape,
              .element = [](const ops::Index& i) { return i.body().Read(ops::LocalId(0), i); }};
    Probe(flow_, task);
    flow_[id].origin = Origin::kDefinition;
    flow_[id].producer = Append(std::move(task));
    return id;
  }

  Tensor ConstantAt(const StridedView& view, const Shape& shape) const {
    const Tensor& base = flow_[view.base].constant;
    return {base.dtype(), Evaluate(shape), Evaluate(view.layout.strides),
            base.offset() + view.layout.offset.constant(), base.storage()};
  }

  Dataflow flow_;
  NodeId node_;
  HashMap<ValueId, TensorId> tensor_of_;
  HashSet<ValueId> outputs_;
  HashMap<std::pair<TensorId, AxisOrder>, TensorId> copies_;
  // Scratch memory takes its order from the largest fill of the current node.
  HashMap<TensorId, double> largest_fill_;
};

}  // namespace

StatusOr<Dataflow> BuildDataflow(const Graph& graph, const partition::Partition& partition,
                                 ShapeContext& shapes) {
  return DataflowBuilder(graph, shapes).Build(partition);
}

StatusOr<std::optional<std::vector<Tensor>>> FoldViews(const Graph& graph, const Node& node) {
  ShapeContext shapes;
  return DataflowBuilder(graph, shapes).FoldViews(node);
}

}  // namespace ferrite::schedule
