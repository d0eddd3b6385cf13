#include "providers/cpu/work.h"

#include <algorithm>
#include <cmath>

namespace ferrite::cpu {
namespace {

using kernel::Op;

constexpr double kUnknownCount = 4;
constexpr int kMaxGuessDepth = 4;
constexpr double kMemoryWeight = 4;
// About five microseconds of vectorised instructions. Less than that is not worth waking a thread.
constexpr double kWorkWorthSharing = 250'000;
// More pieces than threads lets a thread that finishes early take over from a slow one.
constexpr int64_t kPiecesPerThread = 4;
// Pieces of the innermost axis keep whole vectors and cache lines to themselves.
constexpr int64_t kInnermostUnit = 64;

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

WorkEstimate::Product WorkEstimate::Guess(const kernel::Kernel& kernel, kernel::ValueIndex value,
                                          int depth) {
  const kernel::Instruction& instruction = kernel.instructions[value];
  if (instruction.op == Op::kConstant) return {static_cast<double>(instruction.immediate)};
  if (instruction.op == Op::kParameter) return {1, {static_cast<int>(instruction.immediate)}};
  if (depth == kMaxGuessDepth) return {kUnknownCount};
  const auto operand = [&](int k) { return Guess(kernel, instruction.operands[k], depth + 1); };
  switch (instruction.op) {
    case Op::kMul: {
      Product product = operand(0);
      const Product other = operand(1);
      product.factor *= other.factor;
      for (int parameter : other.parameters) product.parameters.push_back(parameter);
      return product;
    }
    case Op::kDiv:
    case Op::kFloorDiv: {
      Product quotient = operand(0);
      const Product divisor = operand(1);
      if (!divisor.parameters.empty() || divisor.factor < 1) return {kUnknownCount};
      quotient.factor /= divisor.factor;
      return quotient;
    }
    case Op::kAdd:
    case Op::kSub:
    case Op::kMin:
    case Op::kMax: {
      // The side that depends on a size, or else the larger, usually decides.
      Product a = operand(0);
      Product b = operand(1);
      if (a.parameters.size() != b.parameters.size()) {
        return a.parameters.size() > b.parameters.size() ? a : b;
      }
      return a.factor >= b.factor ? a : b;
    }
    default:
      return {kUnknownCount};
  }
}

WorkEstimate::WorkEstimate(const kernel::Kernel& kernel) {
  struct Block {
    Product runs;
    double instructions = 0;
  };
  std::vector<Block> open(1);
  const auto close = [&] {
    Block& block = open.back();
    block.runs.factor *= block.instructions;
    terms_.push_back(std::move(block.runs));
    open.pop_back();
  };
  for (const kernel::Instruction& instruction : kernel.instructions) {
    if (instruction.op == Op::kLoop) {
      Product runs = Guess(kernel, instruction.operands[0], 0);
      runs.factor = std::max(runs.factor, 0.0) * open.back().runs.factor;
      for (int parameter : open.back().runs.parameters) runs.parameters.push_back(parameter);
      open.push_back({std::move(runs)});
    } else if (instruction.op == Op::kIf) {
      open.push_back({open.back().runs});
    } else if (instruction.op == Op::kEnd) {
      close();
    } else if (instruction.op == Op::kLoad || instruction.op == Op::kStore) {
      open.back().instructions += kMemoryWeight;
    } else if (instruction.type != kernel::Type::kIndex && instruction.op != Op::kConstant) {
      open.back().instructions += 1;
    }
  }
  close();
}

double WorkEstimate::PerPoint(const int64_t* parameters) const {
  double total = 0;
  for (const Product& term : terms_) {
    double work = term.factor;
    for (int parameter : term.parameters) work *= static_cast<double>(parameters[parameter]);
    total += std::max(work, 0.0);
  }
  return total;
}

GridSplit::GridSplit(std::span<const int64_t> grid, double work_per_point, int threads)
    : grid_(grid) {
  if (grid.empty()) return;
  chunk_ = grid[0];
  double work = work_per_point;
  for (int64_t extent : grid) work *= static_cast<double>(extent);
  if (threads == 1 || !(work >= kWorkWorthSharing)) return;

  const double rounds = std::min<double>(work / kWorkWorthSharing, kPiecesPerThread);
  const double most = std::min(2 * work / kWorkWorthSharing, threads * std::floor(rounds));
  const auto wanted = static_cast<int64_t>(most);
  int64_t outer = 1;
  while (axis_ + 1 < grid.size() && outer * grid[axis_] < wanted) outer *= grid[axis_++];

  // Points that are long loops of their own, such as rows, are worth handing out one by one.
  const bool heavy = work_per_point * kInnermostUnit >= kWorkWorthSharing &&
                     grid[axis_] < kInnermostUnit * CeilDiv(wanted, outer);
  const int64_t unit = axis_ + 1 < grid.size() ? 1
                       : !heavy                ? kInnermostUnit
                       : grid[axis_] >= 16     ? 8
                                               : 1;
  chunk_ = unit * CeilDiv(CeilDiv(grid[axis_], unit), CeilDiv(wanted, outer));
  chunks_ = CeilDiv(grid[axis_], chunk_);
  count_ = outer * chunks_;
}

void GridSplit::Box(int64_t piece, int64_t* begin, int64_t* end) const {
  if (grid_.empty()) return;
  for (size_t axis = axis_ + 1; axis < grid_.size(); ++axis) {
    begin[axis] = 0;
    end[axis] = grid_[axis];
  }
  begin[axis_] = piece % chunks_ * chunk_;
  end[axis_] = std::min(begin[axis_] + chunk_, grid_[axis_]);
  piece /= chunks_;
  for (size_t axis = axis_; axis-- > 0;) {
    begin[axis] = piece % grid_[axis];
    end[axis] = begin[axis] + 1;
    piece /= grid_[axis];
  }
}

}  // namespace ferrite::cpu
