#include "apps/onnx-run/command_line/flag_values.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace onnx_run {

std::optional<Extent> ParseExtent(std::string_view text) {
  constexpr size_t kLongestSide = 65535;
  const std::vector<std::string_view> sides = absl::StrSplit(text, 'x');
  const auto parse = [](std::string_view side, size_t& size) {
    return absl::SimpleAtoi(side, &size) && size >= 1 && size <= kLongestSide;
  };
  Extent extent;
  if (sides.size() > 2 || !parse(sides.front(), extent.width) ||
      !parse(sides.back(), extent.height)) {
    return std::nullopt;
  }
  return extent;
}

std::optional<std::vector<double>> ParseNumbers(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view word : absl::StrSplit(text, ',')) {
    double& number = numbers.emplace_back();
    if (!absl::SimpleAtod(word, &number) || !std::isfinite(number)) return std::nullopt;
  }
  return numbers;
}

std::optional<PixelRange> ParseRange(std::string_view text) {
  const auto ends = ParseNumbers(text);
  if (!ends || ends->size() != 2 || ends->front() == ends->back()) return std::nullopt;
  return PixelRange{ends->front(), ends->back()};
}

}  // namespace onnx_run
