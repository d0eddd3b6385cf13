#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace ferrite {

using Status = absl::Status;
template <typename T>
using StatusOr = absl::StatusOr<T>;
using absl::OkStatus;

// The model, an input or an option breaks a rule.
template <typename... Parts>
Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The request is valid, but Ferrite cannot serve it.
template <typename... Parts>
Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

template <typename... Parts>
Status NotFound(const Parts&... parts) {
  return absl::NotFoundError(absl::StrCat(parts...));
}

// A limit or the memory budget would be passed.
template <typename... Parts>
Status Exhausted(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

// A fault in Ferrite or in a provider.
template <typename... Parts>
Status Internal(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

// Puts "where: " before the message of a failure.
inline Status Within(absl::string_view where, const Status& status) {
  return status.ok() ? status : Status(status.code(), absl::StrCat(where, ": ", status.message()));
}

}  // namespace ferrite

// Returns early when `expression`, a Status, is a failure.
#define FERRITE_TRY(expression)                                                  \
  do {                                                                           \
    if (::ferrite::Status ferrite_status = (expression); !ferrite_status.ok()) { \
      return ferrite_status;                                                     \
    }                                                                            \
  } while (false)

// Unwraps a StatusOr into `target`, which may be a declaration, or returns its failure.
#define FERRITE_ASSIGN(target, ...) \
  FERRITE_ASSIGN_VIA(FERRITE_JOIN(ferrite_result_, __LINE__), target, __VA_ARGS__)
#define FERRITE_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                  \
  if (!result.ok()) return result.status();     \
  target = *std::move(result)
#define FERRITE_JOIN(a, b) FERRITE_JOIN_EXPANDED(a, b)
#define FERRITE_JOIN_EXPANDED(a, b) a##b
