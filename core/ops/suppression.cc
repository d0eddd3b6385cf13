// NonMaxSuppression. Each class of each picture is one point of the grid. It heaps the boxes that
// pass the threshold, so the many that fail, or that come after the last one wanted, are never
// sorted.

#include <array>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;
using Values = Body::Values;

// The least position along two axes, and then the greatest.
using Box = std::array<Expr, 4>;

Expr Area(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

Expr Overlaps(const Box& a, const Box& b, const Expr& threshold) {
  const auto shared = [&](int k) { return Max(Min(a[k + 2], b[k + 2]) - Max(a[k], b[k]), 0); };
  const Expr intersection = shared(0) * shared(1);
  return intersection > 0 && intersection / (Area(a) + Area(b) - intersection) > threshold;
}

struct Suppression {
  Operand boxes;
  Operand scores;
  Operand most;  // These three may be omitted.
  Operand overlap_threshold;
  Operand score_threshold;
  bool centred = false;
  Operand heap;    // Box numbers, in the shape of the scores.
  Operand kept;    // [pictures, classes, 4, capacity]: the corners of those chosen.
  Operand chosen;  // [pictures, classes, capacity]

  static Index At(const Index& i, const Expr& k) { return i.At({i[0], i[1], k}); }
  Expr Heaped(const Index& i, const Expr& k) const { return Convert(heap[At(i, k)], Type::kIndex); }

  // Among equal scores, the earlier box goes first.
  Expr Precedes(const Index& i, const Expr& a, const Expr& b) const {
    const Expr first = scores[At(i, a)], second = scores[At(i, b)];
    return first > second || (first == second && a < b);
  }

  // Puts `box` into the subtree whose root `hole` is vacant.
  void Sift(const Index& i, const Expr& box, const Expr& hole, const Expr& size) const {
    Body& body = i.body();
    const Values place =
        body.Fold(CeilLog2(scores.size(2) + 1), {hole}, [&](const Expr&, const Values& state) {
          body.BreakIf(state[0] >= (size >> 1));
          const Expr left = state[0] * 2 + 1, right = Min(left + 1, size - 1);
          const Expr a = Heaped(i, left), b = Heaped(i, right);
          const Expr goes_right = Precedes(i, b, a);
          const Expr best = Select(goes_right, b, a);
          body.BreakIf(!Precedes(i, best, box));
          heap.Store(At(i, state[0]), best);
          return Values{Select(goes_right, right, left)};
        });
    heap.Store(At(i, place[0]), box);
  }

  // Returns the heap's size.
  Expr MakeHeap(const Index& i) const {
    Body& body = i.body();
    Expr size = body.Fold(
        scores.size(2), {Convert(0, Type::kIndex)}, [&](const Expr& box, const Values& state) {
          heap.Store(At(i, state[0]), box);
          const Expr score = scores[At(i, box)];
          const Expr passes =
              score_threshold.defined() ? score > ReadScalar(score_threshold, body) : !IsNan(score);
          return Values{Select(passes, state[0] + 1, state[0])};
        })[0];
    body.For(size >> 1, [&](const Expr& step) {
      const Expr root = (size >> 1) - 1 - step;
      Sift(i, Heaped(i, root), root, size);
    });
    return size;
  }

  Box Corners(const Index& i, const Expr& box) const {
    Box corners;
    for (int k = 0; k < 2; ++k) {
      const Expr a = boxes[i.At({i[0], box, Dim(k)})], b = boxes[i.At({i[0], box, Dim(k + 2)})];
      corners[k] = centred ? a - b * 0.5 : Min(a, b);
      corners[k + 2] = centred ? a + b * 0.5 : Max(a, b);
    }
    return corners;
  }

  void Choose(const Index& i) const {
    Body& body = i.body();
    const auto corner = [&](int k, const Expr& n) { return i.At({i[0], i[1], Dim(k), n}); };
    const Expr limit = Convert(
        Clamp(Convert(ReadScalar(most, body), Type::kI64), 0, chosen.size(2)), Type::kIndex);
    const Expr threshold = overlap_threshold.defined() ? ReadScalar(overlap_threshold, body) : 0;
    const Expr size = MakeHeap(i);
    body.Fold(size, {Convert(0, Type::kIndex)}, [&](const Expr& step, const Values& state) {
      const Expr& count = state[0];
      body.BreakIf(count >= limit);
      const Expr box = Heaped(i, 0), rest = size - 1 - step;
      Sift(i, Heaped(i, rest), Convert(0, Type::kIndex), rest);
      const Box candidate = Corners(i, box);
      const Expr overlaps = body.Sum(count, [&](const Expr& n) {
        const Box earlier = {kept[corner(0, n)], kept[corner(1, n)], kept[corner(2, n)],
                             kept[corner(3, n)]};
        return Convert(Overlaps(candidate, earlier, threshold), Type::kI32);
      });
      body.If(overlaps == 0, [&] {
        for (int k = 0; k < 4; ++k) kept.Store(corner(k, count), candidate[k]);
        chosen.Store(At(i, count), box + 1);
      });
      return Values{Select(overlaps == 0, count + 1, count)};
    });
  }
};

// Exporters also omit a scalar by giving an empty one.
StatusOr<Operand> OptionalScalar(Lowering& op, int input) {
  if (!op.HasInput(input) || op.shapes().Equal(ElementCount(op.InputType(input).shape), 0)) {
    return Operand();
  }
  FERRITE_TRY(RequireScalar(op, input));
  return op.Input(input);
}

// ferrite.ChooseBoxes takes the inputs of NonMaxSuppression. It lists the boxes of each picture and
// class, counting from 1, and pads the lists with zeros.
Status LowerChooseBoxes(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 3, 4}));
  FERRITE_TRY(RequireInteger(op, 2));
  FERRITE_TRY(RequireRank(op, 1, 3));
  Suppression s = {op.Input(0), op.Input(1)};
  const Shape& shape = s.scores.shape();
  FERRITE_TRY(RequireShape(op, 0, "the tensor of boxes", {shape[0], shape[2], 4}));
  FERRITE_ASSIGN(s.most, OptionalScalar(op, 2));
  FERRITE_ASSIGN(s.overlap_threshold, OptionalScalar(op, 3));
  FERRITE_ASSIGN(s.score_threshold, OptionalScalar(op, 4));
  s.centred = op.attributes().Int("center_point_box") != 0;

  Dim capacity = s.most.defined() ? shape[2] : 0;
  if (const auto most = s.most.defined() ? op.KnownDims(2) : std::nullopt) {
    capacity = Min(capacity, Max(Min(most->front(), ShapeContext::kMaxSymbol), 0));
  }
  s.chosen = Stored(op, DType::kInt32, {shape[0], shape[1], capacity},
                    [](const Index&) { return Expr(0); });
  if (s.most.defined()) {
    s.heap = op.Scratch(DType::kInt32, shape);
    s.kept = op.Scratch(s.boxes.dtype(), {shape[0], shape[1], 4, capacity});
    op.Launch({shape[0], shape[1]}, [s](const Index& i) { s.Choose(i); });
  }
  return op.SetOutput(0, s.chosen);
}

Status ExpandNonMaxSuppression(Expansion& op) {
  const ValueId chosen = op.Emit("ferrite.ChooseBoxes", op.node().inputs, op.attributes());
  const ValueId places = Permuted(op, op.Emit("NonZero", {chosen}), {1, 0});
  const ValueId numbers = Converted(op, op.Emit("GatherND", {chosen, places}), DType::kInt64);
  const ValueId one = op.Ints({1});
  const ValueId boxes = op.Emit("Unsqueeze", {op.Emit("Sub", {numbers, one}), one});
  const ValueId classes = op.Emit("Slice", {places, op.Ints({0}), op.Ints({2}), one});
  op.SetOutput(0, op.Emit("Concat", {classes, boxes}, {{"axis", int64_t{1}}}));
  return OkStatus();
}

constexpr Operator kSuppressionOperators[] = {
    {"NonMaxSuppression", nullptr, ExpandNonMaxSuppression},
    {"ferrite.ChooseBoxes", LowerChooseBoxes},
};

}  // namespace

std::span<const Operator> SuppressionOperators() { return kSuppressionOperators; }

}  // namespace ferrite::ops
