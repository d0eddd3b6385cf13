// Walks a nest and writes its control flow.

#include "providers/cpu/jit/x86/function.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "core/kernel/operations.h"
#include "providers/cpu/jit/first_error.h"
#include "providers/cpu/jit/liveness.h"
#include "providers/cpu/jit/x86/bytes.h"
#include "providers/cpu/jit/x86/mask.h"
#include "providers/cpu/jit/x86/memory.h"
#include "providers/cpu/jit/x86/select.h"
#include "providers/cpu/jit/x86/wide.h"

namespace ferrite::cpu::jit {
namespace {

namespace x86 = asmjit::x86;

// A varying node is written once for each vector that the current iteration handles.
using Registers = std::array<Place, kMaxInterleave>;

struct Iteration {
  int vectors = 1;
  std::array<ActiveLanes, kMaxInterleave> active;
};

template <typename Real, typename Signed>
int64_t Identity(Op combine, Type type) {
  const auto pick = [&](Real real, Signed with_sign, Signed without) -> int64_t {
    return IsFloat(type) ? std::bit_cast<Signed>(real) : IsUnsigned(type) ? without : with_sign;
  };
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  switch (combine) {
    case Op::kAdd:
      return pick(-Real{0}, 0, 0);
    case Op::kMul:
      return pick(1, 1, 1);
    case Op::kMin:
      return pick(kInfinity, std::numeric_limits<Signed>::max(), -1);
    default:
      return pick(-kInfinity, std::numeric_limits<Signed>::min(), 0);
  }
}

bool TakesConstantFromMemory(const Node& node) {
  constexpr Op kOperations[] = {Op::kAdd, Op::kSub, Op::kMul, Op::kMin, Op::kMax, Op::kAnd};
  return std::ranges::count(kOperations, node.op) > 0;
}

// Windows grows a stack only when the page just below it is touched, and AsmJit's prologue would
// step over that page. So before it, a frame of a page or more touches each of its pages in turn.
// The frame's size is known only once registers have been allocated.
class ProbeStack : public asmjit::Pass {
 public:
  explicit ProbeStack(asmjit::FuncNode* function) : Pass("ProbeStack"), function_(function) {}

  asmjit::Error run(asmjit::Zone*, asmjit::Logger*) override {
    constexpr int32_t kPage = 4096;
    constexpr int32_t kPushesAndAlignment = 256;
    const int32_t size =
        static_cast<int32_t>(function_->frame().finalStackSize()) + kPushesAndAlignment;
    _cb->setCursor(function_);
    for (int32_t depth = kPage; depth <= size; depth += kPage) {
      ASMJIT_PROPAGATE(_cb->emit(Inst::kIdTest, x86::dword_ptr(x86::rsp, -depth), x86::eax));
    }
    return asmjit::kErrorOk;
  }

 private:
  asmjit::FuncNode* function_;
};

class FunctionWriter {
 public:
  FunctionWriter(const Nest& nest, const Isa& isa)
      : nest_(nest), m_(isa), cc_(m_.cc), registers_(nest.nodes.size()) {}

  Status Write(asmjit::CodeHolder& code) {
    FERRITE_TRY(ToStatus(m_.Attach(code)));
    cc_.setErrorHandler(&errors_);
    asmjit::FuncNode* function = cc_.addFunc(asmjit::FuncSignatureT<void, const void*>());
    if (function == nullptr) return ToStatus(asmjit::kErrorOutOfMemory);
    function->frame().setAvxEnabled();
    function->frame().setAvxCleanup();
    if (m_.has_mask_registers()) function->frame().setAvx512Enabled();
    arguments_ = cc_.newIntPtr();
    function->setArg(0, arguments_);
    WriteBlock(nest_.root);
    cc_.endFunc();
    FERRITE_TRY(errors_.status());  // The passes cannot take a function with pieces missing.
    FERRITE_TRY(ToStatus(cc_.addPassT<ProbeStack>(function)));
    const asmjit::Error error = cc_.finalize();
    FERRITE_TRY(errors_.status());
    return ToStatus(error);
  }

