#include "providers/cpu/jit/lower.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <map>
#include <vector>

namespace ferrite::cpu::jit {
namespace {

// These keep coefficients from overflowing, displacements within 32 bits, and the walk over shared
// subexpressions short.
constexpr int64_t kMaxCoefficient = int64_t{1} << 30;
constexpr int64_t kMaxDisplacement = int64_t{1} << 26;
constexpr int kMaxExpansions = 64;

// An index as a constant plus multiples of other values.
class AffineIndex {
 public:
  AffineIndex(const Nest& nest, NodeId index) : nest_(nest) { Add(index, 1); }

  int64_t constant = 0;
  std::map<int, std::map<NodeId, int64_t>> terms;  // Coefficients, by the depth of their values.

 private:
  bool IsSmallConstant(NodeId id) const {
    const Node& node = nest_[id];
    return node.Is(Op::kConstant) && -kMaxCoefficient < node.immediate &&
           node.immediate < kMaxCoefficient;
  }

  void Add(NodeId id, int64_t coefficient) {
    if (!Expand(id, coefficient)) terms[nest_[id].depth][id] += coefficient;
  }

  bool Expand(NodeId id, int64_t coefficient) {
    if (++expansions_ > kMaxExpansions) return false;
    const Node& node = nest_[id];
    if (IsSmallConstant(id)) {
      const int64_t sum = constant + coefficient * node.immediate;
      if (std::abs(sum) >= kMaxDisplacement) return false;
      constant = sum;
      return true;
    }
    NodeId a = node.operands[0];
    NodeId b = node.operands[1];
    if (node.Is(Op::kAdd) || node.Is(Op::kSub)) {
      Add(a, coefficient);
      Add(b, node.Is(Op::kAdd) ? coefficient : -coefficient);
      return true;
    }
    if (!node.Is(Op::kMul)) return false;
    if (IsSmallConstant(a)) std::swap(a, b);
    if (!IsSmallConstant(b)) return false;
    coefficient *= nest_[b].immediate;
    if (std::abs(coefficient) >= kMaxCoefficient) return false;
    Add(a, coefficient);
    return true;
  }

  const Nest& nest_;
  int expansions_ = 0;
};

class Lowering {
 public:
  Lowering(Nest& nest, int lanes) : nest_(nest), writer_(nest), lanes_(lanes) {}

  // `reduces_lanes` says that the block is the body of a vector loop.
  void LowerBlock(Block& block, bool reduces_lanes) {
    writer_.Open();
    for (NodeId id : block) {
      Lower(nest_[id], reduces_lanes);
      writer_.Append(id, writer_.depth());
    }
    block = writer_.Close();
  }

 private:
  void Lower(Node& node, bool reduces_lanes) {
    if (node.Is(Op::kDiv) || node.Is(Op::kRem)) RoundDown(node);
    if (node.IsAccess()) {
      if (node.Is(Op::kLoad) && nest_[node.operands[0]].varying) {
        int budget = kMaxExpansions;
        node.nearby = Creeps(node.operands[0], budget);
        FindRepeats(node);
      }
      if (!nest_[node.operands[0]].varying) SplitAddress(node);
      if (node.varying) Spread(node.operands[1]);
    } else if (node.Is(Op::kNext)) {
      if (reduces_lanes || nest_[node.operands[0]].varying) Spread(node.operands[1]);
    } else if (node.Is(Op::kLoop)) {
      node.depth = writer_.depth() + 1;
      for (NodeId id : node.variables) {
        if (nest_[id].varying) Spread(nest_[id].operands[0]);
        nest_[id].depth = node.depth;
      }
      LowerBlock(node.body, node.vectors > 0);
    } else if (node.Is(Op::kIf)) {
      LowerBlock(node.body, false);
      LowerBlock(node.otherwise, false);
    } else if (node.varying && !node.Is(Op::kFault)) {
      for (NodeId& operand : node.operands) Spread(operand);
    }
  }

  // A counter is never negative, so a shift or a mask alone divides it by a power of two.
  void RoundDown(Node& division) const {
    const Node& divisor = nest_[division.operands[1]];
    if (nest_[division.operands[0]].Is(Op::kLoop) && divisor.Is(Op::kConstant) &&
        divisor.immediate > 0 && std::has_single_bit(static_cast<uint64_t>(divisor.immediate))) {
      division.op = division.Is(Op::kDiv) ? Op::kFloorDiv : Op::kFloorMod;
    }
  }

