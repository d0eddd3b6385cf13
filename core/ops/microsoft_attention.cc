// Attention, MultiHeadAttention and RotaryEmbedding of com.microsoft, in terms of ONNX's own.

#include <cmath>
#include <limits>

#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

// Bounds a table of frequencies, since weights that are empty can claim any size of head.
constexpr int64_t kMostRotated = 1 << 16;

struct AttentionInputs {
  // [batch, length, hidden]. The keys and values may be split into heads already.
  ValueId query, key, value;
  ValueId past_key, past_value;
  int padding_mask = 0;  // The number of that input.
  ValueId bias;
  Dim batch, queries, new_keys, past;

  Dim keys() const { return past + new_keys; }
};

// Which keys the padding mask keeps, at rank 4. Invalid when it treats them all alike.
StatusOr<ValueId> KeptKeys(Expansion& op, const AttentionInputs& in) {
  if (!op.HasInput(in.padding_mask)) return ValueId();
  ShapeContext& shapes = op.shapes();
  const TensorType type = op.InputType(in.padding_mask);
  const Shape& shape = type.shape;
  ValueId mask = op.Input(in.padding_mask);
  if (type.rank() == 1) {
    // Each entry's end, and then either its start or running totals that say nothing new.
    const bool has_starts =
        !shapes.Equal(shape[0], in.batch) && !shapes.Equal(shape[0], in.batch * 3 + 2);
    if (has_starts) FERRITE_TRY(RequireShape(op, in.padding_mask, "the mask", {in.batch * 2}));
    const ValueId keys = Converted(op, Counting(op, 0, in.keys()), type.dtype);
    const auto bounds = [&](const Dim& first) {
      return Reshaped(op, Narrowed(op, mask, 0, first, first + in.batch), {in.batch, 1, 1, 1});
    };
    const ValueId before_end = op.Emit("Less", {keys, bounds(0)});
    if (!has_starts) return before_end;
    return op.Emit("And", {before_end, op.Emit("GreaterOrEqual", {keys, bounds(in.batch)})});
  }
  if (type.rank() == 2) {
    if (shapes.Equal(shape[1], 1)) return ValueId();
    FERRITE_TRY(RequireShape(op, in.padding_mask, "the mask", {in.batch, in.keys()}));
    mask = Reshaped(op, mask, {in.batch, 1, 1, in.keys()});
  } else if (type.rank() == 4 && shapes.AtMost(in.keys(), shape[3])) {
    mask = Narrowed(op, Narrowed(op, mask, 2, in.past, in.past + in.queries), 3, 0, in.keys());
  } else {
    FERRITE_TRY(RequireShape(op, in.padding_mask, "the mask", {in.batch, in.queries, in.keys()}));
    mask = Reshaped(op, mask, {in.batch, 1, in.queries, in.keys()});
  }
  return op.Emit("Greater", {mask, op.Scalar(type.dtype, 0)});
}

// Gives the output, all the keys, all the values and, with `scores`, the input of the softmax.
StatusOr<std::vector<ValueId>> Attend(Expansion& op, const AttentionInputs& in, bool scores) {
  const Attributes& given = op.attributes();
  const DType dtype = op.InputType(0).dtype;
  FERRITE_ASSIGN(const ValueId kept, KeptKeys(op, in));
  ValueId mask = in.bias;
  if (kept.valid()) {
    const ValueId filter = op.Scalar(dtype, given.Float("mask_filter_value", -10000));
    mask = PlusOptional(op, op.Emit("Where", {kept, op.Scalar(dtype, 0), filter}), in.bias);
  }
  // A lone query is the newest token, and so sees every key.
  const bool causal = given.Int("unidirectional") != 0 && !op.shapes().Equal(in.queries, 1);
  Attributes attributes = {{"q_num_heads", given.Int("num_heads")},
                           {"kv_num_heads", given.Int("num_heads")},
                           {"is_causal", int64_t{causal}},
                           {"qk_matmul_output_mode", int64_t{2}}};
  if (given.Float("scale") != 0) attributes.Set("scale", given.Float("scale"));
  return op.EmitMany("Attention", {in.query, in.key, in.value, mask, in.past_key, in.past_value},
                     scores ? 4 : 3, std::move(attributes));
}

