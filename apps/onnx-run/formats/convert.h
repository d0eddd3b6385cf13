#pragma once

#include "apps/onnx-run/formats/values.h"

namespace onnx_run {

enum class Rounding { kRefused, kAllowed };

// Fails with the first element that `dtype` cannot hold. Rounding only ever takes a float to the
// nearest float of a type whose range it is in.
StatusOr<Tensor> ConvertWithoutLoss(const Tensor& tensor, int32_t dtype, Rounding rounding);

}  // namespace onnx_run
