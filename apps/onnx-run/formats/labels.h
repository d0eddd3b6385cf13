#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "apps/onnx-run/status.h"

namespace onnx_run {

// The name of each class, from JSON or else from one line each.
StatusOr<std::vector<std::string>> DecodeLabels(std::string_view bytes, std::string_view file_name);

}  // namespace onnx_run
