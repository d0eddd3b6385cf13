#include "core/schedule/layouts.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "core/schedule/probe.h"

namespace ferrite::schedule {
namespace {

// How far a step along `axis` moves through the memory that `read` touches. 0 if it does not.
int64_t Pace(const Dataflow& flow, const Access& read, const Dim& address, int axis) {
  const std::optional<Dim> stride = address.Coefficient(axis);
  if (stride && !stride->HasCounters()) return std::abs(flow.shapes.Sample(*stride));
  int64_t pace = 0;
  for (size_t k = 0; k < read.index.size(); ++k) {
    if (!read.index[k].UsesCounter(axis)) continue;
    pace = std::max(pace, std::abs(flow.shapes.Sample(flow[read.tensor].layout.strides[k])));
  }
  return pace;
}

}  // namespace

AxisOrder NaturalOrder(const Dataflow& flow, const Task& task) {
  const int rank = static_cast<int>(task.shape.size());
  AxisOrder best = RowMajorOrder(rank);
  if (MovingAxes(best, task.shape).size() < 2) return best;

  std::tuple<double, bool> best_score = {0, false};
  for (const Access& read : task.reads) {
    const TensorInfo& operand = flow[read.tensor];
    const Dim address = operand.layout.Address(read.index);
    std::vector<int64_t> paces(rank);
    std::vector<int> followed;
    double covered = read.repeats;
    for (int axis = 0; axis < rank; ++axis) {
      paces[axis] = Pace(flow, read, address, axis);
      if (paces[axis] == 0) continue;
      followed.push_back(axis);
      covered *= static_cast<double>(flow.shapes.Sample(task.shape[axis]));
    }
    // Among equals, a native node has had a reason for an unusual order.
    const std::tuple<double, bool> score = {covered, !std::ranges::is_sorted(operand.order)};
    if (score <= best_score) continue;
    best_score = score;
    // Axes that the operand says nothing about keep their places.
    std::vector<int> sorted = followed;
    std::ranges::stable_sort(sorted, [&](int a, int b) { return paces[a] > paces[b]; });
    best = RowMajorOrder(rank);
    for (size_t k = 0; k < followed.size(); ++k) best[followed[k]] = sorted[k];
  }
  return best;
}

std::optional<StridedView> AsStrided(const Dataflow& flow, TensorId tensor) {
  const TensorInfo& info = flow[tensor];
  if (info.origin != TensorInfo::Origin::kView) return StridedView{tensor, info.layout};

  const Dim address = flow[info.source.tensor].layout.Address(info.source.index);
  StridedView view{info.source.tensor};
  for (int axis = 0; axis < info.type.rank(); ++axis) {
    const std::optional<Dim> stride = address.Coefficient(axis);
    if (!stride || stride->HasCounters() || stride->LowerBound() < 0) return std::nullopt;
    view.layout.strides.push_back(*stride);
  }
  view.layout.offset = Compose({&address, 1}, Shape(info.type.shape.size())).front();
  return view;
}

AxisOrder OrderFor(const ferrite_layout_request& request, int rank) {
  AxisOrder order = RowMajorOrder(rank);
  if (request.kind == FERRITE_LAYOUT_ORDERED || request.kind == FERRITE_LAYOUT_PITCHED) {
    order.assign(request.order, request.order + rank);
  }
  if (request.kind == FERRITE_LAYOUT_UNIT_AXIS) {
    std::erase(order, request.unit_axis);
    order.push_back(request.unit_axis);
  }
  return order;
}

bool Satisfies(const Layout& layout, const Shape& shape, const ferrite_layout_request& request) {
  switch (request.kind) {
    case FERRITE_LAYOUT_STRIDED:
    case FERRITE_LAYOUT_PACKED:
      return true;
    case FERRITE_LAYOUT_UNIT_AXIS:
      return shape[request.unit_axis] == 1 || layout.strides[request.unit_axis] == 1;
    default:
      break;
  }
  const AxisOrder order = OrderFor(request, static_cast<int>(shape.size()));
  const AxisOrder moving = MovingAxes(order, shape);
  Shape spaced = shape;
  if (request.kind == FERRITE_LAYOUT_PITCHED && moving.size() > 1 &&
      moving.back() == order.back()) {
    spaced[order.back()] = layout.strides[moving[moving.size() - 2]];
    if (!ProvablyAtMost(shape[order.back()], spaced[order.back()])) return false;
  }
  return layout.strides == Layout::Dense(spaced, order).strides;
}

AxisOrder MovingAxes(const AxisOrder& order, const Shape& shape) {
  AxisOrder moving = order;
  std::erase_if(moving, [&](int axis) { return shape[axis] == 1; });
  return moving;
}

}  // namespace ferrite::schedule
