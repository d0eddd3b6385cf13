#include "core/session/reorder.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace ferrite {
namespace {

// Writes the graph that converts the logical tensor. The session's arrangements do the moving.
class Conversion {
 public:
  Model Of(const BufferLayout& from, const BufferLayout& to) && {
    Model model = {.inputs = {{"from", from.elements.dtype}}, .outputs = {{"to"}}};
    graph_.inputs = {graph_.AddValue({"from"})};
    graph_.outputs = {Converted(from, to)};
    if (!to.compensated_axes.empty()) {
      graph_.outputs.push_back(Compensation(to));
      model.outputs.push_back({"compensation"});
    }
    model.graph = std::make_shared<const Graph>(std::move(graph_));
    return model;
  }

 private:
  ValueId Converted(const BufferLayout& from, const BufferLayout& to) {
    const DType source = from.elements.dtype;
    const DType target = to.elements.dtype;
    const double scale = double{to.scale_adjust} / from.scale_adjust;
    ValueId value = graph_.inputs.front();
    if (scale != 1 || (IsFloat(source) && IsInteger(target))) {
      const DType working = ByteSize(source) == 8 ? DType::kFloat64 : DType::kFloat32;
      value = Cast(value, working);
      if (scale != 1) value = Emit("Mul", {value, Number(working, scale)});
      if (IsInteger(target)) value = Emit("Round", {value});
      if (IsInteger(target) && BitWidth(target) < 32) {
        const double count = 1 << BitWidth(target);
        const double least = IsSigned(target) ? -count / 2 : 0;
        value = Emit("Clip", {value, Number(working, least), Number(working, least + count - 1)});
      }
    } else if (source == target) {
      return value;
    }
    return Cast(value, target);
  }

  ValueId Compensation(const BufferLayout& to) {
    std::vector<int64_t> summed;
    for (int axis = 0; axis < to.elements.rank(); ++axis) {
      if (std::ranges::count(to.compensated_axes, axis) == 0) summed.push_back(axis);
    }
    const ValueId axes =
        graph_.AddConstant(Tensor::FromInts(DType::kInt64, {std::ssize(summed)}, summed));
    const ValueId sums = Emit("ReduceSum", {Cast(graph_.outputs.front(), DType::kInt32), axes},
                              {{"keepdims", int64_t{1}}, {"noop_with_empty_axes", int64_t{1}}});
    return Emit("Mul", {sums, Number(DType::kInt32, -128)});
  }

  ValueId Emit(const char* op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return AppendNode(graph_, op, std::move(inputs), std::move(attributes), "reorder");
  }
  ValueId Cast(ValueId value, DType dtype) {
    return Emit("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
  }
  ValueId Number(DType dtype, double number) {
    return graph_.AddConstant(Tensor::FromDoubles(dtype, {}, {&number, 1}));
  }

  Graph graph_;
};

}  // namespace

StatusOr<Descriptor> BufferLayout::Compensation() const {
  std::vector<int64_t> padded(elements.rank(), 1);
  for (const int axis : compensated_axes) padded[axis] = elements.padded_dims[axis];
  FERRITE_ASSIGN(Descriptor sums,
                 Descriptor::Dense(DType::kInt32, padded, RowMajorOrder(elements.rank()), {}));
  for (const int axis : compensated_axes) {
    sums.dims[axis] = elements.dims[axis];
    sums.padded_offsets[axis] = elements.padded_offsets[axis];
  }
  sums.offset0 = static_cast<int64_t>((elements.ReachBytes() + 3) / sizeof(int32_t));
  return sums;
}

StatusOr<std::unique_ptr<Reorder>> Reorder::Create(
    const std::shared_ptr<const Environment>& environment, const BufferLayout& from,
    const BufferLayout& to, const SessionOptions& options) {
  if (from.elements.logical_dims() != to.elements.logical_dims()) {
    return Invalid("a reorder needs equal dims, and has [",
                   absl::StrJoin(from.elements.logical_dims(), ","), "] and [",
                   absl::StrJoin(to.elements.logical_dims(), ","), "]");
  }
  if (to.elements.MayOverlap()) return Invalid("the strides of 'to' make its elements overlap");
  auto reorder = std::make_unique<Reorder>();
  reorder->from_ = from.elements;
  reorder->targets_ = {to.elements};
  if (!to.compensated_axes.empty()) {
    FERRITE_ASSIGN(reorder->targets_.emplace_back(), to.Compensation());
  }
  Arrangements& arrangements = reorder->options_.arrangements;
  arrangements.inputs[0] = from.elements.arrangement();
  for (size_t k = 0; k < reorder->targets_.size(); ++k) {
    arrangements.outputs[k] = reorder->targets_[k].arrangement();
  }
  FERRITE_ASSIGN(reorder->session_,
                 Session::Create(environment, Conversion().Of(from, to), options));
  return reorder;
}

Status Reorder::Run(const void* from, void* to) const {
  FERRITE_ASSIGN(const Tensor source, from_.Borrow(const_cast<void*>(from)));
  std::vector<Tensor> targets;
  for (const Descriptor& target : targets_) {
    FERRITE_ASSIGN(targets.emplace_back(), target.Borrow(to));
  }
  FERRITE_ASSIGN(const Values results, session_->Run({source}, options_));
  for (size_t k = 0; k < targets.size(); ++k) CopyElements(*results[k].tensor(), targets[k]);
  return OkStatus();
}

}  // namespace ferrite
