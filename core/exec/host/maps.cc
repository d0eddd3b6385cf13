// The operators of ai.onnx.ml that take or give maps.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/base/hash.h"
#include "core/exec/host/host_node.h"
#include "core/tensor/strings.h"

namespace ferrite::exec {
namespace {

using Ints = std::vector<int64_t>;

constexpr int64_t kNowhere = -1;

StatusOr<Tensor> KeyList(const Attributes& attributes, const char* texts, const char* numbers) {
  if (std::vector<std::string> keys = attributes.Strings(texts); !keys.empty()) {
    const int64_t count = std::ssize(keys);
    return StringTensor({count}, std::move(keys));
  }
  const Ints keys = attributes.Ints(numbers);
  if (keys.empty()) return Invalid("it needs either ", texts, " or ", numbers);
  return Tensor::FromInts(DType::kInt64, {std::ssize(keys)}, keys);
}

StatusOr<Map> MapInput(const Values& inputs, DType key_dtype) {
  const Map* map = inputs[0].map();
  if (map != nullptr && map->keys.dtype() == key_dtype) return *map;
  return Invalid("the input must be a map with ", Name(key_dtype), " keys, and is ",
                 Describe(inputs[0]));
}

// One row of the `values` at `positions`, with a zero or an empty string for kNowhere.
StatusOr<Values> Row(const Tensor& values, const Ints& positions) {
  FERRITE_ASSIGN(const Tensor row, Tensor::Allocate(values.dtype(), {1, std::ssize(positions)}));
  row.storage()->strings = values.storage()->strings;
  if (values.dtype() == DType::kString && values.element_count() == 0) {
    return Values{StringTensor(row.shape(), std::vector<std::string>(positions.size()))};
  }
  std::memset(row.data(), 0, row.byte_size());
  const size_t width = ByteSize(values.dtype());
  for (size_t k = 0; k < positions.size(); ++k) {
    if (positions[k] == kNowhere) continue;
    std::memcpy(static_cast<std::byte*>(row.data()) + (k * width),
                static_cast<const std::byte*>(values.data()) + (positions[k] * width), width);
  }
  return Values{row};
}

template <typename Key>
Ints Locate(const std::vector<Key>& wanted, const std::vector<Key>& keys) {
  HashMap<Key, int64_t> numbers;
  for (int64_t k = 0; k < std::ssize(keys); ++k) numbers[keys[k]] = k;
  Ints positions;
  for (const Key& key : wanted) {
    const auto found = numbers.find(key);
    positions.push_back(found == numbers.end() ? kNowhere : found->second);
  }
  return positions;
}

StatusOr<HostFunction> PrepareDictVectorizer(const HostSite& site) {
  FERRITE_ASSIGN(const Tensor words,
                 KeyList(site.node.attributes, "string_vocabulary", "int64_vocabulary"));
  return [words](const Values& inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Map map, MapInput(inputs, words.dtype()));
    return Row(map.values, words.dtype() == DType::kString
                               ? Locate(StringsOf(words), StringsOf(map.keys))
                               : Locate(words.ToInts(), map.keys.ToInts()));
  };
}

StatusOr<Ints> AtTheirKeys(const Ints& keys, int64_t length) {
  Ints positions(length, kNowhere);
  for (int64_t k = 0; k < std::ssize(keys); ++k) {
    if (keys[k] < 0 || keys[k] >= length) {
      return Invalid("the key ", keys[k], " is outside max_map, which is ", length);
    }
    positions[keys[k]] = k;
  }
  return positions;
}

Ints InKeyOrder(const Ints& keys) {
  Ints positions(keys.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::sort(positions, {}, [&](int64_t k) { return keys[k]; });
  return positions;
}

StatusOr<HostFunction> PrepareCastMap(const HostSite& site) {
  const Attributes& attributes = site.node.attributes;
  const std::string target = attributes.String("cast_to", "TO_FLOAT");
  const DType to = target == "TO_FLOAT"    ? DType::kFloat32
                   : target == "TO_INT64"  ? DType::kInt64
                   : target == "TO_STRING" ? DType::kString
                                           : DType::kUndefined;
  if (to == DType::kUndefined) {
    return Invalid("cast_to is '", target, "'; expected TO_FLOAT, TO_INT64 or TO_STRING");
  }
  const std::string form = attributes.String("map_form", "DENSE");
  if (form != "DENSE" && form != "SPARSE") {
    return Invalid("map_form is '", form, "'; expected DENSE or SPARSE");
  }
  const bool is_sparse = form == "SPARSE";
  const int64_t length = is_sparse ? attributes.Int("max_map", 1) : 0;
  if (length < 0) return Invalid("max_map is negative");
  FERRITE_TRY(CheckBudget(static_cast<double>(length) * sizeof(int64_t), site.resources));
  return [=](const Values& inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Map map, MapInput(inputs, DType::kInt64));
    const Ints keys = map.keys.ToInts();
    FERRITE_ASSIGN(const Ints positions, is_sparse ? AtTheirKeys(keys, length) : InKeyOrder(keys));
    const bool has_text = to == DType::kString || map.values.dtype() == DType::kString;
    FERRITE_ASSIGN(const Tensor values,
                   has_text ? CastText(map.values, to)
                            : Tensor::FromDoubles(to, map.values.shape(), map.values.ToDoubles()));
    return Row(values, positions);
  };
}

StatusOr<HostFunction> PrepareZipMap(const HostSite& site) {
  FERRITE_ASSIGN(const Tensor labels,
                 KeyList(site.node.attributes, "classlabels_strings", "classlabels_int64s"));
  FERRITE_TRY(Map::Of(labels, labels).status());
  return [labels](const Values& inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor scores, HostInput(inputs, 0, DType::kFloat32));
    const int64_t width = labels.element_count();
    if (scores.rank() < 1 || scores.rank() > 2 || scores.shape().back() != width) {
      return Invalid("there are ", width, " labels, and the input is ", Describe(scores));
    }
    Values maps;
    for (int64_t start = 0; start < scores.element_count(); start += width) {
      const Tensor row(DType::kFloat32, {width}, {1}, scores.offset() + start, scores.storage());
      maps.emplace_back(Map{labels, row});
    }
    return Values{Sequence(DType::kUndefined, std::move(maps))};
  };
}

constexpr HostOperator kMapOperators[] = {
    {"ai.onnx.ml.CastMap", PrepareCastMap},
    {"ai.onnx.ml.DictVectorizer", PrepareDictVectorizer},
    {"ai.onnx.ml.ZipMap", PrepareZipMap},
};

}  // namespace

std::span<const HostOperator> MapOperators() { return kMapOperators; }

}  // namespace ferrite::exec
