// Attention and rotary position embeddings.
//
// ferrite.ScaledAttention(Q[B,H,Sq,D], K[B,Hk,Sk,D], V[B,Hk,Sk,Dv], mask?) is
// softmax(scale * Q K^T + mask) V, and is the form that providers tune. ferrite.GeneralAttention
// adds ONNX's softcap, softmax_precision and output of the scores.

#include <cmath>

#include "core/kernel/math.h"
#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

Status CheckHeads(const OpContext& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  for (int k : {0, 1, 2, 3}) {
    FERRITE_TRY(RequireFloat(op, k));
    FERRITE_TRY(RequireRank(op, k, 4));
  }
  ShapeContext& shapes = op.shapes();
  const Shape &q = op.InputType(0).shape, &k = op.InputType(1).shape, &v = op.InputType(2).shape;
  if (shapes.Equal(q[0], k[0]) && shapes.Equal(q[3], k[3]) &&
      shapes.Equal(SubShape(k, 0, 3), SubShape(v, 0, 3)) && shapes.Less(0, k[1]) &&
      shapes.Equal(q[1] % k[1], 0)) {
    return OkStatus();
  }
  return Invalid("the queries ", shapes.Describe(q), ", keys ", shapes.Describe(k), " and values ",
                 shapes.Describe(v), ", each [batch,heads,length,size], do not fit together");
}

Status LowerAttention(Lowering& op) {
  FERRITE_TRY(CheckHeads(op));
  const Attributes& attributes = op.attributes();
  Operand q = op.Input(0), k = op.Input(1), v = op.Input(2);
  Shape shape = {q.size(0), q.size(1), q.size(2), k.size(2)};
  Operand mask = op.HasInput(3) ? op.Input(3).BroadcastTo(shape) : Operand();
  Dim group = op.shapes().Equal(q.size(1), k.size(1)) ? 1 : q.size(1) / k.size(1);
  bool is_wide = attributes.Int("softmax_precision") == static_cast<int64_t>(DType::kFloat64);
  DType dtype = is_wide ? DType::kFloat64 : WorkingType(q.dtype());
  Type type = kernel::ComputeType(dtype);
  double scale = attributes.Float("scale", 1);
  double softcap = attributes.Float("softcap");

  Operand products = op.Compute(dtype, shape, [=](const Index& i) {
    Expr sum = i.body().Sum(q.size(3), [&](const Expr& d) {
      return q[i.With(3, d)] * Convert(k[i.At({i[0], i[1] / group, i[3], d})], q.compute_type());
    });
    return sum * scale;
  });
  Operand capped = products;
  if (softcap > 0) {
    capped = op.Compute(dtype, shape,
                        [=](const Index& i) { return Tanh(products[i] / softcap) * softcap; });
  }
  Operand scores = capped;
  if (mask.defined()) {
    scores = op.Compute(dtype, shape,
                        [=](const Index& i) { return capped[i] + Convert(mask[i], type); });
  }
  Operand weights = Softmax(op, scores, 3, dtype, attributes.Int("zero_masked_rows") != 0);

  if (op.HasOutput(1)) {
    const Operand stages[] = {products, capped, scores, weights};
    int64_t mode = attributes.Int("qk_matmul_output_mode");
    if (mode < 0 || mode > 3) return Invalid("qk_matmul_output_mode ", mode, " is not 0 to 3");
    FERRITE_TRY(op.Define(1, q.dtype(), shape,
                          [stage = stages[mode]](const Index& i) { return stage[i]; }));
  }
  shape[3] = v.size(3);
  return op.Define(0, q.dtype(), shape, [=](const Index& i) {
    return i.body().Sum(k.size(2), [&](const Expr& key) {
      return weights[i.With(3, key)] * Convert(v[i.At({i[0], i[1] / group, key, i[3]})], type);
    });
  });
}

