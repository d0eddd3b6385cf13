#include "core/kernel/builder.h"

#include <algorithm>
#include <utility>

#include "core/kernel/codes.h"
#include "core/kernel/draft.h"

namespace ferrite::kernel {
namespace {

Instruction Make(Op op, Type type, ValueIndex a = kNoValue, ValueIndex b = kNoValue,
                 int64_t immediate = 0) {
  return {op, type, {a, b, kNoValue}, immediate};
}

// Gives a C++ number the type that it has alone.
Expr Typed(const Expr& x) { return Convert(x, x.type()); }

Expr AsCount(const Expr& count) { return Coerce(count, Type::kIndex, "the count of a loop"); }
Expr AsCondition(const Expr& test) { return Coerce(test, Type::kBool, "a condition"); }

Builder::Values AsNextState(Builder::Values next, const Builder::Values& state) {
  if (next.size() != state.size()) next.assign(state.size(), Expr());
  for (size_t k = 0; k < next.size(); ++k)
    next[k] = Coerce(next[k], state[k].type(), "the next state of a fold");
  return next;
}

}  // namespace

Expr Identity(Op combine, Type type) {
  if (combine == Op::kMin) return Highest(type);
  return combine == Op::kMax ? Lowest(type) : Convert(combine == Op::kMul ? 1 : 0, type);
}

Expr Combine(Op combine, const Expr& a, const Expr& b) { return Apply(combine, a, b); }

struct Builder::State {
  // A loop whose body is being written.
  struct Loop {
    ValueIndex head;
    Expr counter;
  };
  // A serial loop with a count of 1 has no block. Each break puts the rest of its body in an if.
  struct SinglePass {
    int block;                    // Where a break belongs to this loop.
    std::vector<ValueIndex> ifs;  // The conditions for going on.
  };

  // A load of a coded type.
  struct Decoded {
    DType dtype;
    Expr code;
    Expr value;
  };

  explicit State(const Shape& grid) : draft(grid) {}

  // The type of the buffer's elements, or kVoid after a mistake.
  Type ElementType(int buffer) {
    if (buffer >= 0 && buffer < std::ssize(buffers) &&
        ComputeType(buffers[buffer].dtype) != Type::kVoid) {
      return ComputeType(buffers[buffer].dtype);
    }
    draft.Fail(absl::StrCat("buffer ", buffer, " does not exist, or has no element type"));
    return Type::kVoid;
  }

  // What a store writes. An element that was only moved keeps its code, and is never converted.
  Expr Stored(int buffer, const Expr& value) {
    const Type type = ElementType(buffer);
    const DType dtype = type == Type::kVoid ? DType::kUndefined : element_types[buffer];
    Expr element = Coerce(value, ComputeType(dtype), "the value of a store");
    if (!IsCoded(dtype)) return element;
    for (const Decoded& load : decoded) {
      if (load.dtype == dtype && load.value.SameAs(element)) return load.code;
    }
    return Encode(element, dtype);
  }

  ValueIndex EmitAddress(const Expr& index) {
    return draft.Emit(Coerce(index, Type::kIndex, "an address"));
  }

  // Whether a loop that starts here runs at least once.
  bool CertainlyRuns(const Expr& count) {
    const std::optional<Dim> dim = count.AsDim();
    if (dim && (dim->LowerBound() >= 1 || std::ranges::count(draft.grid(), *dim) != 0)) return true;
    return std::ranges::any_of(draft.open_blocks(),
                               [&](int id) { return draft.block(id).loop_count.SameAs(count); });
  }

  Loop OpenLoop(LoopKind kind, const Expr& count) {
    const ValueIndex limit = draft.Emit(count);
    const int body = draft.NewBlock();
    draft.block(body).guards_loads = !CertainlyRuns(count);
    draft.block(body).may_break = kind == LoopKind::kSerial;
    draft.block(body).loop_count = count;
    draft.Enter(body);
    const ValueIndex head = draft.Define(
        Make(Op::kLoop, Type::kIndex, limit, kNoValue, static_cast<int64_t>(kind)), body);
    const int id = draft.NewCounter(head);
    const std::optional<Dim> extent = count.AsDim();
    const bool is_dim = extent && !extent->HasCounters() && extent->UpperBound() > 0;
    return {head, is_dim ? Expr(Dim::Counter(id, *extent)) : draft.ToExpr(head)};
  }

