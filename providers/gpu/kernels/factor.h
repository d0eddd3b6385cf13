#pragma once

#include <functional>
#include <optional>
#include <string>

#include "providers/gpu/kernels/node.h"

namespace ferrite::gpu {

struct Place {
  Dim index;
  Expr exists = true;  // Otherwise the element is zero, and is not in memory.
};

// What is subtracted from each line of a factor of bytes.
struct ZeroPoints {
  Tensor tensor;
  std::function<Dim(const Dim& matrix, const Dim& line)> address;
};

// Lines whose elements are computed from codes of a few bits.
struct Codes {
  // `count` divides `block`, and `k`. The line exists, and so does its element `k`.
  using Reader = std::function<Values(const Dim& line, const Dim& k, int count)>;

  int per_word;
  int64_t block;  // Elements that share a scale. A multiple of `per_word`.
  std::function<Reader(DispatchWriter& out)> bind;
};

// One side of a product: matrices of `width` lines, which are the rows of the left side or the
// columns of the right. The sum runs along each line, over `depth` elements. Whatever memory
// holds, they are read as floats.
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
  std::optional<ZeroPoints> zero_points = std::nullopt;
  // In the stead of `range` and `place`. Then `dtype` is the float type that the codes stand for.
  std::optional<Codes> codes = std::nullopt;
};

// Input `input` of the node, if it has one. Without an `address` it has one element.
std::optional<ZeroPoints> ZeroPointsOf(const NativeNode& node, int input,
                                       decltype(ZeroPoints::address) address = nullptr);

// Packed, a factor is [matrices, depth, width rounded up to whole runs]. Its sizes must be fixed,
// and its lines evenly spaced and alike in what exists.
ferrite_layout_request PackedLayout(const Factor& factor, const std::string& name);
void Pack(const Factor& factor, const void* source, void* packed);
Factor AsPacked(Factor factor);
// A float16 factor with octets, as one of words that each hold two neighbours.
Factor AsPairs(Factor factor);

// Products of bytes are summed in int32, and all others in float32.
DType SumType(const Factor& factor);
Values ZeroSums(const Factor& factor, int count);
// Has `add` add products to floats, at most 64 to each, and gives `sums` with the same added.
// Integer sums are exact.
Values AddProducts(Values sums, const std::function<void(Values& floats)>& add);
// Adds to sums[i][j] the products of lines i of `left` and j of `right`, of `depth` elements each.
Values Accumulate(Values sums, const Values& left, const Values& right, int depth);

// Loads a quad, or one element.
Values LoadPlace(DispatchWriter& out, int buffer, const Place& place, bool quad);

// Bits `first` to `first + count` of a kU32, as a float that is 2^`count` too large. That takes no
// conversion, which is a slow instruction.
Expr RaisedField(const Expr& word, int first, int count);

// A factor, bound in one kernel.
class FactorReader {
 public:
  FactorReader(DispatchWriter& out, const Factor& factor);

  const Factor& factor() const { return factor_; }
  // `lines` runs of `count` elements, line by line. A position is a multiple of four if its count
  // is. Elements beyond the depth are zero, and lines beyond the width hold anything.
  Values Block(const Dim& matrix, const Dim& line, int lines, const Dim& k, int count) const;
  // The quad or the one element at `place`, which starts in `line`.
  Values Load(const Dim& matrix, const Dim& line, const Place& place, bool quad) const;

 private:
  Values LoadBytes(const Dim& matrix, const Dim& line, const Place& place, int count) const;
  Values Decode(const Dim& line, int lines, const Dim& k, int count) const;

  DispatchWriter& out_;
  const Factor& factor_;
  int buffer_ = -1;
  int zero_points_ = -1;
  Codes::Reader decode_;
};

}  // namespace ferrite::gpu
