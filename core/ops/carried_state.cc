// Operators that carry a state from one chunk of a sequence to the next: caches of keys and values,
// linear attention, and the causal convolution.

#include <string>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// Writes `rows` into `cache` along `axis`, from each batch entry's own element of `starts`.
void WriteRows(Lowering& op, const Operand& cache, const Operand& rows, const Operand& starts,
               int axis, bool circular) {
  const Dim capacity = cache.size(axis), last_start = capacity - rows.size(axis);
  const Operand checked = Stored(op, DType::kInt32, starts.shape(), [=](const Index& i) {
    const Expr start = Convert(starts[i], Type::kI64);
    if (circular) return FloorMod(start, Convert(capacity, Type::kI64));
    return CheckedCount(i.body(), start, last_start,
                        "write index {value} is not from 0 to {limit}");
  });
  op.Launch(rows.shape(), [=](const Index& i) {
    Expr row = Convert(checked[i.At({i[0]})], Type::kIndex) + i[axis];
    if (circular) row = Select(row < capacity, row, row - capacity);
    cache.Store(i.With(axis, row), rows[i]);
  });
}

Status LowerTensorScatter(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(RequireSameType(op, {0, 1}));
  FERRITE_TRY(RequireInteger(op, 2));
  const Operand past = op.Input(0), rows = op.Input(1);
  FERRITE_ASSIGN(const int axis, op.Axis(op.attributes().Int("axis", -2), past.rank()));
  if (axis == 0) return Invalid("the sequence axis cannot be 0, which is the batch");
  FERRITE_ASSIGN(const int circular, ReadChoice(op, "mode", {"linear", "circular"}));
  FERRITE_TRY(RequireRank(op, 1, past.rank()));
  Shape wanted = past.shape();
  if (op.shapes().AtMost(rows.size(axis), wanted[axis])) wanted[axis] = rows.size(axis);
  FERRITE_TRY(RequireShape(op, 1, "update", wanted));
  FERRITE_TRY(RequireShape(op, 2, "write_indices", {past.size(0)}));

  const Operand cache = op.Scratch(past.dtype(), past.shape());
  op.Fill(cache, [=](const Index& i) { return past[i]; });
  const Operand starts =
      op.HasInput(2) ? op.Input(2)
                     : op.Compute(DType::kInt32, {past.size(0)}, [](const Index&) { return 0; });
  WriteRows(op, cache, rows, starts, axis, circular != 0);
  return op.SetOutput(0, cache);
}

// ferrite.AppendToCache(rows[B,H,S,D], starts[B], sizes, past[B,H,P,D]?) -> [B,H,capacity,D].
// `sizes` holds the capacity, and the most rows that any entry then uses.
// Each batch entry gets its first `starts` rows of `past`, then `rows`, then zeros. What else
// `past` holds may be uninitialised, and a NaN there would get through attention's mask.
Status LowerAppendToCache(Lowering& op) {
  FERRITE_TRY(RequireSameType(op, {0, 3}));
  FERRITE_ASSIGN(const std::vector<Dim> capacity, op.InputDims(2));
  const Operand rows = op.Input(0), starts = op.Input(1), past = op.Input(3);
  Shape shape = rows.shape();
  shape[2] = capacity[0];
  const Operand cache = op.Scratch(rows.dtype(), shape);
  const Dim held = past.defined() ? past.size(2) : 0;
  if (held != 0) {
    op.Fill(cache, Shape(4, 0), past.shape(), [=](const Index& i) {
      return Select(i[2] < Convert(starts[i.At({i[0]})], Type::kIndex), past[i], 0);
    });
  }
  shape[2] = capacity[0] - held;
  if (shape[2] != 0) op.Fill(cache, {0, 0, held, 0}, shape, [](const Index&) { return 0; });
  WriteRows(op, cache, rows, starts, 2, /*circular=*/false);
  return op.SetOutput(0, cache);
}

// The inputs of LinearAttention, with their heads on an axis of their own.
struct LinearAttention {
  Dim batch, steps, key_size, value_size;
  int64_t state_heads = 0;
  int64_t states_per_key = 1;
  int64_t queries_per_state = 1;
  Operand query, key, value;  // [batch, step, head, element]
  Operand retention;          // [batch, step, state head, key element], or not defined
  Operand rate;               // [batch, step, state head], or not defined
};

enum LinearInput { kLinearQuery, kLinearKey, kLinearValue, kPastState, kDecay, kBeta };

