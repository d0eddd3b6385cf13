// The operators that read the text of strings.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/hash.h"
#include "core/exec/host/host_node.h"
#include "core/exec/host/letter_case.h"
#include "core/tensor/strings.h"
#include "re2/re2.h"

namespace ferrite::exec {
namespace {

using Ints = std::vector<int64_t>;
using Texts = std::vector<std::string>;

// The fewest digits that read back as `value`.
template <typename Float>
std::string FloatText(Float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

Texts Print(const Tensor& numbers) {
  const DType dtype = numbers.dtype();
  Texts texts;
  if (IsFloat(dtype)) {
    for (const double value : numbers.ToDoubles()) {
      texts.push_back(dtype == DType::kFloat64 ? FloatText(value)
                                               : FloatText(static_cast<float>(value)));
    }
    return texts;
  }
  for (const int64_t value : numbers.ToInts()) {
    texts.push_back(dtype == DType::kUint64 ? absl::StrCat(static_cast<uint64_t>(value))
                                            : absl::StrCat(value));
  }
  return texts;
}

StatusOr<double> ParseFloat(std::string_view text, DType to) {
  // Rounding to float64 first could end on another float32.
  if (float narrow = 0; to == DType::kFloat32 && absl::SimpleAtof(text, &narrow)) return narrow;
  if (double wide = 0; absl::SimpleAtod(text, &wide)) return wide;
  return Invalid("'", text, "' is not a number");
}

StatusOr<int64_t> ParseInteger(std::string_view text) {
  if (int64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
  if (uint64_t large = 0; absl::SimpleAtoi(text, &large)) return static_cast<int64_t>(large);
  FERRITE_ASSIGN(const double real, ParseFloat(text, DType::kFloat64));
  return Tensor::FromDoubles(DType::kInt64, {}, {&real, 1}).ToInts().front();
}

StatusOr<Tensor> Parse(const Tensor& strings, DType to) {
  Ints integers;
  std::vector<double> reals;
  for (const std::string_view text : StringsOf(strings)) {
    if (IsInteger(to)) {
      FERRITE_ASSIGN(integers.emplace_back(), ParseInteger(text));
    } else {
      FERRITE_ASSIGN(reals.emplace_back(), ParseFloat(text, to));
    }
  }
  return IsInteger(to) ? Tensor::FromInts(to, strings.shape(), integers)
                       : Tensor::FromDoubles(to, strings.shape(), reals);
}

StatusOr<HostFunction> PrepareCast(const HostSite& site) {
  const int64_t number = site.node.attributes.Int("to");
  if (number != static_cast<int64_t>(DType::kString) && !DTypeFromOnnx(number)) {
    return Unsupported("unsupported type ", OnnxTypeName(number));
  }
  return [number](const Values& inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(Tensor tensor, OnHost(*inputs[0].tensor()));
    FERRITE_ASSIGN(tensor, CastText(tensor, static_cast<DType>(number)));
    return Values{std::move(tensor)};
  };
}

// The string form of ferrite.FindNumbers.
StatusOr<HostFunction> PrepareFind(const HostSite& site) {
  const Tensor keys = *site.node.attributes.Find<Tensor>("keys");
  const bool required = site.node.attributes.Int("required") != 0;
  HashMap<std::string_view, int64_t> numbers;
  int64_t next = 0;
  for (const std::string_view key : StringsOf(keys)) numbers[key] = next++;
  return [keys, required, numbers = std::move(numbers)](const Values& inputs,
                                                        const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor x, HostInput(inputs, 0, DType::kString));
    Ints positions;
    for (const std::string_view text : StringsOf(x)) {
      const auto found = numbers.find(text);
      if (required && found == numbers.end()) {
        return Invalid("'", text, "' is not one of the categories");
      }
      positions.push_back(found == numbers.end() ? keys.element_count() : found->second);
    }
    return Values{Tensor::FromInts(DType::kInt32, x.shape(), positions)};
  };
}

// The strides of `tensor` when it is broadcast to `shape`, which this widens to hold it.
std::optional<Ints> Broadcast(const Tensor& tensor, Ints& shape) {
  Ints strides(shape.size());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const size_t wide = shape.size() - tensor.rank() + axis;
    const int64_t size = tensor.shape()[axis];
    if (size == 1) continue;
    if (shape[wide] != 1 && shape[wide] != size) return std::nullopt;
    shape[wide] = size;
    strides[wide] = tensor.strides()[axis];
  }
  return strides;
}

StatusOr<HostFunction> PrepareStringConcat(const HostSite& site) {
  return
      [&resources = site.resources](const Values& inputs, const RunControl&) -> StatusOr<Values> {
        FERRITE_ASSIGN(const Tensor a, HostInput(inputs, 0, DType::kString));
        FERRITE_ASSIGN(const Tensor b, HostInput(inputs, 1, DType::kString));
        Ints shape(std::max(a.rank(), b.rank()), 1);
        const std::optional<Ints> a_strides = Broadcast(a, shape);
        const std::optional<Ints> b_strides = Broadcast(b, shape);
        if (!a_strides || !b_strides)
          return Invalid(Describe(a), " and ", Describe(b), " do not broadcast");
        FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(DType::kString, shape));
        double needed = static_cast<double>(bytes) / sizeof(int32_t) * sizeof(std::string);
        FERRITE_TRY(CheckBudget(needed, resources));
        const auto left = StringsOf({DType::kString, shape, *a_strides, a.offset(), a.storage()});
        const auto right = StringsOf({DType::kString, shape, *b_strides, b.offset(), b.storage()});
        Texts joined;
        for (size_t k = 0; k < left.size(); ++k) {
          needed += static_cast<double>(left[k].size() + right[k].size());
          FERRITE_TRY(CheckBudget(needed, resources));
          joined.push_back(absl::StrCat(left[k], right[k]));
        }
        return Values{StringTensor(std::move(shape), std::move(joined))};
      };
}

std::vector<std::string_view> SplitAtSpaces(std::string_view text, int most_cuts) {
  std::vector<std::string_view> words;
  for (text = absl::StripAsciiWhitespace(text); !text.empty();) {
    const size_t length = std::ssize(words) == most_cuts
                              ? text.size()
                              : std::ranges::find_if(text, absl::ascii_isspace) - text.begin();
    words.push_back(text.substr(0, length));
    text = absl::StripLeadingAsciiWhitespace(text.substr(length));
  }
  return words;
}

StatusOr<HostFunction> PrepareStringSplit(const HostSite& site) {
  const std::string delimiter = site.node.attributes.String("delimiter");
  const int64_t limit = site.node.attributes.Int("maxsplit", -1);
  const int most_cuts = limit < 0 || limit > INT32_MAX ? INT32_MAX : static_cast<int>(limit);
  return [=, &resources = site.resources](const Values& inputs,
                                          const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor x, HostInput(inputs, 0, DType::kString));
    std::vector<std::vector<std::string_view>> rows;
    Ints counts;
    for (const std::string_view text : StringsOf(x)) {
      rows.push_back(delimiter.empty() ? SplitAtSpaces(text, most_cuts)
                                       : std::vector<std::string_view>(absl::StrSplit(
                                             text, absl::MaxSplits(delimiter, most_cuts))));
      counts.push_back(std::ssize(rows.back()));
    }
    Ints shape = x.shape();
    const int64_t width = shape.emplace_back(counts.empty() ? 0 : std::ranges::max(counts));
    FERRITE_TRY(CheckedByteSize(DType::kString, shape).status());
    FERRITE_TRY(
        CheckBudget(static_cast<double>(rows.size() * width) * sizeof(std::string), resources));
    Texts padded(rows.size() * width);
    for (int64_t k = 0; k < std::ssize(rows); ++k) {
      std::ranges::copy(rows[k], padded.begin() + (k * width));
    }
    return Values{StringTensor(std::move(shape), std::move(padded)),
                  Tensor::FromInts(DType::kInt64, x.shape(), counts)};
  };
}

