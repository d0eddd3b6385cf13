#include "core/shape/tame.h"

#include <algorithm>

namespace ferrite {

Shape Tamed(Shape sizes, ShapeContext& shapes) {
  constexpr int64_t kMostAtoms = 128;
  // Of the product of the sizes, multiplied out.
  constexpr int64_t kMostTerms = 256;
  int64_t product_terms = 1;
  for (Dim& size : sizes) {
    const int64_t terms = std::ssize(size.terms()) + (size.constant() != 0 ? 1 : 0);
    if (size.Complexity() > kMostAtoms || product_terms * terms > kMostTerms) {
      size = shapes.Specialise(size);
    } else {
      product_terms *= std::max<int64_t>(terms, 1);
    }
  }
  return sizes;
}

}  // namespace ferrite
