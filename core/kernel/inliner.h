#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "core/kernel/builder.h"

namespace ferrite::kernel {

// Writes the body of a verified plain kernel into another kernel.
class Inliner {
 public:
  // `buffers` gives the builder's number for each of the kernel's.
  Inliner(Builder& builder, const Kernel& kernel, std::vector<Expr> parameters,
          std::vector<int> buffers);
  Inliner(const Inliner&) = delete;
  Inliner& operator=(const Inliner&) = delete;
  virtual ~Inliner() = default;

  // Writes one copy, which runs as the grid's point `position` would.
  void Write(std::span<const Expr> position, const Expr& accumulator = {});

 protected:
  using Values = Builder::Values;
  // Maps a loop's counter and carries to the next carries, whatever the kind of loop.
  using Body = std::function<Values(const Expr& counter, const Values& state)>;

  // Write, in parts. A range ends early with its block, and does not cut an if or a loop.
  void MoveTo(std::span<const Expr> position, const Expr& accumulator = {});
  void WriteRange(ValueIndex at, ValueIndex end = std::numeric_limits<ValueIndex>::max());

  // Writes the loop whose kLoop is instruction `head`, and returns its final carries.
  virtual Values Loop(ValueIndex head, const Expr& count, const Values& initial, const Body& body);
  virtual void Store(int buffer, const Expr& index, const Expr& value);

 private:
  // These return the last instruction of the construct.
  ValueIndex WriteIf(ValueIndex head);
  ValueIndex WriteLoop(ValueIndex head);
  Expr Translate(const Instruction& in);

  Builder& builder_;
  const std::vector<Instruction>& code_;
  std::vector<Expr> parameters_;
  std::vector<int> buffers_;
  std::vector<ValueIndex> block_end_;  // For a kIf, kElse or kLoop, the kElse or kEnd after it.
  std::vector<Expr> values_;
  std::span<const Expr> position_;
  Expr accumulator_;
};

}  // namespace ferrite::kernel
