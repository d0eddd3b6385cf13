#pragma once

#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "apps/onnx-run/status.h"

namespace onnx_run {

inline std::string_view WithoutByteOrderMark(std::string_view bytes) {
  return absl::StripPrefix(bytes, "\xEF\xBB\xBF");
}

// The text of a UTF-8 file. UTF-16 is refused by its zero bytes.
inline StatusOr<std::string_view> TextOf(std::string_view bytes) {
  if (absl::StrContains(bytes, '\0')) return Failure("this is not UTF-8 text; save it as UTF-8");
  return WithoutByteOrderMark(bytes);
}

}  // namespace onnx_run
