// Tensors to and from DLPack 1.x, whose structs are declared here by their layout.

#include <array>

#include "api/boundary.h"

struct DLManagedTensorVersioned {
  uint32_t major;
  uint32_t minor;
  void* manager;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

namespace ferrite::api {
namespace {

constexpr uint32_t kDlpackMajor = 1;
constexpr uint32_t kDlpackMinor = 1;
constexpr uint64_t kReadOnlyFlag = 1;
constexpr uint64_t kCopiedFlag = 2;
constexpr uint64_t kPaddedFlag = 4;  // Each element of fewer than eight bits has a byte of its own.
// The processor's memory, and that which CUDA or ROCm has pinned.
constexpr std::array<int32_t, 3> kHostDevices = {1, 3, 11};

struct DlpackType {
  int32_t dtype;
  uint8_t code;
  uint8_t bits;
};

constexpr DlpackType kDlpackTypes[] = {
    {FERRITE_INT2, 0, 2},
    {FERRITE_INT4, 0, 4},
    {FERRITE_INT8, 0, 8},
    {FERRITE_INT16, 0, 16},
    {FERRITE_INT32, 0, 32},
    {FERRITE_INT64, 0, 64},
    {FERRITE_UINT2, 1, 2},
    {FERRITE_UINT4, 1, 4},
    {FERRITE_UINT8, 1, 8},
    {FERRITE_UINT16, 1, 16},
    {FERRITE_UINT32, 1, 32},
    {FERRITE_UINT64, 1, 64},
    {FERRITE_FLOAT16, 2, 16},
    {FERRITE_FLOAT32, 2, 32},
    {FERRITE_FLOAT64, 2, 64},
    {FERRITE_BFLOAT16, 4, 16},
    {FERRITE_BOOL, 6, 8},
    {FERRITE_FLOAT8E4M3FN, 10, 8},
    {FERRITE_FLOAT8E4M3FNUZ, 11, 8},
    {FERRITE_FLOAT8E5M2, 12, 8},
    {FERRITE_FLOAT8E5M2FNUZ, 13, 8},
    {FERRITE_FLOAT8E8M0, 14, 8},
    {FERRITE_FLOAT6E2M3, 15, 6},
    {FERRITE_FLOAT6E3M2, 16, 6},
    {FERRITE_FLOAT4E2M1, 17, 4},
};

StatusOr<ferrite_tensor_info> InfoOf(const DLManagedTensorVersioned& managed) {
  if (managed.major != kDlpackMajor) {
    return Unsupported("the tensor is of DLPack version ", managed.major,
                       ", and Ferrite reads version ", kDlpackMajor);
  }
  if (std::ranges::count(kHostDevices, managed.device_type) == 0) {
    return Unsupported("the tensor is on DLPack's device type ", managed.device_type,
                       "; copy it to the host first");
  }
  const auto* type = std::ranges::find_if(kDlpackTypes, [&](const DlpackType& each) {
    return each.code == managed.code && each.bits == managed.bits && managed.lanes == 1;
  });
  if (type == std::end(kDlpackTypes)) {
    return Unsupported("unsupported DLPack type: code ", managed.code, ", ", managed.bits,
                       " bits, ", managed.lanes, " lanes");
  }
  if (type->bits < 8 && (managed.flags & kPaddedFlag) == 0) {
    return Unsupported("packed ", ferrite_dtype_name(type->dtype),
                       " elements cannot be shared; give each a byte");
  }
  auto* data = static_cast<std::byte*>(managed.data);
  return ferrite_tensor_info{sizeof(ferrite_tensor_info),
                             type->dtype,
                             managed.rank,
                             managed.shape,
                             managed.strides,
                             data != nullptr ? data + managed.byte_offset : nullptr};
}

// A producer's memory, which goes back to it with the last tensor that uses it.
struct ImportedStorage : Storage {
  explicit ImportedStorage(Storage borrowed) : Storage(std::move(borrowed)) {}
  ImportedStorage(const ImportedStorage&) = delete;
  ImportedStorage& operator=(const ImportedStorage&) = delete;
  ~ImportedStorage() {
    if (owner != nullptr && owner->deleter != nullptr) owner->deleter(owner);
  }

  DLManagedTensorVersioned* owner = nullptr;
};

struct ExportedTensor {
  Tensor tensor;
  DLManagedTensorVersioned managed;
};

}  // namespace
}  // namespace ferrite::api

using namespace ferrite;
using namespace ferrite::api;

ferrite_error* ferrite_tensor_from_dlpack(DLManagedTensorVersioned* managed,
                                          ferrite_value** tensor) {
  return Guard([&]() -> Status {
    FERRITE_REQUIRE(managed);
    FERRITE_REQUIRE(tensor);
    FERRITE_ASSIGN(const ferrite_tensor_info info, InfoOf(*managed));
    FERRITE_ASSIGN(const Tensor view, BorrowedTensor(&info));
    const auto storage = std::make_shared<ImportedStorage>(*view.storage());
    // An empty tensor has memory of its own, which goes with `view`.
    if (view.element_count() == 0) storage->data = storage.get();
    FERRITE_TRY(
        Give(Tensor(view.dtype(), view.shape(), view.strides(), view.offset(), storage), tensor));
    (*tensor)->read_only = (managed->flags & kReadOnlyFlag) != 0;
    storage->owner = managed;
    return OkStatus();
  });
}

ferrite_error* ferrite_tensor_to_dlpack(const ferrite_value* tensor,
                                        DLManagedTensorVersioned** managed) {
  return Guard([&]() -> Status {
    FERRITE_ASSIGN(Tensor held, TensorIn(tensor, "tensor"));
    FERRITE_REQUIRE(managed);
    if (!IsOnHost(held)) return Unsupported("the tensor is on a device; download it first");
    const auto* type =
        std::ranges::find(kDlpackTypes, static_cast<int32_t>(held.dtype()), &DlpackType::dtype);
    if (type == std::end(kDlpackTypes))
      return Unsupported("DLPack has no type for ", Name(held.dtype()));
    auto* exported = new ExportedTensor{std::move(held)};
    const Tensor& shared = exported->tensor;
    exported->managed = {
        .major = kDlpackMajor,
        .minor = kDlpackMinor,
        .manager = exported,
        .deleter = [](auto* self) { delete static_cast<ExportedTensor*>(self->manager); },
        .flags = (tensor->read_only ? kReadOnlyFlag : 0) | (tensor->layout ? kCopiedFlag : 0) |
                 (type->bits < 8 ? kPaddedFlag : 0),
        .data = shared.data(),
        .device_type = kHostDevices[0],
        .rank = shared.rank(),
        .code = type->code,
        .bits = type->bits,
        .lanes = 1,
        .shape = shared.shape().data(),
        .strides = shared.strides().data()};
    *managed = &exported->managed;
    return OkStatus();
  });
}
