#include <cstdint>
#include <cstdlib>
#include <vector>

#include "api/boundary.h"
#include "core/exec/engine.h"
#include "core/import/import.h"

namespace ferrite::api {
namespace {

constexpr size_t kFirstInfoSize = FERRITE_SIZE_THROUGH(ferrite_tensor_info, data);

StatusOr<DType> SupportedType(int32_t number) {
  if (const std::optional<DType> dtype = DTypeFromOnnx(number)) return *dtype;
  return Unsupported("unsupported element type ", number, " (", OnnxTypeName(number), ")");
}

// A caller's description of a tensor, checked.
struct Description {
  DType dtype;
  std::vector<int64_t> shape;
  size_t dense_bytes;
  const int64_t* strides;
  std::byte* data;
};

StatusOr<Description> Read(const ferrite_tensor_info* info) {
  FERRITE_REQUIRE(info);
  FERRITE_ASSIGN(const ferrite_tensor_info given, ReadStruct(info, kFirstInfoSize, "info"));
  FERRITE_ASSIGN(const DType dtype, SupportedType(given.dtype));
  if (given.rank < 0) return Invalid("rank ", given.rank, " is negative");
  FERRITE_ASSIGN(const auto shape, Array(given.shape, static_cast<size_t>(given.rank), "shape"));
  FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
  return Description{dtype,
                     {shape.begin(), shape.end()},
                     bytes,
                     given.strides,
                     static_cast<std::byte*>(given.data)};
}

StatusOr<Tensor> Borrow(Description given) {
  if (given.dense_bytes == 0) return Tensor::Allocate(given.dtype, std::move(given.shape));
  if (given.data == nullptr) return Invalid("'data' is null");
  const size_t element = ByteSize(given.dtype);
  if (reinterpret_cast<uintptr_t>(given.data) % element != 0) {
    return Invalid("the data of a ", Name(given.dtype), " tensor must be aligned to ", element,
                   " bytes");
  }
  if (given.strides == nullptr) {
    return Tensor(given.dtype, std::move(given.shape),
                  std::make_shared<Storage>(Storage{given.data, given.dense_bytes}));
  }

  // The storage runs from the lowest element to the highest.
  constexpr int64_t kMaxReach = int64_t{1} << 54;
  std::vector<int64_t> strides(given.shape.size());
  int64_t below = 0;
  int64_t above = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t steps = given.shape[axis] - 1;
    if (steps == 0) continue;
    strides[axis] = given.strides[axis];
    if (strides[axis] > kMaxReach / steps || strides[axis] < -kMaxReach / steps) {
      return Invalid("the stride ", strides[axis], " of axis ", axis, " reaches beyond any memory");
    }
    (strides[axis] < 0 ? below : above) += std::abs(strides[axis]) * steps;
  }
  const Storage storage = {given.data - (static_cast<size_t>(below) * element),
                           static_cast<size_t>(below + above + 1) * element};
  return Tensor(given.dtype, std::move(given.shape), std::move(strides), below,
                std::make_shared<Storage>(storage));
}

StatusOr<Tensor> Own(const Description& given) {
  if (given.data != nullptr) {
    FERRITE_ASSIGN(const Tensor borrowed, Borrow(given));
    return borrowed.Clone();
  }
  FERRITE_ASSIGN(Tensor zeros, Tensor::Allocate(given.dtype, given.shape));
  std::memset(zeros.data(), 0, given.dense_bytes);
  return zeros;
}

Tensor Convert(const Tensor& tensor, DType dtype) {
  if (IsInteger(tensor.dtype()) && IsInteger(dtype)) {
    return Tensor::FromInts(dtype, tensor.shape(), tensor.ToInts());
  }
  return Tensor::FromDoubles(dtype, tensor.shape(), tensor.ToDoubles());
}

Status Give(StatusOr<Tensor> tensor, ferrite_value** result) {
  FERRITE_TRY(tensor.status());
  *result = new ferrite_value(*std::move(tensor));
  return OkStatus();
}

}  // namespace
}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

const char* ferrite_dtype_name(int32_t dtype) { return OnnxTypeName(dtype).data(); }

size_t ferrite_dtype_bits(int32_t dtype) {
  return 8 * ByteSize(DTypeFromOnnx(dtype).value_or(DType::kUndefined));
}

int32_t ferrite_value_kind(const ferrite_value* value) { return value ? FERRITE_VALUE_TENSOR : 0; }
void ferrite_value_retain(ferrite_value* value) { Retain(value); }
void ferrite_value_release(ferrite_value* value) { Release(value); }

ferrite_error* ferrite_tensor_create(const ferrite_tensor_info* info, ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(const Description given, Read(info));
    return Give(Own(given), tensor);
  });
}

ferrite_error* ferrite_tensor_borrow(const ferrite_tensor_info* info, ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(Description given, Read(info));
    return Give(Borrow(std::move(given)), tensor);
  });
}

ferrite_error* ferrite_tensor_describe(const ferrite_value* tensor, ferrite_tensor_info* info) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_REQUIRE(info);
    const Tensor& held = tensor->tensor;
    return WriteStruct({.dtype = static_cast<int32_t>(held.dtype()),
                        .rank = held.rank(),
                        .shape = held.shape().data(),
                        .strides = held.is_dense() ? nullptr : held.strides().data(),
                        .data = IsOnHost(held) ? held.data() : nullptr},
                       info, kFirstInfoSize, "info");
  });
}

const char* ferrite_tensor_provider(const ferrite_value* tensor) {
  if (tensor == nullptr || IsOnHost(tensor->tensor)) return nullptr;
  return plugin::Device::Holding(*tensor->tensor.storage())->table().name;
}

ferrite_error* ferrite_tensor_download(const ferrite_value* tensor, ferrite_value** copy) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_REQUIRE(copy);
    const Tensor& held = tensor->tensor;
    return Give(IsOnHost(held) ? held.Clone() : exec::OnHost(held), copy);
  });
}

ferrite_error* ferrite_tensor_convert(const ferrite_value* tensor, int32_t dtype,
                                      ferrite_value** converted) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_REQUIRE(converted);
    FERRITE_ASSIGN(const DType target, SupportedType(dtype));
    FERRITE_ASSIGN(const Tensor host, exec::OnHost(tensor->tensor));
    return Give(Convert(host, target), converted);
  });
}

ferrite_error* ferrite_tensor_decode(const void* bytes, size_t size, ferrite_value** tensor,
                                     ferrite_blob** name) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(const auto encoded, Array(static_cast<const std::byte*>(bytes), size, "bytes"));
    FERRITE_ASSIGN(NamedTensor named, DecodeTensor(encoded));
    auto text = std::make_unique<ferrite_blob>(std::move(named.name));
    FERRITE_TRY(Give(named.tensor.Dense(), tensor));
    if (name != nullptr) *name = text.release();
    return OkStatus();
  });
}

ferrite_error* ferrite_tensor_encode(const ferrite_value* tensor, const char* name,
                                     ferrite_blob** bytes) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_REQUIRE(bytes);
    FERRITE_ASSIGN(const Tensor dense, exec::OnHost(tensor->tensor));
    FERRITE_ASSIGN(std::string encoded, EncodeTensor({name ? name : "", dense}));
    *bytes = new ferrite_blob(std::move(encoded));
    return OkStatus();
  });
}
