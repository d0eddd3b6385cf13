#include "core/graph/attributes.h"

namespace ferrite {
namespace {

template <typename T>
T ValueOr(const T* value, T otherwise = {}) {
  return value != nullptr ? *value : std::move(otherwise);
}

}  // namespace

void Attributes::Set(std::string name, Attribute value) {
  Erase(name);
  entries_.emplace_back(std::move(name), std::move(value));
}

void Attributes::Erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

int64_t Attributes::Int(std::string_view name, int64_t otherwise) const {
  return ValueOr(Find<int64_t>(name), otherwise);
}

float Attributes::Float(std::string_view name, float otherwise) const {
  return ValueOr(Find<float>(name), otherwise);
}

std::string Attributes::String(std::string_view name, std::string_view otherwise) const {
  return ValueOr(Find<std::string>(name), std::string(otherwise));
}

std::vector<int64_t> Attributes::Ints(std::string_view name, std::vector<int64_t> otherwise) const {
  return ValueOr(Find<std::vector<int64_t>>(name), std::move(otherwise));
}

std::vector<float> Attributes::Floats(std::string_view name) const {
  return ValueOr(Find<std::vector<float>>(name));
}

std::vector<std::string> Attributes::Strings(std::string_view name) const {
  return ValueOr(Find<std::vector<std::string>>(name));
}

const Attribute* Attributes::Lookup(std::string_view name) const {
  for (const auto& [key, value] : entries_) {
    if (key == name) return &value;
  }
  return nullptr;
}

AttributeLists AsLists(const Attribute& value) {
  AttributeLists lists;
  if (const auto* one = std::get_if<int64_t>(&value)) lists.ints = {*one};
  if (const auto* one = std::get_if<float>(&value)) lists.floats = {*one};
  if (const auto* one = std::get_if<std::string>(&value)) lists.strings = {*one};
  if (const auto* many = std::get_if<std::vector<int64_t>>(&value)) lists.ints = *many;
  if (const auto* many = std::get_if<std::vector<float>>(&value)) lists.floats = *many;
  if (const auto* many = std::get_if<std::vector<std::string>>(&value)) lists.strings = *many;
  return lists;
}

Status CheckAttributeCount(size_t count) {
  constexpr size_t kMaxAttributes = 256;
  if (count <= kMaxAttributes) return OkStatus();
  return Exhausted("a node has ", count, " attributes, above the limit of ", kMaxAttributes);
}

Status CheckTypeAttributes(const Attributes& attributes) {
  for (const char* name : {"to", "dtype", "output_dtype", "output_datatype"}) {
    const int64_t number = attributes.Int(name);
    if (number != 0) FERRITE_TRY(SupportedDType(number).status());
  }
  return OkStatus();
}

}  // namespace ferrite