 private:
  int CopiesOf(const Node& node) const { return node.varying ? iteration_.vectors : 1; }

  Value ValueOf(NodeId id, int copy = 0) const {
    if (id == kNone) return {};
    const Node& node = nest_[id];
    if (node.Is(Op::kConstant)) return {node.type, node.varying, {}, node.immediate};
    return ValueAt(registers_[id][node.varying ? copy : 0], node.type, node.varying);
  }

  Value OperandOf(const Node& node, int k, int copy = 0) const {
    Value value = ValueOf(node.operands[k], copy);
    value.expendable = (node.consumes >> k & 1) != 0;
    return value;
  }

  // Returns the kNext nodes that end the block, which are left for the caller to write.
  std::vector<const Node*> WriteBlock(const Block& block) {
    std::vector<const Node*> nexts;
    for (NodeId id : block) {
      const Node& node = nest_[id];
      if (node.Is(Op::kNext)) {
        nexts.push_back(&node);
      } else if (node.Is(Op::kLoop)) {
        node.vectors > 0 ? WriteVectorLoop(id) : WriteLoop(id);
      } else if (node.Is(Op::kIf)) {
        node.varying ? WriteMaskedIf(node) : WriteIf(node);
      } else if (node.kind == Kind::kSpread) {
        WriteSpread(node, registers_[id]);
      } else if (node.kind == Kind::kOperation && kernel::IsArithmetic(node.op)) {
        WriteArithmetic(node, registers_[id]);
      } else if (StoresBytesTogether(node)) {
        WriteBytes(node);
      } else {
        for (int copy = 0; copy < CopiesOf(node); ++copy) {
          registers_[id][copy] = WriteSimple(node, copy);
        }
      }
    }
    return nexts;
  }

  void WriteArithmetic(const Node& node, Registers& registers) {
    // The interleaved vectors share one load of a constant, where there are enough of them to run
    // short of loads. A float bound cannot be a memory operand at all.
    std::array<Reg, 2> bounds;
    const bool is_extreme = node.type == Type::kF32 && (node.Is(Op::kMin) || node.Is(Op::kMax));
    const bool shares = is_extreme || (CopiesOf(node) > 2 && TakesConstantFromMemory(node));
    for (int k = 0; shares && k < 2; ++k) {
      const Value value = OperandOf(node, k);
      if (value.constant && !IsWide(value)) bounds[k] = m_.Take(value);
    }
    for (int copy = 0; copy < CopiesOf(node); ++copy) {
      Operation operation{node.op, node.type, OperandOf(node, 0, copy), OperandOf(node, 1, copy),
                          OperandOf(node, 2, copy)};
      if (operation.a.constant) operation.a.reg = bounds[0];
      if (operation.b.constant) operation.b.reg = bounds[1];
      registers[copy] = Evaluate(m_, operation);
    }
  }

  Place WriteSimple(const Node& node, int copy) {
    if (node.kind == Kind::kArguments) return {arguments_};
    if (node.kind != Kind::kOperation) return {WriteAddress(node)};
    if (node.IsAccess()) return WriteAccess(node, copy);
    if (node.Is(Op::kFault)) {
      WriteFault(node, copy);
    } else {
      Test(node.operands[0]);
      cc_.jnz(loop_exit_);  // The only other kind is a break.
    }
    return {};
  }

  Gp WriteAddress(const Node& node) {
    const Gp base = m_.InGp(OperandOf(node, 0));
    const Gp result = cc_.newInt64();
    if (node.kind == Kind::kField) {
      cc_.mov(result, x86::qword_ptr(base, static_cast<int32_t>(node.immediate)));
    } else {
      const int shift = std::countr_zero(static_cast<uint64_t>(node.immediate));
      cc_.lea(result, x86::ptr(base, m_.InGp(OperandOf(node, 1)), shift));
    }
    return result;
  }

