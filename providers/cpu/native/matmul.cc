#include <algorithm>
#include <optional>

#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/node.h"

namespace ferrite::cpu {
namespace {

// The columns of a varying B that a worker packs at once hold about this many floats.
constexpr int64_t kPackedSliceFloats = 64 << 10;
// Rows this many floats apart fall in the same sets of the first cache, and evict each other.
constexpr int64_t kAliasingStride = 1024;
// Each element of A must meet this many columns to pay for being copied to a better stride.
constexpr int64_t kColumnsWorthACopy = 256;

int64_t MatrixCount(const View& view) {
  int64_t count = 1;
  for (int axis = 0; axis < view.rank - 2; ++axis) count *= view.shape[axis];
  return count;
}

template <typename Element>
Matrix<Element> MatrixAt(const View& b, const Element* data) {
  return {data, b.shape[b.rank - 2], b.shape[b.rank - 1], b.strides[b.rank - 2],
          b.strides[b.rank - 1]};
}

// Where matrix number `index` of the first `axes` axes of `batch` starts in `operand`, whose axes
// line up with those of `batch` at the right.
int64_t MatrixOffset(const View& batch, int axes, const View& operand, int64_t index) {
  int64_t offset = 0;
  const int missing = batch.rank - operand.rank;
  for (int axis = axes - 1; axis >= missing; --axis) {
    offset += index % batch.shape[axis] * operand.strides[axis - missing];
    index /= batch.shape[axis];
  }
  return offset;
}

// Gives the batch axes the strides that they have once each matrix is packed.
void UsePackedStrides(int width, View& b) {
  int64_t stride = PackedFloats(width, b.shape[b.rank - 2], b.shape[b.rank - 1]);
  for (int axis = b.rank - 3; axis >= 0; --axis) {
    b.strides[axis] = b.shape[axis] == 1 ? 0 : stride;
    stride *= b.shape[axis];
  }
}

// A batch of products, after the axes that only add rows to one B have become rows.
struct Batch {
  Batch(const View& a, const View& b, const View& y)
      : size{y.shape[y.rank - 2], y.shape[y.rank - 1], a.shape[a.rank - 1]},
        row_stride(a.strides[a.rank - 2]),
        axes(y.rank - 2) {
    const auto stride = [&](const View& operand, int axis) {
      const int own = axis - (y.rank - operand.rank);
      return own < 0 ? 0 : operand.strides[own];
    };
    for (; axes > 0 && stride(b, axes - 1) == 0; --axes) {
      if (size.rows == 1) row_stride = stride(a, axes - 1);
      if (y.shape[axes - 1] != 1 && stride(a, axes - 1) != size.rows * row_stride) break;
      size.rows *= y.shape[axes - 1];
    }
    for (int axis = 0; axis < axes; ++axis) count *= y.shape[axis];
  }

  ProductSize size;
  int64_t row_stride;
  int axes;
  int64_t count = 1;
};

// The operands in one run.
struct Factors {
  Factors(const abi::Node& node, const int64_t* sizes, int width)
      : a(ViewOf(Input(node, 0), sizes)),
        b(PackedIfConstant(Input(node, 1), sizes, width)),
        y(ViewOf(Output(node, 0), sizes)),
        batch(a, b, y) {}

  static View PackedIfConstant(const abi::Operand& operand, const int64_t* sizes, int width) {
    View view = ViewOf(operand, sizes);
    if (IsPackable(operand)) UsePackedStrides(width, view);
    return view;
  }

  View a, b, y;
  Batch batch;
};

class MatMul final : public NativeOp {
 public:
  MatMul(const abi::Node& node, const Gemm& gemm)
      : node_(node),
        gemm_(gemm),
        packed_(IsPackable(Input(node, 1))),
        b_bytes_(static_cast<int64_t>(ByteSize(InputType(node, 1)))) {
    const abi::Operand& a = Input(node, 0);
    if (packed_ && HasFixedShape(a) &&
        std::all_of(a.strides()->begin(), a.strides()->end(), IsFixed)) {
      fixed_.emplace(node, nullptr, gemm.width());
    }
  }

  Status Run(const NativeCall& call) const override {
    return fixed_ ? Multiply(call, *fixed_)
                  : Multiply(call, Factors(node_, call.sizes, gemm_.width()));
  }

