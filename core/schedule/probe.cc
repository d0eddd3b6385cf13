#include "core/schedule/probe.h"

#include <algorithm>

namespace ferrite::schedule {
namespace {

using kernel::Expr;

// Stands in for a loop count that comes from data.
constexpr double kUnknownTripCount = 16;

class ProbeBody final : public ops::Body {
 public:
  ProbeBody(const Dataflow& flow, Task& task, const Shape& grid, double repeats)
      : Body(grid), flow_(flow), task_(task), axes_(AxisCounters(grid)), repeats_(repeats) {}

  ops::Index Point() { return {*this, {axes_.begin(), axes_.end()}}; }

  Expr Read(ops::LocalId tensor, std::span<const Expr> at) override {
    const TensorId id = (*task_.locals)[tensor.index()];
    const TensorInfo& info = flow_[id];
    Expr value = Unknown(kernel::ComputeType(info.type.dtype));
    if (info.empty()) return value;

    Access access{id, Positions(at), repeats_};
    if (info.origin == TensorInfo::Origin::kView) {
      access.tensor = info.source.tensor;
      access.index = Compose(info.source.index, access.index);
    }
    for (const Expr& count : OpenLoops()) {
      const std::optional<Dim> trips = count.AsDim();
      access.repeats *= trips && !trips->HasCounters()
                            ? static_cast<double>(flow_.shapes.Sample(*trips))
                            : kUnknownTripCount;
      access.in_loop = task_.has_loop = true;
    }
    view_depth_ = info.view_depth + 1;
    seen_.emplace_back(std::move(access), value);
    return value;
  }

  void Write(ops::LocalId tensor, std::span<const Expr> /*at*/, const Expr& value) override {
    Evaluate(value);
    const TensorId id = (*task_.locals)[tensor.index()];
    if (std::ranges::find(task_.writes, id) == task_.writes.end()) task_.writes.push_back(id);
  }

  void Fail(const std::string& /*message*/, const Expr& /*value*/, const Dim& /*limit*/) override {
    task_.has_check = true;
  }

  // Hands the findings to the task. Returns what Probe does.
  int Conclude(const Expr& result) {
    const bool moves = seen_.size() == 1 && result.defined() && result.SameAs(seen_[0].second) &&
                       next_unknown_ == kFirstUnknownPosition && !task_.has_check &&
                       flow_[seen_[0].first.tensor].type.dtype == flow_[task_.target].type.dtype;
    if (result.defined()) Evaluate(result);
    task_.cost += instruction_count() - std::min(instruction_count(), seen_.size());
    for (auto& [access, value] : seen_) {
      access.in_branch = !access.in_loop && !IsVisible(value);
      const auto same = [&, &access = access](const Access& other) {
        return other.tensor == access.tensor && other.index == access.index &&
               other.in_branch == access.in_branch && other.repeats == access.repeats;
      };
      if (std::ranges::none_of(task_.reads, same)) task_.reads.push_back(std::move(access));
    }
    return moves ? view_depth_ : 0;
  }

 private:
  std::vector<Dim> Positions(std::span<const Expr> at) {
    std::vector<Dim> index;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (const std::optional<Dim> position = at[axis].AsDim()) {
        index.push_back(*position);
        continue;
      }
      // Between tensors of one rank, as in Resize, a computed position follows its own axis.
      Evaluate(at[axis]);
      index.push_back(UnknownPosition(next_unknown_++) +
                      (at.size() == axes_.size() ? axes_[axis] : Dim()));
    }
    return index;
  }

  const Dataflow& flow_;
  Task& task_;
  std::vector<Dim> axes_;
  double repeats_;
  std::vector<std::pair<Access, Expr>> seen_;
  int next_unknown_ = kFirstUnknownPosition;
  int view_depth_ = 0;
};

}  // namespace

int Probe(const Dataflow& flow, Task& task) {
  if (task.kind != Task::Kind::kLaunches) {
    ProbeBody body(flow, task, task.shape, 1);
    task.writes = {task.target};
    return body.Conclude(task.element(body.Point()));
  }
  const auto rounds = static_cast<double>(flow.shapes.Sample(task.repeat_count.value_or(1)));
  for (const ops::LoweredNode::Launch& launch : task.launches) {
    ProbeBody body(flow, task, launch.grid, rounds * flow.SampleCount(launch.grid));
    launch.body(body.Point());
    body.Conclude({});
  }
  return 0;
}

std::vector<Dim> AxisCounters(const Shape& shape) {
  std::vector<Dim> counters;
  counters.reserve(shape.size());
  for (const Dim& size : shape) {
    counters.push_back(Dim::Counter(static_cast<int>(counters.size()), size));
  }
  return counters;
}

std::vector<Dim> Compose(std::span<const Dim> index, std::span<const Dim> at,
                         const std::function<Dim(int id)>& others) {
  const std::function<std::optional<Dim>(int)> replacement = [&](int id) -> std::optional<Dim> {
    if (static_cast<size_t>(id) < at.size()) return at[id];
    return others ? std::optional(others(id)) : std::nullopt;
  };
  std::vector<Dim> composed;
  composed.reserve(index.size());
  for (const Dim& position : index) composed.push_back(position.SubstituteCounters(replacement));
  return composed;
}

Dim UnknownPosition(int id) { return Dim::Counter(id, ShapeContext::kMaxSymbol); }

}  // namespace ferrite::schedule
