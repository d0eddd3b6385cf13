// Weights whose codes share bytes, with a scale for each block of them.

#include <algorithm>
#include <array>

#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// From this many rows, dequantising the weights once beats decoding them for each row.
constexpr int64_t kManyRows = 8;

StatusOr<int> CodeBits(const OpContext& op) {
  const int64_t bits = op.attributes().Int("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8) return static_cast<int>(bits);
  return Unsupported("bits is ", bits, ", but must be 2, 4 or 8");
}

// Code number `k` of a byte, counting from its low bits.
Expr Code(const Expr& byte, const Expr& k, int bits) {
  const Expr code = (byte >> Convert(k * bits, Type::kU32)) & ((1 << bits) - 1);
  return Convert(Convert(code, Type::kI32), Type::kF32);
}

// The code at `i` of a tensor that is packed along its last axis.
Expr PackedCode(const Operand& bytes, Index i, int bits) {
  const Expr k = i.back() % (8 / bits);
  i.back() = i.back() / (8 / bits);
  return Code(bytes[i], k, bits);
}

// MatMulNBits' weights are [columns, blocks, bytes]. The codes at one place in the bytes of a block
// are a plane. Going plane by plane, with A in the same order, keeps every access contiguous.
struct WeightBlocks {
  int bits = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t size = 0;

  int planes() const { return 8 / bits; }
  int64_t bytes() const { return size / planes(); }
  int64_t count() const { return (depth + size - 1) / size; }
  // Of input 1, 2 or 3.
  Shape ShapeOf(int input, DType dtype) const {
    if (input == 1) return {columns, count(), bytes()};
    return {columns, IsFloat(dtype) ? count() : CeilDiv(count(), planes())};
  }
};

StatusOr<WeightBlocks> ReadWeightBlocks(const OpContext& op) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  FERRITE_ASSIGN(const int bits, CodeBits(op));
  const Attributes& given = op.attributes();
  const WeightBlocks blocks = {bits, given.Int("K"), given.Int("N"), given.Int("block_size")};
  if (blocks.depth < 1 || blocks.columns < 1 || blocks.size < 1 || blocks.size % 8 != 0 ||
      std::max({blocks.depth, blocks.columns, blocks.size}) > kLargest) {
    return Invalid("K=", blocks.depth, ", N=", blocks.columns, " and block_size=", blocks.size,
                   " must be from 1 to 2^30, and the last a multiple of 8");
  }
  return blocks;
}

// Inputs 1 to 3.
class Weights {
 public:
  static StatusOr<Weights> Read(Lowering& op) {
    Weights w;
    FERRITE_ASSIGN(w.blocks_, ReadWeightBlocks(op));
    FERRITE_ASSIGN(w.bytes_, w.Shaped(op, 1, "B"));
    FERRITE_ASSIGN(w.scales_, w.Shaped(op, 2, "scales"));
    FERRITE_ASSIGN(w.zero_points_, w.Shaped(op, 3, "zero_points"));
    return w;
  }

  const WeightBlocks& blocks() const { return blocks_; }

  // `block` is [column, block].
  Expr Scale(const Index& block) const { return scales_[block]; }
  Expr ZeroPoint(const Index& block) const {
    if (!zero_points_.defined()) return 1 << (blocks_.bits - 1);
    if (IsFloat(zero_points_.dtype())) return zero_points_[block];
    return PackedCode(zero_points_, block, blocks_.bits);
  }
  Expr CodeAt(const Index& block, const Expr& plane, const Expr& byte) const {
    return Code(bytes_[block.At({block[0], block[1], byte})], plane, blocks_.bits);
  }

 private:
  StatusOr<Operand> Shaped(Lowering& op, int k, const char* name) const {
    Operand given = op.Input(k);
    if (!given.defined()) return given;
    const Shape shape = blocks_.ShapeOf(k, given.dtype());
    if (op.shapes().Equal(ElementCount(given.shape()), ElementCount(shape))) {
      return given.Reshaped(shape);
    }
    return Invalid(name, " has shape ", op.shapes().Describe(given.shape()),
                   ", but the attributes call for ", op.shapes().Describe(shape));
  }

  WeightBlocks blocks_;
  Operand bytes_;
  Operand scales_;
  Operand zero_points_;
};

// [..., K] as [..., blocks, planes, bytes], filled up with zeros.
Operand InPlanes(Lowering& op, const Operand& a, const WeightBlocks& blocks) {
  Shape shape = SubShape(a.shape(), 0, a.rank() - 1);
  shape.insert(shape.end(), {blocks.count(), blocks.planes(), blocks.bytes()});
  Operand ordered = op.Scratch(a.dtype(), shape);
  op.Launch(shape, [=](const Index& i) {
    const int axis = a.rank() - 1;
    const Expr k = i[axis] * blocks.size + i[axis + 1] + i[axis + 2] * blocks.planes();
    Index at = i.At({i.begin(), i.begin() + axis});
    at.push_back(Min(k, blocks.depth - 1));
    ordered.Store(i, Select(k < blocks.depth, a[at], 0));
  });
  return ordered;
}