 private:
  Status Multiply(const NativeCall& call, const Factors& factors) const {
    const View &a = factors.a, &b = factors.b, &y = factors.y;
    const Batch& batch = factors.batch;
    const ProductSize size = batch.size;
    if (batch.count == 0 || size.rows == 0 || size.columns == 0) return OkStatus();

    const int workers = WorkersFor(call.threads, size.Cost() * batch.count);
    Blocking block = gemm_.Block(size, workers, batch.count);
    if (!packed_) {
      const int64_t fitting = kPackedSliceFloats / std::max<int64_t>(size.depth, 1);
      block.columns =
          std::min(block.columns, RoundUp(std::max<int64_t>(fitting, 64), gemm_.width()));
    }
    const int64_t row_blocks = DivideUp(size.rows, block.rows);
    const int64_t column_blocks = DivideUp(size.columns, block.columns);

    Workspace workspace;
    const auto tiles = workspace.Add<float>(block.tile_floats(), workers);
    const auto slices = workspace.Add<float>(packed_ ? 0 : size.depth * block.columns, workers);
    const bool copies_rows = packed_ && batch.row_stride % kAliasingStride == 0 &&
                             size.rows >= kTileRows && size.columns >= kColumnsWorthACopy;
    const int64_t copy_stride = gemm_.TileStride(size.depth);
    const auto copies = workspace.Add<float>(copies_rows ? block.rows * copy_stride : 0, workers);
    const Holdings holdings(workspace, workers);
    FERRITE_TRY(workspace.Reserve(call.scratch));
    holdings.Clear();

    const int64_t blocks = row_blocks * column_blocks;
    RunTasks(call.threads, workers, batch.count * blocks, [&](int64_t task, int worker) {
      // Neighbouring tasks share rows of A, unless they can share the work of packing.
      const int64_t matrix = task / blocks;
      const int64_t index = task % blocks;
      const int64_t row = (packed_ ? index / column_blocks : index % row_blocks) * block.rows;
      const int64_t column = (packed_ ? index % column_blocks : index / row_blocks) * block.columns;
      const ProductSize part{std::min(block.rows, size.rows - row),
                             std::min(block.columns, size.columns - column), size.depth};

      const float* right = static_cast<const float*>(call.inputs[1]) +
                           MatrixOffset(y, batch.axes, b, matrix) * b_bytes_ / kFloatBytes;
      Panels panels = gemm_.PanelsAt(right, size.depth, column);
      if (!packed_) {
        panels.data = workspace(slices, worker);
        if (holdings.Take(worker, task / row_blocks)) {
          PackPanels(MatrixAt(b, right).Columns(column, part.columns), gemm_.width(),
                     workspace(slices, worker), panels.stride);
        }
      }
      Rows left =
          Rows{static_cast<const float*>(call.inputs[0]) + MatrixOffset(y, batch.axes, a, matrix),
               batch.row_stride}
              .From(row);
      if (copies_rows) {
        float* copy = workspace(copies, worker);
        if (holdings.Take(worker, task / column_blocks)) {
          for (int64_t i = 0; i < part.rows; ++i) {
            std::copy_n(left.From(i).data, size.depth, copy + i * copy_stride);
          }
        }
        left = {copy, copy_stride};
      }
      const Tile tile{workspace(tiles, worker), block.tile_stride};
      Upcoming upcoming{Moved(call.epilogue.streams, matrix * size.rows + row, column)};
      if (block.panels_stay && row > 0 && !copies_rows && left.stride == size.depth) {
        upcoming.input = left.From(part.rows).data;
        upcoming.input_floats = part.rows * size.depth;
      }
      gemm_.Multiply(left, panels, tile, part, {}, upcoming);
      call.epilogue.Apply(worker, tile.data, tile.stride, matrix * size.rows + row, part.rows,
                          column, part.columns);
    });
    return OkStatus();
  }

  const abi::Node& node_;
  Gemm gemm_;
  bool packed_;
  int64_t b_bytes_;
  std::optional<Factors> fixed_;  // If they are the same in every run.
};

Status ClaimMatMul(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  const View a = ViewOf(Input(node, 0));
  const View b = ViewOf(Input(node, 1));
  if (a.rank < 2 || b.rank < 2) return Unsupported("an operand is not a matrix");
  FERRITE_TRY(CheckWeightType(node));
  const int width = PanelWidth(isa);
  claim.takes_epilogue = 1;
  claim.inputs[0] = UnitAxis(a.rank - 1);
  claim.inputs[1] = Strided();
  if (IsPackable(Input(node, 1))) {
    const int64_t floats = PackedFloats(width, b.shape[b.rank - 2], b.shape[b.rank - 1]);
    Digits digits = PanelDigits(width, b.shape[b.rank - 2], b.rank - 2, b.rank - 1);
    View packed = b;
    UsePackedStrides(width, packed);
    for (int axis = 0; axis < b.rank - 2; ++axis) digits.push_back({axis, 1, packed.strides[axis]});
    claim.inputs[1] =
        Packed(absl::StrCat("panels", width), MatrixCount(b) * floats, digits, InputType(node, 1));
  }
  return OkStatus();
}

void PackMatMul(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
                int input, void* packed) {
  const View b = ViewOf(Input(node, input));
  const int width = PanelWidth(isa);
  WithElements(InputType(node, input), source, packed, [&](const auto* from, auto* to) {
    for (int64_t index = 0; index < MatrixCount(b); ++index) {
      const auto matrix = MatrixAt(b, from + MatrixOffset(b, b.rank - 2, b, index));
      PackPanels(threads, matrix, width,
                 to + index * PackedFloats(width, matrix.depth, matrix.columns));
    }
  });
}

StatusOr<std::unique_ptr<NativeOp>> CompileMatMul(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Gemm gemm, Gemm::Compile(jit, Gemm::Addressing::kDense, InputType(node, 1)));
  return std::make_unique<MatMul>(node, gemm);
}

}  // namespace

constinit const Implementation kMatMul{"MatMul", ClaimMatMul, PackMatMul, CompileMatMul};
constinit const Implementation kMixedMatMul{"ferrite.MixedMatMul", ClaimMatMul, PackMatMul,
                                            CompileMatMul, /*checks_types=*/true};

}  // namespace ferrite::cpu
