// Operators that look elements up in a list of keys. Only finding strings runs on the host.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/kernel/math.h"
#include "core/ops/expansion.h"
#include "core/ops/lowering.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/tensor/strings.h"

namespace ferrite::ops {
namespace {

using kernel::Type;
using Ints = std::vector<int64_t>;

Tensor Int32s(const Ints& values) {
  return Tensor::FromInts(DType::kInt32, {std::ssize(values)}, values);
}

// The first of the attributes `names` that is present, as a list. Undefined if none is.
Tensor ListAttribute(const Attributes& attributes, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto* tensor = attributes.Find<Tensor>(name)) {
      return {tensor->dtype(), {tensor->element_count()}, tensor->storage()};
    }
    if (const auto* ints = attributes.Find<Ints>(name)) {
      return Tensor::FromInts(DType::kInt64, {std::ssize(*ints)}, *ints);
    }
    if (const auto* floats = attributes.Find<std::vector<float>>(name)) {
      return Tensor::FromDoubles(DType::kFloat32, {std::ssize(*floats)},
                                 std::vector<double>(floats->begin(), floats->end()));
    }
    if (const auto* texts = attributes.Find<std::vector<std::string>>(name)) {
      return StringTensor({std::ssize(*texts)}, *texts);
    }
  }
  return {};
}

// The position of the last of the ascending `keys` that is at most `x`, or 0 if none is.
Expr Bisect(const Operand& keys, const Expr& x, const Index& i) {
  Expr low = Dim(0);
  for (int64_t length = keys.size(0).constant(); length > 1; length -= length / 2) {
    const Expr middle = low + (length / 2);
    low = Select(keys[i.At({middle})] <= x, middle, low);
  }
  return low;
}

// (x, ascending keys, their positions) -> the position of each element, or else `missing`.
Status LowerFindNumbers(Lowering& op) {
  const Operand x = op.Input(0);
  const Operand keys = op.Input(1);
  const Operand positions = op.Input(2);
  const int64_t missing = op.attributes().Int("missing");
  const int64_t of_nan = op.attributes().Int("nan", missing);
  const bool required = op.attributes().Int("required") != 0;
  return op.Define(0, DType::kInt32, x.shape(), [=](const Index& i) {
    const Expr value = x[i];
    Expr position = Convert(missing, Type::kI32);
    if (keys.size(0) != 0) {
      const Index at = i.At({Bisect(keys, value, i)});
      position = Select(keys[at] == value, positions[at], position);
    }
    if (IsFloat(x.dtype())) position = Select(IsNan(value), of_nan, position);
    if (required) {
      i.body().If(position == missing, [&] {
        i.body().Fail("{value} is not one of the categories", Convert(value, Type::kI64), 0);
      });
    }
    return position;
  });
}

template <typename Key>
std::pair<std::vector<Key>, Ints> SortKeys(const std::vector<Key>& keys, Attributes& attributes) {
  std::map<Key, int64_t> last_positions;
  for (int64_t k = 0; k < std::ssize(keys); ++k) {
    if (std::isnan(static_cast<double>(keys[k]))) {
      attributes.Set("nan", k);
    } else {
      last_positions[keys[k]] = k;
    }
  }
  std::pair<std::vector<Key>, Ints> sorted;
  for (const auto& [key, position] : last_positions) {
    sorted.first.push_back(key);
    sorted.second.push_back(position);
  }
  return sorted;
}

// The int32 position in `keys` of each element of input 0; of equal keys, the last. For an element
// that is not there it is the number of keys, or an error if `required`.
StatusOr<ValueId> Find(Expansion& op, const Tensor& keys, bool required = false) {
  const DType dtype = op.InputType(0).dtype;
  if (!keys.defined()) return Invalid("it has no list of keys for ", Name(dtype), " elements");
  if ((dtype == DType::kString) != (keys.dtype() == DType::kString)) {
    return Invalid("the input is ", Name(dtype), ", but the keys are ", Name(keys.dtype()));
  }
  Attributes attributes = {{"missing", keys.element_count()}, {"required", int64_t{required}}};
  if (dtype == DType::kString) {
    attributes.Set("keys", keys);
    return op.Emit("ferrite.FindStrings", {op.Input(0)}, std::move(attributes));
  }
  const ValueId x = op.Emit("Cast", {op.Input(0)}, {{"to", static_cast<int64_t>(keys.dtype())}});
  const auto emit = [&](const auto& sorted, const auto& make) {
    const Tensor ascending = make(keys.dtype(), {std::ssize(sorted.first)}, sorted.first);
    return op.Emit("ferrite.FindNumbers",
                   {x, op.Constant(ascending), op.Constant(Int32s(sorted.second))}, attributes);
  };
  return IsFloat(keys.dtype()) ? emit(SortKeys(keys.ToDoubles(), attributes), Tensor::FromDoubles)
                               : emit(SortKeys(keys.ToInts(), attributes), Tensor::FromInts);
}

