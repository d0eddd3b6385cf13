#pragma once

#include <string_view>
#include <vector>

#include "apps/onnx-run/formats/values.h"

// NumPy's archive: a zip file of .npy files, stored or deflated.
namespace onnx_run {

bool IsNpz(std::string_view bytes);
// Each array's name, and its bytes for DecodeNpy. The bytes need not be trusted: it allocates no
// more than deflate can expand them to, which is about a thousandfold.
StatusOr<std::vector<Member>> UnpackNpz(std::string_view bytes);

}  // namespace onnx_run
