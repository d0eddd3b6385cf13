#pragma once

#include <vector>

#include "apps/onnx-run/arguments.h"
#include "apps/onnx-run/library.h"

namespace onnx_run {

// The inputs that the command line gives, in the model's types. Those of a data set are taken as
// they are, and only where no other is given.
StatusOr<std::vector<NamedValue>> ReadInputs(const Arguments& arguments, const Session& session);

}  // namespace onnx_run
