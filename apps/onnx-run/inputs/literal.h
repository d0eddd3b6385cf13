#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onnx_run {

// The JSON for a value that was typed on the command line, or nothing when `text` names a file.
// For an input that `takes_text`, any other words are a string.
std::optional<std::string> LiteralAsJson(const std::string& text, bool takes_text);

}  // namespace onnx_run