// Without g_idx or a bias. A stays in floats, which every accuracy_level allows.
Status LowerMatMulNBits(Lowering& op) {
  FERRITE_ASSIGN(const Weights w, Weights::Read(op));
  const WeightBlocks blocks = w.blocks();
  const Operand a = InPlanes(op, op.Input(0), blocks);
  Shape shape = op.InputType(0).shape;
  shape.back() = blocks.columns;
  return op.Define(0, a.dtype(), shape, [=](const Index& i) {
    // The bytes are outermost, so that a vector of them is added up only once.
    return i.body().Sum(blocks.bytes(), [&](const Expr& byte) {
      return i.body().Sum(blocks.count(), [&](const Expr& k) {
        const Index block = i.At({i.back(), k});
        Expr sum;
        for (int plane = 0; plane < blocks.planes(); ++plane) {
          Index at = i.At({i.begin(), i.end() - 1});
          at.insert(at.end(), {k, Dim(plane), byte});
          const Expr weight = w.CodeAt(block, plane, byte) - w.ZeroPoint(block);
          sum = plane == 0 ? a[at] * weight : MulAdd(a[at], weight, sum);
        }
        return sum * w.Scale(block);
      });
    });
  });
}

// Takes MatMulNBits' first five inputs, and gives the two float factors of the same product.
Status LowerNBitsFactors(Lowering& op) {
  FERRITE_ASSIGN(const Weights w, Weights::Read(op));
  const WeightBlocks blocks = w.blocks();
  const Operand groups = op.Input(4);
  FERRITE_TRY(RequireRank(op, 4, 1));
  if (groups.defined() && op.shapes().Less(groups.size(0), blocks.depth)) {
    return Invalid("g_idx has ", op.shapes().Sample(groups.size(0)), " elements, but K is ",
                   blocks.depth);
  }
  Shape shape = op.InputType(0).shape;
  shape.back() = blocks.count() * blocks.size;
  FERRITE_TRY(op.SetOutput(0, InPlanes(op, op.Input(0), blocks).Reshaped(shape)));

  const Shape grid = {blocks.columns, blocks.count(), blocks.planes(), blocks.bytes()};
  const Operand real = op.Scratch(op.InputType(0).dtype, grid);
  op.Launch({grid[0], grid[1], grid[3]}, [=](const Index& i) {
    const Index block = i.At({i[0], i[1]});
    for (int plane = 0; plane < blocks.planes(); ++plane) {
      Index group = block;
      if (groups.defined()) {
        const Expr k = Min(i[1] * blocks.size + i[2] * blocks.planes() + plane, blocks.depth - 1);
        group[1] = CheckedIndex(i.body(), groups[i.At({k})], 1, blocks.count()).position;
      }
      real.Store(i.At({i[0], i[1], Dim(plane), i[2]}),
                 (w.CodeAt(block, plane, i[2]) - w.ZeroPoint(group)) * w.Scale(group));
    }
  });
  return op.SetOutput(1, real.Reshaped({grid[0], shape.back()}).Transposed(std::array{1, 0}));
}

// Older files keep inputs 1 to 3 flat. Providers see them with an axis for the columns and one for
// the blocks. A wrong size is left for the lowering to report.
ValueId Unflattened(Expansion& op, int k, const WeightBlocks& blocks) {
  if (!op.HasInput(k)) return {};
  const TensorType given = op.InputType(k);
  const Shape shape = blocks.ShapeOf(k, given.dtype);
  if (given.shape == shape || ElementCount(given.shape) != ElementCount(shape)) return op.Input(k);
  return op.Emit("Reshape", {op.Input(k), op.Sizes(shape)});
}

