#pragma once

#include <optional>
#include <vector>

#include "providers/gpu/kernels/factor.h"

// What the two attention kernels share. Both go through the keys a block at a time: they score
// them, weigh them against the greatest score so far, and rescale and add to their sums of values.
namespace ferrite::gpu {

// There is a matrix for each key head. Its rows are the queries of all the heads that share it.
class AttentionOperands {
 public:
  enum Input : uint8_t { kQuery, kKey, kValue, kMask };
  enum Axis : uint8_t { kBatchAxis, kHeadAxis, kTokenAxis, kFeatureAxis };

  // A count of keys that varies is tuned for as at least this.
  static constexpr int64_t kVaryingKeys = 128;

  explicit AttentionOperands(const NativeNode& node);

  const Dim& matrices() const { return keys.matrices; }
  const Dim& rows() const { return queries.width; }

  // These take a buffer from the function before them.
  int BindMask(DispatchWriter& out) const;
  // Scales and masks a dot product. Beyond the last key the result is minus infinity.
  Expr Score(DispatchWriter& out, int mask, const Dim& matrix, const Dim& row, const Dim& key,
             const Expr& dot) const;
  int BindResult(DispatchWriter& out) const;
  // Stores a weighted sum over `total`, the sum of its weights.
  void StoreResult(DispatchWriter& out, int result, const Dim& matrix, const Dim& row,
                   const Dim& feature, const Expr& sum, const Expr& total) const;

  Factor queries;
  Factor keys;
  Factor values;  // Its lines are features.

 private:
  const NativeNode& node_;
  std::optional<Tensor> mask_;
};

// What is subtracted from scores whose greatest is `peak`. While every key so far is masked, the
// weights must come out as zeros and not as NaNs.
Expr ShiftFor(const Expr& peak);

// For few queries: invocations share out the keys. The first holds if the second can be written.
bool FitsRowAttention(const NativeNode& node);
StatusOr<StepDispatches> RowAttention(const NativeNode& node, const AttentionOperands& operands);

// For many queries: a pair of register-tiled products.
struct AttentionPlan {
  int tile;  // In the device's table.
  int64_t splits;
};
// Those that fit the device, the likely fastest first.
std::vector<AttentionPlan> PlanTiledAttention(const NativeNode& node,
                                              const AttentionOperands& operands);
StatusOr<StepDispatches> TiledAttention(const NativeNode& node, const AttentionOperands& operands,
                                        const AttentionPlan& plan);

}  // namespace ferrite::gpu
