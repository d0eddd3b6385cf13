#include "providers/cpu/tiling.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>

#include "providers/cpu/transpose.h"

namespace ferrite::cpu {
namespace {

// Two such tiles fit the first cache.
constexpr int64_t kBytesInATile = 16384;
constexpr size_t kMostTiledLoads = 2;
constexpr size_t kMostTiledBuffers = 32;
constexpr size_t kMostTiledAxes = 16;
constexpr int kDeepestAddress = 12;
// Below this, strided loads use whole cache lines anyway, and a tile has no whole vectors.
constexpr int64_t kShortestSide = 8;

}  // namespace

std::optional<Tiling::Address> Tiling::AddressOf(const kernel::Kernel& kernel,
                                                 kernel::ValueIndex value, int depth) {
  using kernel::Op;
  const kernel::Instruction& instruction = kernel.instructions[value];
  const auto number = static_cast<int>(instruction.immediate);
  if (instruction.op == Op::kConstant) return Address{{.factor = instruction.immediate}};
  if (instruction.op == Op::kParameter) return Address{{.parameter = number}};
  if (instruction.op == Op::kGridIndex) return Address{{.axis = number}};
  if (depth == kDeepestAddress || (instruction.op != Op::kAdd && instruction.op != Op::kMul)) {
    return std::nullopt;
  }
  std::optional<Address> a = AddressOf(kernel, instruction.operands[0], depth + 1);
  const std::optional<Address> b = AddressOf(kernel, instruction.operands[1], depth + 1);
  if (!a || !b) return std::nullopt;
  if (instruction.op == Op::kAdd) {
    a->insert(a->end(), b->begin(), b->end());
    return a;
  }
  const Term x = a->front(), y = b->front();
  Term product{0, std::max(x.parameter, y.parameter), std::max(x.axis, y.axis)};
  if (a->size() > 1 || b->size() > 1 || std::min(x.parameter, y.parameter) >= 0 ||
      std::min(x.axis, y.axis) >= 0 ||
      __builtin_mul_overflow(x.factor, y.factor, &product.factor)) {
    return std::nullopt;
  }
  return Address{product};
}

// The axis along which an address moves by one element, if it jumps along the last.
std::optional<int> Tiling::ContiguousAxis(const Address& address, std::span<const int64_t> sizes) {
  const int last = static_cast<int>(sizes.size()) - 1;
  const auto is_long = [&](int axis) { return sizes[axis] == 0 || sizes[axis] >= kShortestSide; };
  const auto jumps = [&](const Term& term) {
    return term.axis == last && (term.parameter >= 0 || term.factor >= kShortestSide);
  };
  if (!std::ranges::any_of(address, jumps) || !is_long(last)) return std::nullopt;
  for (const Term& term : address) {
    if (term.axis >= 0 && term.axis < last && term.factor == 1 && term.parameter < 0 &&
        is_long(term.axis) && std::ranges::count(address, term.axis, &Term::axis) == 1) {
      return term.axis;
    }
  }
  return std::nullopt;
}

std::optional<Tiling> Tiling::Apply(kernel::Kernel& kernel, std::span<const int64_t> sizes) {
  using kernel::Op;
  if (sizes.size() < 2 || sizes.size() > kMostTiledAxes ||
      kernel.buffers.size() > kMostTiledBuffers) {
    return std::nullopt;
  }
  Tiling tiling;
  std::vector<size_t> loads;
  int branches = 0;
  for (size_t k = 0; k < kernel.instructions.size(); ++k) {
    const kernel::Instruction& instruction = kernel.instructions[k];
    // Each tile would repeat a loop that a whole row shares.
    if (instruction.op == Op::kLoop) return std::nullopt;
    branches += instruction.op == Op::kIf ? 1 : instruction.op == Op::kEnd ? -1 : 0;
    if (instruction.op != Op::kLoad || branches > 0 || loads.size() == kMostTiledLoads) continue;
    const auto buffer = static_cast<size_t>(instruction.immediate);
    const std::optional<Address> address = AddressOf(kernel, instruction.operands[0], 0);
    if (!address || kernel.buffers[buffer].written) continue;
    const std::optional<int> axis = ContiguousAxis(*address, sizes);
    if (!axis || (!loads.empty() && *axis != tiling.row_axis_)) continue;
    tiling.row_axis_ = *axis;
    const auto size = static_cast<int64_t>(ByteSize(kernel.buffers[buffer].dtype));
    tiling.sources_.push_back({buffer, size, *address});
    loads.push_back(k);
  }
  if (loads.empty()) return std::nullopt;
  const int64_t widest = std::ranges::max(tiling.sources_, {}, &Source::element_size).element_size;
  tiling.columns_ = widest < 4 ? 128 : 64;
  tiling.rows_ = kBytesInATile / widest / tiling.columns_;
  tiling.buffer_count_ = kernel.buffers.size();
  tiling.Rewrite(kernel, loads);
  return tiling;
}

// Makes each of `loads` read element row * columns_ + column of a new buffer.
void Tiling::Rewrite(kernel::Kernel& kernel, std::span<const size_t> loads) const {
  using kernel::kNoValue;
  using kernel::Op;
  constexpr kernel::Type kIndex = kernel::Type::kIndex;
  const kernel::Instruction position[] = {
      {.op = Op::kGridIndex, .type = kIndex, .immediate = row_axis_},
      {.op = Op::kConstant, .type = kIndex, .immediate = columns_},
      {.op = Op::kMul, .type = kIndex, .operands = {0, 1, kNoValue}},
      {.op = Op::kGridIndex, .type = kIndex, .immediate = kernel.grid_rank - 1},
      {.op = Op::kAdd, .type = kIndex, .operands = {2, 3, kNoValue}}};
  const auto added = static_cast<kernel::ValueIndex>(std::size(position));
  for (kernel::Instruction& instruction : kernel.instructions) {
    for (kernel::ValueIndex& operand : instruction.operands) {
      if (operand != kNoValue) operand += added;
    }
  }
  for (const size_t load : loads) {
    kernel::Instruction& instruction = kernel.instructions[load];
    kernel.buffers.push_back({kernel.buffers[instruction.immediate].dtype});
    instruction.immediate = std::ssize(kernel.buffers) - 1;
    instruction.operands[0] = added - 1;
  }
  kernel.instructions.insert(kernel.instructions.begin(), std::begin(position), std::end(position));
}

int64_t Tiling::Extent(size_t axis, size_t rank) const {
  return axis + 1 == rank ? columns_ : static_cast<int>(axis) == row_axis_ ? rows_ : 1;
}

int64_t Tiling::Count(std::span<const int64_t> grid, int64_t* tiles) const {
  int64_t points = 1;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const int64_t extent = Extent(axis, grid.size());
    tiles[axis] = (grid[axis] + extent - 1) / extent;
    points *= std::min(extent, grid[axis]);
  }
  return points;
}

