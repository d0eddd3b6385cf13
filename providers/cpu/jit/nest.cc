#include "providers/cpu/jit/nest.h"

#include <algorithm>
#include <cstddef>

#include "providers/cpu/jit/jit.h"

namespace ferrite::cpu::jit {

Block BlockWriter::Close() {
  Block block = std::move(open_.back().nodes);
  open_.pop_back();
  return block;
}

void BlockWriter::Append(NodeId id, int depth) {
  nest_[id].depth = depth;
  for (NodeId variable : nest_[id].variables) nest_[variable].depth = depth;
  open_[depth].nodes.push_back(id);
}

int BlockWriter::OperandDepth(const Node& node) const {
  int depth = 0;
  for (NodeId operand : node.operands) {
    if (operand != kNone) depth = std::max(depth, nest_[operand].depth);
  }
  return depth;
}

NodeId BlockWriter::Pure(Node node) {
  const int depth = OperandDepth(node);
  const Key key(node.kind, node.op, node.type, node.operands, node.immediate, node.varying);
  const auto [entry, is_new] = open_[depth].known.try_emplace(key, kNone);
  if (is_new) {
    entry->second = nest_.Add(std::move(node));
    if (!nest_[entry->second].Is(Op::kConstant)) Append(entry->second, depth);
  }
  return entry->second;
}

NodeId BlockWriter::Constant(Type type, int64_t bits, bool varying) {
  return Pure({.op = Op::kConstant, .type = type, .immediate = bits, .varying = varying});
}

NodeId BlockWriter::IndexOperation(Op op, NodeId a, NodeId b) {
  return Pure({.op = op, .type = Type::kIndex, .operands = {a, b, kNone, kNone}});
}

namespace {

class NestBuilder {
 public:
  explicit NestBuilder(const kernel::Kernel& kernel)
      : kernel_(kernel), ids_(kernel.instructions.size(), kNone) {}

  Nest Build() && {
    nest_.index_bits = kernel_.index_bits;
    writer_.Open();
    for (int axis = 0; axis < kernel_.grid_rank; ++axis) {
      axes_.push_back(nest_.Add(
          {.op = Op::kLoop,
           .type = Type::kIndex,
           .operands = {Element(offsetof(KernelArguments, end), axis), Begin(axis), kNone, kNone},
           .immediate = static_cast<int64_t>(LoopKind::kParallel),
           .axis_from_end = kernel_.grid_rank - 1 - axis,
           .depth = axis + 1}));
      writer_.Open();
    }
    ReadBlock();
    for (int axis = kernel_.grid_rank; axis-- > 0;) {
      nest_[axes_[axis]].body = writer_.Close();
      writer_.Append(axes_[axis], axis);
    }
    nest_.root = writer_.Close();
    return std::move(nest_);
  }

 private:
  NodeId Field(NodeId address, size_t offset) {
    return writer_.Pure({.kind = Kind::kField,
                         .type = Type::kIndex,
                         .operands = {address, kNone, kNone, kNone},
                         .immediate = static_cast<int64_t>(offset)});
  }
  NodeId Argument(size_t offset) {
    return Field(writer_.Pure({.kind = Kind::kArguments, .type = Type::kIndex}), offset);
  }
  NodeId Element(size_t array, int64_t index) {
    return Field(Argument(array), index * sizeof(int64_t));
  }
  NodeId Begin(int axis) { return Element(offsetof(KernelArguments, begin), axis); }

  bool At(Op op) const { return next_ < ids_.size() && kernel_.instructions[next_].op == op; }

  Node Translate(const kernel::Instruction& instruction) const {
    Node node{.op = instruction.op, .type = instruction.type, .immediate = instruction.immediate};
    for (int k = 0; k < 3; ++k) {
      const kernel::ValueIndex operand = instruction.operands[k];
      if (operand != kernel::kNoValue) node.operands[k] = ids_[operand];
    }
    return node;
  }

  // Notes which grid loops the statement being read must stay inside.
  void Account(const Node& node) {
    for (NodeId operand : node.operands) {
      if (operand == kNone || nest_[operand].depth > kernel_.grid_rank) continue;
      statement_depth_ = std::max(statement_depth_, nest_[operand].depth);
    }
  }

  // No grid loop is empty, so a statement directly inside them, however large, may leave those that
  // it does not depend on.
  NodeId Place(NodeId id) {
    Account(nest_[id]);
    if (writer_.depth() > kernel_.grid_rank) {
      writer_.Append(id, writer_.depth());
    } else {
      writer_.Append(id, statement_depth_);
      statement_depth_ = 0;
    }
    return id;
  }

  void ReadBlock() {
    while (next_ < ids_.size() && !At(Op::kElse) && !At(Op::kEnd)) {
      const size_t position = next_++;
      ids_[position] = Read(position);
    }
  }

