#include "providers/cpu/jit/vectorise.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace ferrite::cpu::jit {
namespace {

// Costs are in simple instructions.
constexpr double kImpossible = std::numeric_limits<double>::infinity();
constexpr double kLoopCost = 1;
constexpr double kTailCost = 4;
constexpr double kHorizontalCost = 12;
constexpr double kDivisionCost = 10;
constexpr double kUnknownTrips = 64;

// A larger stride counts as varying, which keeps every lane's displacement within 32 bits.
constexpr int64_t kMaxStride = 1 << 22;

bool IsIntegerDivision(const Node& node) {
  return node.kind == Kind::kOperation && node.op >= Op::kDiv && node.op <= Op::kFloorMod &&
         !IsFloat(node.type);
}

class Vectoriser {
 public:
  Vectoriser(Nest& nest, int lanes, int64_t few_columns)
      : nest_(nest), lanes_(lanes), few_columns_(few_columns) {}

  // Decides for each loop in a block that runs one lane at a time, and returns the block's cost.
  double Choose(const Block& block) {
    double cost = 0;
    for (NodeId id : block) {
      Node& node = nest_[id];
      cost += node.Is(Op::kLoop) ? ChooseLoop(node)
                                 : ScalarCost(node) + Choose(node.body) + Choose(node.otherwise);
    }
    return cost;
  }

 private:
  double ChooseLoop(Node& loop) {
    double as_vector = kImpossible;
    if (!loop.IsLoop(LoopKind::kSerial) && loop.axis_from_end <= (few_columns_ > 0 ? 1 : 0)) {
      ClassifyLoop(loop);
      // Nothing varies along an axis of size 1, whose loop would otherwise seem to gain the most.
      if (!loop.variables.empty() || Varies(loop.body)) as_vector = VectorLoopCost(loop);
      Clear(loop);
    }
    const double as_scalar = Trips(loop) * (kLoopCost + Choose(loop.body));
    if (as_scalar <= as_vector) return as_scalar;
    Clear(loop);
    ClassifyLoop(loop);
    loop.vectors = 1;
    return as_vector;
  }

  bool Varies(const Block& block) const {
    return std::ranges::any_of(block, [&](NodeId id) {
      return nest_[id].varying || Varies(nest_[id].body) || Varies(nest_[id].otherwise);
    });
  }

  double Trips(const Node& loop) const {
    if (loop.likely_trips > 0) return static_cast<double>(loop.likely_trips);
    if (loop.axis_from_end == 0 && few_columns_ > 0) return static_cast<double>(few_columns_);
    const Node& end = nest_[loop.operands[0]];
    return end.Is(Op::kConstant) ? std::max<double>(end.immediate, 1) : kUnknownTrips;
  }

  void Clear(Node& node) {
    node.varying = false;
    node.stride = 0;
    node.vectors = 0;
    for (const auto* list : {&node.body, &node.otherwise, &node.variables}) {
      for (NodeId id : *list) Clear(nest_[id]);
    }
  }

  // A carry found to vary changes what was concluded from it earlier in its loop.
  void ClassifyLoop(Node& loop) {
    loop.stride = 1;
    do {
      changed_ = false;
      for (NodeId id : loop.body) {
        // The loop's own carries are scalars, which are combined from the lanes when it ends.
        if (!nest_[id].Is(Op::kNext)) Classify(nest_[id]);
      }
    } while (changed_);
  }

  bool IsUniform(NodeId id) const { return id == kNone || nest_[id].IsUniform(); }

  void MakeVarying(Node& variable) {
    changed_ |= !variable.varying && variable.Is(Op::kCarry);
    variable.varying = true;
  }

  void Classify(Node& node) {
    if (node.Is(Op::kNext)) {
      Node& variable = nest_[node.operands[0]];
      if (!IsUniform(node.operands[1])) MakeVarying(variable);
      return;
    }
    node.varying = !std::ranges::all_of(node.operands, [&](NodeId id) { return IsUniform(id); });
    node.stride = 0;
    if (node.varying && node.type == Type::kIndex) FindStride(node);
    for (NodeId id : node.variables) {
      if (node.varying || !IsUniform(nest_[id].operands[0])) MakeVarying(nest_[id]);
    }
    for (NodeId id : node.body) Classify(nest_[id]);
    for (NodeId id : node.otherwise) Classify(nest_[id]);
  }

