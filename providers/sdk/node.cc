#include "providers/sdk/node.h"

#include <algorithm>

#include "providers/sdk/sizes.h"

namespace ferrite::sdk {
namespace {

std::string_view Text(const flatbuffers::String* text) { return {text->c_str(), text->size()}; }

const abi::Attribute* Find(const abi::Node& node, std::string_view name) {
  for (const abi::Attribute* attribute : *node.attributes()) {
    if (Text(attribute->name()) == name) return attribute;
  }
  return nullptr;
}

}  // namespace

View ViewOf(const abi::Operand& operand, const int64_t* sizes) {
  const auto evaluate = [&](const abi::Size* size) {
    return sizes ? Evaluate(*size, sizes) : size->value();
  };
  View view{.rank = static_cast<int>(operand.shape()->size())};
  const bool has_strides = operand.strides() && operand.strides()->size() > 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    view.shape[axis] = evaluate(operand.shape()->Get(axis));
    if (has_strides && view.shape[axis] != 1) {
      view.strides[axis] = evaluate(operand.strides()->Get(axis));
    }
  }
  return view;
}

bool HasInput(const abi::Node& node, int index) {
  return index < static_cast<int>(node.inputs()->size()) && Input(node, index).dtype() != 0;
}

bool HasOutput(const abi::Node& node, int index) {
  return index < static_cast<int>(node.outputs()->size()) && Output(node, index).dtype() != 0;
}

bool HasFixedShape(const abi::Operand& operand) {
  for (const abi::Size* size : *operand.shape()) {
    if (!IsFixed(size)) return false;
  }
  return true;
}

std::vector<int64_t> IntsAttribute(const abi::Node& node, std::string_view name) {
  const abi::Attribute* attribute = Find(node, name);
  if (!attribute || !attribute->ints()) return {};
  return {attribute->ints()->begin(), attribute->ints()->end()};
}

std::vector<float> FloatsAttribute(const abi::Node& node, std::string_view name) {
  const abi::Attribute* attribute = Find(node, name);
  if (!attribute || !attribute->floats()) return {};
  return {attribute->floats()->begin(), attribute->floats()->end()};
}

std::vector<std::string_view> StringsAttribute(const abi::Node& node, std::string_view name) {
  const abi::Attribute* attribute = Find(node, name);
  std::vector<std::string_view> strings;
  if (!attribute || !attribute->strings()) return strings;
  for (const flatbuffers::String* text : *attribute->strings()) strings.push_back(Text(text));
  return strings;
}

int64_t IntAttribute(const abi::Node& node, std::string_view name, int64_t fallback) {
  const std::vector<int64_t> values = IntsAttribute(node, name);
  return values.empty() ? fallback : values[0];
}

std::string_view StringAttribute(const abi::Node& node, std::string_view name,
                                 std::string_view fallback) {
  const std::vector<std::string_view> values = StringsAttribute(node, name);
  return values.empty() ? fallback : values[0];
}

ferrite_layout_request Strided() { return {.kind = FERRITE_LAYOUT_STRIDED}; }

ferrite_layout_request UnitAxis(int axis) {
  return {.kind = FERRITE_LAYOUT_UNIT_AXIS, .unit_axis = axis};
}

ferrite_layout_request Ordered(std::initializer_list<uint8_t> order) {
  ferrite_layout_request request{.kind = FERRITE_LAYOUT_ORDERED};
  std::ranges::copy(order, request.order);
  return request;
}

ferrite_layout_request ChannelsLast(int rank) {
  ferrite_layout_request request{.kind = FERRITE_LAYOUT_ORDERED};
  for (int axis = 2; axis < rank; ++axis) request.order[axis - 1] = static_cast<uint8_t>(axis);
  request.order[rank - 1] = 1;
  return request;
}

ferrite_layout_request PitchedChannelsLast(int rank) {
  ferrite_layout_request request = ChannelsLast(rank);
  request.kind = FERRITE_LAYOUT_PITCHED;
  return request;
}

ferrite_layout_request Packed(const std::string& packing, int64_t bytes,
                              const std::vector<ferrite_digit>& digits, int64_t first) {
  ferrite_layout_request request{.kind = FERRITE_LAYOUT_PACKED,
                                 .packed_bytes = static_cast<uint64_t>(bytes)};
  packing.copy(request.packing, sizeof(request.packing) - 1);
  if (digits.size() > FERRITE_PROVIDER_MAX_DIGITS) return request;
  request.digit_count = std::ranges::copy(digits, request.digits).out - request.digits;
  request.first = first;
  return request;
}

}  // namespace ferrite::sdk
