#pragma once

#include <vector>

#include "core/base/hash.h"
#include "core/plan/region.h"
#include "core/schedule/dataflow.h"

namespace ferrite::schedule {

// A kernel whose buffers are still tensors.
struct FusedKernel {
  kernel::BuiltKernel built;
  Shape grid;
  std::vector<TensorId> buffers;
};

// Writes a task's code with logical indices turned into addresses, and with the definitions that
// are not stored inlined.
class FusedBody final : public ops::Body {
 public:
  // Checks are appended to `checks`, which numbers them for the step.
  FusedBody(const Dataflow& flow, const Task& task, const Shape& grid,
            std::vector<plan::Check>& checks);

  // Makes every read of `result` the accumulator of an epilogue.
  void ReadAsAccumulator(TensorId result) { accumulated_ = result; }

  // Computes one element of a definition or a fill, and stores it.
  void StoreElement(const std::vector<kernel::Expr>& at);

  kernel::Expr Read(ops::LocalId tensor, std::span<const kernel::Expr> at) override;
  void Write(ops::LocalId tensor, std::span<const kernel::Expr> at,
             const kernel::Expr& value) override;
  void Fail(const std::string& message, const kernel::Expr& value, const Dim& limit) override;

  StatusOr<FusedKernel> Conclude();

 private:
  struct Computed {
    std::vector<kernel::Expr> at;
    kernel::Expr value;
  };

  kernel::Expr Inline(TensorId id, std::span<const kernel::Expr> at);
  void NoteExtents(const Shape& shape, std::span<const kernel::Expr> at);
  int BufferOf(TensorId id);
  kernel::Expr Address(TensorId id, std::span<const kernel::Expr> at) const;

  const Dataflow& flow_;
  const Task& root_;
  const Task* current_;  // Whose code is running.
  Shape grid_;
  std::vector<plan::Check>& checks_;
  TensorId accumulated_;
  std::vector<TensorId> buffers_;
  HashMap<TensorId, std::vector<Computed>> computed_;
  // Bounds on the positions in what is read. A view or an inlined tensor can dwarf every buffer.
  std::vector<Dim> extents_;
};

}  // namespace ferrite::schedule
