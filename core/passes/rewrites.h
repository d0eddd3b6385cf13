#pragma once

#include "core/passes/rewriter.h"

// Each of these is defined, and explained, in the file of the same name.
namespace ferrite::passes {

Status AppendInPlace(Graph& graph, PassContext& context);
Status MergeDuplicates(Graph& graph, PassContext& context);
Status NarrowToFloat16(Graph& graph, PassContext& context);

ValueId ChooseWinograd(Rewriter& graph, const Node& node);
ValueId FoldAffineChain(Rewriter& graph, const Node& node);
ValueId FoldDepthwiseFilter(Rewriter& graph, const Node& node);
ValueId FoldIntoNormalisation(Rewriter& graph, const Node& node);
ValueId FoldPadIntoConv(Rewriter& graph, const Node& node);
ValueId NestConcats(Rewriter& graph, const Node& node);
ValueId RecogniseAttention(Rewriter& graph, const Node& node);
ValueId RecogniseGelu(Rewriter& graph, const Node& node);
ValueId RecogniseGroupNormalisation(Rewriter& graph, const Node& node);
ValueId RecogniseIntegerProduct(Rewriter& graph, const Node& node);
ValueId RecogniseLayerNormalisation(Rewriter& graph, const Node& node);
ValueId RecogniseSoftmax(Rewriter& graph, const Node& node);
ValueId RemoveNoOp(Rewriter& graph, const Node& node);
ValueId ShortenRequantising(Rewriter& graph, const Node& node);

}  // namespace ferrite::passes
