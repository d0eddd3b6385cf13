#include "core/graph/arranged.h"

#include <algorithm>
#include <iterator>

namespace ferrite {
namespace {

class Converter {
 public:
  Converter(Graph& graph, ValueId logical)
      : graph_(graph), name_(absl::StrCat("layout of ", graph[logical].name)) {}

  // Returns the stored tensor from which `logical` is now made.
  ValueId Before(ValueId logical, const Arrangement& arrangement) {
    const ValueId stored = graph_.AddValue({graph_[logical].name});
    ValueId value = Transpose(stored, arrangement.LogicalOrder());
    if (!arrangement.only_orders()) {
      std::vector<int64_t> ends = arrangement.dims;
      for (size_t axis = 0; axis < ends.size(); ++axis)
        ends[axis] += arrangement.padded_offsets[axis];
      value = Reshape(value, arrangement.padded_dims);
      Emit("Slice", {value, Ints(arrangement.padded_offsets), Ints(ends)});
    }
    if (arrangement.winograd.tile != 0) {
      Emit("ferrite.WinogradUnfilter", {graph_.nodes.back().outputs[0]},
           WinogradAttributes(arrangement));
    }
    graph_.nodes.back().outputs = {logical};
    return stored;
  }

  // Returns the stored tensor that is made from `logical`.
  ValueId After(ValueId logical, const Arrangement& arrangement) {
    const AxisOrder order = arrangement.LogicalOrder();
    ValueId value = logical;
    if (arrangement.winograd.tile != 0) {
      value = Emit("ferrite.WinogradFilter", {value}, WinogradAttributes(arrangement));
    }
    if (!arrangement.only_orders()) {
      std::vector<int64_t> pads = arrangement.padded_offsets;
      for (size_t axis = 0; axis < arrangement.dims.size(); ++axis) {
        pads.push_back(arrangement.padded_dims[axis] - arrangement.dims[axis] - pads[axis]);
      }
      if (arrangement.padded_dims != arrangement.dims) value = Emit("Pad", {value, Ints(pads)});
      const std::vector<int64_t> stored_shape = arrangement.StoredShape();
      std::vector<int64_t> split;
      for (const int axis : order) split.push_back(stored_shape[axis]);
      value = Reshape(value, split);
    }
    AxisOrder inverse(order.size());
    for (size_t k = 0; k < order.size(); ++k) inverse[order[k]] = static_cast<int>(k);
    return Transpose(value, inverse);
  }

  ValueId Emit(const char* op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return AppendNode(graph_, op, std::move(inputs), std::move(attributes), name_);
  }

 private:
  static Attributes WinogradAttributes(const Arrangement& arrangement) {
    const std::vector<int64_t>& filter = arrangement.winograd.filter;
    return {{"kernel_shape", std::vector(filter.begin() + 2, filter.end())},
            {"tiles", std::vector<int64_t>(filter.size() - 2, arrangement.winograd.tile)}};
  }

  ValueId Ints(const std::vector<int64_t>& values) {
    return graph_.AddConstant(Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values));
  }

  ValueId Transpose(ValueId value, const AxisOrder& order) {
    return Emit("Transpose", {value}, {{"perm", std::vector<int64_t>(order.begin(), order.end())}});
  }

  ValueId Reshape(ValueId value, const std::vector<int64_t>& shape) {
    return Emit("Reshape", {value, Ints(shape)}, {{"allowzero", int64_t{1}}});
  }

  Graph& graph_;
  std::string name_;
};

}  // namespace

Graph Arranged(Graph graph, const Arrangements& arrangements) {
  std::vector<Node> own = std::exchange(graph.nodes, {});
  for (const auto& [k, arrangement] : arrangements.inputs) {
    const ValueId logical = graph.inputs[k];
    graph.inputs[k] = Converter(graph, logical).Before(logical, arrangement);
  }
  const size_t first_lengths = graph.inputs.size();
  const auto mark = [&](const char* op, const SharedCache& cache, std::vector<ValueId> operands) {
    operands.insert(operands.begin(),
                    {graph.inputs[cache.input], graph.inputs[first_lengths + cache.lengths]});
    return Converter(graph, operands[0]).Emit(op, operands, {{"axis", int64_t{cache.axis}}});
  };
  for (const SharedCache& cache : arrangements.caches) {
    if (first_lengths + cache.lengths == graph.inputs.size())
      graph.inputs.push_back(graph.AddValue({"lengths"}));
    const ValueId past = graph.inputs[cache.input];
    graph.inputs[cache.input] = graph.AddValue({graph[past].name});
    mark("ferrite.CachePast", cache, {});
    graph.nodes.back().outputs = {past};
  }
  std::ranges::move(own, std::back_inserter(graph.nodes));
  for (const SharedCache& cache : arrangements.caches) {
    graph.outputs[cache.output] =
        mark("ferrite.CachePresent", cache, {graph.outputs[cache.output]});
  }
  for (const auto& [k, arrangement] : arrangements.outputs) {
    const ValueId logical = graph.outputs[k];
    Converter converter(graph, logical);
    graph.outputs[k] = converter.After(logical, arrangement);
    graph.outputs.push_back(converter.Emit("Shape", {logical}));
  }
  return graph;
}

}  // namespace ferrite