// The rows in use of a cache of `capacity` rows. Input `length`, when present, counts them.
StatusOr<Dim> UsedRows(Expansion& op, int length, const Dim& capacity, const Dim& new_rows) {
  if (!op.HasInput(length)) return capacity;
  FERRITE_TRY(RequireScalar(op, length));
  FERRITE_ASSIGN(const std::vector<Dim> used, op.InputDims(length));
  ShapeContext& shapes = op.shapes();
  if (shapes.Less(used[0], 0) || shapes.Less(capacity, used[0] + new_rows)) {
    return Invalid("a cache of ", shapes.Sample(capacity), " rows cannot hold ",
                   shapes.Sample(used[0]), " past and ", shapes.Sample(new_rows), " new ones");
  }
  return used[0];
}

// The first `used` rows of `buffer` replaced by `rows`.
ValueId Overwritten(Expansion& op, ValueId buffer, ValueId rows, const Dim& used) {
  return Joined(op, {rows, Narrowed(op, buffer, -2, used, std::numeric_limits<int64_t>::max())},
                -2);
}

// GPT-NeoX's rotation of the queries and keys, whose angles come from no table.
Status RotateByPosition(Expansion& op, AttentionInputs& in, const Dim& head_size) {
  const int64_t size = op.shapes().Specialise(head_size);
  int64_t turned = op.attributes().Int("rotary_embedding_dim");
  if (turned == 0) turned = size;
  if (turned < 0 || turned > size)
    return Invalid("cannot rotate ", turned, " of ", size, " elements");
  if (turned > kMostRotated) {
    return Exhausted("rotating ", turned, " elements of a head is above the limit of ",
                     kMostRotated);
  }
  std::vector<double> frequencies(turned / 2);
  for (size_t k = 0; k < frequencies.size(); ++k) {
    frequencies[k] = std::pow(10000, -2 * static_cast<double>(k) / static_cast<double>(turned));
  }
  const ValueId positions = Reshaped(op, Counting(op, in.past, in.keys()), {in.queries, 1});
  const ValueId angles = op.Emit(
      "Mul", {Converted(op, positions, DType::kFloat32),
              op.Constant(Tensor::FromDoubles(DType::kFloat32, {turned / 2}, frequencies))});
  const DType dtype = op.InputType(0).dtype;
  const ValueId cosines = Converted(op, op.Emit("Cos", {angles}), dtype);
  const ValueId sines = Converted(op, op.Emit("Sin", {angles}), dtype);
  for (ValueId* value : {&in.query, &in.key}) {
    *value = op.Emit(
        "RotaryEmbedding", {*value, cosines, sines},
        {{"num_heads", op.attributes().Int("num_heads")}, {"rotary_embedding_dim", turned}});
  }
  return OkStatus();
}

