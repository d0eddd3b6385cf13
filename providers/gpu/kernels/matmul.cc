// MatMul and MatMulInteger.

#include "providers/gpu/kernels/matmul.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace ferrite::gpu {
namespace {

Shape Slice(const Shape& shape, int begin, int end) {
  return {shape.begin() + begin, shape.begin() + end};
}

constexpr int kLeftZero = 2;
constexpr int kRightZero = 3;

Shape RowPosition(const Shape& batch, const Shape& rows, const Dim& matrix, const Dim& row) {
  Shape at = Unflatten(matrix, batch);
  for (const Dim& position : Unflatten(row, rows)) at.push_back(position);
  return at;
}

Factor Right(const NativeNode& node, int input) {
  const Tensor b = node.Input(input);
  const int row_axis = b.rank() - 2;
  const Shape batch = Slice(b.shape, 0, row_axis);
  const auto position = [=](const Dim& matrix, const Dim& column, const Dim& k) {
    Shape at = Unflatten(matrix, batch);
    at.insert(at.end(), {k, column});
    return at;
  };
  const bool along_lines = b.strides[row_axis] == 1;
  const int unit_axis = along_lines ? row_axis : row_axis + 1;
  return {b.dtype,
          b.range,
          ElementCount(batch),
          b.shape.back(),
          b.shape[row_axis],
          [=](const Dim& matrix, const Dim& column, const Dim& k) {
            return Place{b.Address(position(matrix, column, k))};
          },
          along_lines,
          b.HasQuads(unit_axis),
          b.HasRuns(unit_axis, 8),
          ZeroPointsOf(node, kRightZero, [=, &node](const Dim& matrix, const Dim& column) {
            return node.Input(kRightZero).Address(position(matrix, column, 0));
          })};
}

// Whether B's zero points vary only along axes that B has.
bool ZeroPointsFollowRight(const NativeNode& node) {
  if (!sdk::HasInput(node.abi(), kRightZero)) return true;
  const Shape zeros = node.Input(kRightZero).shape;
  const Shape b = node.Input(1).shape;
  return zeros.size() <= b.size() &&
         std::equal(zeros.rbegin(), zeros.rend(), b.rbegin(),
                    [](const Dim& own, const Dim& size) { return own == 1 || own == size; });
}

Status ClaimMatMul(const NativeNode& node, ferrite_claim& claim) {
  if (node.Input(0).rank() < 2 || node.Input(1).rank() < 2)
    return Unsupported("an operand is not a matrix");
  if (!ZeroPointsFollowRight(node)) return Unsupported("B's zero points have axes that B lacks");
  claim.takes_epilogue = 1;
  claim.inputs[0] = sdk::Strided();
  claim.inputs[1] = sdk::IsPackable(sdk::Input(node.abi(), 1))
                        ? PackedLayout(Right(node, 1), "matrices")
                        : sdk::Strided();
  return OkStatus();
}

StatusOr<StepDispatches> CompileMatMul(const NativeNode& node) {
  const Shape y = node.Output(0).shape;
  const int row_axis = static_cast<int>(y.size()) - 2;
  Shape b = node.Input(1).shape;
  b.insert(b.begin(), y.size() - b.size(), 1);
  // The last batch axes only add rows, for as long as they share one matrix of B.
  int first_row_axis = row_axis;
  while (first_row_axis > 0 && b[first_row_axis - 1] == 1) --first_row_axis;
  const Shape batch = Slice(y, 0, first_row_axis);
  const Shape rows = Slice(y, first_row_axis, row_axis + 1);

  Product product{RowsOf(node.Input(0), batch, rows), Right(node, 1)};
  product.left.zero_points = ZeroPointsOf(node, kLeftZero, [&](const Dim& matrix, const Dim& row) {
    const Tensor zeros = node.Input(kLeftZero);
    Shape at = RowPosition(batch, rows, matrix, row);
    // A vector has one for each row.
    if (zeros.rank() > 1) at.emplace_back(0);
    return zeros.Address(at);
  });
  if (sdk::IsPackable(sdk::Input(node.abi(), 1))) product.right = AsPacked(product.right);
  product.right_matrix = [&](const Dim& matrix) {
    const Shape at = Unflatten(matrix, batch);
    Dim own;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (b[axis] != 1) own = own * b[axis] + at[axis];
    }
    return own;
  };
  return CompileMatrixProduct(node, std::move(product));
}

}  // namespace

Factor RowsOf(const Tensor& a, const Shape& batch, const Shape& rows) {
  const bool along_lines = a.rank() == 1 || a.strides[a.rank() - 2] != 1;
  const int unit_axis = a.rank() - (along_lines ? 1 : 2);
  return {a.dtype,
          a.range,
          ElementCount(batch),
          ElementCount(rows),
          a.shape.back(),
          [=](const Dim& matrix, const Dim& row, const Dim& k) {
            Shape at = RowPosition(batch, rows, matrix, row);
            at.push_back(k);
            return Place{a.Address(at)};
          },
          along_lines,
          a.HasQuads(unit_axis),
          a.HasRuns(unit_axis, 8)};
}

StatusOr<StepDispatches> CompileMatrixProduct(const NativeNode& node, Product product) {
  product.bind_result = [&](DispatchWriter& out) {
    return [&, epilogue = std::make_shared<Epilogue>(out, node)](
               const Dim& matrix, const Dim& row, const Dim& column, const Expr& sum) {
      epilogue->Apply(matrix * product.rows() + row, column, sum);
    };
  };
  return CompileProduct(node, product);
}

constinit const Implementation kMatMul{"MatMul", ClaimMatMul, Right, CompileMatMul};
constinit const Implementation kMatMulInteger{"MatMulInteger", ClaimMatMul, Right, CompileMatMul,
                                              0};

}  // namespace ferrite::gpu
