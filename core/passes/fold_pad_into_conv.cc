// Zeros added around a picture become the padding of the convolution that reads it.

#include <numeric>

#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// What a Pad adds before each axis and then after each, if that is a constant number of zeros.
std::optional<std::vector<int64_t>> ZeroPadding(const Rewriter& graph, const Node& pad) {
  const Tensor amounts = graph.constant(pad.input(1));
  if (pad.attributes.String("mode", "constant") != "constant" || !amounts.defined() ||
      (pad.input(2).valid() && graph.Scalar(pad.input(2)) != 0)) {
    return std::nullopt;
  }
  const int rank = graph.rank(pad.inputs[0]);
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (pad.input(3).valid()) {
    if (!graph.constant(pad.input(3)).defined()) return std::nullopt;
    axes = graph.constant(pad.input(3)).ToInts();
  }
  const std::vector<int64_t> given = amounts.ToInts();
  std::vector<int64_t> padding(2 * static_cast<size_t>(rank));
  for (size_t k = 0; k < given.size(); ++k) {
    const int64_t axis = (axes[k % axes.size()] + rank) % rank;
    if (given[k] < 0 || given[k] > ShapeContext::kMaxSymbol) return std::nullopt;
    padding[axis + (k < axes.size() ? 0 : rank)] = given[k];
  }
  return padding;
}

}  // namespace

ValueId FoldPadIntoConv(Rewriter& graph, const Node& node) {
  if (node.op != "Conv" || node.attributes.String("auto_pad", "NOTSET") != "NOTSET") return {};
  const Node* pad = graph.Producer(node.inputs[0], "Pad");
  const std::optional<std::vector<int64_t>> padding = pad ? ZeroPadding(graph, *pad) : std::nullopt;
  if (!padding) return {};

  const size_t rank = padding->size() / 2;
  std::vector<int64_t> pads = node.attributes.Ints("pads", std::vector<int64_t>(2 * (rank - 2)));
  auto spatial = pads.begin();
  for (size_t k = 0; k < padding->size(); ++k) {
    if (k % rank >= 2) {
      *spatial++ += (*padding)[k];
    } else if ((*padding)[k] != 0) {
      return {};
    }
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  Attributes attributes = node.attributes;
  attributes.Set("pads", pads);
  return graph.Emit("Conv", inputs, attributes);
}

}  // namespace ferrite::passes
