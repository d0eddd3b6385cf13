#include <cstdint>
#include <cstdlib>
#include <vector>

#include "api/boundary.h"
#include "core/exec/engine.h"
#include "core/tensor/strings.h"

namespace ferrite::api {
namespace {

constexpr size_t kFirstInfoSize = FERRITE_SIZE_THROUGH(ferrite_tensor_info, data);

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
  FERRITE_ASSIGN(std::vector<int64_t> shape, ShapeIn(given.shape, given.rank));
  FERRITE_ASSIGN(const size_t bytes, CheckedByteSize(dtype, shape));
  return Description{dtype, std::move(shape), bytes, given.strides,
                     static_cast<std::byte*>(given.data)};
}

StatusOr<Tensor> Borrow(Description given) {
  if (given.dtype == DType::kString) {
    return Invalid("strings cannot be borrowed; copy them with ferrite_tensor_create");
  }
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

StatusOr<Tensor> OwnStrings(const Description& given) {
  if (given.strides != nullptr) return Invalid("a tensor of strings cannot have strides");
  std::vector<std::string> texts(given.dense_bytes / ByteSize(DType::kString));
  const auto* strings = reinterpret_cast<const ferrite_string*>(given.data);
  for (size_t k = 0; strings != nullptr && k < texts.size(); ++k) {
    FERRITE_ASSIGN(const auto text, Array(strings[k].data, strings[k].size, "a string's data"));
    texts[k].assign(text.begin(), text.end());
  }
  return StringTensor(given.shape, std::move(texts));
}

StatusOr<Tensor> Own(const Description& given) {
  if (given.dtype == DType::kString) return OwnStrings(given);
  if (given.data != nullptr) {
    FERRITE_ASSIGN(const Tensor borrowed, Borrow(given));
    return borrowed.Clone();
  }
  FERRITE_ASSIGN(Tensor zeros, Tensor::Allocate(given.dtype, given.shape));
  std::memset(zeros.data(), 0, given.dense_bytes);
  return zeros;
}

StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == DType::kString || dtype == DType::kString) {
    return Invalid("only numbers can be converted, not strings");
  }
  if (IsInteger(tensor.dtype()) && IsInteger(dtype)) {
    return Tensor::FromInts(dtype, tensor.shape(), tensor.ToInts());
  }
  return Tensor::FromDoubles(dtype, tensor.shape(), tensor.ToDoubles());
}

}  // namespace

StatusOr<Tensor> BorrowedTensor(const ferrite_tensor_info* info) {
  FERRITE_ASSIGN(Description given, Read(info));
  return Borrow(std::move(given));
}

}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

const char* ferrite_dtype_name(int32_t dtype) { return OnnxTypeName(dtype).data(); }

size_t ferrite_dtype_bits(int32_t dtype) {
  if (dtype == FERRITE_STRING) return 8 * sizeof(ferrite_string);
  return 8 * ByteSize(DTypeFromOnnx(dtype).value_or(DType::kUndefined));
}

ferrite_error* ferrite_tensor_create(const ferrite_tensor_info* info, ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(const Description given, Read(info));
    FERRITE_TRY(Give(Own(given), tensor));
    (*tensor)->owns_elements = true;
    return OkStatus();
  });
}

ferrite_error* ferrite_tensor_borrow(const ferrite_tensor_info* info, ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(tensor);
    return Give(BorrowedTensor(info), tensor);
  });
}

ferrite_error* ferrite_tensor_describe(const ferrite_value* tensor, ferrite_tensor_info* info) {
  return Guard([&]() -> Status {
    FERRITE_TRY(RequireKind(tensor, ValueKind::kTensor, "tensor"));
    FERRITE_REQUIRE(info);
    const Tensor* held = tensor->value.tensor();
    ferrite_tensor_info ours = {.dtype = static_cast<int32_t>(held->dtype()),
                                .rank = held->rank(),
                                .shape = held->shape().data()};
    if (tensor->layout) {
      ours.rank = tensor->layout->rank();
      ours.shape = tensor->layout->logical_dims().data();
    } else if (held->dtype() == DType::kString) {
      ours.data = const_cast<ferrite_string*>(tensor->strings.data());
    } else if (IsOnHost(*held)) {
      ours.strides = held->is_dense() ? nullptr : held->strides().data();
      ours.data = held->data();
    }
    return WriteStruct(ours, info, kFirstInfoSize, "info");
  });
}

const char* ferrite_tensor_provider(const ferrite_value* tensor) {
  const Tensor* held = tensor != nullptr ? tensor->value.tensor() : nullptr;
  if (held == nullptr || IsOnHost(*held)) return nullptr;
  return plugin::Device::Holding(*held->storage())->table().name;
}

ferrite_error* ferrite_tensor_download(const ferrite_value* tensor, ferrite_value** copy) {
  return Guard([&]() -> Status {
    FERRITE_ASSIGN(const Tensor held, TensorIn(tensor, "tensor"));
    FERRITE_REQUIRE(copy);
    return Give(exec::HostCopy(held), copy);
  });
}

ferrite_error* ferrite_tensor_convert(const ferrite_value* tensor, int32_t dtype,
                                      ferrite_value** converted) {
  return GuardArithmetic([&]() -> Status {
    FERRITE_ASSIGN(const Tensor held, TensorIn(tensor, "tensor"));
    FERRITE_REQUIRE(converted);
    FERRITE_ASSIGN(const DType target, SupportedType(dtype));
    FERRITE_ASSIGN(const Tensor host, exec::OnHost(held));
    return Give(Convert(host, target), converted);
  });
}
