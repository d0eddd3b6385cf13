#pragma once

#include "apps/onnx-run/results/results.h"

namespace onnx_run {

// All but its ranking and files.
StatusOr<OutputSummary> Summarise(const NamedValue& output);

}  // namespace onnx_run