void Tiling::Run(KernelFunction function, const KernelArguments& arguments,
                 std::span<const int64_t> grid) const {
  const size_t rank = grid.size(), last = rank - 1;
  alignas(64) std::array<std::array<std::byte, kBytesInATile>, kMostTiledLoads> staged;
  std::array<void*, kMostTiledBuffers + kMostTiledLoads> buffers{};
  std::array<int64_t, kMostTiledAxes> tile{}, begin{}, end{};
  std::copy_n(arguments.buffers, buffer_count_, buffers.begin());
  std::copy_n(arguments.begin, rank, tile.begin());
  const KernelArguments inside{.buffers = buffers.data(),
                               .parameters = arguments.parameters,
                               .begin = begin.data(),
                               .end = end.data(),
                               .fault = arguments.fault};
  while (tile[0] < arguments.end[0]) {
    for (size_t axis = 0; axis < rank; ++axis) {
      begin[axis] = tile[axis] * Extent(axis, rank);
      end[axis] = std::min(begin[axis] + Extent(axis, rank), grid[axis]);
    }
    for (size_t k = 0; k < sources_.size(); ++k) {
      const auto& [buffer, size, address] = sources_[k];
      int64_t first = 0, stride = 0;
      for (const Term& term : address) {
        const int64_t step =
            term.factor * (term.parameter < 0 ? 1 : arguments.parameters[term.parameter]);
        first += step * (term.axis < 0 ? 1 : begin[term.axis]);
        if (term.axis == static_cast<int>(last)) stride += step;
      }
      Transpose(static_cast<const std::byte*>(buffers[buffer]) + first * size, stride,
                staged[k].data(), columns_, end[row_axis_] - begin[row_axis_],
                end[last] - begin[last], size);
      // The kernel counts from the start of the grid, and not of the tile.
      buffers[buffer_count_ + k] =
          staged[k].data() - (begin[row_axis_] * columns_ + begin[last]) * size;
    }
    function(&inside);
    for (size_t axis = last; ++tile[axis] == arguments.end[axis] && axis > 0; --axis) {
      tile[axis] = arguments.begin[axis];
    }
  }
}

}  // namespace ferrite::cpu
