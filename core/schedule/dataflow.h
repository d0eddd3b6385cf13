#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/ops/lowering.h"
#include "core/partition/partition.h"
#include "core/tensor/layout.h"
#include "core/tensor/weight.h"

// The scheduler's view of a partition: every node lowered, and every read and write known.
namespace ferrite::schedule {

using TensorId = Id<struct TensorTag>;
using TaskId = Id<struct TaskTag>;

// A read by a task. Counters below the rank of the task's shape are its axes; the others stand for
// loop counters and for positions that come from data.
struct Access {
  TensorId tensor;
  std::vector<Dim> index;
  double repeats = 1;  // For each point of the task, at the sample sizes.
  bool in_loop = false;
  bool in_branch = false;
};

struct TensorInfo {
  enum class Origin : uint8_t { kInput, kConstant, kView, kDefinition, kScratch, kNative };

  Origin origin = Origin::kScratch;
  TensorType type;
  TaskId producer;  // Of a view, a definition or a native result.
  Tensor constant;
  int input = -1;   // Its place among the partition's inputs,
  int output = -1;  // and the output whose memory it occupies.

  // A view is never stored. It reads a tensor that is not a view, through this many views.
  Access source;
  int view_depth = 0;

  // For the others: where the elements lie, if they are stored.
  AxisOrder order;
  Layout layout;
  bool stored = false;
  // When valid, it lies inside that tensor, which has no home itself, and `layout` counts from
  // there.
  TensorId home;
  // For a constant that kernels read from a native node's packed copy.
  struct Packed {
    TaskId task;
    int input = 0;
    Addressing addressing;
  };
  std::optional<Packed> packed;
  // For an inlined definition: whether it is computed once for each row of its consumer.
  bool hoisted = false;

  bool empty() const { return ElementCount(type.shape) == 0; }
};

// A tensor that lies in another's memory.
struct StridedView {
  TensorId base;
  Layout layout;
};

struct Task {
  enum class Kind : uint8_t { kDefinition, kFill, kLaunches, kNative };

  Kind kind = Kind::kDefinition;
  NodeId node;
  // The node's tensors by ops::LocalId.
  std::shared_ptr<const std::vector<TensorId>> locals;

  // A definition or a fill computes `element` over `shape`, into `target` from `origin`.
  TensorId target;
  Shape origin;
  Shape shape;
  ops::ElementFunction element;

  std::vector<ops::LoweredNode::Launch> launches;
  std::optional<Dim> repeat_count;

  const plugin::Claim* claim = nullptr;
  std::vector<TensorId> operands;  // Each lies as its request asks. Invalid for an omitted one.

  // What probing found. No read is of a view.
  std::vector<Access> reads;
  std::vector<TensorId> writes;
  size_t cost = 0;  // Instructions, other than reads.
  bool has_loop = false;
  bool has_check = false;
  bool only_moves = false;  // Of a fill: whether each element is one that it reads.
};

// Tasks are in an order in which they can run.
struct Dataflow {
  const Graph& graph;
  ShapeContext& shapes;
  std::vector<TensorInfo> tensors;
  std::vector<Task> tasks;
  // As in plan::Region.
  std::map<int, AxisOrder> preferred_inputs;
  std::map<int, AxisOrder> preferred_outputs;

  TensorInfo& operator[](TensorId id) { return tensors[id.index()]; }
  const TensorInfo& operator[](TensorId id) const { return tensors[id.index()]; }
  Task& operator[](TaskId id) { return tasks[id.index()]; }
  const Task& operator[](TaskId id) const { return tasks[id.index()]; }

  // The tensor whose memory holds `id`.
  TensorId HomeOf(TensorId id) const { return (*this)[id].home.valid() ? (*this)[id].home : id; }

  double SampleCount(const Shape& shape) const {
    double count = 1;
    for (const Dim& size : shape) count *= static_cast<double>(shapes.Sample(size));
    return count;
  }
};

// Lowers the nodes, gives each tensor a layout, and adds a copy wherever a native node or an output
// cannot take a tensor as it lies.
StatusOr<Dataflow> BuildDataflow(const Graph& graph, const partition::Partition& partition,
                                 ShapeContext& shapes);

// The outputs of a node of constants as views of its inputs, if that is all that they are.
StatusOr<std::optional<std::vector<Tensor>>> FoldViews(const Graph& graph, const Node& node);

}  // namespace ferrite::schedule