  // Returns the final values of the carries.
  Values CloseLoop(const Loop& loop, std::span<const ValueIndex> carries = {},
                   std::span<const ValueIndex> next = {}) {
    for (size_t k = 0; k < carries.size(); ++k)
      draft.Append(Make(Op::kNext, Type::kVoid, carries[k], next[k]));
    const int body = draft.Leave();
    draft.Append(loop.head);
    Values last;
    for (ValueIndex carry : carries) {
      draft.Append(carry);
      draft.Release(carry);
      last.push_back(draft.ToExpr(carry));
    }
    draft.Splice(body);
    draft.Append(Make(Op::kEnd, Type::kVoid));
    return last;
  }

  // Runs `write` in a new block, and returns that block.
  template <typename F>
  int Branch(const F& write) {
    draft.Enter(draft.NewBlock());
    write();
    return draft.Leave();
  }

  void AppendIf(ValueIndex condition, int first, std::optional<int> second = std::nullopt) {
    draft.Append(Make(Op::kIf, Type::kVoid, condition));
    draft.Splice(first);
    if (second) {
      draft.Append(Make(Op::kElse, Type::kVoid));
      draft.Splice(*second);
    }
    draft.Append(Make(Op::kEnd, Type::kVoid));
  }

  std::vector<ValueIndex> EmitAll(const Values& values) {
    std::vector<ValueIndex> emitted;
    for (const Expr& value : values) emitted.push_back(draft.Emit(value));
    return emitted;
  }

  Values FoldOnce(const Values& initial,
                  const std::function<Values(const Expr&, const Values&)>& body) {
    single_passes.push_back({draft.current()});
    Values state = AsNextState(body(Dim(0), initial), initial);
    const std::vector<ValueIndex> ifs = std::move(single_passes.back().ifs);
    single_passes.pop_back();
    for (auto condition = ifs.rbegin(); condition != ifs.rend(); ++condition) {
      const std::vector<ValueIndex> finished = EmitAll(state);
      const int rest = draft.Leave();
      const std::vector<ValueIndex> broken = EmitAll(initial);
      AppendIf(*condition, rest);
      for (size_t k = 0; k < state.size(); ++k) {
        state[k] =
            draft.ToExpr(draft.Append(Make(Op::kPhi, initial[k].type(), finished[k], broken[k])));
      }
    }
    return state;
  }

