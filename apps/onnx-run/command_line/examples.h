#pragma once

#include <string_view>

namespace onnx_run {

// What ends the help of a command, or for "", of the program.
std::string_view ExamplesOf(std::string_view command);

}  // namespace onnx_run