// ferrite.AttentionMask(sizes, mask?, key lengths?) puts all of Attention's restrictions into one
// additive mask of rank 4. `sizes` holds the batch size and the numbers of queries, of keys and of
// past keys. A query sees `left` keys before its own and `right` after it; -1 is no limit.
Status LowerAttentionMask(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  FERRITE_ASSIGN(std::vector<Dim> sizes, op.InputDims(0));
  std::optional<DType> dtype = DTypeFromOnnx(op.attributes().Int("dtype"));
  if (sizes.size() != 4 || !dtype || !IsFloat(*dtype)) return Invalid("bad sizes or dtype");
  Dim batch = sizes[0], queries = sizes[1], keys = sizes[2], past = sizes[3];
  int64_t left = op.attributes().Int("left", -1), right = op.attributes().Int("right", -1);
  ShapeContext& shapes = op.shapes();

  Shape shape = {1, 1, 1, keys};
  Operand mask = op.Input(1), lengths = op.Input(2);
  if (mask.defined()) {
    if (mask.rank() > 4 || (mask.rank() > 0 && shapes.Less(keys, mask.shape().back()))) {
      return Invalid("the mask ", shapes.Describe(mask.shape()), " does not fit ",
                     shapes.Sample(keys), " keys");
    }
    for (int k = 2; k <= mask.rank(); ++k) shape[4 - k] = mask.size(mask.rank() - k);
  }
  if (left >= 0 || right >= 0) shape[2] = queries;
  if (lengths.defined()) {
    FERRITE_TRY(RequireInteger(op, 2));
    shape[0] = batch;
    lengths = lengths.BroadcastTo({batch});
  }
  // A mask that is too short hides the remaining keys.
  Dim covered = keys;
  if (mask.defined()) {
    if (mask.rank() > 0 && !shapes.Equal(mask.shape().back(), keys)) covered = mask.shape().back();
    mask = mask.BroadcastTo({shape[0], shape[1], shape[2], covered});
  }

  return op.Define(0, *dtype, shape, [=](const Index& i) {
    Type type = kernel::ComputeType(*dtype);
    Expr key = i[3];
    Expr own_key = i[2] + past;
    Expr visible = true;
    if (lengths.defined()) {
      Expr length = Convert(lengths[i.At({i[0]})], Type::kI64);
      length = Convert(Clamp(length, 0, Convert(Expr(keys + queries), Type::kI64)), Type::kIndex);
      own_key = i[2] + length - queries;
      visible = key < length;
    }
    if (left >= 0) visible = visible && own_key - key <= std::min(left, ShapeContext::kMaxSymbol);
    if (right >= 0) visible = visible && key - own_key <= std::min(right, ShapeContext::kMaxSymbol);
    auto hidden = [&] { return Lowest(type); };
    auto given = [&] {
      if (mask.dtype() != DType::kBool) return Convert(mask[i], type);
      return Select(mask[i], 0, hidden());
    };
    Expr bias = mask.defined() ? i.body().Choose(key < covered, given, hidden) : Expr(0);
    return Select(visible, bias, hidden());
  });
}

// An input of Attention as [batch, heads, length, size].
struct Heads {
  ValueId value;
  Shape shape;
};

StatusOr<Heads> ReadHeads(Expansion& op, int input, const char* attribute) {
  Shape shape = op.InputType(input).shape;
  if (shape.size() == 4) return Heads{op.Input(input), shape};
  FERRITE_TRY(RequireRank(op, input, 3));
  FERRITE_ASSIGN(Dim size, HeadSize(op, shape[2], attribute));
  shape = {shape[0], op.attributes().Int(attribute), shape[1], size};
  return Heads{SplitHeads(op, op.Input(input), shape), shape};
}

