#include "core/passes/widen_products.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "core/graph/patch.h"
#include "core/graph/uses.h"
#include "core/ops/registry.h"

namespace ferrite::passes {
namespace {

constexpr std::string_view kProducts[] = {"Conv",
                                          "ConvTranspose",
                                          "GRU",
                                          "LSTM",
                                          "MatMul",
                                          "RNN",
                                          "com.microsoft.MatMulNBits",
                                          "ferrite.ScaledAttention"};
constexpr size_t kWeightsInput = 1;

bool IsHalf(const Graph& graph, ValueId id) {
  return id.valid() &&
         (graph[id].type.dtype == DType::kFloat16 || graph[id].type.dtype == DType::kBfloat16);
}

bool IsMixed(const Node& node) { return node.op.starts_with("ferrite.Mixed"); }
bool Widens(const Graph& graph, const Node& node, size_t input) {
  return IsHalf(graph, node.inputs[input]) && !(IsMixed(node) && input == kWeightsInput);
}

bool IsNativeProbe(const Graph& graph, const Node& node, PassContext& context, bool widened) {
  if (!context.is_native) return false;
  Graph alone = Isolate(graph, node);
  const Node& probe = alone.nodes.front();
  for (size_t k = 0; widened && k < node.inputs.size(); ++k) {
    if (Widens(graph, node, k)) alone[probe.inputs[k]].type.dtype = DType::kFloat32;
  }
  const auto types = ops::InferTypes(alone, probe, context.shapes);
  if (!types.ok()) return false;
  for (size_t k = 0; k < types->size(); ++k) {
    if (probe.outputs[k].valid()) alone[probe.outputs[k]].type = (*types)[k];
  }
  return context.is_native(alone, probe);
}

class Widener {
 public:
  Widener(Graph& graph, PassContext& context) : graph_(graph), context_(context), uses_(graph) {}

  Status Run() && {
    for (size_t k = 0; k < graph_.nodes.size(); ++k) {
      anchor_ = NodeId(k);
      if (std::ranges::count(kProducts, graph_[anchor_].op) == 0) continue;
      if (std::optional<Node> wide = Choose(graph_[anchor_]))
        FERRITE_TRY(Replace(*std::move(wide)));
    }
    if (patch_.empty()) return OkStatus();
    std::move(patch_).Apply(graph_);
    RemoveUnused(graph_);
    return OkStatus();
  }

 private:
  std::optional<Node> Choose(const Node& node) {
    const bool is_half = IsHalf(graph_, node.inputs[0]);
    if (is_half && IsNativeProbe(graph_, node, context_, false)) return std::nullopt;
    if (node.op == "Conv" || node.op == "MatMul") {
      Node mixed = node;
      mixed.op = "ferrite.Mixed" + node.op;
      ValueId& weights = mixed.inputs[kWeightsInput];
      // A float32 model may store its weights in float16.
      const NodeId cast = uses_.producer(weights);
      if (cast.valid() && graph_[cast].op == "Cast") weights = graph_[cast].inputs[0];
      if (graph_[weights].is_constant() && graph_[weights].type.dtype == DType::kFloat16 &&
          !(is_half && cast.valid()) && IsNativeProbe(graph_, mixed, context_, true)) {
        return mixed;
      }
    }
    return is_half && IsNativeProbe(graph_, node, context_, true) ? std::optional(node)
                                                                  : std::nullopt;
  }

  Node CastOf(ValueId value, DType dtype) {
    const ValueId result = graph_.AddValue({graph_[value].name, {dtype, graph_[value].type.shape}});
    return {"Cast", {value}, {result}, {{"to", static_cast<int64_t>(dtype)}}, graph_[anchor_].name};
  }

  Status Replace(Node node) {
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      if (!Widens(graph_, node, k)) continue;
      const Node cast = CastOf(node.inputs[k], DType::kFloat32);
      std::vector<Tensor> folded;
      if (graph_[node.inputs[k]].is_constant()) {
        FERRITE_ASSIGN(folded, context_.evaluate(graph_, cast));
      }
      if (folded.empty()) {
        patch_.Insert(anchor_, cast);
      } else {
        graph_[cast.outputs[0]].constant = std::move(folded.front());
      }
      node.inputs[k] = cast.outputs[0];
    }
    const std::vector<ValueId> originals = node.outputs;
    for (ValueId& output : node.outputs) {
      if (output.valid())
        output =
            graph_.AddValue({graph_[output].name, {DType::kFloat32, graph_[output].type.shape}});
    }
    patch_.Insert(anchor_, node);
    for (size_t k = 0; k < originals.size(); ++k) {
      if (!originals[k].valid()) continue;
      ValueId result = node.outputs[k];
      if (IsHalf(graph_, originals[k])) {
        const Node cast = CastOf(result, graph_[originals[k]].type.dtype);
        patch_.Insert(anchor_, cast);
        result = cast.outputs[0];
      }
      patch_.Replace(originals[k], result);
    }
    return OkStatus();
  }

  Graph& graph_;
  PassContext& context_;
  const Uses uses_;
  Patch patch_;
  NodeId anchor_;
};

}  // namespace

bool HasTunedCode(const Graph& graph, const Node& node, PassContext& context) {
  return IsNativeProbe(graph, node, context, false) ||
         (IsHalf(graph, node.input(0)) && std::ranges::count(kProducts, node.op) != 0 &&
          IsNativeProbe(graph, node, context, true));
}

Status WidenProducts(Graph& graph, PassContext& context) { return Widener(graph, context).Run(); }

}  // namespace ferrite::passes
