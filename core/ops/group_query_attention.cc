// com.microsoft.GroupQueryAttention: one layer of a decoder, from its projections to its new cache.
//
// Each batch entry has its own length, which stays on the device. Only the longest, which decides
// the cache's size, is a Dim. A past that is already that long is a shared buffer with spare rows.

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

enum GroupQueryInput {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryCounts,
};

// ferrite.CachedTokens(last keys[B], sizes, query counts[B]?) -> [B], the checked number of tokens
// that each entry had before this call. `sizes` holds the numbers of queries, keys and past rows.
Status LowerCachedTokens(Lowering& op) {
  FERRITE_ASSIGN(const std::vector<Dim> sizes, op.InputDims(1));
  const Operand last_keys = op.Input(0), counts = op.Input(2);
  const auto cached = [=](const Index& i) {
    Body& body = i.body();
    const Expr total = CheckedCount(body, last_keys[i], sizes[1] - 1,
                                    "seqlens_k holds {value}, which is not 0 to {limit}") +
                       1;
    const Expr fresh = counts.defined()
                           ? CheckedCount(body, counts[i], sizes[0],
                                          "query_seqlens holds {value}, which is not 0 to {limit}")
                           : Min(total, Convert(sizes[0], Type::kI32));
    return CheckedCount(body, total - fresh, sizes[2],
                        "seqlens_k implies {value} past tokens, but the cache holds 0 to {limit}");
  };
  return op.SetOutput(0, Stored(op, DType::kInt32, last_keys.shape(), cached));
}

struct Layer {
  DType dtype = DType::kUndefined;
  Shape queries;  // [batch, heads, length, size]
  Shape keys;     // The new ones.
  Dim past;       // The rows of the past cache, used or not.
  Dim total;      // The most tokens that any entry has after this call.
  ValueId query, key, value;
  ValueId cached;  // [batch]

  const Dim& batch() const { return queries[0]; }
  const Dim& length() const { return queries[2]; }
};

Status CheckLayer(const OpContext& op) {
  const Attributes& attributes = op.attributes();
  if (attributes.String("k_quant_type", "NONE") != "NONE" ||
      attributes.String("v_quant_type", "NONE") != "NONE") {
    return Unsupported("a quantised cache is not supported");
  }
  if (attributes.Int("sliding_window_cache") != 0) {
    return Unsupported("sliding_window_cache is not supported");
  }
  if (op.HasInput(kKey) != op.HasInput(kValue)) return Invalid("key and value go together");
  if (op.HasInput(kPastKey) != op.HasInput(kPastValue)) {
    return Invalid("past_key and past_value go together");
  }
  if (attributes.Int("do_rotary") != 0 && !(op.HasInput(kCosines) && op.HasInput(kSines))) {
    return Invalid("do_rotary needs cos_cache and sin_cache");
  }
  for (const int k : {kLastKeys, kQueryCounts}) {
    if (op.HasInput(k) && op.InputType(k).dtype != DType::kInt32) {
      return Invalid("input ", k, " must be int32");
    }
  }
  FERRITE_TRY(RequireSameType(op, {kQuery, kKey, kValue, kPastKey, kPastValue, kBias, kSinks}));
  FERRITE_TRY(RequireRank(op, kQuery, 3));
  FERRITE_TRY(RequireRank(op, kCosines, 2));
  FERRITE_TRY(RequireRank(op, kPastKey, 4));
  return RequireScalar(op, kTotalLength);
}

