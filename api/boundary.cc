#include "api/boundary.h"

#include <exception>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "core/base/system.h"

struct ferrite_error {
  int32_t code;
  std::unique_ptr<const std::string> message;
};

namespace ferrite::api {
namespace {

// For when not even an error can be allocated.
constinit const ferrite_error kOutOfMemory = {FERRITE_ERROR_EXHAUSTED, nullptr};

// Where a code repeats, the first is the one that an error becomes.
constexpr std::pair<int32_t, absl::StatusCode> kErrorCodes[] = {
    {FERRITE_ERROR_INVALID, absl::StatusCode::kInvalidArgument},
    {FERRITE_ERROR_INVALID, absl::StatusCode::kOutOfRange},
    {FERRITE_ERROR_INVALID, absl::StatusCode::kFailedPrecondition},
    {FERRITE_ERROR_UNSUPPORTED, absl::StatusCode::kUnimplemented},
    {FERRITE_ERROR_NOT_FOUND, absl::StatusCode::kNotFound},
    {FERRITE_ERROR_EXHAUSTED, absl::StatusCode::kResourceExhausted},
    {FERRITE_ERROR_UNAVAILABLE, absl::StatusCode::kUnavailable},
    {FERRITE_ERROR_CANCELLED, absl::StatusCode::kCancelled},
    {FERRITE_ERROR_DEADLINE, absl::StatusCode::kDeadlineExceeded},
};

int32_t ErrorCodeOf(absl::StatusCode code) {
  for (const auto& [ours, theirs] : kErrorCodes) {
    if (theirs == code) return ours;
  }
  return FERRITE_ERROR_INTERNAL;
}

absl::StatusCode StatusCodeOf(int32_t code) {
  for (const auto& [ours, theirs] : kErrorCodes) {
    if (ours == code) return theirs;
  }
  return absl::StatusCode::kInternal;
}

Status CatchExceptions(absl::FunctionRef<Status()> body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return Exhausted("out of memory");
  } catch (const absl::BadStatusOrAccess& failure) {
    return failure.status();
  } catch (const std::exception& failure) {
    return Internal("unexpected exception: ", failure.what());
  } catch (...) {
    return Internal("unexpected exception");
  }
}

}  // namespace

ferrite_error* Guard(absl::FunctionRef<Status()> body) noexcept {
  try {
    const Status status = CatchExceptions(body);
    if (status.ok()) return nullptr;
    return new ferrite_error{ErrorCodeOf(status.code()),
                             std::make_unique<std::string>(status.message())};
  } catch (const std::bad_alloc&) {
    return const_cast<ferrite_error*>(&kOutOfMemory);
  }
}

ferrite_error* GuardArithmetic(absl::FunctionRef<Status()> body) noexcept {
  const DefaultArithmetic arithmetic;
  return Guard(body);
}

Status StatusOf(ferrite_error* error) {
  if (error == nullptr) return OkStatus();
  const absl::Cleanup release = [error] { ferrite_error_release(error); };
  return {StatusCodeOf(error->code), ferrite_error_message(error)};
}

StatusOr<DType> SupportedType(int32_t number) {
  if (const StatusOr<DType> dtype = SupportedDType(number); dtype.ok()) return dtype;
  return Unsupported("unsupported element type ", number, " (", OnnxTypeName(number), ")");
}

StatusOr<std::vector<int64_t>> ShapeIn(const int64_t* shape, int32_t rank) {
  if (rank < 0) return Invalid("rank ", rank, " is negative");
  FERRITE_ASSIGN(const auto sizes, Array(shape, static_cast<size_t>(rank), "shape"));
  return std::vector<int64_t>(sizes.begin(), sizes.end());
}

Status CheckStructSize(size_t size, size_t first_size, std::string_view name) {
  // Far above any real struct, and far below most values of uninitialised memory.
  constexpr size_t kMaxSize = 4096;
  if (size >= first_size && size <= kMaxSize) return OkStatus();
  return Invalid("the struct_size of '", name, "' is ", size, "; set it to the struct's sizeof");
}

}  // namespace ferrite::api

const char* ferrite_version() { return FERRITE_VERSION; }

int32_t ferrite_error_code(const ferrite_error* error) { return error ? error->code : FERRITE_OK; }

const char* ferrite_error_message(const ferrite_error* error) {
  if (error == nullptr) return "";
  return error->message ? error->message->c_str() : "out of memory";
}

void ferrite_error_release(ferrite_error* error) {
  if (error != &ferrite::api::kOutOfMemory) delete error;
}

ferrite_error* ferrite_error_create(int32_t code, const char* message) {
  using namespace ferrite::api;
  return Guard(
      [&] { return ferrite::Status(StatusCodeOf(code), message != nullptr ? message : ""); });
}

const char* ferrite_blob_data(const ferrite_blob* blob) { return blob ? blob->bytes.c_str() : ""; }
size_t ferrite_blob_size(const ferrite_blob* blob) { return blob ? blob->bytes.size() : 0; }
void ferrite_blob_retain(ferrite_blob* blob) { ferrite::api::Retain(blob); }
void ferrite_blob_release(ferrite_blob* blob) { ferrite::api::Release(blob); }
