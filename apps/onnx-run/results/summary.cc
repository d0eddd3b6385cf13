#include "apps/onnx-run/results/summary.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"

namespace onnx_run {
namespace {

constexpr size_t kElementsShown = 10;
constexpr size_t kPartsShown = 3;

template <typename T>
StatusOr<std::vector<std::string>> FirstElements(const Tensor& tensor, int32_t dtype_of_t) {
  const auto count = static_cast<int64_t>(std::min(tensor.element_count(), kElementsShown));
  LET(first, Tensor::Create(tensor.dtype(), {count}, tensor.bytes().data()));
  LET(wide, first.As(dtype_of_t));
  std::vector<std::string> texts;
  for (const T element : wide.template elements<T>()) texts.push_back(absl::StrCat(element));
  return texts;
}

}  // namespace

StatusOr<OutputSummary> Summarise(const NamedValue& output) {
  const Tensor tensor(output.value);
  OutputSummary summary = {output.name, tensor.type(), tensor.dtype(), tensor.shape()};
  if (tensor.kind() != FERRITE_VALUE_TENSOR) {
    LET(parts, output.value.Parts());
    summary.element_count = parts.size();
    for (size_t k = 0; k < std::min(parts.size(), kPartsShown); ++k) {
      LET(part, Summarise({output.value.PartName(k), parts[k]}));
      summary.parts.push_back(std::move(part));
    }
    return summary;
  }
  summary.element_count = tensor.element_count();
  if (tensor.dtype() == FERRITE_STRING) {
    std::vector<std::string_view> texts = tensor.strings();
    texts.resize(std::min(texts.size(), kElementsShown));
    for (const std::string_view text : texts) {
      summary.first.push_back(absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\""));
    }
    return summary;
  }
  LET(first, IsFloat(tensor.dtype())            ? FirstElements<double>(tensor, FERRITE_FLOAT64)
             : tensor.dtype() == FERRITE_UINT64 ? FirstElements<uint64_t>(tensor, FERRITE_UINT64)
                                                : FirstElements<int64_t>(tensor, FERRITE_INT64));
  summary.first = first;

  LET(wide, tensor.As(FERRITE_FLOAT64));
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  for (const double element : wide.elements<double>()) {
    if (std::isnan(element)) {
      ++summary.nan_count;
      continue;
    }
    min = std::min(min, element);
    max = std::max(max, element);
    sum += element;
  }
  if (const size_t count = summary.element_count - summary.nan_count; count != 0) {
    summary.range = {min, max, sum / static_cast<double>(count)};
  }
  return summary;
}

}  // namespace onnx_run
