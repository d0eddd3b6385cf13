#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <tuple>
#include <vector>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/kernel/kernel.h"

// The emitter's form of a kernel: one tree of blocks, in which the grid's axes are loops too. It
// knows nothing of any instruction set.
namespace ferrite::cpu::jit {

using kernel::LoopKind;
using kernel::Op;
using kernel::Type;

using NodeId = int32_t;
inline constexpr NodeId kNone = -1;
using Block = std::vector<NodeId>;

enum class Kind : uint8_t {
  kOperation,  // `op` says which.
  kArguments,  // The address of the KernelArguments.
  kField,      // The 64 bits at `immediate` bytes from the address a.
  kOffset,     // The address a + b * immediate, where that is 1, 2, 4 or 8.
  kSpread,     // A vector that holds a + lane * immediate.
};

// Vectors of this many lanes, and of no other number, may hold the types that have 64 bits.
inline constexpr int kWideLanes = 8;
inline bool IsWide(Type type) {
  return type == Type::kI64 || type == Type::kU64 || type == Type::kF64;
}

// The operand that holds the base address of a memory access, or the FaultRecord of a fault.
inline constexpr int kPointer = 3;

// Operations differ from the kernel language's in these ways:
// - A loop runs from b, or from 0 without it, up to a.
// - Carries and phis are variables, which their loop or branch lists. kNext sets either sort.
// - Memory is addressed by a pointer, the optional index a, and a displacement.
struct Node {
  Kind kind = Kind::kOperation;
  Op op = Op::kConstant;
  Type type = Type::kVoid;
  std::array<NodeId, 4> operands = {kNone, kNone, kNone, kNone};
  int64_t immediate = 0;

  Block body;
  Block otherwise;
  std::vector<NodeId> variables;
  int axis_from_end = -1;     // For a grid loop: 0 for the last axis, 1 for the one before it...
  bool may_be_empty = false;  // For a grid loop: whether it covers only a part of its axis.
  int64_t likely_trips = 0;   // Of such a part, if there is a guess.

  DType dtype = DType::kUndefined;
  int64_t displacement = 0;  // In bytes.

  // How many blocks enclose the place where the value is available.
  int depth = 0;

  // Inside a vector loop, a node has one value for each lane if `varying`. Otherwise it is a scalar
  // that grows by `stride` from each lane to the next. A varying access with a scalar index moves
  // by `stride` elements.
  bool varying = false;
  int64_t stride = 0;
  // Above 1, for a varying load with a scalar index: this many lanes in a row read each element,
  // and the first lane is number c of its run. It is a power of two that divides the lanes.
  int64_t repeats = 1;
  // For a load with a varying index: whether that may well move by a step or less from lane to
  // lane.
  bool nearby = false;
  // For a loop: how many vectors an iteration may handle, or 0 to run it one lane at a time.
  int vectors = 0;

  // Bit k is set when nothing needs operand k after this node.
  uint8_t consumes = 0;

  bool Is(Op other) const { return kind == Kind::kOperation && op == other; }
  bool IsUniform() const { return !varying && stride == 0; }
  bool IsAccess() const {
    return kind == Kind::kOperation && op >= Op::kLoad && op <= Op::kAtomicCompareSwap;
  }
  bool IsVariable() const { return Is(Op::kCarry) || Is(Op::kPhi); }
  bool IsLoop(LoopKind loop) const {
    return Is(Op::kLoop) && immediate == static_cast<int64_t>(loop);
  }
};

// Constants and variables belong to no block.
struct Nest {
  Node& operator[](NodeId id) { return nodes[id]; }
  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId Add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<NodeId>(nodes.size() - 1);
  }

  std::deque<Node> nodes;
  Block root;
  int index_bits = 32;
};

// Fills nested blocks in order. A loop or branch joins its block after its contents are complete,
// so whatever they push outwards lands before it.
class BlockWriter {
 public:
  explicit BlockWriter(Nest& nest) : nest_(nest) {}

  void Open() { open_.emplace_back(); }
  Block Close();
  int depth() const { return static_cast<int>(open_.size()) - 1; }

  // Also makes the node's variables available at that depth.
  void Append(NodeId id, int depth);
  int OperandDepth(const Node& node) const;
  // Puts a node without effects as far out as its operands allow, unless an equal one is there.
  NodeId Pure(Node node);
  NodeId Constant(Type type, int64_t bits, bool varying = false);
  NodeId IndexOperation(Op op, NodeId a, NodeId b);

 private:
  using Key = std::tuple<Kind, Op, Type, std::array<NodeId, 4>, int64_t, bool>;
  struct OpenBlock {
    Block nodes;
    HashMap<Key, NodeId> known;
  };

  Nest& nest_;
  std::vector<OpenBlock> open_;
};

// Wraps a verified kernel in its grid loops, and lifts from each loop what does not depend on it.
StatusOr<Nest> BuildNest(const kernel::Kernel& kernel);

}  // namespace ferrite::cpu::jit