// `values`, followed by the default for their type.
StatusOr<ValueId> WithDefault(Expansion& op, const Tensor& values) {
  const Attributes& attributes = op.attributes();
  const DType dtype = values.dtype();
  Tensor otherwise = ListAttribute(attributes, {"default_tensor"});
  if (otherwise.defined() && (otherwise.dtype() != dtype || otherwise.element_count() != 1)) {
    return Invalid("default_tensor must be ", Name(dtype), "[1], and is ", Describe(otherwise));
  }
  if (dtype == DType::kString) {
    const std::vector<std::string_view> listed = StringsOf(values);
    std::vector<std::string> texts(listed.begin(), listed.end());
    texts.push_back(otherwise.defined() ? std::string(StringsOf(otherwise).front())
                                        : attributes.String("default_string", "_Unused"));
    return op.Constant(StringTensor({values.element_count() + 1}, std::move(texts)));
  }
  if (!otherwise.defined()) {
    const std::vector<double> real = {attributes.Float("default_float", -0.0F)};
    otherwise = IsFloat(dtype)
                    ? Tensor::FromDoubles(dtype, {1}, real)
                    : Tensor::FromInts(dtype, {1}, Ints{attributes.Int("default_int64", -1)});
  }
  return op.Emit("Concat", {op.Constant(values), op.Constant(otherwise)}, {{"axis", int64_t{0}}});
}

Status Translate(Expansion& op, const Tensor& keys, const Tensor& values) {
  if (!keys.defined() || !values.defined()) return Invalid("it needs both keys and values");
  if (keys.element_count() != values.element_count()) {
    return Invalid("it has ", keys.element_count(), " keys and ", values.element_count(),
                   " values");
  }
  FERRITE_ASSIGN(const ValueId position, Find(op, keys));
  FERRITE_ASSIGN(const ValueId table, WithDefault(op, values));
  op.SetOutput(0, op.Emit("Gather", {table, position}));
  return OkStatus();
}

// From whichever list has the input's type to the other.
Status TranslateEitherWay(Expansion& op, const Tensor& texts, const Tensor& numbers) {
  if (op.InputType(0).dtype == DType::kString) return Translate(op, texts, numbers);
  FERRITE_TRY(RequireInteger(op, 0));
  return Translate(op, numbers, texts);
}

Tensor Iota(DType dtype, int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::FromInts(dtype, {count}, numbers);
}

