#include "providers/gpu/footprint.h"

#include <bit>
#include <cmath>
#include <functional>

#include "core/kernel/operations.h"

namespace ferrite::gpu {
namespace {

using kernel::Instruction;
using kernel::Op;

// Beyond every index. Doubles hold addresses exactly, and products of these without overflow.
constexpr double kUnbounded = 0x1p63;

struct Interval {
  double low = -kUnbounded;
  double high = kUnbounded;
};

Interval Between(int64_t low, int64_t high) {
  return {static_cast<double>(low), static_cast<double>(high)};
}

Interval Hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

// For a function that is monotonic in each operand.
template <typename Function>
Interval Corners(const Interval& a, const Interval& b, const Function& f) {
  const auto [low, high] =
      std::minmax({f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)});
  return {std::max(low, -kUnbounded), std::min(high, kUnbounded)};
}

Interval Modulo(const Interval& a, const Interval& b) {
  const double turns = std::floor(a.low / b.low);
  if (b.low != b.high || turns != std::floor(a.high / b.low)) return {0, b.high - 1};
  return {a.low - turns * b.low, a.high - turns * b.low};
}

Interval Arithmetic(Op op, const Interval& a, const Interval& b) {
  if (op == Op::kAdd) return Corners(a, b, std::plus());
  if (op == Op::kSub) return Corners(a, b, std::minus());
  if (op == Op::kMul) return Corners(a, b, std::multiplies());
  if (op == Op::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (op == Op::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (op == Op::kPhi) return Hull(a, b);
  if (b.low < 1) return {};
  if (op == Op::kDiv) return Corners(a, b, [](double x, double y) { return std::trunc(x / y); });
  if (op == Op::kFloorDiv)
    return Corners(a, b, [](double x, double y) { return std::floor(x / y); });
  if (op == Op::kFloorMod || (op == Op::kRem && a.low >= 0)) return Modulo(a, b);
  return {};
}

bool UsesSymbol(const Dim& dim, int id) {
  return std::ranges::any_of(dim.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::kSymbol) return atom.id == id;
      return UsesSymbol(atom.a, id) || UsesSymbol(atom.b, id);
    });
  });
}

// The elements of each bound buffer that the groups in `box` may touch.
std::vector<Interval> FindElements(const Dispatch& dispatch, std::span<const int64_t> sizes,
                                   int counter_slot, const Box& box) {
  const kernel::Kernel& kernel = dispatch.kernel;
  std::vector<Interval> values;
  const auto index = [&](const Instruction& in) -> Interval {
    const auto operand = [&](int k) { return values[in.operands[k]]; };
    if (in.op == Op::kConstant) return Between(in.immediate, in.immediate);
    if (in.op == Op::kLocalIndex) return Between(0, kernel.workgroup_size - 1);
    if (in.op == Op::kLoop) return {0, std::max(operand(0).high - 1, 0.0)};
    if (in.op == Op::kSelect) return Hull(operand(1), operand(2));
    if (in.op == Op::kNeg) return {-operand(0).high, -operand(0).low};
    if (in.op == Op::kGridIndex) {
      const size_t axis = box.size.size() - dispatch.groups.size() + in.immediate;
      return Between(box.first[axis], box.first[axis] + box.size[axis] - 1);
    }
    if (in.op == Op::kParameter && !UsesSymbol(dispatch.parameters[in.immediate], counter_slot)) {
      const int64_t value = dispatch.parameters[in.immediate].Evaluate(sizes);
      return Between(value, value);
    }
    return kernel::OperandCount(in.op) == 2 ? Arithmetic(in.op, operand(0), operand(1))
                                            : Interval();
  };
  std::vector<Interval> touched(dispatch.ranges.size(), {kUnbounded, -kUnbounded});
  for (const Instruction& in : kernel.instructions) {
    values.push_back(in.type == kernel::Type::kIndex ? index(in) : Interval());
    if (!kernel::IsAccess(in.op) || in.immediate >= std::ssize(touched)) continue;
    Interval elements = values[in.operands[0]];
    if (in.op == Op::kLoadQuad) elements.high += 3;
    touched[in.immediate] = Hull(touched[in.immediate], elements);
  }
  return touched;
}

}  // namespace

int64_t PartBytes(const Capabilities& device) {
  return device.max_allocation_bytes / PieceBytes(device) * PieceBytes(device);
}

int64_t PieceBytes(const Capabilities& device) {
  constexpr int64_t kFitsAnIndex = int64_t{1} << 30;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      std::min({device.max_binding_bytes, device.max_allocation_bytes, kFitsAnIndex}))));
}

Extent::Extent(const Range& range, std::span<const int64_t> sizes)
    : offset(range.offset.Evaluate(sizes)),
      bytes(std::max<int64_t>(range.bytes.Evaluate(sizes), 0)) {}

int64_t Extent::FirstPieceBytes(const Capabilities& device) const {
  const int64_t start = offset - lead();
  const int64_t piece = PieceBytes(device);
  const int64_t part = PartBytes(device);
  if (start % part + bound_bytes() > part) return piece - start % piece;
  return bound_bytes() <= device.max_binding_bytes ? bound_bytes() : piece;
}

int64_t Extent::Pieces(const Capabilities& device) const {
  const int64_t piece = PieceBytes(device);
  return 1 + RoundUp(bound_bytes() - FirstPieceBytes(device), piece) / piece;
}

Box GridOf(const Dispatch& dispatch, std::span<const int64_t> sizes) {
  Box grid;
  size_t axis = grid.size.size() - dispatch.groups.size();
  for (const Dim& count : dispatch.groups) grid.size[axis++] = count.Evaluate(sizes);
  return grid;
}

void FindExtents(const Dispatch& dispatch, std::span<const int64_t> sizes,
                 std::vector<Extent>& extents) {
  extents.clear();
  for (const Range& range : dispatch.ranges) extents.emplace_back(range, sizes);
}

void NarrowExtents(const Dispatch& dispatch, std::span<const int64_t> sizes, int counter_slot,
                   const Box& box, std::vector<Extent>& extents) {
  const std::vector<Interval> touched = FindElements(dispatch, sizes, counter_slot, box);
  for (size_t k = 0; k < extents.size(); ++k) {
    Extent& extent = extents[k];
    const auto byte_of = [&](double element) {
      const double byte = element * static_cast<double>(ByteSize(dispatch.kernel.buffers[k].dtype));
      return static_cast<int64_t>(std::clamp(byte, 0.0, static_cast<double>(extent.bytes)));
    };
    extent.skipped = byte_of(touched[k].low);
    extent.bytes = std::max<int64_t>(byte_of(touched[k].high + 1) - extent.skipped, 0);
    extent.offset += extent.skipped;
  }
}

}  // namespace ferrite::gpu
