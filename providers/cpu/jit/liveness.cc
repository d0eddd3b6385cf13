#include "providers/cpu/jit/liveness.h"

#include <algorithm>

#include "core/base/hash.h"

namespace ferrite::cpu::jit {
namespace {

// For what one node needs between its instructions.
constexpr int kTemporaries = 2;
// A shorter body is limited by memory and not by latency. A longer one costs too long to compile.
constexpr int kShortBody = 12;
constexpr int kMaxInterleavedNodes = 480;

// Interleaved vectors share the one register of a uniform spread.
bool OwnsItsRegisters(const Node& node) {
  return !node.IsVariable() && !node.Is(Op::kLoop) && !node.Is(Op::kConstant) &&
         (node.kind != Kind::kSpread || node.immediate != 0);
}

// Walks backwards, so the first use that it meets is the last.
void FindLastUses(Nest& nest, Block& block, std::vector<bool>& used) {
  Block kept;
  for (auto position = block.rbegin(); position != block.rend(); ++position) {
    Node& node = nest[*position];
    const bool has_effect =
        node.type == Type::kVoid || node.Is(Op::kLoop) || (node.IsAccess() && !node.Is(Op::kLoad));
    if (!has_effect && !used[*position]) continue;
    kept.push_back(*position);
    FindLastUses(nest, node.otherwise, used);
    FindLastUses(nest, node.body, used);
    for (NodeId id : node.variables) {
      if (nest[id].operands[0] != kNone) used[nest[id].operands[0]] = true;
    }
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const NodeId id = node.operands[k];
      if (id == kNone || used[id]) continue;
      used[id] = true;
      const Node& operand = nest[id];
      if (operand.depth == node.depth && OwnsItsRegisters(operand) &&
          std::ranges::count(node.operands, id) == 1) {
        node.consumes |= 1 << k;
      }
    }
  }
  block.assign(kept.rbegin(), kept.rend());
}

// What one vector of a loop's body asks of the vector registers.
class Pressure {
 public:
  Pressure(const Nest& nest, const Node& loop) : nest_(nest), outside_(loop.depth) {
    Walk(loop.body, RegistersOf(loop.variables));
    has_chain |= !loop.variables.empty();
  }

  int most_live = 1;
  int vector_nodes = 0;
  bool has_chain = false;  // Whether a value is carried round a loop.
  bool stores_bytes = false;
  HashSet<NodeId> invariants;

 private:
  template <typename Values>
  int RegistersOf(const Values& values) const {
    int count = 0;
    for (NodeId id : values) count += IsWide(nest_[id].type) ? 2 : 1;
    return count;
  }

  void Walk(const Block& block, int held) {
    HashSet<NodeId> live;
    for (auto position = block.rbegin(); position != block.rend(); ++position) {
      const Node& node = nest_[*position];
      vector_nodes += node.varying;
      stores_bytes |= node.Is(Op::kStore) && ByteSize(node.dtype) == 1;
      live.erase(*position);
      if (!node.body.empty() || !node.otherwise.empty()) {
        has_chain |= node.Is(Op::kLoop);
        AddUses(node, node.depth, live);
        for (NodeId id : node.variables) {
          if (nest_[id].varying) live.insert(id);
        }
        // A varying branch holds a mask for each side.
        const int inside = held + RegistersOf(live) + (node.varying ? 1 : 0);
        Walk(node.body, inside);
        Walk(node.otherwise, inside);
        for (NodeId id : node.variables) live.erase(id);
      } else {
        for (NodeId id : node.operands) Use(id, node.depth, live);
      }
      most_live = std::max(most_live, held + RegistersOf(live));
    }
  }

  void AddUses(const Node& node, int depth, HashSet<NodeId>& live) {
    for (NodeId id : node.operands) Use(id, depth, live);
    for (const auto* list : {&node.body, &node.otherwise, &node.variables}) {
      for (NodeId id : *list) AddUses(nest_[id], depth, live);
    }
  }

  void Use(NodeId id, int depth, HashSet<NodeId>& live) {
    if (id == kNone || !nest_[id].varying || nest_[id].Is(Op::kConstant)) return;
    if (nest_[id].depth <= outside_) {
      invariants.insert(id);
    } else if (nest_[id].depth == depth) {
      live.insert(id);
    }
  }

  const Nest& nest_;
  int outside_;
};

}  // namespace

void FindLastUses(Nest& nest) {
  std::vector<bool> used(nest.nodes.size());
  FindLastUses(nest, nest.root, used);
}

void ChooseInterleaving(Nest& nest, int vector_registers) {
  for (Node& loop : nest.nodes) {
    if (loop.vectors == 0) continue;
    const Pressure pressure(nest, loop);
    const int spare =
        vector_registers - kTemporaries - static_cast<int>(pressure.invariants.size());
    // Four vectors of bytes make one store.
    const bool gains =
        pressure.has_chain || pressure.stores_bytes || pressure.vector_nodes > kShortBody;
    loop.vectors = gains ? kMaxInterleave : 2;
    while (loop.vectors > 1 && (loop.vectors * pressure.most_live > spare ||
                                loop.vectors * pressure.vector_nodes > kMaxInterleavedNodes)) {
      --loop.vectors;
    }
  }
}

}  // namespace ferrite::cpu::jit
