#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "api/ferrite.h"
#include "core/base/status.h"
#include "core/tensor/descriptor.h"
#include "core/tensor/value.h"

// What the functions of the C API share: handles, versioned structs and errors.
namespace ferrite {

class Environment;

namespace api {

struct Counted {
  std::atomic<size_t> references = 1;
};

inline void Retain(Counted* handle) {
  if (handle != nullptr) handle->references.fetch_add(1, std::memory_order_relaxed);
}

template <typename Handle>
void Release(Handle* handle) {
  if (handle != nullptr && handle->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete handle;
  }
}

// A reference for the length of a call, during which another thread may release its own.
template <typename Handle>
auto Hold(const Handle* handle) {
  Retain(const_cast<Handle*>(handle));
  return std::unique_ptr<Handle, void (*)(Handle*)>(const_cast<Handle*>(handle), Release<Handle>);
}

// Turns a failure or an exception into an error.
ferrite_error* Guard(absl::FunctionRef<Status()> body) noexcept;
// The same, for a body that does float arithmetic. It runs with the default rounding and no traps,
// and the caller's floating-point state is then put back.
ferrite_error* GuardArithmetic(absl::FunctionRef<Status()> body) noexcept;

// Releases `error`, which may be null.
Status StatusOf(ferrite_error* error);

// `array` may be null only when it is empty.
template <typename T>
StatusOr<std::span<T>> Array(T* array, size_t count, std::string_view name) {
  if (array == nullptr && count != 0) return Invalid("'", name, "' is null");
  return std::span<T>(array, count);
}

// `first_size` is the struct's size in the first version that had it.
Status CheckStructSize(size_t size, size_t first_size, std::string_view name);

// Reads a struct from a caller that may be older or newer. Null gives the defaults.
template <typename Struct>
StatusOr<Struct> ReadStruct(const Struct* theirs, size_t first_size, std::string_view name) {
  Struct ours = {};
  if (theirs == nullptr) return ours;
  FERRITE_TRY(CheckStructSize(theirs->struct_size, first_size, name));
  const size_t shared = std::min(theirs->struct_size, sizeof(Struct));
  const std::string_view all(reinterpret_cast<const char*>(theirs), theirs->struct_size);
  if (all.find_first_not_of('\0', shared) != std::string_view::npos) {
    return Unsupported("'", name, "' sets a field that this version of Ferrite does not have");
  }
  std::memcpy(&ours, theirs, shared);
  return ours;
}

// Fills in as much as the caller's struct has room for, and zeroes what this version lacks.
template <typename Struct>
Status WriteStruct(Struct ours, Struct* theirs, size_t first_size, std::string_view name) {
  ours.struct_size = theirs->struct_size;
  FERRITE_TRY(CheckStructSize(ours.struct_size, first_size, name));
  std::memset(theirs, 0, ours.struct_size);
  std::memcpy(theirs, &ours, std::min(ours.struct_size, sizeof(Struct)));
  return OkStatus();
}

StatusOr<DType> SupportedType(int32_t number);
StatusOr<std::vector<int64_t>> ShapeIn(const int64_t* shape, int32_t rank);

inline bool IsOnHost(const Tensor& tensor) { return tensor.storage()->device == nullptr; }

// The value in `handle`, which is the argument `name`. One with a layout is gathered into a copy.
StatusOr<Value> ValueIn(const ferrite_value* handle, std::string_view name);
StatusOr<Tensor> TensorIn(const ferrite_value* handle, std::string_view name);
// The same, dense and on the host.
StatusOr<Tensor> HostTensorIn(const ferrite_value* handle, std::string_view name);
// As ferrite_tensor_borrow.
StatusOr<Tensor> BorrowedTensor(const ferrite_tensor_info* info);
Status RequireKind(const ferrite_value* handle, ValueKind kind, std::string_view name);
// Puts a new handle in `result`, unless `made` is a failure.
Status Give(StatusOr<Value> made, ferrite_value** result);

// The default one for null.
StatusOr<std::shared_ptr<const Environment>> EnvironmentOf(const ferrite_environment* handle);

}  // namespace api
}  // namespace ferrite

// The size of a struct whose last field is `field`.
#define FERRITE_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(type::field))

// Returns early when an argument is null.
#define FERRITE_REQUIRE(argument)                           \
  FERRITE_TRY((argument) != nullptr ? ::ferrite::OkStatus() \
                                    : ::ferrite::Invalid("'" #argument "' is null"))

struct ferrite_blob : ferrite::api::Counted {
  explicit ferrite_blob(std::string content) : bytes(std::move(content)) {}

  const std::string bytes;
};

struct ferrite_value : ferrite::api::Counted {
  explicit ferrite_value(ferrite::Value content);

  const ferrite::Value value;
  std::vector<ferrite_string> strings;  // The elements of a string tensor, as C sees them.
  // With a layout, `value` is the stored tensor.
  std::optional<ferrite::Descriptor> layout;
  bool owns_elements = false;  // Set by ferrite_tensor_create alone.
  bool read_only = false;
};