// Invalid when every query sees every key.
StatusOr<ValueId> EmitMask(Expansion& op, const Shape& sizes) {
  int64_t left = op.attributes().Int("left_window_size", -1);
  int64_t right = op.attributes().Int("right_window_size", -1);
  if (left < -1 || right < -1) {
    return Invalid("the window sizes ", left, " and ", right, " must be at least -1");
  }
  if (op.attributes().Int("is_causal") != 0) right = 0;
  DType dtype = op.InputType(0).dtype;
  if (left < 0 && right < 0 && !op.HasInput(6)) {
    if (!op.HasInput(3)) return ValueId();
    const TensorType& mask = op.InputType(3);
    if (mask.dtype == dtype && mask.rank() == 4 && op.shapes().Equal(mask.shape[3], sizes[2])) {
      return op.Input(3);
    }
  }
  return op.Emit("ferrite.AttentionMask", {op.Sizes(sizes), op.Input(3), op.Input(6)},
                 {{"left", left}, {"right", right}, {"dtype", static_cast<int64_t>(dtype)}});
}

Status ExpandAttention(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_ASSIGN(Heads q, ReadHeads(op, 0, "q_num_heads"));
  FERRITE_ASSIGN(Heads k, ReadHeads(op, 1, "kv_num_heads"));
  FERRITE_ASSIGN(Heads v, ReadHeads(op, 2, "kv_num_heads"));
  if (op.HasInput(4) != op.HasInput(5)) return Invalid("past_key and past_value go together");
  Dim past = 0;
  if (op.HasInput(4)) {
    if (op.HasInput(6)) return Invalid("nonpad_kv_seqlen cannot be used with past_key");
    FERRITE_TRY(RequireRank(op, 4, 4));
    past = op.InputType(4).shape[2];
    k.value = op.Emit("Concat", {op.Input(4), k.value}, {{"axis", int64_t{2}}});
    v.value = op.Emit("Concat", {op.Input(5), v.value}, {{"axis", int64_t{2}}});
  }
  FERRITE_ASSIGN(ValueId mask, EmitMask(op, {q.shape[0], q.shape[2], past + k.shape[2], past}));
  std::vector<ValueId> inputs = {q.value, k.value, v.value};
  if (mask.valid()) inputs.push_back(mask);

  const Attributes& given = op.attributes();
  float scale = given.Float("scale");
  if (!given.Has("scale")) {
    scale = static_cast<float>(1 / std::sqrt(op.shapes().Specialise(q.shape[3])));
  }
  Attributes attributes = {{"scale", scale}, {"zero_masked_rows", int64_t{1}}};
  DType dtype = op.InputType(0).dtype;
  bool is_plain = !op.HasOutput(3) && !(given.Float("softcap") > 0) &&
                  op.InputType(1).dtype == dtype && op.InputType(2).dtype == dtype &&
                  given.Int("softmax_precision") != static_cast<int64_t>(DType::kFloat64);
  if (!is_plain) {
    attributes.Set("softcap", given.Float("softcap"));
    attributes.Set("softmax_precision", given.Int("softmax_precision"));
    attributes.Set("qk_matmul_output_mode", given.Int("qk_matmul_output_mode"));
  }
  std::vector<ValueId> results =
      op.EmitMany(is_plain ? "ferrite.ScaledAttention" : "ferrite.GeneralAttention", inputs,
                  op.HasOutput(3) ? 2 : 1, std::move(attributes));

  ValueId y = results[0];
  if (op.InputType(0).rank() == 3) {
    y = MergeHeads(op, y, {q.shape[0], q.shape[1], q.shape[2], v.shape[3]});
  }
  const ValueId outputs[] = {y, k.value, v.value, results.back()};
  for (int output = 0; output < 4; ++output) {
    if (op.HasOutput(output)) op.SetOutput(output, outputs[output]);
  }
  return OkStatus();
}

// Position ids pick rows of the tables.
Status ExpandRotaryEmbedding(Expansion& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  if (!op.HasInput(3)) return OkStatus();
  ValueId cosines = op.Emit("Gather", {op.Input(1), op.Input(3)});
  ValueId sines = op.Emit("Gather", {op.Input(2), op.Input(3)});
  op.SetOutput(0, op.Emit("RotaryEmbedding", {op.Input(0), cosines, sines}, op.attributes()));
  return OkStatus();
}