Status ExpandMatMulNBits(Expansion& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 1));
  FERRITE_TRY(RequireTypeAmong(op, 0, {DType::kFloat32, DType::kFloat16, DType::kBfloat16}));
  FERRITE_TRY(RequireSameType(op, {0, 2, 5}));
  FERRITE_TRY(RequireTypeAmong(op, 1, {DType::kUint8}));
  FERRITE_TRY(
      RequireTypeAmong(op, 3, {DType::kUint8, DType::kFloat32, DType::kFloat16, DType::kBfloat16}));
  FERRITE_TRY(RequireInteger(op, 4));
  FERRITE_ASSIGN(const WeightBlocks blocks, ReadWeightBlocks(op));
  if (op.attributes().Int("weight_prepacked") != 0) {
    return Unsupported("the weights are packed for CUDA; export with weight_prepacked=0");
  }
  const Shape a = op.InputType(0).shape;
  if (!op.shapes().Equal(a.back(), blocks.depth)) {
    return Invalid("A has shape ", op.shapes().Describe(a), ", but K is ", blocks.depth);
  }
  const Dim rows = ElementCount(SubShape(a, 0, static_cast<int>(a.size()) - 1));
  std::vector<ValueId> inputs = {op.Input(0)};
  for (const int k : {1, 2, 3}) inputs.push_back(Unflattened(op, k, blocks));
  ValueId y;
  if (!op.HasInput(4) && (op.HasInput(5) || !op.emitted().empty())) {
    y = op.Emit(op.node().op, inputs, op.attributes());
  } else if (op.HasInput(4) || (!op.IsTuned() && !op.shapes().Less(rows, kManyRows))) {
    inputs.push_back(op.Input(4));
    y = op.Emit("MatMul", op.EmitMany("ferrite.NBitsFactors", inputs, 2, op.attributes()));
  } else {
    return OkStatus();
  }
  op.SetOutput(0, op.HasInput(5) ? op.Emit("Add", {y, op.Input(5)}) : y);
  return OkStatus();
}

// Every element of GatherBlockQuantized's table, of which fusion computes only those that are read.
StatusOr<Operand> DequantisedTable(Lowering& op) {
  const Operand data = op.Input(0), zero_points = op.Input(3);
  const bool packed = data.dtype() == DType::kUint8;
  FERRITE_ASSIGN(const int bits, packed ? CodeBits(op) : 8);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("quantize_axis", 1), data.rank()));
  Shape shape = data.shape();
  shape.back() = shape.back() * (8 / bits);
  int64_t block = op.attributes().Int("block_size", 128);
  if (block < 0) return Invalid("block_size is ", block, ", but must not be negative");
  if (block == 0) block = std::max<int64_t>(op.shapes().Specialise(shape[axis]), 1);

  Shape blocks = shape;
  blocks[axis] = CeilDiv(shape[axis], block);
  const Operand scales = op.Input(2).BroadcastTo(blocks);
  blocks.back() = CeilDiv(blocks.back(), 8 / bits);
  FERRITE_TRY(RequireRank(op, 3, data.rank()));
  if (zero_points.defined() && !op.shapes().Equal(zero_points.shape(), blocks)) {
    return Invalid("zero_points has shape ", op.shapes().Describe(zero_points.shape()),
                   ", but needs ", op.shapes().Describe(blocks));
  }
  return op.Compute(scales.dtype(), shape, [=](const Index& i) {
    const auto code = [&](const Operand& codes, const Index& at) {
      return packed ? PackedCode(codes, at, bits) : Convert(codes[at], Type::kF32);
    };
    const Index group = i.With(axis, i[axis] / block);
    const Expr middle = packed ? 1 << (bits - 1) : 0;
    return (code(data, i) - (zero_points.defined() ? code(zero_points, group) : middle)) *
           scales[group];
  });
}

// An index outside the table gives zeros.
Status LowerGatherBlockQuantized(Lowering& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 1));
  FERRITE_TRY(RequireSameType(op, {0, 3}));
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireTypeAmong(op, 2, {DType::kFloat32, DType::kFloat16, DType::kBfloat16}));
  FERRITE_ASSIGN(const Operand table, DequantisedTable(op));
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("gather_axis"), table.rank()));
  const Operand indices = op.Input(1);
  Shape shape = table.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  const bool is_empty = op.shapes().Equal(table.size(axis), 0);
  return op.Define(0, table.dtype(), shape, [=](const Index& i) -> Expr {
    if (is_empty) return 0;
    const auto begin = i.begin() + axis;
    const auto end = begin + indices.rank();
    const DataIndex row = WrapIndex(indices[i.At({begin, end})], table.size(axis));
    Index at = i.At({i.begin(), begin});
    at.push_back(row.position);
    at.insert(at.end(), end, i.end());
    return Select(row.valid, table[at], 0);
  });
}

constexpr Operator kBlockQuantisedOperators[] = {
    {"com.microsoft.GatherBlockQuantized", LowerGatherBlockQuantized},
    {"com.microsoft.MatMulNBits", LowerMatMulNBits, ExpandMatMulNBits},
    {"ferrite.NBitsFactors", LowerNBitsFactors},
};

}  // namespace

std::span<const Operator> BlockQuantisedOperators() { return kBlockQuantisedOperators; }

}  // namespace ferrite::ops
