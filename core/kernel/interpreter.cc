#include "core/kernel/interpreter.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "core/kernel/operations.h"

namespace ferrite::kernel {
namespace {

template <typename T>
T ReadElement(const void* memory, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(memory) + index * int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <typename T>
void WriteElement(void* memory, int64_t index, Bits bits) {
  const auto value = static_cast<T>(bits);
  std::memcpy(static_cast<char*>(memory) + index * int64_t{sizeof(T)}, &value, sizeof(T));
}

Bits Load(DType dtype, const void* memory, int64_t index) {
  switch (dtype) {
    case DType::kBool:
      return ReadElement<uint8_t>(memory, index) != 0;
    case DType::kInt8:
      return ReadElement<int8_t>(memory, index);
    case DType::kUint8:
      return ReadElement<uint8_t>(memory, index);
    case DType::kInt16:
      return ReadElement<int16_t>(memory, index);
    case DType::kUint16:
      return ReadElement<uint16_t>(memory, index);
    case DType::kInt32:
      return ReadElement<int32_t>(memory, index);
    case DType::kUint32:
    case DType::kFloat32:
      return ReadElement<uint32_t>(memory, index);
    case DType::kFloat16:
      return ToBits(Float16ToFloat(ReadElement<uint16_t>(memory, index)));
    case DType::kBfloat16:
      return ToBits(Bfloat16ToFloat(ReadElement<uint16_t>(memory, index)));
    default:
      return ReadElement<int64_t>(memory, index);
  }
}

void Store(DType dtype, void* memory, int64_t index, Bits bits) {
  switch (dtype) {
    case DType::kBool:
    case DType::kInt8:
    case DType::kUint8:
      return WriteElement<uint8_t>(memory, index, bits);
    case DType::kInt16:
    case DType::kUint16:
      return WriteElement<uint16_t>(memory, index, bits);
    case DType::kInt32:
    case DType::kUint32:
    case DType::kFloat32:
      return WriteElement<uint32_t>(memory, index, bits);
    case DType::kFloat16:
      return WriteElement<uint16_t>(memory, index, FloatToFloat16(FromBits<float>(bits)));
    case DType::kBfloat16:
      return WriteElement<uint16_t>(memory, index, FloatToBfloat16(FromBits<float>(bits)));
    default:
      return WriteElement<int64_t>(memory, index, bits);
  }
}

// Translates a kernel once into steps over a flat array of registers, one for each value.
class Machine {
 public:
  Machine(const Kernel& kernel, const Invocation& invocation)
      : kernel_(kernel), invocation_(invocation), registers_(kernel.instructions.size()) {
    for (const Buffer& buffer : kernel.buffers)
      workgroup_memory_.emplace_back(buffer.workgroup_elements * ByteSize(buffer.dtype));
    steps_.reserve(kernel.instructions.size());
    for (ValueIndex at = 0; at < std::ssize(kernel.instructions); ++at) Translate(at);
  }

  std::optional<Fault> Run() {
    const std::span<const int64_t> grid = invocation_.grid;
    if (std::ranges::any_of(grid, [](int64_t size) { return size <= 0; })) return std::nullopt;
    std::vector<int64_t> position(grid.size());
    for (int64_t point = 0;; ++point) {
      if (kernel_.workgroup_size == 0) {
        Resume(registers_.data(), 0, position, point);
      } else if (!RunWorkgroup(position)) {
        return Fault{Fault::kDiverged};
      }
      size_t axis = grid.size();
      while (axis > 0 && ++position[axis - 1] == grid[axis - 1]) position[--axis] = 0;
      if (axis == 0) return fault_;
    }
  }

 private:
  using Matrix = std::vector<float>;

  enum class Action : uint8_t {
    kEvaluate,
    kCopy,
    kGridIndex,
    kAccumulator,
    kLocalIndex,
    kLoad,
    kLane,  // The register of a quad holds its address.
    kCollective,
    kStore,
    kAtomic,
    kCompareSwap,
    kFault,
    kJump,
    kJumpIf,
    kJumpUnless,
    kEnterLoop,   // Zeroes the counter, and jumps if the loop does not run.
    kRepeatLoop,  // Advances the counter, and jumps if the loop goes on.
  };

  struct Step {
    Action action;
    ValueIndex result = 0;
    ValueIndex a = 0, b = 0, c = 0;
    Evaluator evaluate = nullptr;
    int64_t immediate = 0;  // For a jump, the step that it goes to.
    DType dtype = DType::kUndefined;
    void* memory = nullptr;
  };

  struct Construct {
    ValueIndex head;
    size_t body = 0;              // The first step of a loop's iteration.
    std::vector<size_t> exits;    // Jumps to the end of the block.
    std::vector<Step> handovers;  // Give a serial loop's carries their next values.
  };

  void Exit(Step jump) {
    open_.back().exits.push_back(steps_.size());
    steps_.push_back(jump);
  }

  void Land(std::span<const size_t> jumps) {
    for (size_t jump : jumps) steps_[jump].immediate = std::ssize(steps_);
  }

  void Translate(ValueIndex at) {
    const std::vector<Instruction>& code = kernel_.instructions;
    const Instruction& in = code[at];
    // An absent operand reads register 0, and is ignored.
    const ValueIndex a = std::max(in.operands[0], 0), b = std::max(in.operands[1], 0),
                     c = std::max(in.operands[2], 0);
    const auto add = [&](Action action, Evaluator evaluate = nullptr) -> Step& {
      return steps_.emplace_back(Step{action, at, a, b, c, evaluate, in.immediate});
    };
    const auto access = [&](Action action, Op combine = Op::kConstant) {
      Step& step = add(action, FindEvaluator(combine, in.type, in.type));
      const int64_t buffer = in.op == Op::kLane ? code[a].immediate : in.immediate;
      step.dtype = kernel_.buffers[buffer].dtype;
      step.memory = kernel_.buffers[buffer].workgroup_elements > 0
                        ? workgroup_memory_[buffer].data()
                        : invocation_.buffers[buffer];
    };
    switch (in.op) {
      case Op::kConstant:
        registers_[at] = in.immediate;
        break;
      case Op::kParameter:
        registers_[at] = invocation_.parameters[in.immediate];
        break;
      case Op::kGridIndex:
        add(Action::kGridIndex);
        break;
      case Op::kAccumulator:
        add(Action::kAccumulator).dtype = StorageFor(in.type);
        break;
      case Op::kLoad:
        access(Action::kLoad);
        break;
      case Op::kStore:
        access(Action::kStore);
        break;
      case Op::kAtomicAdd:
        access(Action::kAtomic, Op::kAdd);
        break;
      case Op::kAtomicMin:
        access(Action::kAtomic, Op::kMin);
        break;
      case Op::kAtomicMax:
        access(Action::kAtomic, Op::kMax);
        break;
      case Op::kAtomicCompareSwap:
        access(Action::kCompareSwap);
        break;
      case Op::kFault:
        add(Action::kFault);
        break;
      case Op::kIf:
        open_.push_back({at});
        Exit({Action::kJumpUnless, at, a});
        break;
      case Op::kElse: {
        const std::vector<size_t> skips = std::exchange(open_.back().exits, {});
        Exit({Action::kJump});
        Land(skips);
        break;
      }
      case Op::kEnd:
        End();
        break;
      case Op::kPhi:
        steps_.push_back({Action::kEvaluate, at, condition_, a, b,
                          FindEvaluator(Op::kSelect, in.type, in.type)});
        break;
      case Op::kLoop:
        // The carries get their first values even if the loop does not run.
        for (ValueIndex carry = at + 1; code[carry].op == Op::kCarry; ++carry) {
          steps_.push_back({Action::kCopy, carry, code[carry].operands[0]});
        }
        open_.push_back({at, steps_.size() + 1});
        Exit({Action::kEnterLoop, at, a});
        break;
      case Op::kCarry:
        break;
      case Op::kNext:
        if (code[a].immediate != 0) {
          const auto combine = static_cast<Op>(code[a].immediate);
          add(Action::kEvaluate, FindEvaluator(combine, code[a].type, code[a].type)).result = a;
        } else {
          // Through a spare register, because one carry's next value may be another carry.
          steps_.push_back({Action::kCopy, at, b});
          open_.back().handovers.push_back({Action::kCopy, a, at});
        }
        break;
      case Op::kBreakIf:
        Exit({Action::kJumpIf, at, a});
        break;
      case Op::kLocalIndex:
        add(Action::kLocalIndex);
        break;
      case Op::kLoadQuad:
        add(Action::kCopy);
        break;
      case Op::kLane:
        access(Action::kLane);
        break;
      case Op::kMatrixLoad:
      case Op::kMatrixStore:
        access(Action::kCollective);
        break;
      case Op::kBarrier:
      case Op::kSubgroupReduce:
      case Op::kMatrixMulAdd:
        add(Action::kCollective);
        break;
      default:
        add(Action::kEvaluate,
            FindEvaluator(in.op, in.type, code[in.op == Op::kSelect ? b : a].type));
    }
  }

  void End() {
    const Construct& construct = open_.back();
    const Instruction& head = kernel_.instructions[construct.head];
    if (head.op == Op::kLoop) {
      steps_.insert(steps_.end(), construct.handovers.begin(), construct.handovers.end());
      steps_.push_back({.action = Action::kRepeatLoop,
                        .result = construct.head,
                        .a = head.operands[0],
                        .immediate = static_cast<int64_t>(construct.body)});
    } else {
      condition_ = head.operands[0];
    }
    Land(construct.exits);
    open_.pop_back();
  }

  // False if the invocations diverge.
  bool RunWorkgroup(std::span<const int64_t> position) {
    for (std::vector<uint8_t>& memory : workgroup_memory_) std::ranges::fill(memory, 0xFF);
    matrices_.assign(1, Matrix(static_cast<size_t>(kernel_.matrix.rows) * kernel_.matrix.columns));
    invocations_.resize(kernel_.workgroup_size, registers_);
    for (size_t next = 0;;) {
      const size_t stop = Resume(invocations_[0].data(), next, position, 0);
      for (int local = 1; local < kernel_.workgroup_size; ++local) {
        if (Resume(invocations_[local].data(), next, position, local) != stop) return false;
      }
      if (stop == steps_.size()) return true;
      next = stop + 1;
      const Step& step = steps_[stop];
      if (kernel_.instructions[step.result].op == Op::kBarrier) continue;
      for (int first = 0; first < kernel_.workgroup_size; first += kernel_.subgroup_size) {
        const auto subgroup = std::span(invocations_).subspan(first, kernel_.subgroup_size);
        const Bits result = Collect(step, subgroup);
        for (std::vector<Bits>& registers : subgroup) registers[step.result] = result;
      }
    }
  }

  Bits Collect(const Step& s, std::span<const std::vector<Bits>> subgroup) {
    const Instruction& in = kernel_.instructions[s.result];
    const std::vector<Bits>& r = subgroup.front();
    if (in.op == Op::kSubgroupReduce) {
      const Evaluator combine = FindEvaluator(static_cast<Op>(in.immediate), in.type, in.type);
      Bits total = r[s.a];
      for (const std::vector<Bits>& other : subgroup.subspan(1))
        total = combine(total, other[s.a], 0);
      return total;
    }
    const MatrixShape& shape = kernel_.matrix;
    const int64_t rows = in.type == Type::kMatrixB ? shape.depth : shape.rows;
    const int64_t columns = in.type == Type::kMatrixA ? shape.depth : shape.columns;
    Matrix result = in.op == Op::kMatrixLoad ? Matrix(rows * columns) : matrices_[r[s.c]];
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        float& element = result[i * columns + j];
        if (in.op == Op::kMatrixLoad) {
          const int halves = s.dtype == DType::kFloat16 ? 1 : 2;  // In an element.
          element =
              FromBits<float>(Load(DType::kFloat16, s.memory, (r[s.a] + i * r[s.b]) * halves + j));
        } else if (in.op == Op::kMatrixStore) {
          Store(s.dtype, s.memory, r[s.a] + i * r[s.b] + j, ToBits(element));
        } else {
          for (int64_t k = 0; k < shape.depth; ++k)
            element += matrices_[r[s.a]][i * shape.depth + k] * matrices_[r[s.b]][k * columns + j];
        }
      }
    }
    matrices_.push_back(std::move(result));
    return std::ssize(matrices_) - 1;
  }

