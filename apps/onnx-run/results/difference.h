#pragma once

#include "apps/onnx-run/formats/values.h"
#include "apps/onnx-run/results/tolerance.h"

namespace onnx_run {

// Fails with the difference, unless the types and shapes are equal and the values are near enough.
// Integers and strings must be equal, an infinity matches only itself, and NaN matches only NaN.
Status Compare(const Value& got, const Value& expected, const Tolerance& tolerance);

}  // namespace onnx_run
