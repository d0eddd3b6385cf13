#pragma once

#include "providers/gpu/kernels/product.h"

// What the operators that multiply matrices share.
namespace ferrite::gpu {

// `a` as a left factor. The axes before its last broadcast to `batch` followed by `rows`.
Factor RowsOf(const Tensor& a, const Shape& batch, const Shape& rows);

// Compiles a product whose sums, in row-major order, go to the node's epilogue.
StatusOr<StepDispatches> CompileMatrixProduct(const NativeNode& node, Product product);

}  // namespace ferrite::gpu