Status ReadStateHeads(Lowering& op, LinearAttention& a) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireSameType(op, {kLinearQuery, kLinearKey, kLinearValue, kDecay, kBeta}));
  for (const int k : {kLinearQuery, kPastState}) FERRITE_TRY(RequireFloat(op, k));
  for (const int k : {kLinearQuery, kLinearValue, kDecay}) FERRITE_TRY(RequireRank(op, k, 3));
  const int64_t queries = op.attributes().Int("q_num_heads");
  const int64_t keys = op.attributes().Int("kv_num_heads");
  const int64_t values = op.attributes().Int("v_num_heads");
  if (keys < 1 || queries % keys != 0 || values < 0 || values % keys != 0 ||
      (values > 0 && queries != keys)) {
    return Invalid("q_num_heads=", queries, ", kv_num_heads=", keys, " and v_num_heads=", values,
                   " do not form groups");
  }
  a.state_heads = values > 0 ? values : keys;
  a.states_per_key = a.state_heads / keys;
  a.queries_per_state = queries / keys;
  const Shape shape = op.InputType(kLinearQuery).shape;
  a.batch = shape[0];
  a.steps = shape[1];
  FERRITE_ASSIGN(a.key_size, HeadSize(op, shape[2], "q_num_heads"));
  FERRITE_ASSIGN(a.value_size, HeadSize(op, op.InputType(kLinearValue).shape[2],
                                        values > 0 ? "v_num_heads" : "kv_num_heads"));
  FERRITE_TRY(RequireShape(op, kLinearKey, "key", {a.batch, a.steps, a.key_size * keys}));
  FERRITE_TRY(
      RequireShape(op, kLinearValue, "value", {a.batch, a.steps, a.value_size * a.state_heads}));
  a.query = op.Input(kLinearQuery).Reshaped({a.batch, a.steps, queries, a.key_size});
  a.key = op.Input(kLinearKey).Reshaped({a.batch, a.steps, keys, a.key_size});
  a.value = op.Input(kLinearValue).Reshaped({a.batch, a.steps, a.state_heads, a.value_size});
  return OkStatus();
}

