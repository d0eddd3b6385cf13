#include "providers/cpu/jit/borders.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "core/base/hash.h"
#include "core/kernel/operations.h"

namespace ferrite::cpu::jit {
namespace {

// A longer body costs too long to compile three times.
constexpr size_t kLongestSplitBody = 200;
constexpr int64_t kSteepestLine = 1 << 16;

// slope * counter + start, where `start` is known before the loop.
struct Line {
  int64_t slope = 0;
  NodeId start = kNone;
};

class BorderSplitter {
 public:
  BorderSplitter(Nest& nest, NodeId loop)
      : nest_(nest), loop_(loop), low_(nest[loop].operands[1]), high_(nest[loop].operands[0]) {}

  // The nodes that take the loop's place, if splitting it gains anything.
  std::optional<Block> Split() {
    const NodeId end = nest_[loop_].operands[0], begin = nest_[loop_].operands[1];
    lines_[loop_] = {1, Constant(0)};
    inside_.insert(loop_);
    for (const NodeId id : nest_[loop_].body) Study(id);
    if (!gains_) return std::nullopt;
    low_ = Before(Op::kMin, low_, end);
    high_ = Before(Op::kMax, high_, low_);
    const Block loops = {Copy(begin, low_, false), Copy(low_, high_, true),
                         Copy(high_, end, false)};
    // Borders are usually alike, and only the first one's width can be known here.
    nest_[loops[0]].likely_trips = nest_[loops[2]].likely_trips = first_border_;
    before_.insert(before_.end(), loops.begin(), loops.end());
    return before_;
  }

 private:
  using Copies = HashMap<NodeId, NodeId>;

  NodeId Constant(int64_t value, Type type = Type::kIndex) {
    return nest_.Add({.op = Op::kConstant, .type = type, .immediate = value});
  }
  bool IsSmall(NodeId id) const {
    const Node& node = nest_[id];
    return node.Is(Op::kConstant) && -kSteepestLine < node.immediate &&
           node.immediate < kSteepestLine;
  }
  NodeId Before(Op op, NodeId a, NodeId b) {
    if (IsSmall(a) && IsSmall(b)) {
      const int64_t x = nest_[a].immediate, y = nest_[b].immediate;
      if (op == Op::kAdd) return Constant(x + y);
      if (op == Op::kSub) return Constant(x - y);
      if (op == Op::kMul) return Constant(x * y);
    }
    before_.push_back(
        nest_.Add({.op = op, .type = Type::kIndex, .operands = {a, b, kNone, kNone}}));
    return before_.back();
  }

  std::optional<Line> LineOf(NodeId id) const {
    if (id == kNone || nest_[id].type != Type::kIndex) return std::nullopt;
    if (!inside_.contains(id)) return Line{0, id};
    const auto found = lines_.find(id);
    return found == lines_.end() ? std::nullopt : std::optional(found->second);
  }

  // Narrows the middle to where a + gap <= b. Their slopes differ.
  void Require(const Line& a, const Line& b, int64_t gap = 0) {
    const int64_t slope = b.slope - a.slope;
    const NodeId slack = Before(Op::kSub, Before(Op::kSub, b.start, a.start), Constant(gap));
    const NodeId steps = Before(Op::kFloorDiv, slack, Constant(std::abs(slope)));
    if (slope > 0) {
      if (IsSmall(slack))
        first_border_ = std::max(first_border_, (slope - 1 - nest_[slack].immediate) / slope);
      low_ = Before(Op::kMax, low_, Before(Op::kSub, Constant(0), steps));
    } else {
      high_ = Before(Op::kMin, high_, Before(Op::kAdd, steps, Constant(1)));
    }
  }

  void Study(NodeId id) {
    const Node& node = nest_[id];
    inside_.insert(id);
    inside_.insert(node.variables.begin(), node.variables.end());
    const auto is_simplified = [&](NodeId operand) { return simplified_.contains(operand); };
    if (node.IsAccess() || node.Is(Op::kIf)) {
      gains_ |= is_simplified(node.operands[0]);
      return;
    }
    if (FindLine(id) || std::ranges::any_of(node.operands, is_simplified)) simplified_.insert(id);
  }