  void WriteSpread(const Node& node, Registers& registers) {
    if (IsWide(node.type)) return registers.fill(BroadcastWide(m_, OperandOf(node, 0)));
    const Vec same = Broadcast(m_, OperandOf(node, 0));
    registers.fill({same});
    const int64_t step = node.immediate;
    for (int copy = 0; step != 0 && copy < iteration_.vectors; ++copy) {
      registers[copy].reg =
          m_.Do(Inst::kIdVpaddd, same, m_.Ramp(same, copy * m_.lanes() * step, step));
    }
  }

  Mem AddressOf(const Node& node, int copy) {
    const auto size = static_cast<int64_t>(ByteSize(node.dtype));
    const Value index = OperandOf(node, 0, copy);
    const int64_t step = node.repeats > 1 ? m_.lanes() / node.repeats : m_.lanes() * node.stride;
    const int64_t offset = node.displacement + copy * step * size;
    Mem address = x86::ptr(m_.InGp(OperandOf(node, kPointer)), static_cast<int32_t>(offset));
    if (node.operands[0] != kNone && !index.vector) {
      address.setIndex(m_.InGp(index), std::countr_zero(static_cast<uint64_t>(size)));
    }
    return address;
  }

  Place WriteAccess(const Node& node, int copy) {
    if (node.varying) return WriteVectorAccess(node, copy);
    const Mem address = AddressOf(node, copy);
    const Value value = OperandOf(node, 1);
    if (node.Is(Op::kLoad)) return {LoadScalar(m_, node.dtype, address)};
    if (!node.Is(Op::kStore)) return {Atomic(m_, node.op, address, value, OperandOf(node, 2))};
    StoreScalar(m_, node.dtype, address, value);
    return {};
  }

  Place WriteVectorAccess(const Node& node, int copy) {
    VectorAccess access{
        node.dtype, AddressOf(node, copy), node.stride, {}, iteration_.active[copy]};
    access.nearby = node.nearby;
    if (const Value index = OperandOf(node, 0, copy); index.vector)
      access.indices = m_.InVec(index);
    if (node.repeats > 1)
      return {LoadRepeated(m_, access, node.repeats, m_.InGp(OperandOf(node, 2)))};
    if (node.Is(Op::kLoad)) {
      return IsWide(node.type) ? LoadWide(m_, access) : Place{LoadVector(m_, access)};
    }
    const Value value = OperandOf(node, 1, copy);
    IsWide(value) ? StoreWide(m_, access, value) : StoreVector(m_, access, m_.InVec(value));
    return {};
  }

  bool StoresBytesTogether(const Node& node) const {
    return node.Is(Op::kStore) && node.varying && node.stride == 1 && ByteSize(node.dtype) == 1 &&
           m_.lanes() == kWideLanes && iteration_.vectors > 1 && !iteration_.active[0].mask;
  }

  void WriteBytes(const Node& store) {
    std::vector<Vec> vectors(iteration_.vectors / 2 * size_t{2});
    for (int copy = 0; Vec & vector : vectors) vector = m_.InVec(OperandOf(store, 1, copy++));
    StoreBytes(m_, store.dtype, AddressOf(store, 0), vectors);
    if (iteration_.vectors % 2 == 1) WriteAccess(store, iteration_.vectors - 1);
  }

  // Keeps the first fault.
  void WriteFault(const Node& node, int copy) {
    const Gp record = m_.InGp(OperandOf(node, kPointer));
    const Mem check = x86::qword_ptr(record, offsetof(FaultRecord, check));
    const Label done = cc_.newLabel();
    cc_.cmp(check, 0);
    cc_.jge(done);
    Value value = OperandOf(node, 0, copy);
    if (node.varying) {
      const Gp lane = m_.TakeGp({.type = Type::kI64, .constant = 0});
      if (const std::optional<Reg>& mask = iteration_.active[copy].mask) {
        JumpIfEmpty(m_, *mask, done);
        cc_.tzcnt(lane.r32(), MaskBits(m_, *mask));
      }
      value = {Type::kI64, false, WideLane(m_, value, lane)};
    }
    cc_.mov(check, m_.InGp({.type = Type::kI64, .constant = node.immediate}));
    cc_.mov(x86::qword_ptr(record, offsetof(FaultRecord, value)), m_.InGp(value));
    cc_.bind(done);
  }