  // Runs from step `next` up to a collective or the end, and returns where it stopped. `point`
  // numbers the point of a plain kernel, and the invocation of a workgroup.
  size_t Resume(Bits* const r, size_t next, std::span<const int64_t> position, int64_t point) {
    const std::span<const Step> steps = steps_;
    while (next < steps.size()) {
      const Step& s = steps[next++];
      switch (s.action) {
        case Action::kEvaluate:
          r[s.result] = s.evaluate(r[s.a], r[s.b], r[s.c]);
          break;
        case Action::kCopy:
          r[s.result] = r[s.a];
          break;
        case Action::kGridIndex:
          r[s.result] = position[s.immediate];
          break;
        case Action::kAccumulator:
          r[s.result] = Load(s.dtype, invocation_.accumulator, point);
          break;
        case Action::kLoad:
          r[s.result] = Load(s.dtype, s.memory, r[s.a]);
          break;
        case Action::kLocalIndex:
          r[s.result] = point;
          break;
        case Action::kLane:
          // As on a GPU, an address between quads reads the wrong elements.
          r[s.result] = Load(s.dtype, s.memory, (r[s.a] & ~Bits{3}) + s.immediate);
          break;
        case Action::kCollective:
          return next - 1;
        case Action::kStore:
          Store(s.dtype, s.memory, r[s.a], r[s.b]);
          break;
        case Action::kAtomic:
          r[s.result] = Load(s.dtype, s.memory, r[s.a]);
          Store(s.dtype, s.memory, r[s.a], s.evaluate(r[s.result], r[s.b], 0));
          break;
        case Action::kCompareSwap:
          r[s.result] = Load(s.dtype, s.memory, r[s.a]);
          if (r[s.result] == r[s.b]) Store(s.dtype, s.memory, r[s.a], r[s.c]);
          break;
        case Action::kFault:
          if (!fault_) fault_ = Fault{s.immediate, r[s.a]};
          break;
        case Action::kJump:
          next = s.immediate;
          break;
        case Action::kJumpIf:
          if (r[s.a] != 0) next = s.immediate;
          break;
        case Action::kJumpUnless:
          if (r[s.a] == 0) next = s.immediate;
          break;
        case Action::kEnterLoop:
          r[s.result] = 0;
          if (r[s.a] <= 0) next = s.immediate;
          break;
        case Action::kRepeatLoop:
          if (++r[s.result] < r[s.a]) next = s.immediate;
          break;
      }
    }
    return next;
  }

  const Kernel& kernel_;
  const Invocation& invocation_;
  std::vector<Bits> registers_;
  std::vector<std::vector<Bits>> invocations_;          // The registers of each in a workgroup.
  std::vector<std::vector<uint8_t>> workgroup_memory_;  // By buffer.
  std::vector<Matrix> matrices_;  // A register holds a position here. The first is zero.
  std::vector<Step> steps_;
  std::vector<Construct> open_;
  ValueIndex condition_ = 0;  // Of the if that ended last.
  std::optional<Fault> fault_;
};

}  // namespace

std::optional<Fault> Interpret(const Kernel& kernel, const Invocation& invocation) {
  return Machine(kernel, invocation).Run();
}

}  // namespace ferrite::kernel