  // Records what the node is in the middle, and returns whether that is simpler than it is now.
  bool FindLine(NodeId id) {
    const Node& node = nest_[id];
    const std::optional<Line> a = LineOf(node.operands[0]), b = LineOf(node.operands[1]);
    if (a && node.Is(Op::kNeg)) lines_[id] = {-a->slope, Before(Op::kSub, Constant(0), a->start)};
    if (!a || !b || node.kind != Kind::kOperation) return false;
    if (node.Is(Op::kAdd) || node.Is(Op::kSub)) {
      const int64_t slope = node.Is(Op::kAdd) ? a->slope + b->slope : a->slope - b->slope;
      if (std::abs(slope) < kSteepestLine)
        lines_[id] = {slope, Before(node.op, a->start, b->start)};
    } else if (node.Is(Op::kMul)) {
      const Node& factor = nest_[node.operands[a->slope == 0 ? 0 : 1]];
      const int64_t slope =
          (a->slope + b->slope) * std::clamp(factor.immediate, -kSteepestLine, kSteepestLine);
      if (factor.Is(Op::kConstant) && std::abs(slope) < kSteepestLine) {
        lines_[id] = {slope, Before(Op::kMul, a->start, b->start)};
      }
    }
    if (a->slope == b->slope) return false;
    if (node.Is(Op::kLess) || node.Is(Op::kLessEqual)) {
      Require(*a, *b, node.Is(Op::kLess) ? 1 : 0);
      in_middle_[id] = Constant(1, Type::kBool);
      return true;
    }
    // A position that wraps round from below arrives with the divisor already added.
    if (node.Is(Op::kRem) && a->slope > 0 && b->slope == 0 && IsSmall(a->start) &&
        IsSmall(b->start) && nest_[b->start].immediate > 0 &&
        2 * nest_[a->start].immediate > nest_[b->start].immediate) {
      const Line rest = lines_[id] = {a->slope, Before(Op::kSub, a->start, b->start)};
      Require({0, Constant(0)}, rest);
      Require(rest, *b, 1);
      differences_.insert(id);
      return true;
    }
    // Of a clamp or a reflection, the middle takes the side that rises.
    const bool takes_a = a->slope > b->slope;
    const Line &taken = takes_a ? *a : *b, &other = takes_a ? *b : *a;
    if (taken.slope <= 0) return false;
    if (node.Is(Op::kMin)) {
      Require(taken, other);
    } else if (node.Is(Op::kMax)) {
      Require(other, taken);
    } else if (node.Is(Op::kFloorMod) && b->slope == 0) {
      Require({0, Constant(0)}, taken);
      Require(taken, other, 1);
    } else {
      return false;
    }
    lines_[id] = taken;
    in_middle_[id] = node.operands[takes_a ? 0 : 1];
    return true;
  }

  NodeId Copy(NodeId begin, NodeId end, bool is_middle) {
    Copies copies;
    const NodeId id = CopyNode(loop_, is_middle, copies);
    nest_[id].operands[0] = end;
    nest_[id].operands[1] = begin;
    nest_[id].may_be_empty = true;
    return id;
  }

  static NodeId CopyOf(NodeId id, const Copies& copies) {
    const auto found = copies.find(id);
    return found == copies.end() ? id : found->second;
  }

  NodeId CopyNode(NodeId original, bool is_middle, Copies& copies) {
    const NodeId id = copies[original] = nest_.Add(nest_[original]);
    inside_.insert(id);
    Node& node = nest_[id];
    for (NodeId& operand : node.operands) operand = CopyOf(operand, copies);
    for (NodeId& variable : node.variables) variable = CopyNode(variable, is_middle, copies);
    node.body = CopyBlock(node.body, is_middle, copies);
    node.otherwise = CopyBlock(node.otherwise, is_middle, copies);
    return id;
  }

  // What no longer depends on the counter leaves the loop.
  Block CopyBlock(const Block& block, bool is_middle, Copies& copies) {
    Block copy;
    for (const NodeId original : block) {
      if (const auto known = in_middle_.find(original); is_middle && known != in_middle_.end()) {
        const NodeId value = CopyOf(known->second, copies);
        copies[original] = value;
        continue;
      }
      const NodeId id = CopyNode(original, is_middle, copies);
      Node& node = nest_[id];
      if (is_middle && differences_.contains(original)) node.op = Op::kSub;
      const bool leaves =
          node.kind == Kind::kOperation && kernel::IsArithmetic(node.op) &&
          std::ranges::none_of(node.operands, [&](NodeId each) { return inside_.contains(each); });
      if (leaves) inside_.erase(id);
      (leaves ? before_ : copy).push_back(id);
    }
    return copy;
  }

  Nest& nest_;
  NodeId loop_;
  NodeId low_;  // The ends of the middle.
  NodeId high_;
  int64_t first_border_ = 0;
  Block before_;
  HashSet<NodeId> inside_;
  HashSet<NodeId> simplified_;  // With all that depends on them.
  HashMap<NodeId, Line> lines_;
  Copies in_middle_;
  HashSet<NodeId> differences_;  // Remainders that only subtract in the middle.
  bool gains_ = false;
};

void SplitBordersIn(Nest& nest, Block& block) {
  const auto loop =
      std::ranges::find_if(block, [&](NodeId id) { return nest[id].axis_from_end >= 0; });
  if (loop == block.end()) return;
  Node& node = nest[*loop];
  if (node.axis_from_end > 0) return SplitBordersIn(nest, node.body);
  const auto is_loop = [&](NodeId id) { return nest[id].Is(Op::kLoop); };
  if (node.body.size() > kLongestSplitBody || std::ranges::any_of(node.body, is_loop)) return;
  if (const std::optional<Block> split = BorderSplitter(nest, *loop).Split()) {
    block.insert(block.erase(loop), split->begin(), split->end());
  }
}

}  // namespace

void SplitBorders(Nest& nest) { SplitBordersIn(nest, nest.root); }

}  // namespace ferrite::cpu::jit
