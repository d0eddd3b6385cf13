#pragma once

#include <string>
#include <string_view>

#include "apps/onnx-run/formats/values.h"

// NumPy's file format.
namespace onnx_run {

bool IsNpy(std::string_view bytes);
// Takes either byte order, and either order of the axes. The bytes need not be trusted: what it
// allocates is in proportion to their number.
StatusOr<Tensor> DecodeNpy(std::string_view bytes);
// A type that NumPy lacks is widened to float32, int8 or uint8.
StatusOr<std::string> EncodeNpy(const Tensor& tensor);

}  // namespace onnx_run
