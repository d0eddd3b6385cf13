#pragma once

#include <cstdint>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "providers/cpu/native/workspace.h"

// The packed form of a product's right-hand matrix: [panel][depth][column in panel], with zeros
// after the last column.
namespace ferrite::cpu {

// The columns of a panel: as many vectors as the registers allow under a tile of six rows.
inline int PanelWidth(const Isa& isa) { return isa.vector_registers / 8 * isa.lanes; }

inline int64_t PackedFloats(int width, int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, width);
}

// Where the packed form has the elements of a matrix whose depth and columns are these axes.
inline std::vector<ferrite_digit> PanelDigits(int width, int64_t depth, int depth_axis,
                                              int column_axis) {
  return {{depth_axis, 1, width}, {column_axis, width, depth * width}, {column_axis, 1, 1}};
}

// Element [k, j] is data[k * depth_stride + j * column_stride].
struct StridedMatrix {
  const float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;

  StridedMatrix Columns(int64_t first, int64_t limit) const;
};

// `panel_stride` may leave room for other matrices to be stacked along the depth.
void PackPanels(const StridedMatrix& matrix, int width, float* packed, int64_t panel_stride);
// Packs a whole matrix on all threads.
void PackPanels(const Threads& threads, const StridedMatrix& matrix, int width, float* packed);

}  // namespace ferrite::cpu
