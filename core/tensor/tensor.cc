#include "core/tensor/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/tensor/small_floats.h"
#include "core/tensor/weight.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ferrite {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMaxBytes = size_t{1} << 62;

struct HostStorage : Storage {
  HostStorage() = default;
  HostStorage(const HostStorage&) = delete;
  HostStorage& operator=(const HostStorage&) = delete;
  ~HostStorage() { ::operator delete(data, alignment()); }

  std::align_val_t alignment() const {
    return std::align_val_t{size >= kHugePage ? kHugePage : kCacheLine};
  }
};

// The elements that C++ has no type for, each converting through a type that it has.
struct Float16 {
  explicit Float16(double value) : bits(FloatToFloat16(static_cast<float>(value))) {}
  explicit operator double() const { return Float16ToFloat(bits); }
  uint16_t bits;
};
struct Bfloat16 {
  explicit Bfloat16(double value) : bits(FloatToBfloat16(static_cast<float>(value))) {}
  explicit operator double() const { return Bfloat16ToFloat(bits); }
  uint16_t bits;
};
struct Bool {
  explicit Bool(double value) : byte(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
  uint8_t byte;
};

// Calls `visit` with `data` as a pointer to the elements' own type, which is not a coded one.
template <typename Visit>
void WithElements(DType dtype, void* data, const Visit& visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(static_cast<float*>(data));
    case DType::kFloat64:
      return visit(static_cast<double*>(data));
    case DType::kFloat16:
      return visit(static_cast<Float16*>(data));
    case DType::kBfloat16:
      return visit(static_cast<Bfloat16*>(data));
    case DType::kBool:
      return visit(static_cast<Bool*>(data));
    case DType::kInt8:
      return visit(static_cast<int8_t*>(data));
    case DType::kInt16:
      return visit(static_cast<int16_t*>(data));
    case DType::kInt32:
      return visit(static_cast<int32_t*>(data));
    case DType::kInt64:
      return visit(static_cast<int64_t*>(data));
    case DType::kUint8:
      return visit(static_cast<uint8_t*>(data));
    case DType::kUint16:
      return visit(static_cast<uint16_t*>(data));
    case DType::kUint32:
      return visit(static_cast<uint32_t*>(data));
    case DType::kUint64:
      return visit(static_cast<uint64_t*>(data));
    default:
      return;
  }
}

// A float becomes an integer by truncating and saturating, and NaN becomes zero.
template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    return real >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<To>(real);
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <typename From>
uint8_t Encode(DType dtype, From value) {
  if (IsFloat(dtype)) return EncodeSmallFloat(dtype, static_cast<double>(value));
  const int64_t values = int64_t{1} << BitWidth(dtype);
  const int64_t least = IsSigned(dtype) ? -values / 2 : 0;
  auto whole = Convert<int64_t>(value);
  if (!std::is_integral_v<From>) whole = std::clamp(whole, least, least + values - 1);
  return static_cast<uint8_t>(whole & (values - 1));
}

double Decode(DType dtype, uint8_t code) {
  if (IsFloat(dtype)) return DecodeSmallFloat(dtype, code);
  const int values = 1 << BitWidth(dtype);
  const int whole = code & (values - 1);
  return IsSigned(dtype) && whole >= values / 2 ? whole - values : whole;
}

template <typename From>
Tensor FromValues(DType dtype, std::vector<int64_t> shape, std::span<const From> values) {
  Tensor tensor = Tensor::Allocate(dtype, std::move(shape)).value();
  const size_t count = std::min(values.size(), static_cast<size_t>(tensor.element_count()));
  if (IsCoded(dtype)) {
    auto* codes = static_cast<uint8_t*>(tensor.data());
    for (size_t i = 0; i < count; ++i) codes[i] = Encode(dtype, values[i]);
    return tensor;
  }
  WithElements(dtype, tensor.data(), [&]<typename To>(To* elements) {
    for (size_t i = 0; i < count; ++i) elements[i] = Convert<To>(values[i]);
  });
  return tensor;
}

template <typename To>
std::vector<To> ToValues(const Tensor& tensor) {
  const Tensor dense = tensor.Dense().value();
  std::vector<To> values(static_cast<size_t>(dense.element_count()));
  if (IsCoded(dense.dtype())) {
    const auto* codes = static_cast<const uint8_t*>(dense.data());
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = Convert<To>(Decode(dense.dtype(), codes[i]));
    return values;
  }
  WithElements(dense.dtype(), dense.data(), [&](const auto* elements) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = Convert<To>(elements[i]);
  });
  return values;
}

template <size_t kBytes>
void CopyRow(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
             int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + (i * to_step), from + (i * from_step), kBytes);
  }
}

// Steps count bytes.
void CopyRow(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
             int64_t count, int64_t element_bytes) {
  if (from_step == element_bytes && to_step == element_bytes) {
    std::memcpy(to, from, static_cast<size_t>(count * element_bytes));
    return;
  }
  switch (element_bytes) {
    case 1:
      return CopyRow<1>(from, from_step, to, to_step, count);
    case 2:
      return CopyRow<2>(from, from_step, to, to_step, count);
    case 4:
      return CopyRow<4>(from, from_step, to, to_step, count);
    default:
      return CopyRow<8>(from, from_step, to, to_step, count);
  }
}

