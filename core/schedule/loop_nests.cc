#include "core/schedule/loop_nests.h"

#include <algorithm>

#include "core/schedule/layouts.h"
#include "core/schedule/probe.h"

namespace ferrite::schedule {
namespace {

using kernel::Expr;

// Each level runs one counter over some neighbouring axes. The first `grid_rank` levels are the
// grid, and the others parallel loops.
struct LoopNest {
  std::vector<AxisOrder> levels;
  size_t grid_rank = 0;
  // When present, the last level is two axes of the grid, and this is the extent of the inner one.
  std::optional<Dim> run;
};

// A shorter run would leave vectors partly empty.
constexpr int64_t kShortestRun = 32;

Dim Extent(const AxisOrder& axes, const Shape& shape) {
  Dim extent = 1;
  for (const int axis : axes) extent = extent * shape[axis];
  return extent;
}

// Writes the task under a loop nest.
class NestWriter {
 public:
  NestWriter(const Dataflow& flow, const Task& task, const LoopNest& nest,
             std::vector<plan::Check>& checks, TensorId accumulated = {})
      : shape_(task.shape),
        nest_(nest),
        body_(flow, task, Grid(nest, task.shape), checks),
        position_(task.shape.size(), Expr(Dim())) {
    body_.ReadAsAccumulator(accumulated);
    Enter(0);
  }

  // The stride of a level's counter in `index`, if it is the same everywhere.
  std::optional<Dim> Stride(const Dim& index, size_t level) const {
    if (counters_[level] < 0) return Dim();
    std::optional<Dim> stride = index.Coefficient(counters_[level]);
    return stride && !stride->HasCounters() ? stride : std::nullopt;
  }

  FusedBody& body() { return body_; }

 private:
  static Shape Grid(const LoopNest& nest, const Shape& shape) {
    Shape grid;
    for (size_t k = 0; k < nest.grid_rank; ++k) grid.push_back(Extent(nest.levels[k], shape));
    if (nest.run) {
      grid.back() = grid.back() / *nest.run;
      grid.push_back(*nest.run);
    }
    return grid;
  }

  void Enter(size_t level) {
    if (level == nest_.levels.size()) return body_.StoreElement(position_);
    const AxisOrder& axes = nest_.levels[level];
    const auto with_counter = [&](const Expr& counter) {
      Dim rest = counter.AsDim().value_or(Dim());
      counters_.push_back(rest.HasCounters() ? rest.Counters().front() : -1);
      for (size_t k = axes.size(); k-- > 0;) {
        position_[axes[k]] = k == 0 ? rest : rest % shape_[axes[k]];
        if (k > 0) rest = rest / shape_[axes[k]];
      }
      Enter(level + 1);
    };
    const auto axis = static_cast<int>(level);
    if (nest_.run && level + 1 == nest_.levels.size()) {
      return with_counter(body_.GridIndex(axis) * *nest_.run + body_.GridIndex(axis + 1));
    }
    if (level < nest_.grid_rank) return with_counter(body_.GridIndex(axis));
    body_.ParallelFor(Extent(axes, shape_), with_counter);
  }