Status ReadGates(Lowering& op, LinearAttention& a) {
  const std::string rule = op.attributes().String("update_rule", "gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool delta = rule == "delta" || rule == "gated_delta";
  if (!gated && !delta && rule != "linear") {
    return Invalid("update_rule '", rule, "' is not linear, gated, delta or gated_delta");
  }
  if (gated != op.HasInput(kDecay) || delta != op.HasInput(kBeta)) {
    return Invalid("update_rule '", rule, "' takes ", gated ? "a" : "no", " decay and ",
                   delta ? "a" : "no", " beta");
  }
  if (delta) a.rate = op.Input(kBeta).BroadcastTo({a.batch, a.steps, a.state_heads});
  if (!gated) return OkStatus();
  const Dim width =
      op.shapes().Equal(op.InputType(kDecay).shape[2], a.state_heads) ? 1 : a.key_size;
  FERRITE_TRY(RequireShape(op, kDecay, "decay", {a.batch, a.steps, width * a.state_heads}));
  const Operand decay = op.Input(kDecay).Reshaped({a.batch, a.steps, a.state_heads, width});
  a.retention = Stored(op, WorkingType(decay.dtype()), decay.shape(), [=](const Index& i) {
                  return Exp(decay[i]);
                }).BroadcastTo({a.batch, a.steps, a.state_heads, a.key_size});
  return OkStatus();
}

// No column of a state depends on another, so one point of the grid takes a column through every
// step, and the whole recurrence is a single kernel.
Status LowerLinearAttention(Lowering& op) {
  LinearAttention a;
  FERRITE_TRY(ReadStateHeads(op, a));
  FERRITE_TRY(ReadGates(op, a));
  const Shape state_shape = {a.batch, a.state_heads, a.key_size, a.value_size};
  FERRITE_TRY(RequireShape(op, kPastState, "past_state", state_shape));
  const Operand past = op.Input(kPastState);
  const DType dtype = a.query.dtype(), state_dtype = past.defined() ? past.dtype() : dtype;
  const Type type = kernel::ComputeType(dtype);
  const double given_scale = op.attributes().Float("scale");

  const Operand state = op.Scratch(WorkingType(dtype), state_shape);
  op.Fill(state, [=](const Index& i) { return past.defined() ? past[i] : Expr(0); });
  const Dim output_heads = a.state_heads * a.queries_per_state;
  const Operand output = op.Scratch(dtype, {a.batch, a.steps, output_heads, a.value_size});
  Operand history;
  if (op.HasOutput(2)) {
    history = op.Scratch(state_dtype, {a.batch, a.steps, a.state_heads, a.key_size, a.value_size});
  }
  op.Launch({a.batch, a.state_heads, a.value_size}, [=](const Index& i) {
    Body& body = i.body();
    const Expr &entry = i[0], &head = i[1], &column = i[2];
    const Expr scale =
        given_scale != 0 ? Convert(given_scale, type) : 1 / Sqrt(Convert(a.key_size, type));
    const auto cell = [&](const Expr& row) { return i.At({entry, head, row, column}); };
    const auto over_rows = [&](const std::function<Expr(const Expr&)>& term) {
      return body.Fold(a.key_size, {Convert(0, type)},
                       [&](const Expr& row, const Body::Values& sum) {
                         return Body::Values{sum[0] + term(row)};
                       })[0];
    };
    body.For(a.steps, [&](const Expr& t) {
      const Expr key_head = head / a.states_per_key;
      const auto key = [&](const Expr& row) { return a.key[i.At({entry, t, key_head, row})]; };
      const auto decayed = [&](const Expr& row) {
        const Expr old = state[cell(row)];
        return a.retention.defined() ? old * a.retention[i.At({entry, t, head, row})] : old;
      };
      Expr update = a.value[i.At({entry, t, head, column})];
      if (a.rate.defined()) {
        const Expr recalled = over_rows([&](const Expr& row) { return decayed(row) * key(row); });
        update = a.rate[i.At({entry, t, head})] * (update - recalled);
      }
      body.For(a.key_size, [&](const Expr& row) {
        const Expr next = MulAdd(key(row), update, decayed(row));
        state.Store(cell(row), next);
        if (history.defined()) history.Store(i.At({entry, t, head, row, column}), next);
      });
      body.For(Dim(a.queries_per_state), [&](const Expr& member) {
        const Expr query_head = key_head * a.queries_per_state + member;
        const Expr sum = over_rows([&](const Expr& row) {
          return a.query[i.At({entry, t, query_head, row})] * state[cell(row)];
        });
        output.Store(i.At({entry, t, head * a.queries_per_state + member, column}), sum * scale);
      });
    });
  });
  FERRITE_TRY(op.SetOutput(0, output.Reshaped({a.batch, a.steps, output_heads * a.value_size})));
  FERRITE_TRY(op.Define(1, state_dtype, state_shape, [=](const Index& i) { return state[i]; }));
  return history.defined() ? op.SetOutput(2, history) : OkStatus();
}

// A depthwise Conv over the history followed by the input.
Status ExpandCausalConvWithState(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 2, 3}));
  for (const int k : {0, 1}) FERRITE_TRY(RequireRank(op, k, 3));
  FERRITE_ASSIGN(const int activation, ReadChoice(op, "activation", {"none", "silu", "swish"}));
  const TensorType x = op.InputType(0);
  const int64_t channels = op.shapes().Specialise(x.shape[1]);
  const int64_t taps = op.shapes().Specialise(op.InputType(1).shape[2]);
  const int64_t dilation = op.attributes().Int("dilation", 1);
  if (taps < 1 || dilation < 1 || taps - 1 > ShapeContext::kMaxSymbol / dilation) {
    return Invalid("a kernel of size ", taps, " with dilation ", dilation, " is out of range");
  }
  const Dim length = x.shape[2], history = (taps - 1) * dilation;
  const Shape state_shape = {x.shape[0], channels, history};
  FERRITE_TRY(RequireShape(op, 1, "weight", {channels, 1, taps}));
  FERRITE_TRY(RequireShape(op, 3, "past_state", state_shape));

  const ValueId past = op.HasInput(3)
                           ? op.Input(3)
                           : op.Emit("Expand", {op.Scalar(x.dtype, 0), op.Sizes(state_shape)});
  const ValueId whole = Joined(op, {past, op.Input(0)}, 2);
  op.SetOutput(1, Narrowed(op, whole, 2, length, length + history));
  if (op.shapes().Equal(ElementCount(x.shape), 0)) {
    op.SetOutput(0, op.Input(0));
    return OkStatus();
  }
  const auto wide = [&](ValueId value) { return Converted(op, value, WorkingType(x.dtype)); };
  std::vector<ValueId> inputs = {wide(whole), wide(op.Input(1))};
  if (op.HasInput(2)) inputs.push_back(wide(op.Input(2)));
  ValueId y = op.Emit("Conv", inputs,
                      {{"group", channels}, {"dilations", std::vector{taps > 1 ? dilation : 1}}});
  if (activation != 0) y = op.Emit("Swish", {y});
  op.SetOutput(0, Converted(op, y, x.dtype));
  return OkStatus();
}

constexpr Operator kCarriedStateOperators[] = {
    {"CausalConvWithState", nullptr, ExpandCausalConvWithState},
    {"LinearAttention", LowerLinearAttention},
    {"TensorScatter", LowerTensorScatter},
    {"ferrite.AppendToCache", LowerAppendToCache},
};

}  // namespace

std::span<const Operator> CarriedStateOperators() { return kCarriedStateOperators; }

}  // namespace ferrite::ops