  Draft draft;
  Kernel header;  // The buffers, and what SetWorkgroup was given.
  std::vector<Buffer>& buffers = header.buffers;
  std::vector<DType> element_types;  // By buffer. These may be coded.
  std::vector<Decoded> decoded;
  Expr local_index = Mistake("only a workgroup kernel has a local index");
  std::vector<SinglePass> single_passes;
};

Builder::Builder(const Shape& grid) : state_(std::make_unique<State>(grid)) {}
Builder::~Builder() = default;

Expr Builder::GridIndex(int axis) const {
  const Shape& grid = state_->draft.grid();
  if (axis < 0 || axis >= std::ssize(grid))
    return Mistake(absl::StrCat("the grid has no axis ", axis));
  return Dim::Counter(axis, grid[axis]);
}

Expr Builder::Iteration() {
  return state_->draft.ToExpr(state_->draft.EmitParameter({.is_iteration = true}));
}

Expr Builder::Accumulator(Type type) {
  return state_->draft.ToExpr(state_->draft.Share(Make(Op::kAccumulator, type)));
}

Expr Builder::Unknown(Type type) {
  return state_->draft.ToExpr(state_->draft.Append(Make(Op::kAccumulator, type)));
}

int Builder::AddBuffer(DType dtype, bool written) {
  state_->element_types.push_back(dtype);
  state_->buffers.push_back({IsCoded(dtype) ? DType::kUint8 : dtype, written});
  return static_cast<int>(state_->buffers.size()) - 1;
}

Expr Builder::Load(int buffer, const Expr& index) {
  Draft& draft = state_->draft;
  const Type type = state_->ElementType(buffer);
  if (type == Type::kVoid) return {};
  const Instruction load = Make(Op::kLoad, type, state_->EmitAddress(index), kNoValue, buffer);
  Expr loaded =
      draft.ToExpr(state_->buffers[buffer].written ? draft.Append(load) : draft.Share(load));
  const DType dtype = state_->element_types[buffer];
  if (!IsCoded(dtype)) return loaded;
  state_->decoded.push_back({dtype, loaded, Decode(loaded, dtype)});
  return state_->decoded.back().value;
}

void Builder::Store(int buffer, const Expr& index, const Expr& value) {
  Draft& draft = state_->draft;
  const ValueIndex element = draft.Emit(state_->Stored(buffer, value));
  draft.Append(Make(Op::kStore, Type::kVoid, state_->EmitAddress(index), element, buffer));
}

Expr Builder::Atomic(Op op, int buffer, const Expr& index, const Expr& value,
                     const Expr& replacement) {
  Draft& draft = state_->draft;
  if (!IsAtomic(op)) return draft.ToExpr(draft.Fail(absl::StrCat(OpName(op), " is not atomic")));
  const Type type = state_->ElementType(buffer);
  Instruction atomic = Make(op, type, state_->EmitAddress(index), kNoValue, buffer);
  for (int k = 1; k < OperandCount(op); ++k) {
    atomic.operands[k] =
        draft.Emit(Coerce(k == 1 ? value : replacement, type, "the value of an atomic"));
  }
  return draft.ToExpr(draft.Append(atomic));
}

void Builder::Fault(int check, const Expr& value) {
  Draft& draft = state_->draft;
  draft.Append(
      Make(Op::kFault, Type::kVoid, draft.Emit(Convert(value, Type::kI64)), kNoValue, check));
}

void Builder::If(const Expr& condition, const std::function<void()>& then,
                 const std::function<void()>& otherwise) {
  const Expr test = AsCondition(condition);
  if (const std::optional<Bits> known = ConstantBits(test)) {
    if (const std::function<void()>& taken = *known != 0 ? then : otherwise) taken();
    return;
  }
  const ValueIndex value = state_->draft.Emit(test);
  const int first = state_->Branch([&] {
    if (then) then();
  });
  state_->AppendIf(value, first,
                   otherwise ? std::optional(state_->Branch(otherwise)) : std::nullopt);
}

Expr Builder::Choose(const Expr& condition, const std::function<Expr()>& then,
                     const std::function<Expr()>& otherwise) {
  Draft& draft = state_->draft;
  const Expr test = AsCondition(condition);
  if (const std::optional<Bits> known = ConstantBits(test))
    return *known != 0 ? then() : otherwise();
  const ValueIndex value = draft.Emit(test);
  Expr a, b;
  const int first = state_->Branch([&] { a = then(); });
  const int second = state_->Branch([&] { b = otherwise(); });
  const Type type = CommonType(a, b);
  if (type == Type::kVoid || (draft.block(first).code.empty() && draft.block(second).code.empty()))
    return Select(test, a, b);

  const auto emit_in = [&](int branch, const Expr& side) {
    draft.Enter(branch);
    const ValueIndex result = draft.Emit(Convert(side, type));
    draft.Leave();
    return result;
  };
  const ValueIndex if_true = emit_in(first, a);
  const ValueIndex if_false = emit_in(second, b);
  state_->AppendIf(value, first, second);
  return draft.ToExpr(draft.Append(Make(Op::kPhi, type, if_true, if_false)));
}

Builder::Values Builder::ChooseAll(const Expr& condition, const std::function<Values()>& then,
                                   const std::function<Values()>& otherwise) {
  Draft& draft = state_->draft;
  const Expr test = AsCondition(condition);
  if (const std::optional<Bits> known = ConstantBits(test))
    return *known != 0 ? then() : otherwise();
  const ValueIndex value = draft.Emit(test);
  Values results;
  std::vector<ValueIndex> if_true, if_false;
  const int first = state_->Branch([&] {
    for (const Expr& result : then()) results.push_back(Typed(result));
    if_true = state_->EmitAll(results);
  });
  const int second =
      state_->Branch([&] { if_false = state_->EmitAll(AsNextState(otherwise(), results)); });
  state_->AppendIf(value, first, second);
  for (size_t k = 0; k < results.size(); ++k) {
    results[k] =
        draft.ToExpr(draft.Append(Make(Op::kPhi, results[k].type(), if_true[k], if_false[k])));
  }
  return results;
}

void Builder::ParallelFor(const Expr& count, const std::function<void(const Expr&)>& body) {
  const Expr limit = AsCount(count);
  if (const std::optional<Bits> known = ConstantBits(limit); known && *known <= 1) {
    if (*known == 1) body(Dim(0));
    return;
  }
  const State::Loop loop = state_->OpenLoop(LoopKind::kParallel, limit);
  body(loop.counter);
  state_->CloseLoop(loop);
}

void Builder::For(const Expr& count, const std::function<void(const Expr&)>& body) {
  Fold(count, {}, [&](const Expr& counter, const Values&) {
    body(counter);
    return Values{};
  });
}

Builder::Values Builder::Fold(const Expr& count, const Values& initial,
                              const std::function<Values(const Expr&, const Values&)>& body) {
  Draft& draft = state_->draft;
  const Expr limit = AsCount(count);
  Values state;
  for (const Expr& value : initial) state.push_back(Typed(value));
  if (const std::optional<Bits> known = ConstantBits(limit); known && *known <= 1) {
    return *known == 1 ? state_->FoldOnce(state, body) : state;
  }
  std::vector<ValueIndex> carries = state_->EmitAll(state);
  const State::Loop loop = state_->OpenLoop(LoopKind::kSerial, limit);
  for (size_t k = 0; k < state.size(); ++k) {
    carries[k] = draft.Define(Make(Op::kCarry, state[k].type(), carries[k]), draft.current());
    state[k] = draft.ToExpr(carries[k]);
  }
  return state_->CloseLoop(loop, carries,
                           state_->EmitAll(AsNextState(body(loop.counter, state), state)));
}

void Builder::BreakIf(const Expr& condition) {
  Draft& draft = state_->draft;
  const Expr test = AsCondition(condition);
  if (ConstantBits(test) == 0) return;
  if (!state_->single_passes.empty() && state_->single_passes.back().block == draft.current()) {
    State::SinglePass& pass = state_->single_passes.back();
    pass.ifs.push_back(draft.Emit(!test));
    pass.block = draft.NewBlock();
    draft.Enter(pass.block);
  } else if (draft.block(draft.current()).may_break) {
    draft.Append(Make(Op::kBreakIf, Type::kVoid, draft.Emit(test)));
    draft.block(draft.current()).guards_loads = true;
  } else {
    draft.Fail("a break must be directly inside a serial loop");
  }
}

Expr Builder::Reduce(Op combine, const Expr& count, const std::function<Expr(const Expr&)>& term) {
  Draft& draft = state_->draft;
  if (!IsCombiner(combine)) draft.Fail(absl::StrCat("cannot reduce with ", OpName(combine)));
  const Expr limit = AsCount(count);
  const std::optional<Bits> known = ConstantBits(limit);
  if (known == 1) return Typed(term(Dim(0)));

  const State::Loop loop = state_->OpenLoop(LoopKind::kReducing, limit);
  const Expr value = Typed(term(loop.counter));
  const ValueIndex next = draft.Emit(value);
  Expr identity = Identity(combine, value.type());
  if (known && *known <= 0) {
    // The body was written only to learn its type.
    draft.Leave();
    return identity;
  }
  const ValueIndex carry = draft.Define(
      Make(Op::kCarry, value.type(), draft.Emit(identity), kNoValue, static_cast<int64_t>(combine)),
      draft.current());
  return state_->CloseLoop(loop, {&carry, 1}, {&next, 1})[0];
}

void Builder::SetWorkgroup(int size, int subgroup_size, MatrixShape matrix) {
  Draft& draft = state_->draft;
  state_->header.workgroup_size = size;
  state_->header.subgroup_size = subgroup_size;
  state_->header.matrix = matrix;
  state_->local_index =
      Dim::Counter(draft.NewCounter(draft.Append(Make(Op::kLocalIndex, Type::kIndex))), size);
}

Expr Builder::LocalIndex() const { return state_->local_index; }

int Builder::AddWorkgroupBuffer(DType dtype, int elements) {
  const int buffer = AddBuffer(dtype, /*written=*/true);
  state_->buffers[buffer].workgroup_elements = elements;
  return buffer;
}

std::array<Expr, 4> Builder::LoadQuad(int buffer, const Expr& index) {
  Draft& draft = state_->draft;
  const ValueIndex quad =
      draft.Append(Make(Op::kLoadQuad, Type::kQuad, state_->EmitAddress(index), kNoValue, buffer));
  std::array<Expr, 4> lanes;
  for (int lane = 0; lane < 4; ++lane)
    lanes[lane] = draft.ToExpr(draft.Append(Make(Op::kLane, Type::kF32, quad, kNoValue, lane)));
  return lanes;
}

void Builder::Barrier() { state_->draft.Append(Make(Op::kBarrier, Type::kVoid)); }

Expr Builder::SubgroupReduce(Op combine, const Expr& value) {
  Draft& draft = state_->draft;
  return draft.ToExpr(draft.Append(Make(Op::kSubgroupReduce, value.type(), draft.Emit(value),
                                        kNoValue, static_cast<int64_t>(combine))));
}

Expr Builder::ZeroMatrix() {
  return state_->draft.ToExpr(state_->draft.Share(Make(Op::kConstant, Type::kMatrixSum)));
}

Expr Builder::LoadMatrix(Type type, int buffer, const Expr& index, const Expr& stride) {
  const ValueIndex start = state_->EmitAddress(index);
  return state_->draft.ToExpr(state_->draft.Append(
      Make(Op::kMatrixLoad, type, start, state_->EmitAddress(stride), buffer)));
}

void Builder::StoreMatrix(int buffer, const Expr& index, const Expr& stride, const Expr& sum) {
  Draft& draft = state_->draft;
  draft.Append({Op::kMatrixStore,
                Type::kVoid,
                {state_->EmitAddress(index), state_->EmitAddress(stride), draft.Emit(sum)},
                buffer});
}

Expr Builder::MatrixMulAdd(const Expr& a, const Expr& b, const Expr& sum) {
  Draft& draft = state_->draft;
  return draft.ToExpr(draft.Append(
      {Op::kMatrixMulAdd, Type::kMatrixSum, {draft.Emit(a), draft.Emit(b), draft.Emit(sum)}}));
}

Expr Builder::Hoisted(std::span<const Expr> operands, const std::function<Expr()>& make) {
  Draft& draft = state_->draft;
  int depth = 0;
  for (const Expr& operand : operands) {
    const std::optional<int> own = draft.Depth(operand);
    if (!own) draft.Fail("an operand of a hoisted value is used outside its block");
    depth = std::max(depth, own.value_or(0));
  }
  const std::vector<int> inner(draft.open_blocks().begin() + draft.LoadDepth(depth) + 1,
                               draft.open_blocks().end());
  for (size_t k = 0; k < inner.size(); ++k) draft.Leave();
  Expr value = make();
  for (int block : inner) draft.Enter(block);
  return value;
}

bool Builder::IsVisible(const Expr& value) const {
  return value.defined() && state_->draft.Depth(value).has_value();
}

std::vector<Expr> Builder::OpenLoops() const {
  std::vector<Expr> counts;
  for (int id : state_->draft.open_blocks()) {
    if (const Expr& count = state_->draft.block(id).loop_count; count.defined())
      counts.push_back(count);
  }
  return counts;
}

void Builder::Evaluate(const Expr& value) { state_->draft.Emit(value); }
size_t Builder::instruction_count() const { return state_->draft.size(); }
const std::vector<Dim>& Builder::emitted_indices() const { return state_->draft.emitted_indices(); }

StatusOr<BuiltKernel> Builder::Finish(int index_bits) {
  state_->header.index_bits = index_bits;
  return state_->draft.Finish(state_->header);
}

}  // namespace ferrite::kernel
