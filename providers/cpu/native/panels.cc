#include "providers/cpu/native/panels.h"

#include <algorithm>
#include <cstring>

namespace ferrite::cpu {
namespace {

// Rows packed across all panels before the next ones, so that every cache line and page of the
// source is used up while it is near, whichever way the source runs.
constexpr int64_t kBandDepth = 64;
constexpr int64_t kTaskColumns = 256;
// Fixed sizes let the compiler move whole vectors.
constexpr int kRun = 16;
constexpr int kSquare = 4;

template <typename Element>
void CopyRows(const Matrix<Element>& block, int width, Element* packed) {
  for (int64_t k = 0; k < block.depth; ++k) {
    for (int j = 0; j < width; j += kRun) {
      std::memcpy(packed + k * width + j, block.data + k * block.depth_stride + j,
                  kRun * sizeof(Element));
    }
  }
}

template <typename Element>
void TransposeSquares(const Matrix<Element>& block, int width, Element* packed) {
  for (int j = 0; j < width; j += kSquare) {
    for (int64_t k = 0; k < block.depth; k += kSquare) {
      Element square[kSquare][kSquare];
      for (int i = 0; i < kSquare; ++i) {
        std::memcpy(square[i], block.data + (j + i) * block.column_stride + k, sizeof(square[i]));
      }
      for (int i = 0; i < kSquare; ++i) {
        const Element row[kSquare] = {square[0][i], square[1][i], square[2][i], square[3][i]};
        std::memcpy(packed + (k + i) * width + j, row, sizeof(row));
      }
    }
  }
}

template <typename Element>
void PackBlock(const Matrix<Element>& block, int width, Element* packed) {
  if (block.columns < width) {
    std::fill_n(packed, block.depth * width, Element{});
  } else if (block.column_stride == 1) {
    return CopyRows(block, width, packed);
  } else if (block.depth_stride == 1 && block.depth % kSquare == 0) {
    return TransposeSquares(block, width, packed);
  }
  for (int64_t j = 0; j < block.columns; ++j) {
    const Element* column = block.data + j * block.column_stride;
    for (int64_t k = 0; k < block.depth; ++k)
      packed[k * width + j] = column[k * block.depth_stride];
  }
}

}  // namespace

template <typename Element>
void PackPanels(const Matrix<Element>& matrix, int width, Element* packed, int64_t panel_stride) {
  // A source that runs along the depth is best read one whole panel at a time.
  const int64_t band_depth = matrix.depth_stride == 1 ? 16 * kBandDepth : kBandDepth;
  for (int64_t k = 0; k < matrix.depth; k += band_depth) {
    Matrix<Element> band = matrix;
    band.data += k * matrix.depth_stride;
    band.depth = std::min(band_depth, matrix.depth - k);
    for (int64_t panel = 0; panel * width < matrix.columns; ++panel) {
      PackBlock(band.Columns(panel * width, width), width,
                packed + panel * panel_stride + k * width);
    }
  }
}

template <typename Element>
void PackPanels(const Threads& threads, const Matrix<Element>& matrix, int width, Element* packed) {
  threads.ForEach(DivideUp(matrix.columns, kTaskColumns), [&](int64_t task, int) {
    const int64_t first = task * kTaskColumns;
    PackPanels(matrix.Columns(first, kTaskColumns), width, packed + first * matrix.depth,
               matrix.depth * width);
  });
}

template void PackPanels(const Matrix<float>&, int, float*, int64_t);
template void PackPanels(const Matrix<uint16_t>&, int, uint16_t*, int64_t);
template void PackPanels(const Threads&, const Matrix<float>&, int, float*);
template void PackPanels(const Threads&, const Matrix<uint16_t>&, int, uint16_t*);

}  // namespace ferrite::cpu