std::string Describe(DType dtype, std::span<const int64_t> shape) {
  return absl::StrCat(Name(dtype), "[", absl::StrJoin(shape, ","), "]");
}

}  // namespace

StatusOr<DType> SupportedDType(int64_t number) {
  if (number == static_cast<int64_t>(DType::kString)) return DType::kString;
  if (std::optional<DType> dtype = DTypeFromOnnx(number)) return *dtype;
  return Unsupported("unsupported type ", std::string(OnnxTypeName(number)));
}

StatusOr<std::shared_ptr<Storage>> AllocateHost(size_t size) {
  auto storage = std::make_shared<HostStorage>();
  storage->size = size;
  if (size <= kMaxBytes) {
    storage->data = ::operator new(std::max<size_t>(size, 1), storage->alignment(), std::nothrow);
  }
  if (storage->data == nullptr) return Exhausted("out of memory: cannot allocate ", size, " bytes");
#ifdef __linux__
  if (size >= kHugePage) madvise(storage->data, size - (size % kHugePage), MADV_HUGEPAGE);
#endif
  return storage;
}

StatusOr<size_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return Unsupported("rank ", shape.size(), " is above the limit of ", kMaxRank);
  }
  // The other sizes of an empty tensor must fit too, since its strides are their products.
  size_t bytes = ByteSize(dtype);
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) return Invalid(Describe(dtype, shape), " has a negative size");
    if (size == 0) {
      empty = true;
    } else if (bytes > kMaxBytes / static_cast<size_t>(size)) {
      return Exhausted(Describe(dtype, shape), " is too large for any memory");
    } else {
      bytes *= static_cast<size_t>(size);
    }
  }
  return empty ? 0 : bytes;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<Storage> storage)
    : dtype_(dtype),
      shape_(std::move(shape)),
      strides_(shape_.size()),
      storage_(std::move(storage)) {
  int64_t stride = 1;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    strides_[axis] = stride;
    stride *= shape_[axis];
  }
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::vector<int64_t> strides,
               int64_t offset, std::shared_ptr<Storage> storage)
    : dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      offset_(offset),
      storage_(std::move(storage)) {}

StatusOr<Tensor> Tensor::Allocate(DType dtype, std::vector<int64_t> shape) {
  FERRITE_ASSIGN(const size_t size, CheckedByteSize(dtype, shape));
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, AllocateHost(size));
  return Tensor(dtype, std::move(shape), std::move(storage));
}

Tensor Tensor::FromInts(DType dtype, std::vector<int64_t> shape, std::span<const int64_t> values) {
  return FromValues(dtype, std::move(shape), values);
}

Tensor Tensor::FromDoubles(DType dtype, std::vector<int64_t> shape,
                           std::span<const double> values) {
  return FromValues(dtype, std::move(shape), values);
}

TensorType Tensor::type() const { return {dtype_, Shape(shape_.begin(), shape_.end())}; }

int64_t Tensor::element_count() const {
  int64_t count = 1;
  for (const int64_t size : shape_) count *= size;
  return count;
}

bool Tensor::is_dense() const {
  bool dense = true;
  int64_t stride = 1;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    dense = dense && (shape_[axis] == 1 || strides_[axis] == stride);
    stride *= shape_[axis];
  }
  return dense || stride == 0;
}

void* Tensor::data() const {
  if (storage_->weight != nullptr) storage_->weight->Restore();
  return static_cast<std::byte*>(storage_->data) +
         (offset_ * static_cast<int64_t>(ByteSize(dtype_)));
}

StatusOr<Tensor> Tensor::Dense() const {
  if (is_dense()) return *this;
  return Clone();
}

StatusOr<Tensor> Tensor::Clone() const {
  FERRITE_ASSIGN(Tensor copy, Allocate(dtype_, shape_));
  CopyElements(*this, copy);
  copy.storage_->strings = storage_->strings;
  return copy;
}

std::vector<int64_t> Tensor::ToInts() const { return ToValues<int64_t>(*this); }
std::vector<double> Tensor::ToDoubles() const { return ToValues<double>(*this); }

void CopyElements(const Tensor& from, const Tensor& to) {
  if (from.element_count() == 0) return;
  if (from.is_dense() && to.is_dense()) {
    std::memcpy(to.data(), from.data(), from.byte_size());
    return;
  }
  const auto bytes = static_cast<int64_t>(ByteSize(from.dtype()));
  const std::vector<int64_t>& shape = from.shape();
  const auto* source = static_cast<const std::byte*>(from.data());
  auto* destination = static_cast<std::byte*>(to.data());
  std::vector<int64_t> index(shape.size() - 1);
  for (int64_t rows = from.element_count() / shape.back(); rows > 0; --rows) {
    CopyRow(source, from.strides().back() * bytes, destination, to.strides().back() * bytes,
            shape.back(), bytes);
    for (size_t axis = index.size(); axis-- > 0;) {
      const int64_t step = index[axis] + 1 < shape[axis] ? 1 : -index[axis];
      index[axis] += step;
      source += step * from.strides()[axis] * bytes;
      destination += step * to.strides()[axis] * bytes;
      if (step == 1) break;
    }
  }
}

std::string Describe(const Tensor& tensor) { return Describe(tensor.dtype(), tensor.shape()); }

}  // namespace ferrite
