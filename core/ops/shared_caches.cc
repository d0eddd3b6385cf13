// A cache whose past and present the caller has bound to one buffer. The buffer is a graph input
// with room to spare along `axis`. Beside it comes an empty tensor of shape [0, past, present],
// whose sizes are the lengths of the two.
//
// The appending operators are the only ones that write to an input. Each gives the present, and an
// empty receipt that keeps it in the graph.

#include <array>

#include "core/ops/indexing.h"
#include "core/ops/lowering.h"
#include "core/ops/registry.h"

namespace ferrite::ops {
namespace {

enum SharedCacheInput { kBuffer, kCacheLengths, kFirstAppended };
enum SharedCacheLength { kPastLength = 1, kPresentLength };

Shape PrefixShape(const OpContext& op, SharedCacheLength length) {
  Shape shape = op.InputType(kBuffer).shape;
  shape[op.attributes().Int("axis")] = op.InputType(kCacheLengths).shape[length];
  return shape;
}

Status DefinePrefix(Lowering& op, const Shape& shape) {
  const Operand buffer = op.Input(kBuffer);
  return op.Define(0, buffer.dtype(), shape, [=](const Index& i) { return buffer[i]; });
}

Status DefinePresent(Lowering& op, const Shape& shape) {
  FERRITE_TRY(DefinePrefix(op, shape));
  if (op.shapes().Equal(shape, PrefixShape(op, kPresentLength))) {
    return op.SetOutput(1, op.Scratch(DType::kUint8, {0}));
  }
  return Invalid("the result does not fit the bound tensor");
}

Status LowerCachePast(Lowering& op) { return DefinePrefix(op, PrefixShape(op, kPastLength)); }

// Marks its last input as the present. Unless a pass finds how to append, it is copied as usual.
Status LowerCachePresent(Lowering& op) { return op.SetOutput(0, op.Input(kFirstAppended)); }

// A Concat of the past and the other inputs.
Status LowerConcatInPlace(Lowering& op) {
  const int64_t axis = op.attributes().Int("axis");
  Shape shape = PrefixShape(op, kPastLength);
  Shape origin(shape.size(), 0);
  for (int k = kFirstAppended; k < op.input_count(); ++k) {
    const Operand part = op.Input(k);
    origin[axis] = shape[axis];
    op.Fill(op.Input(kBuffer), origin, part.shape(), [=](const Index& i) { return part[i]; });
    shape[axis] = shape[axis] + part.shape()[axis];
  }
  return DefinePresent(op, shape);
}

// ferrite.AppendToCache, with its first three inputs. Rows that no entry reaches stay as they are.
Status LowerAppendInPlace(Lowering& op) {
  const Operand buffer = op.Input(kBuffer), starts = op.Input(kFirstAppended + 1);
  const Operand rows = ZerosIfEmpty(op, op.Input(kFirstAppended), std::array{2});
  FERRITE_ASSIGN(const std::vector<Dim> sizes, op.InputDims(kFirstAppended + 2));
  Shape shape = rows.shape();
  shape[2] = sizes[0];
  op.Launch({shape[0], shape[1], sizes[1]}, [=](const Index& i) {
    const Expr row = i[2] - Convert(starts[i.At({i[0]})], kernel::Type::kIndex);
    i.body().If(row >= 0, [&] {
      i.body().ParallelFor(rows.size(3), [&](const Expr& k) {
        const Expr value = rows[i.At({i[0], i[1], Min(row, rows.size(2) - 1), k})];
        buffer.Store(i.At({i[0], i[1], i[2], k}), Select(row < rows.size(2), value, 0));
      });
    });
  });
  return DefinePresent(op, shape);
}

constexpr Operator kSharedCacheOperators[] = {
    {"ferrite.AppendInPlace", LowerAppendInPlace},
    {"ferrite.CachePast", LowerCachePast},
    {"ferrite.CachePresent", LowerCachePresent},
    {"ferrite.ConcatInPlace", LowerConcatInPlace},
};

}  // namespace

std::span<const Operator> SharedCacheOperators() { return kSharedCacheOperators; }

}  // namespace ferrite::ops