  void Test(NodeId condition) {
    const Gp flag = m_.InGp(ValueOf(condition));
    cc_.test(flag, flag);
  }

  void NewVariables(const Node& owner) {
    for (NodeId id : owner.variables) {
      const Node& variable = nest_[id];
      for (int copy = 0; copy < CopiesOf(variable); ++copy) {
        registers_[id][copy] = NewPlace(m_, variable.type, variable.varying);
        if (variable.operands[0] != kNone) {
          MoveTo(m_, registers_[id][copy], ValueOf(variable.operands[0], copy));
        } else if (owner.varying) {
          // Either side may be skipped, and the second reads what the first left.
          MoveTo(m_, registers_[id][copy], Value{variable.type, true, {}, 0});
        }
      }
    }
  }

  // All the variables change together.
  void Assign(std::span<const Node* const> nexts) {
    std::vector<std::pair<Place, Value>> moves;
    for (const Node* next : nexts) {
      const NodeId variable = next->operands[0];
      for (int copy = 0; copy < CopiesOf(nest_[variable]); ++copy) {
        Value value = ValueOf(next->operands[1], copy);
        if (nest_[next->operands[1]].Is(Op::kCarry)) value = Copy(value);
        moves.emplace_back(registers_[variable][copy], value);
      }
    }
    for (const auto& [to, value] : moves) MoveTo(m_, to, value);
  }

  Value Copy(const Value& value) {
    const Place copy = NewPlace(m_, value.type, value.vector);
    MoveTo(m_, copy, value);
    return ValueAt(copy, value.type, value.vector);
  }

  // Changes only the lanes in `mask`, if there is one.
  void Combine(const Node& next, int copy, const std::optional<Reg>& mask) {
    const Node& carry = nest_[next.operands[0]];
    const Place& total = registers_[next.operands[0]][copy];
    const Value term = ValueOf(next.operands[1], copy);
    Value so_far = ValueAt(total, carry.type, term.vector);
    so_far.expendable = !mask;
    const Place place = Evaluate(m_, {static_cast<Op>(carry.immediate), carry.type, so_far, term});
    const Value result = ValueAt(place, carry.type, term.vector);
    mask ? MoveWhere(m_, *mask, total, result) : MoveTo(m_, total, result);
  }

  void WriteIf(const Node& branch) {
    const Label otherwise = cc_.newLabel();
    NewVariables(branch);
    Test(branch.operands[0]);
    cc_.jz(otherwise);
    Assign(WriteBlock(branch.body));
    if (branch.otherwise.empty()) {
      cc_.bind(otherwise);
      return;
    }
    const Label done = cc_.newLabel();
    cc_.jmp(done);
    cc_.bind(otherwise);
    Assign(WriteBlock(branch.otherwise));
    cc_.bind(done);
  }

  // A side runs only if some lane takes it, which makes its scalar loads and faults right too.
  void WriteMaskedIf(const Node& branch) {
    const Iteration outer = iteration_;
    NewVariables(branch);
    for (const bool first : {true, false}) {
      const Block& side = first ? branch.body : branch.otherwise;
      if (side.empty()) continue;
      Reg any;
      for (int copy = 0; copy < outer.vectors; ++copy) {
        Reg mask = MaskOf(m_, ValueOf(branch.operands[0], copy));
        if (!first) mask = InvertMask(m_, mask);
        if (outer.active[copy].mask)
          mask = CombineMasks(m_, Op::kAnd, mask, *outer.active[copy].mask);
        iteration_.active[copy] = {mask};
        any = copy == 0 ? mask : CombineMasks(m_, Op::kOr, any, mask);
      }
      const Label skip = cc_.newLabel();
      JumpIfEmpty(m_, any, skip);
      for (const Node* next : WriteBlock(side)) {
        for (int copy = 0; copy < outer.vectors; ++copy) {
          const Place& phi = registers_[next->operands[0]][copy];
          const Value value = ValueOf(next->operands[1], copy);
          if (first) {
            MoveTo(m_, phi, value);
          } else {
            MoveWhere(m_, *iteration_.active[copy].mask, phi, value);
          }
        }
      }
      cc_.bind(skip);
    }
    iteration_ = outer;
  }

