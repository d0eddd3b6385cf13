#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "apps/onnx-run/pictures/options.h"

// Each gives nothing for text of another form.
namespace onnx_run {

// "640x480", or "224" for a square.
std::optional<Extent> ParseExtent(std::string_view text);
// Finite, and separated by commas.
std::optional<std::vector<double>> ParseNumbers(std::string_view text);
// Two numbers that differ.
std::optional<PixelRange> ParseRange(std::string_view text);

}  // namespace onnx_run
