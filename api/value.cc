// Values of every kind, and containers.

#include "api/boundary.h"
#include "core/exec/engine.h"
#include "core/import/import.h"
#include "core/tensor/strings.h"

namespace ferrite::api {
namespace {

static_assert(static_cast<int>(ValueKind::kTensor) == FERRITE_VALUE_TENSOR &&
              static_cast<int>(ValueKind::kSequence) == FERRITE_VALUE_SEQUENCE &&
              static_cast<int>(ValueKind::kMap) == FERRITE_VALUE_MAP &&
              static_cast<int>(ValueKind::kOptional) == FERRITE_VALUE_OPTIONAL);

StatusOr<ValueKind> KindOf(int32_t number) {
  if (number < FERRITE_VALUE_TENSOR || number > FERRITE_VALUE_OPTIONAL) {
    return Invalid(number, " is not a kind of value");
  }
  return static_cast<ValueKind>(number);
}

}  // namespace

Status RequireKind(const ferrite_value* handle, ValueKind kind, std::string_view name) {
  if (handle == nullptr) return Invalid("'", name, "' is null");
  if (handle->value.kind() == kind) return OkStatus();
  return Invalid("'", name, "' must be ", Describe(kind), ", and is ", Describe(handle->value));
}

StatusOr<Value> ValueIn(const ferrite_value* handle, std::string_view name) {
  if (handle == nullptr) return Invalid("'", name, "' is null");
  if (!handle->layout) return handle->value;
  return handle->layout->arrangement().Gather(*handle->value.tensor());
}

StatusOr<Tensor> TensorIn(const ferrite_value* handle, std::string_view name) {
  FERRITE_TRY(RequireKind(handle, ValueKind::kTensor, name));
  FERRITE_ASSIGN(const Value value, ValueIn(handle, name));
  return *value.tensor();
}

StatusOr<Tensor> HostTensorIn(const ferrite_value* handle, std::string_view name) {
  FERRITE_ASSIGN(const Tensor tensor, TensorIn(handle, name));
  return exec::OnHost(tensor);
}

Status Give(StatusOr<Value> made, ferrite_value** result) {
  FERRITE_TRY(made.status());
  *result = new ferrite_value(*std::move(made));
  return OkStatus();
}

}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_value::ferrite_value(Value content) : value(std::move(content)) {
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr || tensor->dtype() != DType::kString) return;
  for (const std::string_view text : StringsOf(*tensor))
    strings.push_back({text.data(), text.size()});
}

int32_t ferrite_value_kind(const ferrite_value* value) {
  return value ? static_cast<int32_t>(value->value.kind()) : 0;
}

void ferrite_value_retain(ferrite_value* value) { Retain(value); }
void ferrite_value_release(ferrite_value* value) { Release(value); }

ferrite_error* ferrite_value_decode(int32_t kind, const void* bytes, size_t size,
                                    ferrite_value** value, ferrite_blob** name) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(value);
    FERRITE_ASSIGN(const ValueKind message, KindOf(kind));
    FERRITE_ASSIGN(const auto encoded, Array(static_cast<const std::byte*>(bytes), size, "bytes"));
    FERRITE_ASSIGN(NamedValue named, DecodeValue(encoded, message));
    auto text = std::make_unique<ferrite_blob>(std::move(named.name));
    FERRITE_TRY(Give(std::move(named.value), value));
    if (name != nullptr) *name = text.release();
    return OkStatus();
  });
}

ferrite_error* ferrite_value_encode(int32_t kind, const ferrite_value* value, const char* name,
                                    ferrite_blob** bytes) {
  return Guard([&]() -> Status {
    FERRITE_ASSIGN(const Value held, ValueIn(value, "value"));
    FERRITE_REQUIRE(bytes);
    FERRITE_ASSIGN(const ValueKind message, KindOf(kind));
    FERRITE_ASSIGN(const Value host, exec::HostCopy(held));
    FERRITE_ASSIGN(std::string encoded, EncodeValue({name ? name : "", host}, message));
    *bytes = new ferrite_blob(std::move(encoded));
    return OkStatus();
  });
}

ferrite_error* ferrite_sequence_create(ferrite_value* const* items, size_t count,
                                       ferrite_value** sequence) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(sequence);
    FERRITE_ASSIGN(const auto handles, Array(items, count, "items"));
    Values values;
    for (const ferrite_value* item : handles) {
      FERRITE_ASSIGN(values.emplace_back(), ValueIn(item, "item"));
    }
    return Give(Sequence::Of(std::move(values)), sequence);
  });
}

size_t ferrite_sequence_size(const ferrite_value* sequence) {
  const Sequence* held = sequence != nullptr ? sequence->value.sequence() : nullptr;
  return held != nullptr ? held->size() : 0;
}

ferrite_error* ferrite_sequence_at(const ferrite_value* sequence, size_t index,
                                   ferrite_value** item) {
  return Guard([&]() -> Status {
    FERRITE_TRY(RequireKind(sequence, ValueKind::kSequence, "sequence"));
    FERRITE_REQUIRE(item);
    const std::span<const Value> items = sequence->value.sequence()->items();
    if (index >= items.size()) {
      return Invalid("index ", index, " is outside a sequence of length ", items.size());
    }
    return Give(items[index], item);
  });
}

ferrite_error* ferrite_map_create(const ferrite_value* keys, const ferrite_value* values,
                                  ferrite_value** map) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(map);
    FERRITE_ASSIGN(const Tensor host_keys, HostTensorIn(keys, "keys"));
    FERRITE_ASSIGN(const Tensor host_values, HostTensorIn(values, "values"));
    return Give(Map::Of(host_keys, host_values), map);
  });
}

ferrite_error* ferrite_map_entries(const ferrite_value* map, ferrite_value** keys,
                                   ferrite_value** values) {
  return Guard([&]() -> Status {
    FERRITE_TRY(RequireKind(map, ValueKind::kMap, "map"));
    FERRITE_REQUIRE(keys);
    FERRITE_REQUIRE(values);
    FERRITE_ASSIGN(Tensor own_keys, map->value.map()->keys.Clone());
    auto first = std::make_unique<ferrite_value>(std::move(own_keys));
    FERRITE_TRY(Give(map->value.map()->values.Clone(), values));
    *keys = first.release();
    return OkStatus();
  });
}

ferrite_error* ferrite_optional_create_empty(ferrite_value** optional) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(optional);
    return Give(Value::EmptyOptional(), optional);
  });
}