StatusOr<Layer> ReadLayer(Expansion& op) {
  FERRITE_TRY(CheckLayer(op));
  FERRITE_ASSIGN(const std::vector<Dim> total, op.InputDims(kTotalLength));
  ShapeContext& shapes = op.shapes();
  const TensorType query = op.InputType(kQuery);
  const int64_t heads = op.attributes().Int("num_heads");
  const int64_t key_heads = op.attributes().Int("kv_num_heads");
  if (key_heads < 1 || heads < 1 || heads > ShapeContext::kMaxSymbol || heads % key_heads != 0) {
    return Invalid("num_heads=", heads, " is not a multiple of kv_num_heads=", key_heads);
  }
  const int64_t packed_heads = op.HasInput(kKey) ? heads : heads + 2 * key_heads;
  const Dim batch = query.shape[0], length = query.shape[1], size = query.shape[2] / packed_heads;
  Layer layer = {.dtype = query.dtype,
                 .queries = {batch, heads, length, size},
                 .keys = {batch, key_heads, length, size},
                 .past = op.HasInput(kPastKey) ? op.InputType(kPastKey).shape[2] : 0,
                 .total = total[0]};
  if (shapes.Less(layer.total, length)) {
    return Invalid("total_sequence_length is ", shapes.Sample(layer.total), ", but there are ",
                   shapes.Sample(length), " queries");
  }
  FERRITE_TRY(RequireShape(op, kQuery, "query", {batch, length, size * packed_heads}));
  for (const int k : {0, 1}) {
    FERRITE_TRY(
        RequireShape(op, kKey + k, k == 0 ? "key" : "value", {batch, length, size * key_heads}));
    FERRITE_TRY(RequireShape(op, kPastKey + k, k == 0 ? "past_key" : "past_value",
                             {batch, key_heads, layer.past, size}));
  }
  FERRITE_TRY(RequireShape(op, kQueryCounts, "query_seqlens", {batch}));
  return layer;
}

void ReadGroupedHeads(Expansion& op, Layer& layer) {
  std::vector<ValueId> parts = {op.Input(kQuery), op.Input(kKey), op.Input(kValue)};
  if (!op.HasInput(kKey)) {
    const Dim width = layer.keys[1] * layer.keys[3];
    const ValueId widths = op.Sizes({layer.queries[1] * layer.queries[3], width, width});
    parts = op.EmitMany("Split", {op.Input(kQuery), widths}, 3, {{"axis", int64_t{2}}});
  }
  const auto normalised = [&](ValueId heads, int weight, const char* own_epsilon) {
    if (!op.HasInput(weight)) return heads;
    const float shared = op.attributes().Float("qk_norm_epsilon", 1e-6f);
    return op.Emit("RMSNormalization", {heads, op.Input(weight)},
                   {{"epsilon", op.attributes().Float(own_epsilon, shared)}});
  };
  layer.query = normalised(SplitHeads(op, parts[0], layer.queries), kQueryNorm, "q_norm_epsilon");
  layer.key = normalised(SplitHeads(op, parts[1], layer.keys), kKeyNorm, "k_norm_epsilon");
  layer.value = SplitHeads(op, parts[2], layer.keys);
}

ValueId QueryPositions(Expansion& op, const Layer& layer) {
  const ValueId steps = Counting(op, 0, layer.length());
  if (op.HasInput(kPositions)) {
    // A first prompt counts up from the first position that is given.
    if (op.HasInput(kQueryCounts) || !op.shapes().Equal(layer.length(), layer.total)) {
      return op.Input(kPositions);
    }
    const ValueId all = op.Emit("Reshape", {op.Input(kPositions), op.Ints({-1})});
    return op.Emit("Add", {Narrowed(op, all, 0, 0, 1), steps});
  }
  const ValueId positions = op.Emit(
      "Add", {Reshaped(op, layer.cached, {layer.batch(), 1}), Converted(op, steps, DType::kInt32)});
  if (!op.HasInput(kQueryCounts)) return positions;
  // Padding may reach beyond the tables.
  return op.Emit("Min", {positions, Converted(op, op.Sizes({layer.total - 1}), DType::kInt32)});
}

void Rotate(Expansion& op, Layer& layer) {
  const int64_t turned = op.shapes().Specialise(2 * op.InputType(kCosines).shape[1]);
  const ValueId positions = QueryPositions(op, layer);
  for (ValueId* heads : {&layer.query, &layer.key}) {
    *heads = op.Emit("RotaryEmbedding", {*heads, op.Input(kCosines), op.Input(kSines), positions},
                     {{"rotary_embedding_dim", turned},
                      {"interleaved", op.attributes().Int("rotary_interleaved")}});
  }
}

