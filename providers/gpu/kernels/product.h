#pragma once

#include <functional>
#include <vector>

#include "providers/gpu/kernels/estimate.h"
#include "providers/gpu/kernels/factor.h"

// The batched matrix product that MatMul and the convolutions are written as.
namespace ferrite::gpu {

struct Product {
  // Stores one sum. It is called only for rows and columns that exist.
  using Sink =
      std::function<void(const Dim& matrix, const Dim& row, const Dim& column, const Expr& sum)>;

  const Dim& batch() const { return left.matrices; }
  const Dim& rows() const { return left.width; }
  const Dim& columns() const { return right.width; }
  const Dim& depth() const { return left.depth; }

  Factor left;
  Factor right;
  // Binds the result's buffers in a kernel.
  std::function<Sink(DispatchWriter& out)> bind_result;
  // The right matrix that goes with a left one.
  std::function<Dim(const Dim& matrix)> right_matrix = [](const Dim& matrix) { return matrix; };
};

StatusOr<StepDispatches> CompileProduct(const NativeNode& node, const Product& product);

// The rest is for the kernels that compute a product.

// How a product is cut up. A workgroup computes `rows` by `columns` sums, `depth` terms at a step.
struct Blocking {
  int rows;
  int columns;
  int depth;
  int invocations;
};

// One workgroup's part of a product. When the depth is split, its sums go to scratch memory.
class ProductPart {
 public:
  ProductPart(DispatchWriter& out, const Product& product, const Blocking& blocking,
              const Dim& splits);

  // The first term of a step.
  Dim DepthAt(const Dim& step) const { return (split_ * steps + step) * blocking_.depth; }
  // Stores the sum at this position in the part, if the product has one there.
  void Put(const Dim& i, const Dim& j, const Expr& sum) const;
  // Puts `sums`, which has `count` for each row, with one copy of the code for each column.
  void PutRows(const Values& sums, int count, const std::function<Dim(const Dim&)>& row_at,
               const std::function<Dim(int)>& column_at) const;

  struct Sum {
    Dim i;
    Dim j;
    Expr value;
  };
  // Deals out a band of `rows` by `columns` sums to the invocations, which it fills evenly.
  void PutBand(int rows, int columns,
               const std::function<Sum(const Dim& row, const Dim& column)>& sum_at) const;

  DispatchWriter& out;
  const Product& product;
  Dim left_matrix;
  Dim right_matrix;
  Dim row;
  Dim column;
  Dim steps;  // Possibly beyond the depth, where the factors are zero.

 private:
  Expr Exists(const Dim& i, const Dim& j) const;

  Dim split_;
  Blocking blocking_;
  Product::Sink sink_;
};

struct ProductKernel {
  Blocking blocking;
  std::function<void(const ProductPart& part)> write;
  Pace pace = {};  // Of one that stages its tiles.
};

// Those that fit the device.
std::vector<ProductKernel> MatrixKernels(const Capabilities& device, const Product& product);
std::vector<ProductKernel> StagedKernels(const Capabilities& device, const Product& product);
// An invocation has at most `most_rows` rows of sums.
ProductKernel DirectKernel(const NativeNode& node, const Product& product, int most_rows);

// `splits` at the typical count of `tiles`. It falls to 1 as they grow, which bounds scratch
// memory.
Dim LimitSplits(const NativeNode& node, int64_t splits, const Dim& tiles);

// A count of rows or columns that varies is tuned for as at least this.
inline constexpr int64_t kVaryingWidth = 32;

}  // namespace ferrite::gpu
