#pragma once

#include <string>
#include <string_view>

#include "apps/onnx-run/library.h"

// NumPy's file format.
namespace onnx_run {

bool IsNpy(std::string_view bytes);
// Takes either byte order, and either order of the axes.
StatusOr<Tensor> DecodeNpy(std::string_view bytes);
// NumPy has no bfloat16, so that is widened to float32.
StatusOr<std::string> EncodeNpy(const Tensor& tensor);

}  // namespace onnx_run
