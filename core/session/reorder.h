#pragma once

#include <memory>
#include <vector>

#include "core/session/session.h"
#include "core/tensor/descriptor.h"

namespace ferrite {

// A buffer's layout, with what 8-bit weights carry along.
struct BufferLayout {
  Descriptor elements;
  float scale_adjust = 1;  // What each element has been multiplied by.
  // If not empty, int32s follow the elements: for each position on these axes, padding included,
  // -128 times the sum over the other axes.
  std::vector<int> compensated_axes;

  bool has_extra() const { return scale_adjust != 1 || !compensated_axes.empty(); }
  // Only with `compensated_axes`. It has the rank of the elements.
  StatusOr<Descriptor> Compensation() const;
};

// Copies between two layouts of one shape, on the first provider that the options name. Runs may
// overlap.
class Reorder {
 public:
  static StatusOr<std::unique_ptr<Reorder>> Create(
      const std::shared_ptr<const Environment>& environment, const BufferLayout& from,
      const BufferLayout& to, const SessionOptions& options);

  // Writes only what `to` describes, and does so after it has read all of `from`.
  Status Run(const void* from, void* to) const;

 private:
  Descriptor from_;
  std::vector<Descriptor> targets_;  // The elements, and then any compensation.
  RunOptions options_;
  std::unique_ptr<Session> session_;
};

}  // namespace ferrite