Status ExpandLabelEncoder(Expansion& op) {
  const Attributes& given = op.attributes();
  // The first version numbers its classes.
  if (const Tensor classes = ListAttribute(given, {"classes_strings"}); classes.defined()) {
    return TranslateEitherWay(op, classes, Iota(DType::kInt64, classes.element_count()));
  }
  const Tensor keys =
      ListAttribute(given, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"});
  if (keys.defined() && keys.dtype() != op.InputType(0).dtype) {
    return Invalid("the input is ", Name(op.InputType(0).dtype), ", but the keys are ",
                   Name(keys.dtype()));
  }
  return Translate(
      op, keys,
      ListAttribute(given, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
}

Status ExpandCategoryMapper(Expansion& op) {
  return TranslateEitherWay(op, ListAttribute(op.attributes(), {"cats_strings"}),
                            ListAttribute(op.attributes(), {"cats_int64s"}));
}

Status ExpandOneHotEncoder(Expansion& op) {
  const Tensor categories = ListAttribute(op.attributes(), {"cats_strings", "cats_int64s"});
  FERRITE_ASSIGN(const ValueId position,
                 Find(op, categories, op.attributes().Int("zeros", 1) == 0));
  const ValueId is_hot =
      op.Emit("Equal", {op.Emit("Unsqueeze", {position, op.Ints({-1})}),
                        op.Constant(Iota(DType::kInt32, categories.element_count()))});
  op.SetOutput(0, op.Emit("Cast", {is_hot}, {{"to", static_cast<int64_t>(DType::kFloat32)}}));
  return OkStatus();
}

// The n-grams of a pool as a tree of their prefixes, whose root is state 0.
struct Trie {
  struct Edge {
    int64_t target;
    int64_t column = -1;  // Of the n-gram that ends here, if one does.
  };

  int64_t radix = 0;
  int64_t depth = 0;
  std::map<int64_t, Edge> edges;  // By state * radix + token.
};

// Each element of the pool as the position that Find gives for it.
template <typename Key>
Ints Tokens(const std::vector<Key>& pool) {
  std::map<Key, int64_t> last_positions;
  for (int64_t k = 0; k < std::ssize(pool); ++k) last_positions[pool[k]] = k;
  Ints tokens;
  for (const Key& key : pool) tokens.push_back(last_positions[key]);
  return tokens;
}

StatusOr<Trie> BuildTrie(const Attributes& attributes, const Ints& pool) {
  Ints starts = attributes.Ints("ngram_counts");
  starts.push_back(std::ssize(pool));
  const Ints columns = attributes.Ints("ngram_indexes");
  const int64_t shortest = attributes.Int("min_gram_length");
  const int64_t longest = attributes.Int("max_gram_length");
  if (shortest < 1 || longest < shortest) {
    return Invalid("the lengths of n-grams cannot be from ", shortest, " to ", longest);
  }
  Trie trie = {std::ssize(pool) + 1};
  size_t number = 0;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const int64_t end = starts[n];
    int64_t at = starts[n - 1];
    if (at < 0 || end < at || end > std::ssize(pool) || (end - at) % n != 0) {
      return Invalid("ngram_counts does not cut the pool into whole ", n, "-grams");
    }
    for (; at < end; at += n, ++number) {
      if (number >= columns.size()) {
        return Invalid("ngram_indexes has no column for n-gram ", number);
      }
      if (n < shortest || n > longest) continue;
      trie.depth = n;
      int64_t state = 0;
      for (int64_t k = 0; k < n; ++k) {
        const Trie::Edge fresh = {std::ssize(trie.edges) + 1};
        Trie::Edge& edge =
            trie.edges.emplace((state * trie.radix) + pool[at + k], fresh).first->second;
        if (k + 1 == n) edge.column = columns[number];
        state = edge.target;
      }
    }
  }
  return trie;
}

// (tokens[rows, length], ascending edges, targets, columns) -> counts[rows, width]
Status LowerCountNgrams(Lowering& op) {
  const Operand tokens = op.Input(0);
  const Operand edges = op.Input(1);
  const Operand targets = op.Input(2);
  const Operand columns = op.Input(3);
  const int64_t radix = op.attributes().Int("radix");
  const int64_t depth = op.attributes().Int("depth");
  const Dim length = tokens.size(1);
  const Dim steps = Min(op.attributes().Int("max_skip"), length) + 1;
  const Operand counts = op.Scratch(DType::kInt32, {tokens.size(0), op.attributes().Int("width")});
  op.Fill(counts, [](const Index&) { return Expr(0); });

  const auto follow = [=](const Index& row, const Expr& start, const Expr& skip) {
    Body& body = row.body();
    const auto next = [&](const Expr& k, const Body::Values& state) -> Body::Values {
      const Expr position = start + (k * (skip + 1));
      body.BreakIf(position >= length);
      const Expr token = Convert(tokens[row.At({row[0], position})], Type::kI64);
      const Expr key = (Convert(state[0], Type::kI64) * radix) + token;
      const Index edge = row.At({Bisect(edges, key, row)});
      body.BreakIf(edges[edge] != key);
      // A single token is the same whatever is skipped after it.
      body.If(columns[edge] >= 0 && (k > 0 || skip == 0), [&] {
        const Index at = row.At({row[0], Convert(columns[edge], Type::kIndex)});
        counts.Store(at, counts[at] + 1);
      });
      return {targets[edge]};
    };
    body.Fold(depth, {Convert(0, Type::kI32)}, next);
  };
  if (depth > 0) {
    op.Launch({tokens.size(0)}, [=](const Index& row) {
      row.body().For(length, [&](const Expr& start) {
        row.body().For(steps, [&](const Expr& skip) { follow(row, start, skip); });
      });
    });
  }
  return op.SetOutput(0, counts);
}

ValueId CountNgrams(Expansion& op, ValueId tokens, const Trie& trie, int64_t width) {
  Ints edges;
  Ints targets;
  Ints columns;
  for (const auto& [key, edge] : trie.edges) {
    edges.push_back(key);
    targets.push_back(edge.target);
    columns.push_back(edge.column);
  }
  const int64_t max_skip = std::min<int64_t>(op.attributes().Int("max_skip_count"), INT32_MAX - 1);
  return op.Emit(
      "ferrite.CountNgrams",
      {tokens, op.Ints(edges), op.Constant(Int32s(targets)), op.Constant(Int32s(columns))},
      {{"radix", trie.radix},
       {"depth", trie.depth},
       {"max_skip", trie.depth > 1 ? max_skip : 0},
       {"width", width}});
}

Status ExpandTfIdfVectorizer(Expansion& op) {
  const Attributes& attributes = op.attributes();
  const int rank = op.InputType(0).rank();
  if (rank != 1 && rank != 2) return Invalid("the input must have rank 1 or 2, and has ", rank);
  const std::string mode = attributes.String("mode");
  if (mode != "TF" && mode != "IDF" && mode != "TFIDF") {
    return Invalid("mode is '", mode, "'; expected TF, IDF or TFIDF");
  }
  if (attributes.Int("max_skip_count") < 0) return Invalid("max_skip_count is negative");
  const Ints columns = attributes.Ints("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) >= INT32_MAX) {
    return Invalid("ngram_indexes must list columns from 0 and below ", INT32_MAX);
  }
  const int64_t width = std::ranges::max(columns) + 1;

  const bool is_text = op.InputType(0).dtype == DType::kString;
  const Tensor pool = ListAttribute(attributes, {is_text ? "pool_strings" : "pool_int64s"});
  FERRITE_ASSIGN(ValueId tokens, Find(op, pool));
  FERRITE_ASSIGN(const Trie trie,
                 BuildTrie(attributes, is_text ? Tokens(StringsOf(pool)) : Tokens(pool.ToInts())));
  if (rank == 1) tokens = op.Emit("Unsqueeze", {tokens, op.Ints({0})});
  ValueId y = op.Emit("Cast", {CountNgrams(op, tokens, trie, width)},
                      {{"to", static_cast<int64_t>(DType::kFloat32)}});
  if (mode == "IDF") y = op.Emit("Min", {y, op.Scalar(DType::kFloat32, 1)});
  if (mode != "TF" && !attributes.Floats("weights").empty()) {
    // They are listed in the order of the pool.
    const std::vector<float> weights = attributes.Floats("weights");
    if (std::ssize(weights) < std::max(width, std::ssize(columns))) {
      return Invalid("there are ", weights.size(), " weights for ", columns.size(), " n-grams in ",
                     width, " columns");
    }
    std::vector<double> scales(width);
    for (size_t k = 0; k < columns.size(); ++k) scales[columns[k]] = weights[k];
    y = op.Emit("Mul", {y, op.Constant(Tensor::FromDoubles(DType::kFloat32, {width}, scales))});
  }
  op.SetOutput(0, rank == 1 ? op.Emit("Squeeze", {y, op.Ints({0})}) : y);
  return OkStatus();
}

constexpr Operator kEncoderOperators[] = {
    {"TfIdfVectorizer", nullptr, ExpandTfIdfVectorizer},
    {"ai.onnx.ml.CategoryMapper", nullptr, ExpandCategoryMapper},
    {"ai.onnx.ml.LabelEncoder", nullptr, ExpandLabelEncoder},
    {"ai.onnx.ml.OneHotEncoder", nullptr, ExpandOneHotEncoder},
    {"ferrite.CountNgrams", LowerCountNgrams},
    {"ferrite.FindNumbers", LowerFindNumbers},
};

}  // namespace

std::span<const Operator> EncoderOperators() { return kEncoderOperators; }

}  // namespace ferrite::ops