  // The value before it was cut down to a byte, which storing it as `dtype` does anyway.
  NodeId Unwrapped(NodeId id, DType dtype) const {
    const auto is_word = [&](NodeId value) {
      return nest_[value].type == Type::kI32 || nest_[value].type == Type::kU32;
    };
    const auto keeps_low_byte = [&](const Node& node) {
      if (node.Is(Op::kConvert)) return is_word(node.operands[0]);
      return node.Is(Op::kAnd) && nest_[node.operands[1]].Is(Op::kConstant) &&
             nest_[node.operands[1]].immediate == 0xFF;
    };
    while (dtype == DType::kUint8 && keeps_low_byte(nest_[id])) id = nest_[id].operands[0];
    return id;
  }

  NodeId Read(size_t position) {
    Node node = Translate(kernel_.instructions[position]);
    if (node.IsAccess()) {
      const kernel::Buffer& buffer = kernel_.buffers[node.immediate];
      node.dtype = buffer.dtype;
      node.operands[kPointer] = Element(offsetof(KernelArguments, buffers), node.immediate);
      if (node.Is(Op::kStore)) node.operands[1] = Unwrapped(node.operands[1], buffer.dtype);
      if (buffer.written) statement_depth_ = kernel_.grid_rank;
      return Place(nest_.Add(std::move(node)));
    }
    switch (node.op) {
      case Op::kParameter:
        return Element(offsetof(KernelArguments, parameters), node.immediate);
      case Op::kGridIndex:
        return axes_[node.immediate];
      case Op::kAccumulator:
        return Place(AccumulatorLoad(node.type));
      case Op::kFault:
        node.operands[kPointer] = Argument(offsetof(KernelArguments, fault));
        return Place(nest_.Add(std::move(node)));
      case Op::kNext:
      case Op::kBreakIf:
        return Place(nest_.Add(std::move(node)));
      case Op::kIf:
        return Place(ReadIf(nest_.Add(std::move(node))));
      case Op::kLoop:
        ids_[position] = nest_.Add(std::move(node));
        return Place(ReadLoop(ids_[position]));
      default: {
        const NodeId id = writer_.Pure(std::move(node));
        if (nest_[id].depth > kernel_.grid_rank) Account(nest_[id]);
        return id;
      }
    }
  }

  NodeId AccumulatorLoad(Type type) {
    const NodeId row = writer_.IndexOperation(Op::kSub, axes_[0], Begin(0));
    const NodeId column = writer_.IndexOperation(Op::kSub, axes_[1], Begin(1));
    const NodeId stride = Argument(offsetof(KernelArguments, accumulator_stride));
    const NodeId start = writer_.IndexOperation(Op::kMul, row, stride);
    return nest_.Add({.op = Op::kLoad,
                      .type = type,
                      .operands = {writer_.IndexOperation(Op::kAdd, start, column), kNone, kNone,
                                   Argument(offsetof(KernelArguments, accumulator))},
                      .dtype = StorageFor(type)});
  }

  NodeId ReadIf(NodeId id) {
    Node& branch = nest_[id];
    writer_.Open();
    ReadBlock();
    branch.body = writer_.Close();
    if (At(Op::kElse)) {
      ++next_;
      writer_.Open();
      ReadBlock();
      branch.otherwise = writer_.Close();
    }
    for (++next_; At(Op::kPhi); ++next_) {
      const Node phi = Translate(kernel_.instructions[next_]);
      Account(phi);
      ids_[next_] = nest_.Add({.op = Op::kPhi, .type = phi.type});
      branch.variables.push_back(ids_[next_]);
      const auto set_to = [&](NodeId value) {
        return nest_.Add({.op = Op::kNext, .operands = {ids_[next_], value, kNone, kNone}});
      };
      branch.body.push_back(set_to(phi.operands[0]));
      branch.otherwise.push_back(set_to(phi.operands[1]));
    }
    return id;
  }

  NodeId ReadLoop(NodeId id) {
    Node& loop = nest_[id];
    writer_.Open();
    loop.depth = writer_.depth();
    for (; At(Op::kCarry); ++next_) {
      Node carry = Translate(kernel_.instructions[next_]);
      Account(carry);
      carry.depth = writer_.depth();
      ids_[next_] = nest_.Add(std::move(carry));
      loop.variables.push_back(ids_[next_]);
    }
    ReadBlock();
    ++next_;
    loop.body = writer_.Close();
    return id;
  }

  const kernel::Kernel& kernel_;
  Nest nest_;
  BlockWriter writer_{nest_};
  std::vector<NodeId> ids_;  // Of each instruction.
  std::vector<NodeId> axes_;
  size_t next_ = 0;
  int statement_depth_ = 0;
};

}  // namespace

StatusOr<Nest> BuildNest(const kernel::Kernel& kernel) {
  for (const kernel::Instruction& instruction : kernel.instructions) {
    if (instruction.op == Op::kAccumulator && kernel.grid_rank != 2) {
      return Invalid("an epilogue's grid must be [rows, columns], but has ", kernel.grid_rank,
                     " axes");
    }
  }
  return NestBuilder(kernel).Build();
}

}  // namespace ferrite::cpu::jit
