#include "evaluator.h"

#include <algorithm>

#include "arithmetic.h"

namespace example {
namespace {

constexpr int64_t kPointsPerTask = 64;

// Runs points of one launch, on one thread at a time.
class Worker {
 public:
  Worker(const CompiledKernel& kernel, const Arguments& arguments)
      : code_(kernel.code),
        closers_(kernel.closers),
        arguments_(arguments),
        position_(arguments.grid.size()),
        values_(kernel.code.size()) {}

  // Points are numbered in row-major order.
  void RunPoint(int64_t point) {
    for (size_t axis = position_.size(); axis-- > 0;) {
      position_[axis] = point % arguments_.grid[axis];
      point /= arguments_.grid[axis];
    }
    RunBlock(0, static_cast<int>(code_.size()));
  }

  const std::optional<Fault>& fault() const { return fault_; }

 private:
  Bits Value(int operand) const { return operand >= 0 ? values_[operand] : 0; }

  // Runs the instructions from `first` to just before `last`. False if a `break_if` left early.
  bool RunBlock(int first, int last) {
    for (int at = first; at < last; ++at) {
      const Instruction& in = code_[at];
      if (in.op == Op::kIf) {
        at = RunIf(at);
      } else if (in.op == Op::kLoop) {
        at = RunLoop(at);
      } else if (in.op != Op::kBreakIf) {
        values_[at] = Execute(in);
      } else if (Value(in.a) != 0) {
        return false;
      }
    }
    return true;
  }

  // These two give the position of the `end`.
  int RunIf(int head) {
    const bool holds = Value(code_[head].a) != 0;
    const int middle = closers_[head];
    const int end = code_[middle].op == Op::kElse ? closers_[middle] : middle;
    holds ? RunBlock(head + 1, middle) : RunBlock(middle + 1, end);
    last_condition_ = holds;
    return end;
  }

  // In order is a valid way to run every kind of loop.
  int RunLoop(int head) {
    const int end = closers_[head];
    const bool reduces = static_cast<LoopKind>(code_[head].immediate) == LoopKind::kReducing;
    int body = head + 1;
    for (; code_[body].op == Op::kCarry; ++body) values_[body] = Value(code_[body].a);
    int nexts = end;
    while (code_[nexts - 1].op == Op::kNext) --nexts;

    for (values_[head] = 0; values_[head] < Value(code_[head].a); ++values_[head]) {
      if (!RunBlock(body, nexts)) break;
      // In two passes, because one carry's next value may be another carry.
      for (int at = nexts; at < end; ++at) {
        const Instruction& next = code_[at];
        const Instruction& carry = code_[next.a];
        values_[at] = reduces ? Compute(static_cast<Op>(carry.immediate), carry.type, carry.type,
                                        Value(next.a), Value(next.b))
                              : Value(next.b);
      }
      for (int at = nexts; at < end; ++at) values_[code_[at].a] = values_[at];
    }
    return end;
  }

  Bits Execute(const Instruction& in) {
    const Bits a = Value(in.a), b = Value(in.b), c = Value(in.c);
    switch (in.op) {
      case Op::kConstant:
        return in.immediate;
      case Op::kParameter:
        return arguments_.parameters[in.immediate];
      case Op::kGridIndex:
        return position_[in.immediate];
      case Op::kLoad:
        return arguments_.buffers[in.immediate].Load(a);
      case Op::kStore:
        arguments_.buffers[in.immediate].Store(a, b);
        return 0;
      case Op::kAtomicAdd:
        return Update(in, Op::kAdd);
      case Op::kAtomicMin:
        return Update(in, Op::kMin);
      case Op::kAtomicMax:
        return Update(in, Op::kMax);
      case Op::kAtomicCompareSwap:
        return arguments_.buffers[in.immediate].CompareSwap(a, b, c);
      case Op::kFault:
        if (!fault_) fault_ = Fault{static_cast<int32_t>(in.immediate), a};
        return 0;
      case Op::kPhi:
        return last_condition_ ? a : b;
      default:
        return Compute(in.op, in.type, code_[in.a].type, a, b, c);
    }
  }

  // Combines `in.b` into an element, trying again whenever the guess of its old value was wrong.
  Bits Update(const Instruction& in, Op combine) const {
    const Buffer& buffer = arguments_.buffers[in.immediate];
    for (Bits guess = 0;;) {
      const Bits combined = Compute(combine, in.type, in.type, guess, Value(in.b));
      const Bits old = buffer.CompareSwap(Value(in.a), guess, combined);
      if (old == guess) return old;
      guess = old;
    }
  }

  const std::vector<Instruction>& code_;
  const std::vector<int>& closers_;
  const Arguments& arguments_;
  std::vector<int64_t> position_;
  std::vector<Bits> values_;
  bool last_condition_ = false;  // Of the `if` that ended last, for its phis.
  std::optional<Fault> fault_;
};

}  // namespace

CompiledKernel::CompiledKernel(const Kernel& kernel)
    : code(kernel.instructions), closers(code.size()) {
  std::vector<int> open;
  for (int at = 0; at < std::ssize(code); ++at) {
    const Op op = code[at].op;
    if (op == Op::kElse || op == Op::kEnd) {
      closers[open.back()] = at;
      open.pop_back();
    }
    if (op == Op::kIf || op == Op::kElse || op == Op::kLoop) open.push_back(at);
  }
}

std::optional<Fault> RunKernel(const CompiledKernel& kernel, const Arguments& arguments,
                               const ferrite_services& services) {
  // A task must not throw, so all that it needs is allocated here.
  struct Job {
    std::vector<Worker> workers;
    int64_t points = 1;
  } job = {std::vector(services.thread_count, Worker(kernel, arguments))};
  for (const int64_t size : arguments.grid) job.points *= std::max<int64_t>(size, 0);

  const ferrite_task run_task = [](void* closure, int64_t task, int32_t worker) {
    auto& [workers, points] = *static_cast<Job*>(closure);
    const int64_t last = std::min((task + 1) * kPointsPerTask, points);
    for (int64_t point = task * kPointsPerTask; point < last; ++point) {
      workers[worker].RunPoint(point);
    }
  };
  const int64_t tasks = (job.points + kPointsPerTask - 1) / kPointsPerTask;
  services.parallel_for(services.self, tasks, run_task, &job);

  for (const Worker& worker : job.workers) {
    if (worker.fault()) return worker.fault();
  }
  return std::nullopt;
}

}  // namespace example