  void FindStride(Node& node) const {
    if (!node.Is(Op::kAdd) && !node.Is(Op::kSub) && !node.Is(Op::kMul) && !node.Is(Op::kNeg)) {
      return;
    }
    const Node& a = nest_[node.operands[0]];
    const Node& b = node.Is(Op::kNeg) ? a : nest_[node.operands[1]];
    if (a.varying || b.varying) return;
    int64_t stride = -a.stride;
    if (node.Is(Op::kAdd)) stride = a.stride + b.stride;
    if (node.Is(Op::kSub)) stride = a.stride - b.stride;
    if (node.Is(Op::kMul)) {
      const Node& factor = a.Is(Op::kConstant) ? a : b;
      if (!factor.Is(Op::kConstant)) return;
      stride = (a.stride + b.stride) * std::clamp(factor.immediate, -kMaxStride, kMaxStride);
    }
    if (std::abs(stride) >= kMaxStride) return;
    node.varying = false;
    node.stride = stride;
  }

  bool FitsLane(Type type) const {
    if (type == Type::kIndex) return nest_.index_bits == 32;
    return !IsWide(type) || lanes_ == kWideLanes;
  }

  static double ScalarCost(const Node& node) { return IsIntegerDivision(node) ? kDivisionCost : 1; }

  double VectorLoopCost(const Node& loop) const {
    double cost = kTailCost;
    for (NodeId id : loop.variables) {
      if (!FitsLane(nest_[id].type) || nest_[id].type == Type::kIndex) return kImpossible;
      cost += kHorizontalCost;
    }
    return cost + std::ceil(Trips(loop) / lanes_) * (kLoopCost + VectorCost(loop.body));
  }

  double VectorCost(const Block& block) const {
    double cost = 0;
    for (NodeId id : block) cost += VectorCost(nest_[id]);
    return cost;
  }

  double VectorCost(const Node& node) const {
    for (NodeId id : node.variables) {
      if (nest_[id].varying && !FitsLane(nest_[id].type)) return kImpossible;
    }
    if (node.IsAccess()) return AccessCost(node);
    if (node.Is(Op::kIf)) {
      return (node.varying ? 4 : 1) + VectorCost(node.body) + VectorCost(node.otherwise);
    }
    if (!node.varying) {
      return node.Is(Op::kLoop) ? Trips(node) * (kLoopCost + VectorCost(node.body))
                                : ScalarCost(node);
    }
    if (node.Is(Op::kLoop) || node.Is(Op::kBreakIf) || !FitsLane(node.type)) return kImpossible;
    for (NodeId id : node.operands) {
      if (id != kNone && !FitsLane(nest_[id].type)) return kImpossible;
    }
    if (IsWide(node.type) || IsWide(nest_[node.operands[0]].type)) return WideCost(node);
    if (!IsIntegerDivision(node)) return 1;
    return node.type == Type::kU32 ? kImpossible : 2 * kDivisionCost;
  }

  // Each half of the vector takes its own instructions, and some operations have none.
  double WideCost(const Node& node) const {
    const Type from = nest_[node.operands[0]].type, to = node.type;
    if (IsIntegerDivision(node)) return kImpossible;
    if (node.Is(Op::kConvert)) {
      const bool from_float = IsFloat(from);
      if (from_float && (to == Type::kI64 || to == Type::kU64 || to == Type::kU32))
        return kImpossible;
      if (!from_float && to == Type::kF32) return kImpossible;
    }
    if (node.Is(Op::kMul) && to != Type::kF64) return 12;
    return from == to || node.Is(Op::kFault) ? 2 : 4;
  }

  double AccessCost(const Node& node) const {
    const bool is_load = node.Is(Op::kLoad);
    if (!is_load && !node.Is(Op::kStore)) return kImpossible;
    if (!node.varying) return 1;
    const Node& index = nest_[node.operands[0]];
    if (ByteSize(node.dtype) > 4) {
      if (lanes_ != kWideLanes) return kImpossible;
      if (!index.varying && index.stride == 1) return 2;
      return is_load ? 3 * lanes_ : kImpossible;
    }
    if (index.varying) return (is_load ? 2 : 3) * lanes_;
    if (index.stride == 1) return 1;
    return is_load && index.stride == 2 ? 4 : 1.5 * lanes_;
  }

  Nest& nest_;
  int lanes_;
  int64_t few_columns_;
  bool changed_ = false;
};

}  // namespace

double ChooseVectorLoops(Nest& nest, int lanes, int64_t few_columns) {
  return Vectoriser(nest, lanes, few_columns).Choose(nest.root);
}

}  // namespace ferrite::cpu::jit
