#include "apps/onnx-run/results/difference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"

namespace onnx_run {
namespace {

std::string Text(double value) { return absl::StrFormat("%.9g", value); }
std::string Text(int64_t value) { return absl::StrCat(value); }
std::string Text(uint64_t value) { return absl::StrCat(value); }
std::string Text(const ferrite_string& text) {
  return absl::StrCat("'", std::string_view(text.data, text.size), "'");
}

template <typename T, typename Matches>
Status CompareEach(const Tensor& got, const Tensor& expected, const Matches& matches) {
  const std::span<const T> ours = got.elements<const T>();
  const std::span<const T> theirs = expected.elements<const T>();
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (!matches(ours[i], theirs[i]) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return OkStatus();
  return Failure(wrong, " of ", ours.size(), " values differ; at ", IndexText(first, got.shape()),
                 " expected ", Text(theirs[first]), ", got ", Text(ours[first]));
}

Status CompareNorms(std::span<const double> got, std::span<const double> expected, double bound) {
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(expected[i])) continue;
    difference += (got[i] - expected[i]) * (got[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  const double error = difference == 0 ? 0 : std::sqrt(difference / norm);
  if (error <= bound) return OkStatus();
  return Failure(absl::StrFormat("the relative L2 error is %.3g, above %g", error, bound));
}

// The median of the magnitudes that are finite and not zero, which a few huge ones do not sway.
double TypicalMagnitude(std::span<const double> elements) {
  std::vector<double> magnitudes;
  for (const double element : elements) {
    if (std::isfinite(element) && element != 0) magnitudes.push_back(std::abs(element));
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + ((std::ssize(magnitudes) - 1) / 2);
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

Status CompareFloats(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  const double least =
      tolerance.forgives_cancellation ? TypicalMagnitude(expected.elements<double>()) : 0;
  const auto matches = [&](double ours, double theirs) {
    if (!std::isfinite(ours) || !std::isfinite(theirs)) {
      return ours == theirs || (std::isnan(ours) && std::isnan(theirs));
    }
    return tolerance.relative_l2.has_value() ||
           std::abs(ours - theirs) <=
               tolerance.atol + (tolerance.rtol * std::max(std::abs(theirs), least));
  };
  RETURN_IF_FAILED(CompareEach<double>(got, expected, matches));
  if (!tolerance.relative_l2) return OkStatus();
  return CompareNorms(got.elements<double>(), expected.elements<double>(), *tolerance.relative_l2);
}

Status CompareTensors(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (got.dtype() == FERRITE_STRING) {
    const auto same = [](const ferrite_string& a, const ferrite_string& b) {
      return std::string_view(a.data, a.size) == std::string_view(b.data, b.size);
    };
    return CompareEach<ferrite_string>(got, expected, same);
  }
  LET(ours, got.Widened());
  LET(theirs, expected.Widened());
  const int32_t wide = ours.dtype();
  if (wide == FERRITE_FLOAT64) return CompareFloats(ours, theirs, tolerance);
  return wide == FERRITE_UINT64 ? CompareEach<uint64_t>(ours, theirs, std::equal_to())
                                : CompareEach<int64_t>(ours, theirs, std::equal_to());
}

// The same keys and values, in the order of the keys.
StatusOr<std::vector<Value>> Sorted(const std::vector<Value>& entries) {
  const Tensor keys(entries[0]);
  std::vector<size_t> order(keys.element_count());
  std::iota(order.begin(), order.end(), 0);
  if (keys.dtype() == FERRITE_STRING) {
    const std::vector<std::string_view> texts = keys.strings();
    std::ranges::sort(order, {}, [&](size_t k) { return texts[k]; });
  } else {
    const std::span<int64_t> numbers = keys.elements<int64_t>();
    std::ranges::sort(order, {}, [&](size_t k) { return numbers[k]; });
  }
  std::vector<Value> sorted;
  for (const Value& part : entries) {
    const Tensor list(part);
    const size_t width = ferrite_dtype_bits(list.dtype()) / 8;
    std::vector<char> bytes;
    for (const size_t k : order) {
      std::ranges::copy(list.bytes().subspan(k * width, width), std::back_inserter(bytes));
    }
    LET(ordered, Tensor::Create(list.dtype(), list.shape(), bytes.data()));
    sorted.push_back(ordered);
  }
  return sorted;
}

StatusOr<std::vector<Value>> OrderedParts(const Value& value) {
  LET(parts, value.Parts());
  return value.kind() == FERRITE_VALUE_MAP ? Sorted(parts) : parts;
}

}  // namespace

Status Compare(const Value& got, const Value& expected, const Tolerance& tolerance) {
  if (got.type() != expected.type()) {
    return Failure("expected ", expected.type(), ", got ", got.type());
  }
  if (got.kind() == FERRITE_VALUE_TENSOR) {
    return CompareTensors(Tensor(got), Tensor(expected), tolerance);
  }
  LET(ours, OrderedParts(got));
  LET(theirs, OrderedParts(expected));
  for (size_t k = 0; k < ours.size(); ++k) {
    RETURN_IF_FAILED(Within(got.PartName(k), Compare(ours[k], theirs[k], tolerance)));
  }
  return OkStatus();
}

}  // namespace onnx_run
