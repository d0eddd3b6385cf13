#pragma once

#include <string>
#include <vector>

#include "core/base/hash.h"
#include "core/kernel/builder.h"
#include "core/kernel/node.h"

namespace ferrite::kernel {

// The kernel that a Builder is writing: turns expressions into instructions, and decides which
// block each goes in. Values are numbered in order of creation until Finish.
//
// An if or a loop joins its parent's code only when it is complete, so whatever is added to an
// outer block comes before the constructs that are still open inside it.
class Draft {
 public:
  struct Block {
    std::vector<ValueIndex> code;
    int depth = 0;
    bool open = false;
    // A load inside may be skipped although the parent runs, and so cannot move out.
    bool guards_loads = true;
    bool may_break = false;
    Expr loop_count;  // Undefined unless this is a loop's body.
  };

  explicit Draft(const Shape& grid);

  const Shape& grid() const { return grid_; }
  size_t size() const { return values_.size(); }
  const std::vector<Dim>& emitted_indices() const { return emitted_indices_; }
  // Keeps the first mistake for Finish, and returns a value to carry on with.
  ValueIndex Fail(std::string message);

  // Blocks. Block 0 is the whole kernel, and is always open.
  int NewBlock();
  Block& block(int id) { return blocks_[id]; }
  const std::vector<int>& open_blocks() const { return stack_; }
  int current() const { return stack_.back(); }
  // A block that was left may be entered again from the same parent.
  void Enter(int id);
  int Leave();
  // Adds the code of a block that has been left to the current one.
  void Splice(int id);

  // A value of block `home` that is in no block's code yet.
  ValueIndex Define(const Instruction& instruction, int home);
  void Append(ValueIndex value) { blocks_[current()].code.push_back(value); }
  // Adds an instruction that is neither shared nor moved.
  ValueIndex Append(const Instruction& instruction);
  // Adds an instruction without effects as far out as it can go, unless its equal is visible.
  ValueIndex Share(Instruction instruction);
  // Makes a carry a value of the current block, once its loop has been left.
  void Release(ValueIndex carry) { values_[carry].block = current(); }
  // Returns a new counter id, which stands for `loop`.
  int NewCounter(ValueIndex loop);

  ValueIndex Emit(const Expr& x);
  ValueIndex EmitParameter(const Parameter& parameter);
  Expr ToExpr(ValueIndex value) const;

  // The depth of the innermost block that `x` depends on, or nothing if that is not open.
  std::optional<int> Depth(const Expr& x) const;
  // The depth at which a load can go, whose index is known at `depth`.
  int LoadDepth(int depth) const;

  // Gives `kernel` its grid rank, parameters and instructions.
  StatusOr<BuiltKernel> Finish(Kernel kernel) const;

 private:
  struct Value {
    Instruction instruction;
    int block = 0;
    int last_counter = -1;  // The innermost counter that the value may depend on.
  };
  struct Emitted {
    Expr owner;  // Keeps the address of the node from being reused.
    ValueIndex value;
  };
  struct InstructionHash {
    size_t operator()(const Instruction& in) const;
  };

  bool IsVisible(ValueIndex value) const { return blocks_[values_[value].block].open; }
  bool IsVisible(const Expr::Node& value) const;
  int DepthOf(ValueIndex value) const { return blocks_[values_[value].block].depth; }
  // kNoValue unless the operation has been emitted where it is visible.
  ValueIndex Find(const Expr::Node& operation) const;

  ValueIndex EmitLeaf(const Expr::Node& node);
  ValueIndex EmitOperation(const Expr::Node& node);
  ValueIndex EmitCounter(int id);
  ValueIndex EmitAtom(const Atom& atom);
  // `dim`, plus `data` unless that is kNoValue.
  ValueIndex EmitDim(const Dim& dim, ValueIndex data = kNoValue);
  ValueIndex EmitSum(const Dim& dim, ValueIndex data);
  ValueIndex IndexOperation(Op op, ValueIndex a, ValueIndex b);

  Shape grid_;
  std::vector<Value> values_;
  std::vector<Block> blocks_;
  std::vector<int> stack_;         // The open blocks, outermost first.
  std::vector<ValueIndex> loops_;  // By counter id, less the grid's rank.
  std::vector<Parameter> parameters_;
  std::vector<Dim> emitted_indices_;
  HashMap<Instruction, ValueIndex, InstructionHash> shared_;
  HashMap<const Expr::Node*, Emitted> operations_;
  HashMap<Dim, ValueIndex> dims_;
  std::string mistake_;
};

}  // namespace ferrite::kernel
