#include "apps/onnx-run/formats/json.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "apps/onnx-run/formats/convert.h"
#include "apps/onnx-run/formats/text.h"
#include "nlohmann/json.hpp"

namespace onnx_run {
namespace {

using Json = nlohmann::json;
using Leaves = std::vector<const Json*>;

constexpr int kDeepestNesting = 64;
constexpr size_t kLongestQuoted = 40;
constexpr std::pair<std::string_view, double> kNonFinite[] = {
    {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};

// Puts quotes around the words of kNonFinite, and refuses nesting that would exhaust the stack.
StatusOr<std::string> StrictJson(std::string_view text) {
  std::string strict;
  bool in_string = false;
  int depth = 0;
  while (!text.empty()) {
    const char next = text.front();
    const auto* word = std::ranges::find_if(
        kNonFinite, [&](const auto& entry) { return !in_string && text.starts_with(entry.first); });
    if (word != std::end(kNonFinite)) {
      absl::StrAppend(&strict, "\"", word->first, "\"");
      text.remove_prefix(word->first.size());
      continue;
    }
    if (!in_string) depth += (next == '[' || next == '{') - (next == ']' || next == '}');
    if (depth > kDeepestNesting) return Failure("the JSON is nested too deeply");
    const std::string_view piece = text.substr(0, in_string && next == '\\' ? 2 : 1);
    in_string ^= next == '"';
    strict += piece;
    text.remove_prefix(piece.size());
  }
  return strict;
}

StatusOr<Json> Parse(std::string_view bytes) try {
  LET(text, TextOf(bytes));
  LET(strict, StrictJson(text));
  return Json::parse(strict);
} catch (const Json::exception& mistake) {
  const std::string_view what = mistake.what();  // It starts with a code in brackets.
  return Failure("this is not JSON: ", what.substr(what.find(' ') + 1));
}

std::string Quoted(const Json& json) {
  const std::string text = json.dump(-1, ' ', true);
  return text.size() <= kLongestQuoted ? text : text.substr(0, kLongestQuoted) + "...";
}

Status Flatten(const Json& json, const Shape& shape, Shape& index, Leaves& leaves) {
  const size_t axis = index.size();
  const bool wants_array = axis < shape.size();
  if (json.is_array() != wants_array || (wants_array && std::ssize(json) != shape[axis])) {
    std::string where;
    for (const int64_t position : index) absl::StrAppend(&where, "[", position, "]");
    return Failure("the rows differ in length: ", where, " has ",
                   json.is_array() ? absl::StrCat(json.size(), " items") : "one value",
                   ", and the first has ", wants_array ? absl::StrCat(shape[axis]) : "one value");
  }
  if (!wants_array) {
    leaves.push_back(&json);
    return OkStatus();
  }
  index.push_back(0);
  for (const Json& item : json) {
    RETURN_IF_FAILED(Flatten(item, shape, index, leaves));
    ++index.back();
  }
  index.pop_back();
  return OkStatus();
}

Status WrongLeaf(std::string_view expected, const Leaves& leaves, size_t k, const Shape& shape) {
  return Failure("expected ", expected, shape.empty() ? "" : " at " + IndexText(k, shape), ", got ",
                 Quoted(*leaves[k]));
}

StatusOr<Tensor> Strings(const Leaves& leaves, const Shape& shape) {
  std::vector<std::string> texts;
  for (const Json* leaf : leaves) {
    if (!leaf->is_string()) return WrongLeaf("a string", leaves, texts.size(), shape);
    texts.push_back(leaf->get<std::string>());
  }
  return Tensor::OfStrings(shape, texts);
}

// Integers stay integers if they all fit one type, since a double would round the large ones.
int32_t WidestType(const Leaves& leaves) {
  bool has_negative = false;
  bool has_huge = false;
  for (const Json* leaf : leaves) {
    if (!leaf->is_number_integer()) return FERRITE_FLOAT64;
    if (leaf->get<int64_t>() < 0) (leaf->is_number_unsigned() ? has_huge : has_negative) = true;
  }
  if (!has_huge) return FERRITE_INT64;
  return has_negative ? FERRITE_FLOAT64 : FERRITE_UINT64;
}

std::optional<double> AsDouble(const Json& leaf) {
  if (leaf.is_number()) return leaf.get<double>();
  if (leaf.is_boolean()) return leaf.get<bool>() ? 1 : 0;
  for (const auto& [word, value] : kNonFinite) {
    if (leaf.is_string() && leaf.get_ref<const std::string&>() == word) return value;
  }
  return std::nullopt;
}

StatusOr<Tensor> Numbers(const Leaves& leaves, const Shape& shape, int32_t dtype) {
  LET(wide, Tensor::Create(WidestType(leaves), shape));
  if (wide.dtype() != FERRITE_FLOAT64) {
    std::ranges::transform(leaves, wide.elements<uint64_t>().begin(),
                           [](const Json* leaf) { return leaf->get<uint64_t>(); });
    return ConvertWithoutLoss(wide, dtype, Rounding::kRefused);
  }
  const std::span<double> elements = wide.elements<double>();
  const bool wants_floats = IsFloat(dtype);
  for (size_t k = 0; k < leaves.size(); ++k) {
    const std::optional<double> number = AsDouble(*leaves[k]);
    if (!number) return WrongLeaf("a number", leaves, k, shape);
    if (!wants_floats && std::abs(*number) >= 0x1p53) {
      return WrongLeaf(absl::StrCat("only integers that ", ferrite_dtype_name(dtype), " holds"),
                       leaves, k, shape);
    }
    elements[k] = *number;
  }
  // A decimal fraction is seldom exact in any type.
  return ConvertWithoutLoss(wide, dtype, Rounding::kAllowed);
}

StatusOr<Tensor> ToTensor(const Json& json, int32_t dtype) {
  Shape shape;
  for (const Json* first = &json; first->is_array(); first = &first->front()) {
    shape.push_back(std::ssize(*first));
    if (first->empty()) break;
  }
  Shape index;
  Leaves leaves;
  RETURN_IF_FAILED(Flatten(json, shape, index, leaves));
  return dtype == FERRITE_STRING ? Strings(leaves, shape) : Numbers(leaves, shape, dtype);
}

StatusOr<Value> ToMap(const Json& json, const ferrite_port& port) {
  if (!json.is_object()) return Failure("expected an object for a map, got ", Quoted(json));
  Json keys = Json::array();
  Json values = Json::array();
  for (const auto& [key, value] : json.items()) {
    int64_t number = 0;
    const bool is_number = port.dtype != FERRITE_STRING && absl::SimpleAtoi(key, &number);
    keys.push_back(is_number ? Json(number) : Json(key));
    values.push_back(value);
  }
  const int32_t key_type = port.dtype == FERRITE_STRING ? FERRITE_STRING : FERRITE_INT64;
  LET(key_tensor, Within("keys", ToTensor(keys, key_type)));
  LET(value_tensor, Within("values", ToTensor(values, port.element->dtype)));
  return Value::Map(key_tensor, value_tensor);
}

StatusOr<Value> ToValue(const Json& json, const ferrite_port& port) {
  if (port.kind == FERRITE_VALUE_TENSOR) return ToTensor(json, port.dtype);
  if (port.kind == FERRITE_VALUE_MAP) return ToMap(json, port);
  if (port.kind == FERRITE_VALUE_OPTIONAL) {
    return json.is_null() ? Value::EmptyOptional() : ToValue(json, *port.element);
  }
  if (!json.is_array()) return Failure("expected an array for a sequence, got ", Quoted(json));
  std::vector<Value> items;
  for (const Json& item : json) {
    LET(value, Within(absl::StrCat("item ", items.size()), ToValue(item, *port.element)));
    items.push_back(value);
  }
  return Value::Sequence(items);
}

// Keras lists a class as its code and then its name.
StatusOr<std::pair<size_t, std::string>> NumberedLabel(const std::string& key, const Json& value) {
  if (value.is_number_unsigned()) return std::pair(value.get<size_t>(), key);
  const Json& name = value.is_array() && !value.empty() ? value.back() : value;
  if (size_t number = 0; name.is_string() && absl::SimpleAtoi(key, &number)) {
    return std::pair(number, name.get<std::string>());
  }
  return Failure("expected labels, or an object with 'id2label'; got ", Quoted(value), " at '", key,
                 "'");
}

}  // namespace

char FirstOfJson(std::string_view bytes) {
  const std::string_view text = absl::StripLeadingAsciiWhitespace(WithoutByteOrderMark(bytes));
  return text.empty() ? '\0' : text.front();
}

Status CheckJson(std::string_view bytes) { return Parse(bytes).status(); }

StatusOr<Value> DecodeJson(std::string_view bytes, const ferrite_port& port) {
  LET(json, Parse(bytes));
  return ToValue(json, port);
}

StatusOr<std::vector<Member>> SplitJsonObject(std::string_view bytes) {
  LET(json, Parse(bytes));
  std::vector<Member> members;
  for (const auto& [key, value] : json.items()) members.push_back({key, value.dump()});
  return members;
}

StatusOr<std::vector<std::string>> DecodeJsonLabels(std::string_view bytes) {
  LET(json, Parse(bytes));
  const Json& listing = json.contains("id2label") ? json["id2label"] : json;
  if (listing.is_array() && std::ranges::all_of(listing, &Json::is_number)) {
    std::vector<std::string> numbers;
    for (const Json& number : listing) numbers.push_back(number.dump());
    return numbers;
  }
  std::map<size_t, std::string> numbered;
  for (const auto& [key, value] : listing.items()) {
    LET(label, NumberedLabel(key, value));
    if (!numbered.insert(label).second) return Failure("class ", label.first, " has two labels");
  }
  std::vector<std::string> labels;
  for (const auto& [number, name] : numbered) {
    if (number != labels.size()) return Failure("class ", labels.size(), " has no label");
    labels.push_back(name);
  }
  return labels;
}

}  // namespace onnx_run
