#include "apps/onnx-run/formats/convert.h"

#include <charconv>
#include <cmath>
#include <concepts>
#include <limits>
#include <utility>
#include <variant>

namespace onnx_run {
namespace {

using WideElements = std::variant<std::span<double>, std::span<int64_t>, std::span<uint64_t>>;

WideElements ElementsOf(const Tensor& wide) {
  if (wide.dtype() == FERRITE_FLOAT64) return wide.elements<double>();
  if (wide.dtype() == FERRITE_UINT64) return wide.elements<uint64_t>();
  return wide.elements<int64_t>();
}

bool SameNumber(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }
bool SameNumber(std::integral auto a, std::integral auto b) { return std::cmp_equal(a, b); }

template <std::integral Integer>
bool SameNumber(double a, Integer b) {
  // The greatest integer rounds up to a double that is out of its range.
  return a == static_cast<double>(b) &&
         a < static_cast<double>(std::numeric_limits<Integer>::max()) &&
         static_cast<Integer>(a) == b;
}

bool SameNumber(std::integral auto a, double b) { return SameNumber(b, a); }

// Infinity, or the greatest value of a type that saturates.
StatusOr<double> OverflowOf(int32_t dtype) {
  const double huge = std::numeric_limits<double>::max();
  LET(wide, Tensor::Create(FERRITE_FLOAT64, {}, &huge));
  LET(narrow, wide.As(dtype));
  LET(back, narrow.Widened());
  return back.elements<double>()[0];
}

std::string ShortestText(auto number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number).ptr};
}

}  // namespace

StatusOr<Tensor> ConvertWithoutLoss(const Tensor& tensor, int32_t dtype, Rounding rounding) {
  if (tensor.dtype() == dtype) return tensor;
  if (tensor.dtype() == FERRITE_STRING || dtype == FERRITE_STRING) {
    return Failure("expected ", ferrite_dtype_name(dtype), ", got ", tensor.type());
  }
  LET(converted, tensor.As(dtype));
  LET(before, tensor.Widened());
  LET(after, converted.Widened());
  const bool can_round = IsFloat(tensor.dtype()) && IsFloat(dtype);
  LET(overflow, can_round ? OverflowOf(dtype) : 0.0);

  const auto check = [&](auto given, auto held) -> Status {
    for (size_t k = 0; k < given.size(); ++k) {
      if (SameNumber(given[k], held[k])) continue;
      const bool is_rounded = can_round && std::isfinite(static_cast<double>(held[k])) &&
                              std::abs(static_cast<double>(given[k])) <= overflow;
      if (is_rounded && rounding == Rounding::kAllowed) continue;
      return Failure(ferrite_dtype_name(dtype), " cannot hold the value ", ShortestText(given[k]),
                     tensor.shape().empty() ? "" : " at " + IndexText(k, tensor.shape()),
                     is_rounded ? " exactly; allow rounding with --round" : "");
    }
    return OkStatus();
  };
  RETURN_IF_FAILED(std::visit(check, ElementsOf(before), ElementsOf(after)));
  return converted;
}

}  // namespace onnx_run
