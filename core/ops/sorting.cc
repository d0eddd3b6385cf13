#include "core/ops/sorting.h"

#include "core/kernel/math.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// Runs of 2^4 keys are sorted by counting, and then merged in pairs.
constexpr int64_t kFirstRunBits = 4;
// A point of the grid fills 2^6 places, or 2^8 on an axis that has enough of them for a GPU.
constexpr int64_t kShortChunkBits = 6;
constexpr int64_t kLongChunkBits = 8;
constexpr int64_t kLongSortedAxis = 1 << 16;

Expr TwoToThe(const Expr& exponent) {
  return Convert(Convert(Expr(1), Type::kI32) << Convert(exponent, Type::kI32), Type::kIndex);
}

// Of each run, only the first `wanted` places matter. The tensors have a leading axis of two
// halves: each pass reads one and writes the other. The unsorted keys start in half 1.
struct Sort {
  int axis = 0;  // Without the leading one.
  Dim wanted;
  Order precedes;
  Operand keys;
  Operand origins;         // Where each key was in the input.
  ElementFunction length;  // How many keys a line has.
  int64_t chunk_bits = 0;

  Index Slot(const Index& i, const Expr& half, const Expr& position) const {
    Index at = i.With(axis, position);
    at.insert(at.begin(), half);
    return at;
  }
  int64_t chunk() const { return int64_t{1} << chunk_bits; }

  // A key's place in its run is the number of keys that go before it.
  void SortFirstRuns(const Index& i) const {
    Body& body = i.body();
    constexpr int64_t kRun = 1 << kFirstRunBits;
    const Expr first = i[axis] * chunk(), end = length(i);
    body.For(Max(Min(end - first, chunk()), 0), [&](const Expr& k) {
      const Expr own = first + k, run = own & -kRun;
      const Expr key = keys[Slot(i, 1, own)];
      const Expr rank = body.Sum(Min(end - run, kRun), [&](const Expr& other) {
        const Expr rival = keys[Slot(i, 1, run + other)];
        const Expr ahead =
            precedes(body, rival, key) || (other < own - run && !precedes(body, key, rival));
        return Convert(ahead, Type::kI32);
      });
      const Index place = Slot(i, 0, run + Convert(rank, Type::kIndex));
      origins.Store(place, origins[Slot(i, 1, own)]);
      keys.Store(place, key);
    });
  }

  // Fills a chunk's places. It holds several pairs of runs, or else a part of one.
  void MergeRuns(const Index& i) const {
    Body& body = i.body();
    const Expr bits = body.Iteration() + kFirstRunBits, part_bits = Min(bits + 1, chunk_bits);
    const Expr width = TwoToThe(bits), part = TwoToThe(part_bits);
    const Expr end = length(i), kept = Min(width, wanted);
    body.For(TwoToThe(chunk_bits - part_bits), [&](const Expr& k) {
      const Expr start = i[axis] * chunk() + k * part;
      const Expr done = start & (width | (width - 1));
      const Run left = {start - done, Min(kept, end - (start - done))};
      const Run right = {left.first + width, Clamp(end - left.first - width, 0, kept)};
      const Expr count = Min(part, Min(left.count + right.count, wanted) - done);
      body.BreakIf(count <= 0);
      Merge(i, left, right, done, count);
    });
  }

  struct Run {
    Expr first;
    Expr count;
  };

