#pragma once

#include "apps/onnx-run/arguments.h"
#include "apps/onnx-run/status.h"

// Each command prints its own results.
namespace onnx_run {

Status Run(const Arguments& arguments);
Status Bench(const Arguments& arguments);
Status Compile(const Arguments& arguments);
Status Inspect(const Arguments& arguments);
// Returns whether the two providers agree.
StatusOr<bool> CompareProviders(const Arguments& arguments);
// Returns whether every folder passed.
bool Test(const Arguments& arguments);

}  // namespace onnx_run