StatusOr<HostFunction> PrepareNormalizer(const HostSite& site) {
  const Attributes& attributes = site.node.attributes;
  const std::string action = attributes.String("case_change_action", "NONE");
  if (action != "NONE" && action != "LOWER" && action != "UPPER") {
    return Invalid("case_change_action is '", action, "'; expected NONE, LOWER or UPPER");
  }
  const auto unchanged = +[](std::string_view text) { return std::string(text); };
  const auto change = action == "LOWER" ? ToLower : (action == "UPPER" ? ToUpper : unchanged);
  const auto comparable = attributes.Int("is_case_sensitive") != 0 ? unchanged : ToLower;
  HashSet<std::string> stop_words;
  for (const std::string& word : attributes.Strings("stopwords")) {
    stop_words.insert(comparable(word));
  }
  return [=](const Values& inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor x, HostInput(inputs, 0, DType::kString));
    if (x.rank() != 1 && (x.rank() != 2 || x.shape()[0] != 1)) {
      return Invalid("the input must have the shape [C] or [1,C], and is ", Describe(x));
    }
    Texts kept;
    for (const std::string_view text : StringsOf(x)) {
      if (!stop_words.contains(comparable(text))) kept.push_back(change(text));
    }
    if (kept.empty()) kept.emplace_back();
    Ints shape = x.shape();
    shape.back() = std::ssize(kept);
    return Values{StringTensor(std::move(shape), std::move(kept))};
  };
}

StatusOr<HostFunction> PrepareRegex(const HostSite& site) {
  const std::string text = site.node.attributes.String("pattern");
  const auto pattern = std::make_shared<const RE2>(text, RE2::Quiet);
  if (!pattern->ok()) return Invalid("'", text, "' is not an RE2 pattern: ", pattern->error());
  return [pattern](const Values& inputs, const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor x, HostInput(inputs, 0, DType::kString));
    Ints matches;
    for (const std::string_view each : StringsOf(x)) {
      matches.push_back(RE2::FullMatch({each.data(), each.size()}, *pattern) ? 1 : 0);
    }
    return Values{Tensor::FromInts(DType::kBool, x.shape(), matches)};
  };
}

constexpr HostOperator kTextOperators[] = {
    {"Cast", PrepareCast},
    {"RegexFullMatch", PrepareRegex},
    {"StringConcat", PrepareStringConcat},
    {"StringNormalizer", PrepareNormalizer},
    {"StringSplit", PrepareStringSplit},
    {"ferrite.FindStrings", PrepareFind},
};

}  // namespace

StatusOr<Tensor> CastText(const Tensor& tensor, DType to) {
  if (tensor.dtype() == to) return tensor;
  return to == DType::kString ? StringTensor(tensor.shape(), Print(tensor)) : Parse(tensor, to);
}

std::span<const HostOperator> TextOperators() { return kTextOperators; }

}  // namespace ferrite::exec