ValueId Mask(Expansion& op, const Layer& layer) {
  const bool causal = op.attributes().Int("causal", 1) != 0;
  const int64_t window = op.attributes().Int("local_window_size", -1);
  // Under a causal mask no real query sees the padding, so it may count as keys.
  const ValueId lengths =
      causal
          ? op.Emit("Add", {layer.cached, Converted(op, op.Sizes({layer.length()}), DType::kInt32)})
          : op.Emit("Add", {Reshaped(op, op.Input(kLastKeys), {layer.batch()}),
                            op.Scalar(DType::kInt32, 1)});
  const ValueId bias =
      op.HasInput(kBias) ? Narrowed(op, op.Input(kBias), -1, 0, layer.total) : ValueId();
  return op.Emit("ferrite.AttentionMask",
                 {op.Sizes({layer.batch(), layer.length(), layer.total, 0}), bias, lengths},
                 {{"left", window > 0 ? window - 1 : -1},
                  {"right", int64_t{causal ? 0 : -1}},
                  {"dtype", static_cast<int64_t>(layer.dtype)}});
}

// A sink takes a share of each softmax. It is one more key and value of zeros, with the sink's
// score in the mask.
void AddSinks(Expansion& op, const Layer& layer, ValueId& keys, ValueId& values, ValueId& mask) {
  const auto spread = [&](ValueId value, Shape shape, int axis, const Dim& size) {
    shape[axis] = size;
    return op.Emit("Expand", {value, op.Sizes(shape)});
  };
  const ValueId zero = op.Scalar(layer.dtype, 0);
  keys = Joined(op, {keys, spread(zero, layer.keys, 2, 1)}, 2);
  values = Joined(op, {values, spread(zero, layer.keys, 2, 1)}, 2);
  const ValueId sinks =
      op.HasInput(kSinks) ? Reshaped(op, op.Input(kSinks), {layer.queries[1], 1, 1}) : zero;
  mask = Joined(
      op, {spread(mask, layer.queries, 3, layer.total), spread(sinks, layer.queries, 3, 1)}, 3);
}

Status ExpandGroupQueryAttention(Expansion& op) {
  FERRITE_ASSIGN(Layer layer, ReadLayer(op));
  const Attributes& given = op.attributes();
  layer.cached =
      op.Emit("ferrite.CachedTokens",
              {Reshaped(op, op.Input(kLastKeys), {layer.batch()}),
               op.Sizes({layer.length(), layer.total, layer.past}), op.Input(kQueryCounts)});
  ReadGroupedHeads(op, layer);
  if (given.Int("do_rotary") != 0) Rotate(op, layer);

  const Dim capacity = op.shapes().Less(layer.past, layer.total) ? layer.total : layer.past;
  const auto append = [&](int output, ValueId rows, int past) {
    const ValueId cache =
        op.Emit("ferrite.AppendToCache",
                {rows, layer.cached, op.Sizes({capacity, layer.total}), op.Input(past)});
    op.SetOutput(output, cache);
    return capacity == layer.total ? cache : Narrowed(op, cache, 2, 0, layer.total);
  };
  ValueId keys = append(1, layer.key, kPastKey);
  ValueId values = append(2, layer.value, kPastValue);
  ValueId mask = Mask(op, layer);
  if (op.HasInput(kSinks) || given.Int("smooth_softmax") == 1) {
    AddSinks(op, layer, keys, values, mask);
  }

  Attributes attributes = {{"softcap", given.Float("softcap")},
                           {"qk_matmul_output_mode", int64_t{given.Int("qk_output") == 2 ? 3 : 2}}};
  if (given.Float("scale") != 0) attributes.Set("scale", given.Float("scale"));
  const std::vector<ValueId> results = op.EmitMany("Attention", {layer.query, keys, values, mask},
                                                   op.HasOutput(3) ? 4 : 1, std::move(attributes));
  op.SetOutput(0, MergeHeads(op, results[0], layer.queries));
  if (op.HasOutput(3)) op.SetOutput(3, Narrowed(op, results[3], 3, 0, layer.total));
  return OkStatus();
}

constexpr Operator kGroupQueryAttentionOperators[] = {
    {"com.microsoft.GroupQueryAttention", nullptr, ExpandGroupQueryAttention},
    {"ferrite.CachedTokens", LowerCachedTokens},
};

}  // namespace

std::span<const Operator> GroupQueryAttentionOperators() { return kGroupQueryAttentionOperators; }

}  // namespace ferrite::ops
