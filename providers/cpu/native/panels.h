#pragma once

#include <algorithm>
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
template <typename Element>
struct Matrix {
  const Element* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;

  Matrix Columns(int64_t first, int64_t limit) const {
    return {data + first * column_stride, depth, std::min(limit, columns - first), depth_stride,
            column_stride};
  }
};
using StridedMatrix = Matrix<float>;

// Calls `visit` with the two addresses as pointers to what holds an element of `dtype`, which is
// float32 or float16. The functions below take both.
template <typename Visit>
void WithElements(DType dtype, const void* source, void* packed, const Visit& visit) {
  if (dtype == DType::kFloat16) {
    visit(static_cast<const uint16_t*>(source), static_cast<uint16_t*>(packed));
  } else {
    visit(static_cast<const float*>(source), static_cast<float*>(packed));
  }
}

// `panel_stride` may leave room for other matrices to be stacked along the depth.
template <typename Element>
void PackPanels(const Matrix<Element>& matrix, int width, Element* packed, int64_t panel_stride);
// Packs a whole matrix on all threads.
template <typename Element>
void PackPanels(const Threads& threads, const Matrix<Element>& matrix, int width, Element* packed);

}  // namespace ferrite::cpu
