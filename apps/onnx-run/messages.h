#pragma once

#include <span>
#include <string>
#include <string_view>

// What goes to standard error.
namespace onnx_run {

// Writes a line. Any thread may call it.
void Say(std::string_view message);

// Writes over the last line of a terminal, until ClearProgress() or the next message.
void ShowProgress(std::string_view line);
void ClearProgress();
// Safe in a signal handler.
bool ProgressIsShown();

// Spells out the characters by which a model's text could command a terminal, as in "\x1b". Tabs
// and line breaks stay.
std::string WithoutControls(std::string_view text);
// For example "a, b and 12 more".
std::string Shortened(std::span<const std::string> items);
// "; did you mean 'pixels'?", or nothing when no known name is near.
std::string Suggestion(std::string_view name, std::span<const std::string> known);

}  // namespace onnx_run
