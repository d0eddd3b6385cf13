#include "core/passes/pipeline.h"

#include "core/graph/patch.h"
#include "core/passes/rewrites.h"
#include "core/passes/widen_products.h"

namespace ferrite::passes {
namespace {

struct Pass {
  const char* name;
  Status (*run)(Graph&, PassContext&);
};

template <Rule rule>
Status Everywhere(Graph& graph, PassContext& context) {
  return ApplyRule(rule, graph, context);
}

// The recognisers compare values by id, so they follow the passes that give each value one.
constexpr Pass kPasses[] = {
    {"remove-dead-nodes", RemoveDeadNodes},
    {"remove-no-ops", Everywhere<RemoveNoOp>},
    {"merge-duplicates", MergeDuplicates},
    {"recognise-gelu", Everywhere<RecogniseGelu>},
    {"recognise-layer-normalisation", Everywhere<RecogniseLayerNormalisation>},
    {"recognise-group-normalisation", Everywhere<RecogniseGroupNormalisation>},
    {"fold-into-normalisation", Everywhere<FoldIntoNormalisation>},
    {"recognise-softmax", Everywhere<RecogniseSoftmax>},
    {"recognise-attention", Everywhere<RecogniseAttention>},
    {"fold-pad-into-conv", Everywhere<FoldPadIntoConv>},
    {"recognise-integer-products", Everywhere<RecogniseIntegerProduct>},
    {"shorten-requantising", Everywhere<ShortenRequantising>},
    {"fold-depthwise-filters", Everywhere<FoldDepthwiseFilter>},
    {"fold-affine-chains", Everywhere<FoldAffineChain>},
    {"narrow-to-float16", NarrowToFloat16},
    {"widen-products", WidenProducts},
    {"choose-winograd", Everywhere<ChooseWinograd>},
    {"append-in-place", AppendInPlace},
    {"nest-concats", Everywhere<NestConcats>},
    {"merge-duplicates", MergeDuplicates},
};

}  // namespace

Status Optimise(Graph& graph, PassContext& context) {
  for (const Pass& pass : kPasses) FERRITE_TRY(Within(pass.name, pass.run(graph, context)));
  return OkStatus();
}

Status RemoveDeadNodes(Graph& graph, PassContext& /*context*/) {
  RemoveUnused(graph);
  return OkStatus();
}

}  // namespace ferrite::passes
