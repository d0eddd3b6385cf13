#pragma once

#include <functional>
#include <vector>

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
  Dim DepthAt(const Dim& step) const { return (split_ * steps + step) * step_depth_; }
  // Stores the sum at this position in the part, if the product has one there.
  void Put(const Dim& i, const Dim& j, const Expr& sum) const;
  // Puts `sums`, which has `count` for each row, with one copy of the code for each column.
  void PutRows(const Values& sums, int count, const std::function<Dim(const Dim&)>& row_at,
               const std::function<Dim(int)>& column_at) const;

  DispatchWriter& out;
  FactorReader left;
  FactorReader right;
  Dim left_matrix;
  Dim right_matrix;
  Dim row;
  Dim column;
  Dim steps;  // Possibly beyond the depth, where the factors are zero.

 private:
  const Product& product_;
  Dim split_;
  int step_depth_;
  Product::Sink sink_;
};

struct ProductKernel {
  Blocking blocking;
  std::function<void(const ProductPart& part)> write;
};

// Those that fit the device, largest first.
std::vector<ProductKernel> MatrixKernels(const Capabilities& device, DType dtype);
std::vector<ProductKernel> StagedKernels(const Capabilities& device);
// An invocation has at most `most_rows` rows of sums.
ProductKernel DirectKernel(const NativeNode& node, const Product& product, int most_rows);

// Adds to sums[i][j] the products of lines i of `left` and j of `right`, of `depth` elements each.
Values Accumulate(Values sums, const Values& left, const Values& right, int depth);

// A count of rows or columns that varies is tuned for as at least this.
inline constexpr int64_t kVaryingWidth = 32;

}  // namespace ferrite::gpu
