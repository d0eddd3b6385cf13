#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "providers/gpu/backend.h"
#include "providers/gpu/kernels/dispatch.h"

// Which bytes a dispatch touches, and how they divide into bindings.
namespace ferrite::gpu {

// A buffer larger than this is made of several allocations, all but the last of this size.
int64_t PartBytes(const Capabilities& device);
// The size of the pieces of a range that one binding cannot hold. It divides PartBytes.
int64_t PieceBytes(const Capabilities& device);

// A range at one run's sizes, or a window on it, and the aligned span that is bound for that.
struct Extent {
  Extent(const Range& range, std::span<const int64_t> sizes);

  int64_t lead() const { return offset % kAlignment; }
  // Ends on a whole vector, since a kernel may touch all of its last word.
  int64_t bound_bytes() const { return RoundUp(lead() + bytes, 16); }
  // The room that it takes among gathered ranges.
  int64_t gathered_bytes() const { return RoundUp(bytes + 1, kAlignment); }
  // Each later piece has PieceBytes, or the rest. No piece spans two allocations.
  int64_t FirstPieceBytes(const Capabilities& device) const;
  int64_t Pieces(const Capabilities& device) const;

  int64_t offset;
  int64_t bytes;
  int64_t skipped = 0;  // From the start of the range to the window.
};

// Counts of workgroups. A grid of fewer axes has the last ones.
using Groups = std::array<int64_t, 3>;

struct Box {
  Groups first = {};
  Groups size = {1, 1, 1};
};

Box GridOf(const Dispatch& dispatch, std::span<const int64_t> sizes);

// Cuts `whole` into boxes of `size`, or smaller at its edges.
template <typename Visit>
void ForEachBox(const Box& whole, const Groups& size, const Visit& visit) {
  Groups at = {};
  for (at[0] = 0; at[0] < whole.size[0]; at[0] += size[0]) {
    for (at[1] = 0; at[1] < whole.size[1]; at[1] += size[1]) {
      for (at[2] = 0; at[2] < whole.size[2]; at[2] += size[2]) {
        Box box;
        for (size_t axis = 0; axis < at.size(); ++axis) {
          box.first[axis] = whole.first[axis] + at[axis];
          box.size[axis] = std::min(size[axis], whole.size[axis] - at[axis]);
        }
        visit(box);
      }
    }
  }
}

// The extent of each of the dispatch's ranges.
void FindExtents(const Dispatch& dispatch, std::span<const int64_t> sizes,
                 std::vector<Extent>& extents);
// Shrinks those to windows that hold all that the groups in `box` touch, whatever the data and the
// size in `counter_slot`.
void NarrowExtents(const Dispatch& dispatch, std::span<const int64_t> sizes, int counter_slot,
                   const Box& box, std::vector<Extent>& extents);

}  // namespace ferrite::gpu
