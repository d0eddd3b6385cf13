#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/kernel/kernel.h"
#include "providers/cpu/jit/jit.h"

namespace ferrite::cpu {

// Runs a kernel that reads across the order of memory, as a transposition does, one tile at a time.
// A tile spans the grid's last axis and the axis along which the operand is contiguous. The
// operand's tile is transposed into a small buffer, from which the kernel loads whole vectors.
class Tiling {
 public:
  // If `kernel` gains from tiles, makes it read those buffers. `sizes` has the size of each axis of
  // the grid where that is fixed, and otherwise 0.
  static std::optional<Tiling> Apply(kernel::Kernel& kernel, std::span<const int64_t> sizes);

  // Fills `tiles` with their number along each axis of `grid`, and returns the points in one.
  int64_t Count(std::span<const int64_t> grid, int64_t* tiles) const;
  // Runs the changed kernel. The box of `arguments` counts tiles.
  void Run(KernelFunction function, const KernelArguments& arguments,
           std::span<const int64_t> grid) const;

 private:
  // `factor`, times a parameter and a position on the grid unless their numbers are negative.
  struct Term {
    int64_t factor = 1;
    int parameter = -1;
    int axis = -1;
  };
  using Address = std::vector<Term>;

  struct Source {
    size_t buffer = 0;
    int64_t element_size = 0;
    Address address;
  };

  static std::optional<Address> AddressOf(const kernel::Kernel& kernel, kernel::ValueIndex value,
                                          int depth);
  static std::optional<int> ContiguousAxis(const Address& address, std::span<const int64_t> sizes);
  void Rewrite(kernel::Kernel& kernel, std::span<const size_t> loads) const;
  int64_t Extent(size_t axis, size_t rank) const;

  std::vector<Source> sources_;
  size_t buffer_count_ = 0;  // The kernel's own. One for each source follows them.
  int row_axis_ = 0;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

}  // namespace ferrite::cpu