  Gp StartCounter(NodeId id) {
    const NodeId begin = nest_[id].operands[1];
    const Gp counter = cc_.newInt64();
    m_.Move(counter, begin == kNone ? Value{Type::kIndex, false, {}, 0} : ValueOf(begin));
    registers_[id][0] = {counter};
    return counter;
  }

  // Runs `body` while the counter is below `limit`.
  template <typename Body>
  void While(const Gp& counter, const Value& limit, int step, bool surely_runs, const Body& body) {
    const Label top = cc_.newLabel();
    const Label outer_exit = std::exchange(loop_exit_, cc_.newLabel());
    if (!surely_runs) {
      cc_.emit(Inst::kIdCmp, counter, m_.Source(limit));
      cc_.jge(loop_exit_);
    }
    cc_.bind(top);
    body();
    cc_.add(counter, step);
    cc_.emit(Inst::kIdCmp, counter, m_.Source(limit));
    cc_.jl(top);
    cc_.bind(std::exchange(loop_exit_, outer_exit));
  }

  void WriteLoop(NodeId id) {
    const Node& loop = nest_[id];
    const Value end = ValueOf(loop.operands[0]);
    const bool is_grid_axis = loop.axis_from_end >= 0 && !loop.may_be_empty;
    NewVariables(loop);
    While(StartCounter(id), end, 1, is_grid_axis || end.constant.value_or(0) > 0, [&] {
      const std::vector<const Node*> nexts = WriteBlock(loop.body);
      if (!loop.IsLoop(LoopKind::kReducing)) return Assign(nexts);
      for (const Node* next : nexts) {
        for (int copy = 0; copy < CopiesOf(nest_[next->operands[0]]); ++copy) {
          Combine(*next, copy, std::nullopt);
        }
      }
    });
  }

  // The loop becomes a series of loops, each taking fewer vectors at a time, and the last masked.
  void WriteVectorLoop(NodeId id) {
    const Node& loop = nest_[id];
    const Value end = ValueOf(loop.operands[0]);
    const int lanes = m_.lanes();
    int widest = loop.vectors;
    while (widest > 1 && end.constant && *end.constant < widest * lanes) --widest;
    StartTotals(loop, widest);

    const Gp counter = StartCounter(id);
    const auto body = [&] {
      for (const Node* next : WriteBlock(loop.body)) {
        for (int copy = 0; copy < iteration_.vectors; ++copy) {
          Combine(*next, copy, iteration_.active[copy].mask);
        }
      }
    };
    // With an unknown count, the masked loop takes a last whole vector too, which saves code.
    const int narrowest = end.constant ? 1 : std::min(widest, 2);
    std::optional<int64_t> left = end.constant;
    if (lanes == kWideLanes && RunsOnBytes(nest_, loop)) {
      WriteByteLoop(loop, counter, end);
      if (left) *left %= kByteLanes;
    }
    for (int vectors = widest; vectors >= narrowest; vectors = std::min(vectors - 1, 2)) {
      const int step = vectors * lanes;
      if (left && *left < step) continue;
      if (left) *left %= step;
      iteration_ = {vectors};
      While(counter, Minus(end, step - 1), step, left.has_value(), body);
    }
    if (!left || *left > 0) {
      While(counter, end, lanes, left.has_value(), [&] {
        const Gp count = m_.TakeGp(end);
        cc_.sub(count, counter);
        iteration_ = {1, {FirstLanes(m_, count)}};
        body();
      });
    }
    iteration_ = {};
    FinishTotals(loop, widest);
  }