// Self-attention with its input projection.
Status ExpandProjectedAttention(Expansion& op) {
  enum { kInput, kWeights, kBias, kMask, kPast, kAttentionBias, kPastLength };
  FERRITE_TRY(RequireRank(op, kInput, 3));
  FERRITE_TRY(RequireRank(op, kWeights, 2));
  FERRITE_TRY(RequireRank(op, kPast, 5));
  const Shape x = op.InputType(kInput).shape, w = op.InputType(kWeights).shape;
  const std::vector<int64_t> given = op.attributes().Ints("qkv_hidden_sizes");
  const Shape widths = given.empty() ? Shape(3, w[1] / 3) : Shape(given.begin(), given.end());
  if (widths.size() != 3 || !op.shapes().Equal(widths[0] + widths[1] + widths[2], w[1])) {
    return Invalid("the ", op.shapes().Sample(w[1]), " columns of the weights do not split into ",
                   op.shapes().Describe(widths), " for the queries, keys and values");
  }
  FERRITE_ASSIGN(const Dim head_size, HeadSize(op, widths[0], "num_heads"));
  AttentionInputs in = {.padding_mask = kMask,
                        .bias = op.Input(kAttentionBias),
                        .batch = x[0],
                        .queries = x[1],
                        .new_keys = x[1]};
  const bool shares_buffer = op.attributes().Int("past_present_share_buffer") != 0;
  if (shares_buffer && !(op.HasInput(kPast) && op.HasInput(kPastLength))) {
    return Invalid("past_present_share_buffer needs past and past_sequence_length");
  }
  if (op.HasInput(kPast)) {
    in.past = op.InputType(kPast).shape[3];
    const Dim heads = op.attributes().Int("num_heads");
    FERRITE_TRY(RequireShape(op, kPast, "past", {2, x[0], heads, in.past, head_size}));
    if (shares_buffer) {
      FERRITE_ASSIGN(in.past, UsedRows(op, kPastLength, in.past, x[1]));
    }
    const auto half = [&](int k) {
      const ValueId rows = Narrowed(op, Narrowed(op, op.Input(kPast), 0, k, k + 1), 3, 0, in.past);
      return op.Emit("Squeeze", {rows, op.Ints({0})});
    };
    in.past_key = half(0);
    in.past_value = half(1);
  }
  const ValueId projected =
      PlusOptional(op, op.Emit("MatMul", {op.Input(kInput), op.Input(kWeights)}), op.Input(kBias));
  const std::vector<ValueId> parts =
      op.EmitMany("Split", {projected, op.Sizes(widths)}, 3, {{"axis", int64_t{2}}});
  in.query = parts[0];
  in.key = parts[1];
  in.value = parts[2];
  if (op.attributes().Int("do_rotary") != 0) FERRITE_TRY(RotateByPosition(op, in, head_size));

  FERRITE_ASSIGN(const std::vector<ValueId> results, Attend(op, in, /*scores=*/false));
  op.SetOutput(0, results[0]);
  if (!op.HasOutput(1)) return OkStatus();
  const auto stacked = [&](int k) { return op.Emit("Unsqueeze", {results[k], op.Ints({0})}); };
  const ValueId present = Joined(op, {stacked(1), stacked(2)}, 0);
  op.SetOutput(1, shares_buffer ? Overwritten(op, op.Input(kPast), present, in.keys()) : present);
  return OkStatus();
}

struct Projection {
  ValueId value;
  Shape shape;
};

// MultiHeadAttention's queries, keys and values. One input of shape [batch, length, heads, count,
// size] may hold the last two, or all three.
StatusOr<std::vector<Projection>> Unpack(Expansion& op) {
  std::vector<Projection> parts;
  for (int k = 0; k < 3; ++k) {
    if (!op.HasInput(k)) continue;
    const Shape shape = op.InputType(k).shape;
    if (shape.size() != 5) {
      if (k == 0 || shape.size() != 4) FERRITE_TRY(RequireRank(op, k, 3));
      parts.push_back({op.Input(k), shape});
      continue;
    }
    const Dim heads = op.attributes().Int("num_heads");
    FERRITE_TRY(
        RequireShape(op, k, "a packed input", {shape[0], shape[1], heads, 3 - k, shape[4]}));
    const Shape flat = {shape[0], shape[1], heads * shape[4]};
    for (int part = 0; part < 3 - k; ++part) {
      parts.push_back({Reshaped(op, Narrowed(op, op.Input(k), 3, part, part + 1), flat), flat});
    }
  }
  if (parts.size() != 3) return Invalid("expected query, key and value, either apart or packed");
  return parts;
}

