#pragma once

#include <functional>
#include <string>

#include "providers/gpu/kernels/node.h"

namespace ferrite::gpu {

struct Place {
  Dim index;
  Expr exists = true;  // Otherwise the element is zero, and is not in memory.
};

// One side of a product: matrices of `width` lines, which are the rows of the left side or the
// columns of the right. The sum runs along each line, over `depth` elements.
struct Factor {
  DType dtype;
  Range range;
  Dim matrices;
  Dim width;
  Dim depth;
  std::function<Place(const Dim& matrix, const Dim& line, const Dim& k)> place;
  // Whether neighbours in memory lie along a line, rather than across lines.
  bool along_lines = true;
  // Whether each run of four in that direction is a quad, which exists or not as a whole.
  bool quads = false;
  bool octets = false;  // The same for runs of eight.
};

// Packed, a factor is [matrices, depth, width rounded up to 16 bytes]. Its sizes must be fixed, and
// its lines evenly spaced and alike in what exists.
ferrite_layout_request PackedLayout(const Factor& factor, const std::string& name);
void Pack(const Factor& factor, const void* source, void* packed);
Factor AsPacked(Factor factor);
// A float16 factor with octets, as one of words that each hold two neighbours.
Factor AsPairs(Factor factor);

// Adds to sums[i][j] the products of lines i of `left` and j of `right`, of `depth` elements each.
Values Accumulate(Values sums, const Values& left, const Values& right, int depth);

// Loads a quad, or one element.
Values LoadPlace(DispatchWriter& out, int buffer, const Place& place, bool quad);

// A factor, bound in one kernel.
class FactorReader {
 public:
  FactorReader(DispatchWriter& out, const Factor& factor)
      : out_(out), factor_(factor), buffer_(out.Bind(factor.dtype, false, factor.range)) {}

  const Factor& factor() const { return factor_; }
  // `lines` runs of `count` elements, line by line. A position is a multiple of four if its count
  // is. Elements beyond the depth are zero, and lines beyond the width hold anything.
  Values Block(const Dim& matrix, const Dim& line, int lines, const Dim& k, int count) const;

 private:
  DispatchWriter& out_;
  const Factor& factor_;
  int buffer_;
};

}  // namespace ferrite::gpu