  const Shape& shape_;
  const LoopNest& nest_;
  FusedBody body_;
  std::vector<Expr> position_;
  std::vector<int> counters_;  // The id of each level's counter, or -1 if it has none.
};

// Merges the levels along which every index of the written kernel moves as along a single axis.
LoopNest Merged(const LoopNest& nest, const Shape& shape, NestWriter& written) {
  LoopNest merged;
  for (size_t level = 0; level < nest.levels.size(); ++level) {
    const auto continues = [&](const Dim& index) {
      const std::optional<Dim> outer = written.Stride(index, level - 1);
      const std::optional<Dim> inner = written.Stride(index, level);
      return outer && inner && *outer == *inner * Extent(nest.levels[level], shape);
    };
    if (level == 0 || level == nest.grid_rank ||
        !std::ranges::all_of(written.body().emitted_indices(), continues)) {
      merged.levels.emplace_back();
      merged.grid_rank += level < nest.grid_rank ? 1 : 0;
    }
    merged.levels.back().push_back(nest.levels[level].front());
  }
  return merged;
}

// A divisor of the last axis at which some index of the written kernel starts over, as in a Tile.
// Within such a run, that index needs no division.
std::optional<Dim> RunLength(const LoopNest& nest, const Dataflow& flow, const Shape& shape,
                             NestWriter& written) {
  if (nest.levels.empty() || nest.grid_rank < nest.levels.size()) return std::nullopt;
  const Dim& size = shape[nest.levels.back().back()];
  const Dim counter = Dim::Counter(static_cast<int>(nest.levels.size()) - 1, size);
  for (const Dim& index : written.body().emitted_indices()) {
    for (const Term& term : index.terms()) {
      for (const Atom& atom : term.factors) {
        if (atom.kind == Atom::Kind::kMod && atom.a == counter && !atom.b.HasCounters() &&
            size / atom.b * atom.b == size && flow.shapes.Sample(atom.b) >= kShortestRun) {
          return atom.b;
        }
      }
    }
  }
  return std::nullopt;
}

// The task's axes as the [rows, columns] of `result`, if they divide that way.
std::optional<LoopNest> EpilogueNest(const Dataflow& flow, const Task& task, TensorId result) {
  const TensorInfo& info = flow[result];
  const Dim columns = info.order.empty() ? Dim(1) : info.type.shape[info.order.back()];
  LoopNest nest{{MovingAxes(flow[task.target].order, task.shape), {}}, 2};
  AxisOrder& row_axes = nest.levels[0];
  AxisOrder& column_axes = nest.levels[1];
  while (Extent(column_axes, task.shape) != columns) {
    if (row_axes.empty()) return std::nullopt;
    column_axes.insert(column_axes.begin(), row_axes.back());
    row_axes.pop_back();
  }
  return nest;
}

}  // namespace

StatusOr<FusedKernel> WriteElements(const Dataflow& flow, const Task& task, const Group& group,
                                    std::vector<plan::Check>& checks) {
  LoopNest nest;
  for (const int axis : MovingAxes(flow[task.target].order, task.shape)) {
    nest.levels.push_back({axis});
  }
  nest.grid_rank = group.row_axes.value_or(nest.levels.size());
  const size_t first_check = checks.size();
  NestWriter separate(flow, task, nest, checks);
  LoopNest merged = Merged(nest, task.shape, separate);
  merged.run = RunLength(nest, flow, task.shape, separate);
  if (!merged.run && merged.levels.size() == nest.levels.size()) return separate.body().Conclude();
  checks.resize(first_check);
  return NestWriter(flow, task, merged, checks).body().Conclude();
}

StatusOr<std::optional<FusedKernel>> WriteEpilogue(const Dataflow& flow, const Task& task,
                                                   TensorId result,
                                                   std::vector<plan::Check>& checks) {
  const std::optional<LoopNest> nest = EpilogueNest(flow, task, result);
  if (!nest) return std::nullopt;
  NestWriter writer(flow, task, *nest, checks, result);
  const auto linear = [&](const Dim& index) { return writer.Stride(index, 1).has_value(); };
  if (!std::ranges::all_of(writer.body().emitted_indices(), linear)) return std::nullopt;
  return writer.body().Conclude();
}

StatusOr<FusedKernel> WritePlainEpilogue(const Dataflow& flow, TensorId result) {
  const Task task{.locals = std::make_shared<std::vector<TensorId>>(1, result),
                  .target = result,
                  .shape = flow[result].type.shape,
                  .element = [](const ops::Index& i) { return i.body().Read(ops::LocalId(0), i); },
                  .writes = {result}};
  const std::optional<LoopNest> nest = EpilogueNest(flow, task, result);
  if (!nest) return Internal("a native result has no last axis");
  std::vector<plan::Check> checks;
  return NestWriter(flow, task, *nest, checks, result).body().Conclude();
}

StatusOr<FusedKernel> WriteLaunch(const Dataflow& flow, const Task& task,
                                  const ops::LoweredNode::Launch& launch,
                                  std::vector<plan::Check>& checks) {
  FusedBody body(flow, task, launch.grid, checks);
  const std::vector<Dim> point = AxisCounters(launch.grid);
  launch.body(ops::Index(body, {point.begin(), point.end()}));
  return body.Conclude();
}

}  // namespace ferrite::schedule
