// Products that copy tiles of both factors into workgroup memory, and multiply them from there: in
// registers, or with the device's cooperative matrices.

#include <algorithm>
#include <span>

#include "providers/gpu/kernels/product.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

using kernel::Type;

// Rows of a tile are longer by 16 bytes, so that a column falls in different banks of memory.
constexpr int kFloatPadding = 4;
constexpr int kHalfPadding = 8;

// A tile of one factor in workgroup memory.
class Stage {
 public:
  struct Shape {
    int lines;
    int depth;
    int line_stride;
    int depth_stride;

    int Elements() const { return std::max(lines * line_stride, depth * depth_stride); }
  };

  Stage(DispatchWriter& out, const FactorReader& reader, DType dtype, const Shape& shape,
        int invocations)
      : out_(out),
        reader_(reader),
        shape_(shape),
        buffer_(out.AddWorkgroupBuffer(dtype, shape.Elements())) {
    // Neighbouring invocations take neighbouring pieces of memory.
    const Factor& factor = reader.factor();
    const int run = factor.quads ? 4 : 1;
    (factor.along_lines ? piece_depth_ : piece_lines_) = run;
    const int across = (factor.along_lines ? shape.depth : shape.lines) / run;
    const int count = shape.lines * shape.depth / run;
    for (int first = 0; first < count; first += invocations) {
      const Dim number = out.Local() + first;
      const Dim near = number % across * run;
      const Dim far = number / across;
      pieces_.push_back(
          {factor.along_lines ? far : near, factor.along_lines ? near : far, Expr(number) < count});
    }
  }

  int buffer() const { return buffer_; }
  Dim At(const Dim& line, const Dim& k) const {
    return line * shape_.line_stride + k * shape_.depth_stride;
  }

  // Appends this invocation's share of the tile that starts at `line` and `k`.
  void Fetch(const Dim& matrix, const Dim& line, const Dim& k, const Expr& wanted,
             Values& fetched) const {
    for (const Piece& piece : pieces_) {
      const Values values = out_.ChooseAll(
          wanted && piece.exists,
          [&] {
            return reader_.Block(matrix, line + piece.line, piece_lines_, k + piece.k,
                                 piece_depth_);
          },
          [&] { return Zeros(piece_lines_ * piece_depth_); });
      fetched.insert(fetched.end(), values.begin(), values.end());
    }
  }

  // Stores that share from the front of `fetched`, and returns the rest.
  std::span<const Expr> Fill(std::span<const Expr> fetched) const {
    const int run = piece_lines_ * piece_depth_;
    const int step = piece_lines_ > 1 ? shape_.line_stride : shape_.depth_stride;
    for (const Piece& piece : pieces_) {
      out_.If(piece.exists, [&] {
        const Expr first = Base(At(piece.line, piece.k));
        for (int i = 0; i < run; ++i) out_.Store(buffer_, first + i * step, fetched[i]);
      });
      fetched = fetched.subspan(run);
    }
    return fetched;
  }

 private:
  struct Piece {
    Dim line;
    Dim k;
    Expr exists;
  };

  DispatchWriter& out_;
  const FactorReader& reader_;
  Shape shape_;
  int buffer_;
  int piece_lines_ = 1;
  int piece_depth_ = 1;
  std::vector<Piece> pieces_;
};

