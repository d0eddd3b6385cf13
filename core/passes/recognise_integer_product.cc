// A convolution or a matrix product of two dequantised tensors, as files in the QDQ form have it,
// becomes an exact integer product and one scaling. Only on a device that has its own code for the
// integer product, because a tuned float product is faster than a generic integer one.

#include <algorithm>

#include "core/passes/matching.h"
#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

// More terms of 255 * 255 could overflow 32 bits, which the float product would not.
constexpr int64_t kMaxIntegerDepth = 1 << 15;

struct Dequantised {
  ValueId bytes;
  ValueId scale;
  ValueId zero_point;
  int axis;  // Along which the scale varies, or -1.
};

std::optional<Dequantised> MatchDequantised(const Rewriter& graph, ValueId value) {
  const Node* node = graph.Producer(value, "DequantizeLinear");
  if (node == nullptr || node->attributes.Int("block_size") != 0) return std::nullopt;
  Dequantised match = {node->inputs[0], node->inputs[1], node->input(2), -1};
  const TensorType bytes = graph.type(match.bytes);
  if ((bytes.dtype != DType::kInt8 && bytes.dtype != DType::kUint8) ||
      graph.type(match.scale).dtype != DType::kFloat32) {
    return std::nullopt;
  }
  const auto is_single = [&](ValueId id) {
    return !id.valid() || ElementCount(graph.shape(id)) == 1;
  };
  if (!is_single(match.scale) || !is_single(match.zero_point)) {
    match.axis = static_cast<int>((node->attributes.Int("axis", 1) + bytes.rank()) % bytes.rank());
  }
  return match;
}

}  // namespace

ValueId RecogniseIntegerProduct(Rewriter& graph, const Node& node) {
  const bool is_convolution = node.op == "Conv";
  if (!is_convolution && node.op != "MatMul") return {};
  const Shape shape = graph.shape(node.inputs[1]);
  if (graph.type(node.outputs[0]).dtype != DType::kFloat32 ||
      (!is_convolution && shape.size() != 2)) {
    return {};
  }
  // A Gemm transposes its weights after they are dequantised.
  const Node* turn = is_convolution ? nullptr : graph.Producer(node.inputs[1], "Transpose");
  if (turn != nullptr && Permutation(graph, *turn).front() != 1) return {};
  const std::optional<Dequantised> x = MatchDequantised(graph, node.inputs[0]);
  const std::optional<Dequantised> w =
      MatchDequantised(graph, turn ? turn->inputs[0] : node.inputs[1]);
  const int output_axis = is_convolution || turn != nullptr ? 0 : 1;
  if (!x || !w || x->axis >= 0 || (w->axis >= 0 && w->axis != output_axis)) return {};
  const Tensor weights = graph.constant(w->bytes);
  if (!weights.defined() ||
      weights.element_count() / std::max<int64_t>(weights.shape()[output_axis], 1) >
          kMaxIntegerDepth) {
    return {};
  }

  const ValueId bytes = turn ? graph.Emit("Transpose", {w->bytes}, turn->attributes) : w->bytes;
  const ValueId sums =
      graph.EmitNative(is_convolution ? "ConvInteger" : "MatMulInteger",
                       {x->bytes, bytes, x->zero_point, w->zero_point}, node.attributes);
  Shape per_output(is_convolution ? shape.size() - 1 : 1, 1);
  per_output.front() = ElementCount(graph.shape(w->scale));
  const ValueId scale =
      graph.Emit("Mul", {graph.Reshape(x->scale, {}), graph.Reshape(w->scale, per_output)});
  const ValueId reals = graph.Emit("Cast", {sums}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  return graph.Emit("Mul", {reals, scale});
}

}  // namespace ferrite::passes
