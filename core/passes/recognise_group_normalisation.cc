// An InstanceNormalization of [N, C, ...] reshaped to [N, groups, ...] and back becomes a
// GroupNormalization. FoldIntoNormalisation adds the scale and bias that follow.

#include "core/passes/rewrites.h"

namespace ferrite::passes {
namespace {

ValueId RepeatEach(Rewriter& graph, const Tensor& per_group, int64_t times) {
  std::vector<double> values;
  for (double value : per_group.ToDoubles()) values.insert(values.end(), times, value);
  return graph.Constant(Tensor::FromDoubles(per_group.dtype(), {std::ssize(values)}, values));
}

}  // namespace

ValueId RecogniseGroupNormalisation(Rewriter& graph, const Node& node) {
  const ValueId output = node.outputs[0];
  const Node* instance = graph.PrivateProducer(graph.ReshapedFrom(output), "InstanceNormalization");
  if (instance == nullptr) return {};
  const Shape shape = graph.shape(output);
  const ValueId x = graph.FindWithShape(instance->inputs[0], shape);
  const Tensor scale = graph.constant(instance->inputs[1]);
  const Tensor bias = graph.constant(instance->inputs[2]);
  if (!x.valid() || shape.size() < 3 || !scale.defined() || !bias.defined()) return {};

  constexpr int64_t kMostChannels = 1 << 20;
  const int64_t groups = scale.element_count();
  const int64_t channels = shape[1].constant();
  if (!shape[1].is_constant() || channels > kMostChannels || groups == 0 ||
      channels % groups != 0 || graph.shape(instance->inputs[0])[0] != shape[0]) {
    return {};
  }
  return graph.Emit(
      "GroupNormalization",
      {x, RepeatEach(graph, scale, channels / groups), RepeatEach(graph, bias, channels / groups)},
      {{"num_groups", groups}, {"epsilon", instance->attributes.Float("epsilon", 1e-5f)}});
}

}  // namespace ferrite::passes