// Runs `multiply` on each pair of tiles, while the next pair is on its way into registers.
Values ForEachStep(const ProductPart& part, const Stage& left, const Stage& right,
                   const Values& zeros, const std::function<Values(const Values&)>& multiply) {
  DispatchWriter& out = part.out;
  const auto fetch = [&](const Dim& step) {
    Values fetched;
    const Expr wanted = Expr(step) < part.steps;
    left.Fetch(part.left_matrix, part.row, part.DepthAt(step), wanted, fetched);
    right.Fetch(part.right_matrix, part.column, part.DepthAt(step), wanted, fetched);
    return fetched;
  };
  const auto joined = [](Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  const Values last =
      out.Fold(part.steps, joined(fetch(0), zeros), [&](const Expr& step, const Values& state) {
        const std::span<const Expr> sums = right.Fill(left.Fill(state));
        out.Barrier();
        const Values next = fetch(*step.AsDim() + 1);
        const Values added = multiply({sums.begin(), sums.end()});
        out.Barrier();
        return joined(next, added);
      });
  return {last.end() - std::ssize(zeros), last.end()};
}

bool Fits(const Capabilities& device, int invocations, int bytes) {
  return invocations <= device.max_workgroup_size && bytes <= device.max_workgroup_bytes;
}

Stage::Shape FloatStage(int lines, int depth) { return {lines, depth, 1, lines + kFloatPadding}; }

// An invocation's rows and columns come in runs of four, which its neighbours' runs follow.
void WriteRegisters(const Tile& tile, const ProductPart& part) {
  DispatchWriter& out = part.out;
  const int down = tile.rows / tile.register_rows;
  const int across = tile.columns / tile.register_columns;
  const Stage left(out, part.left, DType::kFloat32, FloatStage(tile.rows, tile.depth),
                   down * across);
  const Stage right(out, part.right, DType::kFloat32, FloatStage(tile.columns, tile.depth),
                    down * across);
  const Dim row = out.Local() / across * 4;
  const Dim column = out.Local() % across * 4;
  const auto offset = [](const Dim& i, int neighbours) { return i / 4 * 4 * neighbours + i % 4; };
  const auto read = [&](const Stage& stage, const Dim& first, int count, int neighbours,
                        const Expr& k) {
    const Expr base = Base(stage.At(first, *k.AsDim()));
    Values values;
    for (int i = 0; i < count; ++i)
      values.push_back(out.Load(stage.buffer(), base + offset(i, neighbours)));
    return values;
  };
  const Values sums = ForEachStep(
      part, left, right, Zeros(tile.register_rows * tile.register_columns),
      [&](const Values& so_far) {
        return out.Fold(tile.depth, so_far, [&](const Expr& k, const Values& state) {
          const Values a = read(left, row, tile.register_rows, down, k);
          return Accumulate(state, a, read(right, column, tile.register_columns, across, k), 1);
        });
      });
  part.PutRows(
      sums, tile.register_columns, [&](const Dim& i) { return row + offset(i, down); },
      [&](int j) { return column + offset(j, across); });
}

// A MatrixTile in elements.
struct MatrixLayout {
  MatrixLayout(const Capabilities& device, const MatrixTile& tile)
      : tile(tile),
        matrix(*device.matrix),
        subgroup_size(device.subgroup_size),
        blocking{tile.subgroups_down * tile.down * matrix.rows,
                 tile.subgroups_across * tile.across * matrix.columns, tile.deep * matrix.depth,
                 tile.subgroups_down * tile.subgroups_across * subgroup_size},
        left{blocking.rows, blocking.depth, blocking.depth + kHalfPadding, 1},
        right{blocking.columns, blocking.depth, 1, blocking.columns + kHalfPadding},
        band_rows(tile.subgroups_down * matrix.rows),
        band_stride(blocking.columns + kFloatPadding) {}

  int Bytes() const {
    return (left.Elements() + right.Elements()) * 2 + band_rows * band_stride * 4;
  }

  MatrixTile tile;
  MatrixShape matrix;
  int subgroup_size;
  Blocking blocking;
  Stage::Shape left;
  Stage::Shape right;
  // The sums leave through workgroup memory, a band of one matrix from each subgroup row at a time.
  int band_rows;
  int band_stride;
};

void WriteMatrices(const MatrixLayout& layout, const ProductPart& part) {
  DispatchWriter& out = part.out;
  const MatrixTile& tile = layout.tile;
  const MatrixShape& matrix = layout.matrix;
  const Blocking& blocking = layout.blocking;
  const Stage left(out, part.left, DType::kFloat16, layout.left, blocking.invocations);
  const Stage right(out, part.right, DType::kFloat16, layout.right, blocking.invocations);
  const Dim subgroup = out.Local() / layout.subgroup_size;
  const Dim row = subgroup / tile.subgroups_across * matrix.rows;
  const Dim column = subgroup % tile.subgroups_across * tile.across * matrix.columns;

  const Values zeros(static_cast<size_t>(tile.down) * tile.across, out.ZeroMatrix());
  const Values sums = ForEachStep(part, left, right, zeros, [&](Values state) {
    for (int k = 0; k < blocking.depth; k += matrix.depth) {
      Values b;
      for (int j = 0; j < tile.across; ++j) {
        b.push_back(out.LoadMatrix(Type::kMatrixB, right.buffer(),
                                   right.At(column + Dim(j) * matrix.columns, k),
                                   layout.right.depth_stride));
      }
      for (int i = 0; i < tile.down; ++i) {
        const Expr a =
            out.LoadMatrix(Type::kMatrixA, left.buffer(),
                           left.At(row + Dim(i) * layout.band_rows, k), layout.left.line_stride);
        for (int j = 0; j < tile.across; ++j)
          state[i * tile.across + j] = out.MatrixMulAdd(a, b[j], state[i * tile.across + j]);
      }
    }
    return state;
  });

  const int band = out.AddWorkgroupBuffer(DType::kFloat32, layout.band_rows * layout.band_stride);
  for (int i = 0; i < tile.down; ++i) {
    if (i > 0) out.Barrier();
    for (int j = 0; j < tile.across; ++j) {
      out.StoreMatrix(band, row * layout.band_stride + column + Dim(j) * matrix.columns,
                      layout.band_stride, sums[i * tile.across + j]);
    }
    out.Barrier();
    out.ForEachShared(Dim(layout.band_rows) * blocking.columns, [&](const Dim& item) {
      const Shape at = Unflatten(item, {layout.band_rows, blocking.columns});
      part.Put(at[0] + Dim(i) * layout.band_rows, at[1],
               out.Load(band, at[0] * layout.band_stride + at[1]));
    });
  }
}

}  // namespace

std::vector<ProductKernel> StagedKernels(const Capabilities& device) {
  std::vector<ProductKernel> kernels;
  for (const Tile& tile : TuningFor(device).tiles) {
    const int invocations = tile.rows / tile.register_rows * tile.columns / tile.register_columns;
    const int elements = FloatStage(tile.rows, tile.depth).Elements() +
                         FloatStage(tile.columns, tile.depth).Elements();
    if (!Fits(device, invocations, elements * int{sizeof(float)})) continue;
    kernels.push_back({{tile.rows, tile.columns, tile.depth, invocations},
                       [&tile](const ProductPart& part) { WriteRegisters(tile, part); }});
  }
  return kernels;
}

std::vector<ProductKernel> MatrixKernels(const Capabilities& device, DType dtype) {
  if (!device.matrix || device.subgroup_size == 0 || dtype != DType::kFloat16) return {};
  // Every matrix must start on 16 bytes.
  if (device.matrix->columns % 8 != 0 || device.matrix->depth % 8 != 0) return {};
  std::vector<ProductKernel> kernels;
  for (const MatrixTile& tile : TuningFor(device).matrix_tiles) {
    const MatrixLayout layout(device, tile);
    if (!Fits(device, layout.blocking.invocations, layout.Bytes())) continue;
    kernels.push_back(
        {layout.blocking, [=](const ProductPart& part) { WriteMatrices(layout, part); }});
  }
  return kernels;
}

}  // namespace ferrite::gpu