// Turns pairs of each head's first elements by the angles of the token's position.
Status LowerRotaryEmbedding(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 3));
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1, 2}));
  Operand x = op.Input(0);
  int token_axis = 2;
  if (x.rank() != 4) {
    FERRITE_TRY(RequireRank(op, 0, 3));
    FERRITE_ASSIGN(Dim size, HeadSize(op, x.size(2), "num_heads"));
    x = x.Reshaped({x.size(0), x.size(1), op.attributes().Int("num_heads"), size});
    token_axis = 1;
  }
  Dim turned = op.attributes().Int("rotary_embedding_dim");
  if (turned == 0) turned = x.size(3);
  ShapeContext& shapes = op.shapes();
  if (shapes.Less(turned, 0) || shapes.Less(x.size(3), turned) || !shapes.Equal(turned % 2, 0)) {
    return Invalid("cannot rotate ", shapes.Sample(turned), " of a head's ",
                   shapes.Sample(x.size(3)), " elements in pairs");
  }
  Dim pairs = turned / 2;
  Shape table = {x.size(0), x.size(token_axis), pairs};
  Operand cosines = op.Input(1).BroadcastTo(table), sines = op.Input(2).BroadcastTo(table);
  // Element `own` of pair number `pair`, whose other element is `other`.
  auto rotated = [=](const Index& i, const Expr& pair, const Expr& own, const Expr& other,
                     const Expr& is_first) {
    Index angle = i.At({i[0], i[token_axis], pair});
    Expr cross = x[i.With(3, other)] * sines[angle];
    return x[i.With(3, own)] * cosines[angle] + Select(is_first, -cross, cross);
  };

  Operand y = op.Scratch(x.dtype(), x.shape());
  auto fill = [&](const Dim& begin, const Dim& count, ElementFunction element) {
    op.Fill(y, {0, 0, 0, begin}, {x.size(0), x.size(1), x.size(2), count}, std::move(element));
  };
  if (op.attributes().Int("interleaved") != 0) {
    // The heads share tables that have an entry for each element.
    const auto spread = [&](const Operand& halves, bool negates_first) {
      return Stored(op, WorkingType(x.dtype()), {table[0], table[1], turned}, [=](const Index& i) {
        const Expr value = halves[i.With(2, i[2] / 2)];
        return negates_first ? Select(i[2] % 2 == 0, -value, value) : value;
      });
    };
    fill(0, turned, [=, own = spread(cosines, false), cross = spread(sines, true)](const Index& i) {
      const Index angle = i.At({i[0], i[token_axis], i[3]});
      return x[i] * own[angle] + x[i.With(3, i[3] + 1 - i[3] % 2 * 2)] * cross[angle];
    });
  } else {
    fill(0, pairs, [=](const Index& i) { return rotated(i, i[3], i[3], i[3] + pairs, true); });
    fill(pairs, pairs, [=](const Index& i) { return rotated(i, i[3], i[3] + pairs, i[3], false); });
  }
  if (!(turned == x.size(3))) {
    fill(turned, x.size(3) - turned, [=](const Index& i) { return x[i.With(3, i[3] + turned)]; });
  }
  return op.SetOutput(0, token_axis == 2 ? y : y.Reshaped(op.InputType(0).shape));
}

constexpr Operator kAttentionOperators[] = {
    {"Attention", nullptr, ExpandAttention},
    {"RotaryEmbedding", LowerRotaryEmbedding, ExpandRotaryEmbedding},
    {"ferrite.AttentionMask", LowerAttentionMask},
    {"ferrite.GeneralAttention", LowerAttention},
    {"ferrite.ScaledAttention", LowerAttention},
};

}  // namespace

std::span<const Operator> AttentionOperators() { return kAttentionOperators; }

}  // namespace ferrite::ops