  void WriteByteLoop(const Node& loop, const Gp& counter, const Value& end) {
    HashMap<NodeId, Vec> bytes;
    for (const NodeId id : loop.body) {
      if (!nest_[id].varying) continue;
      bytes.try_emplace(id);
      for (const NodeId operand : nest_[id].operands) {
        if (operand == kNone || !nest_[operand].varying || bytes.contains(operand)) continue;
        bytes[operand] = SpreadByte(m_, ValueOf(operand));
      }
    }
    While(counter, Minus(end, kByteLanes - 1), kByteLanes, false, [&] {
      for (const NodeId id : loop.body) {
        const Node& node = nest_[id];
        const std::array operands = {bytes[node.operands[0]], bytes[node.operands[1]],
                                     bytes[node.operands[2]]};
        if (!node.varying) {
          WriteBlock({id});
        } else if (node.Is(Op::kLoad)) {
          bytes[id] = LoadByteLanes(m_, node.dtype, AddressOf(node, 0));
        } else if (node.Is(Op::kStore)) {
          StoreByteLanes(m_, node.dtype, AddressOf(node, 0), operands[1]);
        } else {
          bytes[id] = SelectBytes(m_, nest_, node, operands);
        }
      }
    });
  }

  Value Minus(Value index, int amount) {
    if (index.constant) {
      *index.constant -= amount;
    } else {
      const Gp result = cc_.newInt64();
      cc_.lea(result, x86::ptr(index.reg.as<Gp>(), -amount));
      index.reg = result;
    }
    return index;
  }

  // While a vector loop runs, each carry is several vectors of partial totals.
  void StartTotals(const Node& loop, int vectors) {
    for (NodeId id : loop.variables) {
      const Node& carry = nest_[id];
      const auto combine = static_cast<Op>(carry.immediate);
      const int64_t identity = IsWide(carry.type) ? Identity<double, int64_t>(combine, carry.type)
                                                  : Identity<float, int32_t>(combine, carry.type);
      for (int copy = 0; copy < vectors; ++copy) {
        registers_[id][copy] = NewPlace(m_, carry.type, true);
        MoveTo(m_, registers_[id][copy], {carry.type, true, {}, identity});
      }
    }
  }

  void FinishTotals(const Node& loop, int vectors) {
    for (NodeId id : loop.variables) {
      const Type type = nest_[id].type;
      const auto combine = static_cast<Op>(nest_[id].immediate);
      Registers& totals = registers_[id];
      const auto vector = [&](int copy) { return ValueAt(totals[copy], type, true); };
      for (int left = vectors; left > 1; left -= left / 2) {
        const int half = left - left / 2;
        for (int copy = 0; copy + half < left; ++copy) {
          totals[copy] = Evaluate(m_, {combine, type, vector(copy), vector(copy + half)});
        }
      }
      const Reg lanes = IsWide(type) ? CombineWideLanes(m_, combine, vector(0))
                                     : CombineLanes(m_, combine, type, totals[0].reg.as<Vec>());
      const Value total{type, false, lanes, {}, true};
      totals[0] = Evaluate(m_, {combine, type, total, ValueOf(nest_[id].operands[0])});
    }
  }

  const Nest& nest_;
  FirstError errors_;
  Machine m_;
  x86::Compiler& cc_;
  std::vector<Registers> registers_;  // Of each node.
  Gp arguments_;
  Iteration iteration_;
  Label loop_exit_;
};

}  // namespace

Status WriteFunction(const Nest& nest, const Isa& isa, asmjit::CodeHolder& code) {
  return FunctionWriter(nest, isa).Write(code);
}

}  // namespace ferrite::cpu::jit
