#include "core/tensor/layout.h"

#include <numeric>

namespace ferrite {

AxisOrder RowMajorOrder(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Layout Layout::Dense(const Shape& shape, const AxisOrder& order) {
  Layout layout{Shape(shape.size())};
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (shape[*axis] == 1) continue;
    layout.strides[*axis] = stride;
    stride = stride * shape[*axis];
  }
  return layout;
}

Dim Layout::Address(std::span<const Dim> index) const {
  Dim address = offset;
  for (size_t axis = 0; axis < index.size(); ++axis)
    address = address + index[axis] * strides[axis];
  return address;
}

}  // namespace ferrite
