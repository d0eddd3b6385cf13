#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/passes/rewriter.h"

// Pieces of patterns that several rules share.
namespace ferrite::passes {

// Whether `node` gives floats of at most 32 bits. The operators that recognisers write hold their
// parameters as such floats, so they would lose the precision of a float64 graph.
bool GivesNarrowFloats(const Rewriter& graph, const Node& node);

// The operands of a commutative `node` of two, of which the second is a constant.
struct WithConstant {
  ValueId variable;
  ValueId constant;
};
// Nothing when `node` is null, or has no constant operand.
std::optional<WithConstant> SplitConstant(const Rewriter& graph, const Node* node);

// A reduction that keeps its axes, which are ascending and count from the front.
struct Reduction {
  ValueId input;
  std::vector<int> axes;

  friend bool operator==(const Reduction&, const Reduction&) = default;
};
std::optional<Reduction> MatchReduction(const Rewriter& graph, ValueId value, std::string_view op);

// The permutation of a Transpose, with no negative axes.
std::vector<int64_t> Permutation(const Rewriter& graph, const Node& transpose);

// Whether a Softmax, or an operator with the same `axis` attribute, works along the last axis.
bool IsAlongLastAxis(const Rewriter& graph, const Node& node);

// The axis of a tensor of `rank` along which an operand of `shape` varies when it is broadcast:
// -1 for none, and nothing for several.
std::optional<int> VaryingAxis(const Shape& shape, int rank);

}  // namespace ferrite::passes