  void Spread(NodeId& operand) {
    if (operand == kNone || nest_[operand].varying) return;
    const Node& scalar = nest_[operand];
    if (!scalar.Is(Op::kConstant)) {
      operand = writer_.Pure({.kind = Kind::kSpread,
                              .type = scalar.type,
                              .operands = {operand, kNone, kNone, kNone},
                              .immediate = scalar.stride,
                              .varying = true});
      return;
    }
    int64_t bits = scalar.immediate;
    if (scalar.type == Type::kIndex) {
      // An extreme that starts a minimum or maximum must stay extreme in a lane.
      using Limits = std::numeric_limits<int32_t>;
      bits = std::clamp<int64_t>(bits, Limits::min(), Limits::max());
    }
    operand = writer_.Constant(scalar.type, bits, true);
  }

  // False for a lowered index that comes from data or takes long steps.
  bool Creeps(NodeId id, int& budget) const {
    if (id == kNone || !nest_[id].varying || --budget < 0) return true;
    const Node& node = nest_[id];
    if (node.kind == Kind::kSpread) return std::abs(node.immediate) <= 1;
    if (node.IsAccess() || node.IsVariable()) return false;
    if (node.Is(Op::kMul) && node.type == Type::kIndex) {
      const auto is_remainder = [&](int k) { return nest_[node.operands[k]].Is(Op::kFloorMod); };
      if (!is_remainder(0) && !is_remainder(1)) return false;
    }
    return std::ranges::all_of(node.operands, [&](NodeId each) { return Creeps(each, budget); });
  }

  // Sorts the terms of a lowered index into the scalars of those that are uniform, and the others.
  void SortTerms(NodeId id, std::vector<NodeId>& uniform, std::vector<NodeId>& varying) {
    const Node& node = nest_[id];
    if (node.Is(Op::kConstant)) {
      uniform.push_back(writer_.Constant(Type::kIndex, node.immediate));
    } else if (node.kind == Kind::kSpread && node.immediate == 0) {
      uniform.push_back(node.operands[0]);
    } else if (node.Is(Op::kAdd) && std::ssize(uniform) + std::ssize(varying) < kMaxExpansions) {
      SortTerms(node.operands[0], uniform, varying);
      SortTerms(node.operands[1], uniform, varying);
    } else {
      varying.push_back(id);
    }
  }

  // A load at a counter's half, quarter or eighth, as in an enlargement, needs no gather.
  void FindRepeats(Node& load) {
    if (lanes_ != kWideLanes || ByteSize(load.dtype) != 4) return;
    std::vector<NodeId> uniform, varying;
    SortTerms(load.operands[0], uniform, varying);
    if (varying.size() != 1) return;
    const Node& quotient = nest_[varying[0]];
    if (!quotient.Is(Op::kFloorDiv)) return;
    const Node& counter = nest_[quotient.operands[0]];
    const Node& divisor = nest_[quotient.operands[1]];
    if (counter.kind != Kind::kSpread || counter.immediate != 1 || !divisor.Is(Op::kConstant) ||
        divisor.immediate < 2 || lanes_ % divisor.immediate != 0) {
      return;
    }
    load.repeats = divisor.immediate;
    const NodeId repeats = writer_.Constant(Type::kIndex, load.repeats);
    NodeId index = writer_.IndexOperation(Op::kFloorDiv, counter.operands[0], repeats);
    for (const NodeId term : uniform) index = writer_.IndexOperation(Op::kAdd, index, term);
    load.operands[0] = index;
    load.operands[2] = writer_.IndexOperation(Op::kFloorMod, counter.operands[0], repeats);
  }

  void SplitAddress(Node& access) {
    const auto size = static_cast<int64_t>(ByteSize(access.dtype));
    const AffineIndex affine(nest_, access.operands[0]);
    access.stride = nest_[access.operands[0]].stride;
    access.displacement = affine.constant * size;
    NodeId& pointer = access.operands[kPointer];
    NodeId index = kNone;
    for (const auto& [depth, terms] : affine.terms) {
      if (index != kNone) {
        pointer = writer_.Pure({.kind = Kind::kOffset,
                                .type = Type::kIndex,
                                .operands = {pointer, index, kNone, kNone},
                                .immediate = size});
      }
      index = Sum(terms);
    }
    access.operands[0] = index;
  }

  NodeId Sum(const std::map<NodeId, int64_t>& terms) {
    NodeId sum = kNone;
    for (auto [term, coefficient] : terms) {
      const NodeId product =
          coefficient == 1
              ? term
              : writer_.IndexOperation(Op::kMul, term, writer_.Constant(Type::kIndex, coefficient));
      sum = sum == kNone ? product : writer_.IndexOperation(Op::kAdd, sum, product);
    }
    return sum;
  }

  Nest& nest_;
  BlockWriter writer_;
  int lanes_;
};

}  // namespace

void LowerOperands(Nest& nest, int lanes) { Lowering(nest, lanes).LowerBlock(nest.root, false); }

}  // namespace ferrite::cpu::jit