Status ExpandMultiHeadAttention(Expansion& op) {
  enum { kBias = 3, kMask, kAttentionBias, kPastKey, kPastValue, kPastLength, kIndirection };
  if (op.HasInput(kIndirection)) return Unsupported("cache_indirection is not supported");
  if (op.HasInput(kPastKey) != op.HasInput(kPastValue)) {
    return Invalid("past_key and past_value go together");
  }
  FERRITE_TRY(RequireRank(op, kPastKey, 4));
  FERRITE_ASSIGN(std::vector<Projection> parts, Unpack(op));
  if (op.HasInput(kBias)) {
    Dim begin = 0;
    for (Projection& part : parts) {
      // Keys and values in heads come from an earlier call, which added their bias.
      const bool is_flat = part.shape.size() == 3;
      const Dim end = begin + (is_flat ? part.shape[2] : part.shape[1] * part.shape[3]);
      if (is_flat) {
        part.value = op.Emit("Add", {part.value, Narrowed(op, op.Input(kBias), 0, begin, end)});
      }
      begin = end;
    }
    FERRITE_TRY(RequireShape(op, kBias, "bias", {begin}));
  }
  AttentionInputs in = {.query = parts[0].value,
                        .key = parts[1].value,
                        .value = parts[2].value,
                        .padding_mask = kMask,
                        .bias = op.Input(kAttentionBias),
                        .batch = parts[0].shape[0],
                        .queries = parts[0].shape[1],
                        .new_keys = parts[1].shape[parts[1].shape.size() - 2]};
  const bool shares_buffer = op.HasInput(kPastKey) && op.HasInput(kPastLength);
  if (op.HasInput(kPastKey)) {
    FERRITE_ASSIGN(in.past,
                   UsedRows(op, kPastLength, op.InputType(kPastKey).shape[2], in.new_keys));
    const auto used = [&](int k) {
      return shares_buffer ? Narrowed(op, op.Input(k), 2, 0, in.past) : op.Input(k);
    };
    in.past_key = used(kPastKey);
    in.past_value = used(kPastValue);
  }
  FERRITE_ASSIGN(std::vector<ValueId> results, Attend(op, in, op.HasOutput(3)));
  if (shares_buffer) {
    results[1] = Overwritten(op, op.Input(kPastKey), results[1], in.keys());
    results[2] = Overwritten(op, op.Input(kPastValue), results[2], in.keys());
  }
  for (int k = 0; k < std::ssize(results); ++k) op.SetOutput(k, results[k]);
  return OkStatus();
}

// Here the positions come before the tables, and a single one is that of the first token.
Status ExpandMicrosoftRotary(Expansion& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  FERRITE_TRY(RequireRank(op, 2, 2));
  const Attributes& given = op.attributes();
  const Shape x = op.InputType(0).shape;
  int64_t turned = given.Int("rotary_embedding_dim");
  if (turned == 0) turned = op.shapes().Specialise(2 * op.InputType(2).shape[1]);
  int64_t heads = given.Int("num_heads");
  if (heads == 0 && x.size() == 3 && turned > 0) heads = op.shapes().Specialise(x[2]) / turned;

  ValueId positions = op.Input(1);
  if (op.InputType(1).rank() < 2) {
    FERRITE_TRY(RequireScalar(op, 1));
    positions =
        op.Emit("Add", {Converted(op, positions, DType::kInt64), Counting(op, 0, x[x.size() - 2])});
  }
  const auto table = [&](int k) { return Narrowed(op, op.Input(k), 1, 0, turned / 2); };
  op.SetOutput(0, op.Emit("RotaryEmbedding", {op.Input(0), table(2), table(3), positions},
                          {{"num_heads", heads},
                           {"rotary_embedding_dim", turned},
                           {"interleaved", given.Int("interleaved")}}));
  return OkStatus();
}

constexpr Operator kMicrosoftAttentionOperators[] = {
    {"com.microsoft.Attention", nullptr, ExpandProjectedAttention},
    {"com.microsoft.MultiHeadAttention", nullptr, ExpandMultiHeadAttention},
    {"com.microsoft.RotaryEmbedding", nullptr, ExpandMicrosoftRotary},
};

}  // namespace

std::span<const Operator> MicrosoftAttentionOperators() { return kMicrosoftAttentionOperators; }

}  // namespace ferrite::ops
