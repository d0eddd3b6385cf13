// ONNX's Scan, as a Loop that counts and gathers its own slices.

#include <algorithm>
#include <numeric>

#include "core/ops/expansion.h"
#include "core/ops/registry.h"

namespace ferrite::ops {
namespace {

using GraphPointer = std::shared_ptr<const Graph>;
using Ids = std::vector<ValueId>;
using Ints = std::vector<int64_t>;

// The node's inputs from `first` are [states..., scanned..., captures...], and so are its body's.
struct Counts {
  int states;
  int scanned;
  int captures;
};

StatusOr<Counts> CountInputs(const Expansion& op, const Graph& body, int first) {
  const auto captures = static_cast<int>(op.attributes().Int("captures"));
  const int own = op.input_count() - first - captures;
  const int64_t scanned = op.attributes().Int("num_scan_inputs");
  if (scanned < 1 || scanned > own) {
    return Invalid("num_scan_inputs is ", scanned, ", and there are ", own, " inputs");
  }
  const int states = own - static_cast<int>(scanned);
  if (std::ssize(body.inputs) != own + captures || std::ssize(body.outputs) != op.output_count() ||
      op.output_count() < states) {
    return Invalid("'body' should have ", own, " inputs and ", std::max(op.output_count(), states),
                   " outputs, but has ", std::ssize(body.inputs) - captures, " and ",
                   body.outputs.size());
  }
  return Counts{states, static_cast<int>(scanned), captures};
}

// Zeros when it is absent.
StatusOr<Ints> OneEach(const Expansion& op, const char* name, int count) {
  Ints values = op.attributes().Ints(name, Ints(count));
  if (std::ssize(values) == count) return values;
  return Invalid(name, " has ", values.size(), " entries instead of ", count);
}

// The size that the inputs from `first` share, each on its own one of `axes`.
StatusOr<ValueId> CommonSize(Expansion& op, int first, const Ints& axes) {
  Dim common;
  for (int k = 0; k < std::ssize(axes); ++k) {
    FERRITE_ASSIGN(const int axis, op.Axis(axes[k], op.InputType(first + k).rank()));
    const Dim size = op.InputType(first + k).shape[axis];
    if (k == 0) common = size;
    if (!op.shapes().Equal(size, common)) {
      return Invalid("input ", first + k, " has ", op.shapes().Sample(size), " slices, but input ",
                     first, " has ", op.shapes().Sample(common));
    }
  }
  return op.Emit("Gather", {op.Emit("Shape", {op.Input(first)}),
                            op.Scalar(DType::kInt64, static_cast<double>(axes.front()))});
}

// The Loop carries the node's first `states` inputs, and captures the others that are present.
Ids EmitLoop(Expansion& op, ValueId trips, Graph body, int states) {
  Ids inputs = op.node().inputs;
  std::erase(inputs, ValueId());
  const int64_t captures = std::ssize(inputs) - states;
  inputs.insert(inputs.begin(), {trips, ValueId()});
  return op.EmitMany(
      "Loop", std::move(inputs), op.output_count(),
      {{"body", std::make_shared<const Graph>(std::move(body))}, {"captures", captures}});
}

Status ExpandScan(Expansion& op) {
  Graph body = **op.attributes().Find<GraphPointer>("body");
  FERRITE_ASSIGN(const Counts counts, CountInputs(op, body, 0));
  const int stacked = op.output_count() - counts.states;
  FERRITE_ASSIGN(const Ints axes, OneEach(op, "scan_input_axes", counts.scanned));
  FERRITE_ASSIGN(const Ints backwards, OneEach(op, "scan_input_directions", counts.scanned));
  FERRITE_ASSIGN(const Ints output_axes, OneEach(op, "scan_output_axes", stacked));
  FERRITE_ASSIGN(const Ints prepends, OneEach(op, "scan_output_directions", stacked));
  FERRITE_ASSIGN(const ValueId trips, CommonSize(op, counts.states, axes));

  const ValueId iteration = body.AddValue({});
  const ValueId condition = body.AddValue({});
  Expansion inner(body, op.node(), op.shapes());
  for (int k = 0; k < counts.scanned; ++k) {
    const ValueId at = backwards[k] == 0
                           ? iteration
                           : inner.Emit("Sub", {inner.Scalar(DType::kInt64, -1), iteration});
    const ValueId whole = body.AddValue({});
    inner.Emit("Gather", {whole, at}, {{"axis", axes[k]}});
    inner.emitted().back().outputs = {std::exchange(body.inputs[counts.states + k], whole)};
  }
  body.nodes.insert(body.nodes.begin(), inner.emitted().begin(), inner.emitted().end());
  body.inputs.insert(body.inputs.begin(), {iteration, condition});
  body.outputs.insert(body.outputs.begin(), condition);

  Ids results = EmitLoop(op, trips, std::move(body), counts.states);
  for (int k = 0; k < stacked; ++k) {
    ValueId& stack = results[counts.states + k];
    if (prepends[k] != 0) {
      stack = op.Emit("Slice",
                      {stack, op.Ints({-1}), op.Ints({INT64_MIN}), op.Ints({0}), op.Ints({-1})});
    }
    if (output_axes[k] != 0) {
      stack = op.Emit("ferrite.MoveFirstAxis", {stack}, {{"axis", output_axes[k]}});
    }
  }
  for (int k = 0; k < op.output_count(); ++k) op.SetOutput(k, results[k]);
  return OkStatus();
}

// Opset 8's form: [lengths, states..., scanned...], each with a batch axis first. It is a Loop over
// the batch around a Scan.
Status ExpandBatchedScan(Expansion& op) {
  const GraphPointer step = *op.attributes().Find<GraphPointer>("body");
  FERRITE_ASSIGN(const Counts counts, CountInputs(op, *step, 1));
  const int batched = counts.states + counts.scanned;
  const int first = op.HasInput(0) ? 0 : 1;
  FERRITE_ASSIGN(const ValueId batch, CommonSize(op, first, Ints(1 + batched - first)));

  Graph body;
  Expansion inner(body, op.node(), op.shapes());
  const auto new_input = [&] { return body.inputs.emplace_back(body.AddValue({})); };
  const ValueId row = new_input();
  body.outputs = {new_input()};
  const ValueId zero = inner.Ints({0});
  ValueId length;
  ValueId padding;
  if (op.HasInput(0)) {
    length = inner.Emit("Gather", {new_input(), inner.Emit("Unsqueeze", {row, zero})});
  }
  Ids inputs;
  for (int k = 0; k < batched + counts.captures; ++k) {
    ValueId& input = inputs.emplace_back(new_input());
    if (k < batched) input = inner.Emit("Gather", {input, row});
    if (!length.valid() || k < counts.states || k >= batched) continue;
    const ValueId whole = inner.Emit("Shape", {input}, {{"end", int64_t{1}}});
    padding =
        inner.Emit("Concat", {zero, inner.Emit("Sub", {whole, length})}, {{"axis", int64_t{0}}});
    input = inner.Emit("Slice", {input, zero, length, zero});
  }
  Attributes attributes = op.attributes();
  attributes.Set("scan_input_directions", attributes.Ints("directions", Ints(counts.scanned)));
  const Ids outputs = inner.EmitMany("Scan", inputs, op.output_count(), std::move(attributes));
  for (int k = 0; k < op.output_count(); ++k) {
    const bool pads = padding.valid() && k >= counts.states;
    body.outputs.push_back(pads ? inner.Emit("Pad", {outputs[k], padding, ValueId(), zero})
                                : outputs[k]);
  }
  body.nodes = std::move(inner.emitted());

  const Ids results = EmitLoop(op, batch, std::move(body), 0);
  for (int k = 0; k < op.output_count(); ++k) op.SetOutput(k, results[k]);
  return OkStatus();
}

// A Transpose that waits until the rank is known.
Status ExpandMoveFirstAxis(Expansion& op) {
  const int rank = op.InputType(0).rank();
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis"), rank));
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin(), permutation.begin() + 1, permutation.begin() + axis + 1);
  op.SetOutput(0, op.Emit("Transpose", {op.Input(0)}, {{"perm", permutation}}));
  return OkStatus();
}

constexpr Operator kScanLoopOperators[] = {
    {"Scan", nullptr, ExpandScan},
    {"ferrite.BatchedScan", nullptr, ExpandBatchedScan},
    {"ferrite.MoveFirstAxis", nullptr, ExpandMoveFirstAxis},
};

}  // namespace

std::span<const Operator> ScanLoopOperators() { return kScanLoopOperators; }

}  // namespace ferrite::ops
