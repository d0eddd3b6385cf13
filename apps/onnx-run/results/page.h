#pragma once

#include <string>

#include "apps/onnx-run/status.h"

namespace onnx_run {

// The library's report as one HTML page, which runs no script and loads nothing. `profile_path` is
// empty, or a file from `bench --profile`.
StatusOr<std::string> ReportPage(const std::string& title, const std::string& report_json,
                                 const std::string& profile_path);

}  // namespace onnx_run
