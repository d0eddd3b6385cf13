#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace onnx_run {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;

template <typename... Parts>
Status Failure(const Parts&... parts) {
  return absl::UnknownError(absl::StrCat(parts...));
}

// Puts "where: " before the message of a failure.
template <typename Result>
Result Within(std::string_view where, Result result) {
  if (result.ok()) return result;
  return Failure(where, ": ", result.status().message());
}

inline Status Within(std::string_view where, Status status) {
  return status.ok() ? status : Failure(where, ": ", status.message());
}

}  // namespace onnx_run

#define RETURN_IF_FAILED(expression)                                     \
  do {                                                                   \
    if (absl::Status failed = (expression); !failed.ok()) return failed; \
  } while (false)

// Declares `name` as a reference to the value of a StatusOr, or returns its failure.
#define LET(name, ...)                            \
  auto name##_or = (__VA_ARGS__);                 \
  if (!name##_or.ok()) return name##_or.status(); \
  auto& name = *name##_or
