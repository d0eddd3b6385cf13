#include "core/tensor/strings.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace ferrite {
namespace {

std::span<int32_t> Elements(const Tensor& dense) {
  return {static_cast<int32_t*>(dense.data()), static_cast<size_t>(dense.element_count())};
}

}  // namespace

Tensor StringTensor(std::vector<int64_t> shape, std::vector<std::string> texts) {
  Tensor tensor = Tensor::Allocate(DType::kString, std::move(shape)).value();
  std::vector<std::string> table(1);
  std::ranges::transform(texts, Elements(tensor).begin(), [&](std::string& text) {
    if (text.empty()) return 0;
    table.push_back(std::move(text));
    return static_cast<int32_t>(table.size() - 1);
  });
  tensor.storage()->strings = std::make_shared<const std::vector<std::string>>(std::move(table));
  return tensor;
}

std::vector<std::string_view> StringsOf(const Tensor& strings) {
  const Tensor dense = strings.Dense().value();
  std::vector<std::string_view> texts;
  texts.reserve(Elements(dense).size());
  for (const int32_t code : Elements(dense))
    texts.emplace_back((*strings.storage()->strings)[code]);
  return texts;
}

Tensor CodesOf(const Tensor& strings) {
  return {DType::kInt32, strings.shape(), strings.strides(), strings.offset(), strings.storage()};
}

StatusOr<Tensor> WithTable(const Tensor& codes, StringTable table) {
  FERRITE_ASSIGN(const Tensor copy, codes.Clone());
  for (const int32_t code : Elements(copy)) {
    if (code < 0 || code >= std::ssize(*table)) return Internal("no string has the code ", code);
  }
  copy.storage()->strings = std::move(table);
  return Tensor(DType::kString, copy.shape(), copy.storage());
}

SharedCodes ShareTable(std::span<const Tensor> tensors, bool sorted) {
  std::vector<std::string_view> distinct(1);
  std::unordered_map<std::string_view, int32_t> numbers = {{"", 0}};
  SharedCodes shared;
  for (const Tensor& tensor : tensors) {
    shared.codes.push_back(Tensor::Allocate(DType::kInt32, tensor.shape()).value());
    const auto number = [&](std::string_view text) {
      const auto [entry, is_new] = numbers.try_emplace(text, static_cast<int32_t>(distinct.size()));
      if (is_new) distinct.push_back(text);
      return entry->second;
    };
    std::ranges::transform(StringsOf(tensor), Elements(shared.codes.back()).begin(), number);
  }
  if (sorted) {
    std::ranges::sort(distinct);
    std::vector<int32_t> ranks(distinct.size());
    for (int32_t rank = 0; rank < std::ssize(distinct); ++rank)
      ranks[numbers[distinct[rank]]] = rank;
    for (const Tensor& codes : shared.codes) {
      for (int32_t& code : Elements(codes)) code = ranks[code];
    }
  }
  shared.table = std::make_shared<const std::vector<std::string>>(distinct.begin(), distinct.end());
  return shared;
}

}  // namespace ferrite
