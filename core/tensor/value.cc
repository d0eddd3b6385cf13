#include "core/tensor/value.h"

#include <algorithm>
#include <utility>

#include "core/tensor/strings.h"

namespace ferrite {
namespace {

DType DTypeOf(const Value& item) {
  return item.tensor() != nullptr ? item.tensor()->dtype() : DType::kUndefined;
}

Status CheckItem(const Sequence& sequence, const Value& item) {
  if (item.tensor() == nullptr && item.map() == nullptr) {
    return Invalid("a sequence holds tensors or maps, not ", Describe(item.kind()));
  }
  const bool takes_any = sequence.size() == 0 && sequence.dtype() == DType::kUndefined;
  if (takes_any || DTypeOf(item) == sequence.dtype()) return OkStatus();
  return Invalid("a ", Describe(Value(sequence)), " cannot hold ", Describe(item));
}

template <typename Key>
Status CheckDistinct(std::vector<Key> keys) {
  std::ranges::sort(keys);
  const auto twice = std::ranges::adjacent_find(keys);
  return twice == keys.end() ? OkStatus() : Invalid("a map has the key '", *twice, "' twice");
}

}  // namespace

Sequence::Sequence(DType dtype, std::vector<Value> items)
    : dtype_(dtype),
      size_(items.size()),
      list_(std::make_shared<std::vector<Value>>(std::move(items))) {}

StatusOr<Sequence> Sequence::Of(std::vector<Value> items) {
  const DType dtype = items.empty() ? DType::kUndefined : DTypeOf(items.front());
  Sequence sequence(dtype, std::move(items));
  for (const Value& item : sequence.items()) FERRITE_TRY(CheckItem(sequence, item));
  return sequence;
}

std::span<const Value> Sequence::items() const { return {list_->data(), size_}; }

StatusOr<Sequence> Sequence::Inserting(size_t position, Value item) const {
  FERRITE_TRY(CheckItem(*this, item));
  const bool in_place = extensible_ && position == list_->size();
  Sequence longer = in_place ? *this : Sequence(dtype_, {items().begin(), items().end()});
  longer.dtype_ = DTypeOf(item);
  longer.list_->insert(longer.list_->begin() + static_cast<ptrdiff_t>(position), std::move(item));
  longer.extensible_ = true;
  ++longer.size_;
  return longer;
}

Sequence Sequence::Erasing(size_t position) const {
  const bool is_last = position + 1 == size_;
  Sequence shorter = is_last ? *this : Sequence(dtype_, {items().begin(), items().end()});
  if (!is_last) shorter.list_->erase(shorter.list_->begin() + static_cast<ptrdiff_t>(position));
  --shorter.size_;
  return shorter;
}

StatusOr<Map> Map::Of(const Tensor& keys, const Tensor& values) {
  if (keys.rank() != 1 || keys.shape() != values.shape()) {
    return Invalid("a map needs two lists of one length, not ", Describe(keys), " and ",
                   Describe(values));
  }
  if (keys.dtype() != DType::kInt64 && keys.dtype() != DType::kString) {
    return Invalid("the keys of a map are int64 or string, not ", Name(keys.dtype()));
  }
  FERRITE_TRY(keys.dtype() == DType::kString ? CheckDistinct(StringsOf(keys))
                                             : CheckDistinct(keys.ToInts()));
  Map map;
  FERRITE_ASSIGN(map.keys, keys.Clone());
  FERRITE_ASSIGN(map.values, values.Clone());
  return map;
}

Value::Value(Tensor tensor) {
  if (tensor.defined()) content_ = std::move(tensor);
}

Value Value::EmptyOptional() {
  Value value;
  value.content_.emplace<std::nullptr_t>();
  return value;
}

const Map* Value::map() const {
  const auto* held = std::get_if<std::shared_ptr<const Map>>(&content_);
  return held != nullptr ? held->get() : nullptr;
}

std::string_view Describe(ValueKind kind) {
  constexpr std::string_view kNames[] = {"nothing", "a tensor", "a sequence", "a map",
                                         "an empty optional"};
  return kNames[static_cast<size_t>(kind)];
}

std::string Describe(const Value& value) {
  if (const Tensor* tensor = value.tensor()) return Describe(*tensor);
  if (const Map* map = value.map()) {
    return absl::StrCat("map<", Name(map->keys.dtype()), ",", Name(map->values.dtype()), ">");
  }
  const Sequence* sequence = value.sequence();
  if (sequence == nullptr) return std::string(Describe(value.kind()));
  if (sequence->dtype() != DType::kUndefined) {
    return absl::StrCat("sequence<", Name(sequence->dtype()), ">");
  }
  if (sequence->size() == 0) return "an empty sequence";
  return absl::StrCat("sequence<", Describe(sequence->items().front()), ">");
}

}  // namespace ferrite
