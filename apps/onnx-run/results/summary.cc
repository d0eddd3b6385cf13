#include "apps/onnx-run/results/summary.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"

namespace onnx_run {
namespace {

constexpr size_t kElementsShown = 10;
constexpr size_t kPartsShown = 3;
// A whole tensor of bytes would take eight times its memory as doubles.
constexpr size_t kElementsWidenedAtOnce = size_t{1} << 20;

// Up to `most` elements from `first` on, as `dtype`.
StatusOr<Tensor> Piece(const Tensor& tensor, size_t first, size_t most, int32_t dtype) {
  const auto count = static_cast<int64_t>(std::min(tensor.element_count() - first, most));
  const size_t offset = first * ferrite_dtype_bits(tensor.dtype()) / 8;
  LET(piece, Tensor::Create(tensor.dtype(), {count}, tensor.bytes().subspan(offset).data()));
  return piece.As(dtype);
}

template <typename T>
StatusOr<std::vector<std::string>> FirstElements(const Tensor& tensor, int32_t dtype_of_t) {
  LET(wide, Piece(tensor, 0, kElementsShown, dtype_of_t));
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

  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  for (size_t start = 0; start < summary.element_count; start += kElementsWidenedAtOnce) {
    LET(wide, Piece(tensor, start, kElementsWidenedAtOnce, FERRITE_FLOAT64));
    for (const double element : wide.elements<double>()) {
      if (std::isnan(element)) {
        ++summary.nan_count;
        continue;
      }
      min = std::min(min, element);
      max = std::max(max, element);
      sum += element;
    }
  }
  if (const size_t count = summary.element_count - summary.nan_count; count != 0) {
    summary.range = {min, max, sum / static_cast<double>(count)};
  }
  return summary;
}

}  // namespace onnx_run