  // Writes `count` keys of the merged runs, after the first `done`. Ties go to the left.
  void Merge(const Index& i, const Run& left, const Run& right, const Expr& done,
             const Expr& count) const {
    Body& body = i.body();
    const Expr pass = body.Iteration(), from = pass % 2, to = (pass + 1) % 2;
    const auto key = [&](const Expr& position) { return keys[Slot(i, from, position)]; };
    // Of the keys that are done, how many came from the left.
    const auto bisect = [&](const Expr&, const Body::Values& bounds) {
      const Expr &low = bounds[0], &high = bounds[1];
      body.BreakIf(low >= high);
      const Expr middle = low + ((high - low) >> 1);
      const Expr own = key(left.first + middle);
      const Expr too_many = precedes(body, key(right.first + done - middle - 1), own);
      return Body::Values{Select(too_many, low, middle + 1), Select(too_many, middle, high)};
    };
    const Expr taken = body.Fold(pass + kFirstRunBits + 1,
                                 {Max(done - right.count, 0), Min(done, left.count)}, bisect)[0];

    const Expr left_last = left.first + left.count - 1;
    const Expr right_last = Select(right.count > 0, right.first + right.count - 1, left_last);
    const auto left_at = [&](const Expr& position) { return key(Min(position, left_last)); };
    const auto right_at = [&](const Expr& position) { return key(Min(position, right_last)); };
    // The state holds the keys in front too, so that no comparison waits for a load.
    const auto step = [&](const Expr& k, const Body::Values& state) {
      const Expr &a = state[0], &b = state[1], &left_key = state[2], &right_key = state[3];
      const Expr left_next = left_at(a + 1), right_next = right_at(b + 1);
      const Expr goes_right =
          (a > left_last || precedes(body, right_key, left_key)) && b <= right_last;
      const Index place = Slot(i, to, left.first + done + k);
      origins.Store(place, origins[Slot(i, from, Select(goes_right, b, a))]);
      keys.Store(place, Select(goes_right, right_key, left_key));
      return Body::Values{Select(goes_right, a, a + 1), Select(goes_right, b + 1, b),
                          Select(goes_right, left_key, left_next),
                          Select(goes_right, right_next, right_key)};
    };
    const Expr a = left.first + taken, b = right.first + done - taken;
    body.Fold(count, {a, b, left_at(a), right_at(b)}, step);
  }
};

Sort PrepareSort(Lowering& op, DType dtype, Shape shape, int axis, const Dim& wanted, Order order) {
  const Dim size = shape[axis];
  shape.insert(shape.begin(), 2);
  return {axis,
          wanted,
          std::move(order),
          op.Scratch(dtype, shape),
          op.Scratch(DType::kInt32, shape),
          [=](const Index&) { return Expr(size); },
          op.shapes().Less(kLongSortedAxis, size) ? kLongChunkBits : kShortChunkBits};
}

SortedKeys RunSort(Lowering& op, const Sort& sort, Shape shape) {
  const int axis = sort.axis;
  const Dim passes = Max(CeilLog2(shape[axis]) - kFirstRunBits, 0);
  shape[axis] = CeilDiv(shape[axis], sort.chunk());
  op.Launch(shape, [=](const Index& i) { sort.SortFirstRuns(i); });
  op.Repeat(passes, {{shape, [=](const Index& i) { sort.MergeRuns(i); }}});

  shape[axis] = sort.wanted;
  const auto sorted = [&](const Operand& values) {
    return op.Compute(values.dtype(), shape,
                      [=](const Index& i) { return values[sort.Slot(i, passes % 2, i[axis])]; });
  };
  return {sorted(sort.keys), sorted(sort.origins)};
}

}  // namespace

Expr Ascends(const Expr& a, const Expr& b) {
  if (a.type() == Type::kBool) return !a && b;
  return IsFloat(a.type()) ? a < b || (IsNan(b) && !IsNan(a)) : a < b;
}

SortedKeys Sorted(Lowering& op, const Operand& x, int axis, const Dim& wanted, Order order) {
  const Sort sort = PrepareSort(op, x.dtype(), x.shape(), axis, wanted, std::move(order));
  Shape half = sort.keys.shape(), origin(half.size());
  half[0] = origin[0] = 1;
  op.Fill(sort.keys, origin, half,
          [=](const Index& i) { return x[i.At(std::vector<Expr>(i.begin() + 1, i.end()))]; });
  op.Fill(sort.origins, origin, half, [=](const Index& i) { return i[axis + 1]; });
  return RunSort(op, sort, x.shape());
}

SortedKeys SortedSubset(Lowering& op, const Compaction& subset, DType dtype,
                        const ElementFunction& key, const Dim& wanted, Order order) {
  const Operand counts = subset.CountsBefore(op);
  Sort sort = PrepareSort(op, dtype, subset.shape, subset.axis, wanted, std::move(order));
  sort.chunk_bits = kLongChunkBits;  // Most chunks are empty, and each costs a test in every pass.
  sort.length = [=](const Index& i) { return subset.Total(counts, i); };
  subset.ForEach(op, counts, [=](const Index& at, const Expr& number) {
    sort.keys.Store(sort.Slot(at, 1, number), key(at));
    sort.origins.Store(sort.Slot(at, 1, number), at[sort.axis]);
  });
  return RunSort(op, sort, subset.shape);
}

}  // namespace ferrite::ops
