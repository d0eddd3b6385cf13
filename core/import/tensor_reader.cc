#include "core/import/tensor_reader.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "core/import/packing.h"
#include "core/tensor/strings.h"

namespace ferrite::importer {
namespace {

using Elements = StatusOr<std::shared_ptr<Storage>>;

struct StringStorage : Storage {
  explicit StringStorage(std::string adopted) : bytes(std::move(adopted)) {
    data = bytes.data();
    size = bytes.size();
  }

  std::string bytes;
};

Status WrongSize(size_t actual, size_t needed, const char* unit) {
  return Invalid("its shape needs ", needed, " ", unit, " of data, but it has ", actual);
}

template <typename Element, typename Field>
Elements CopyField(const Field& field, size_t size) {
  const auto count = static_cast<size_t>(field.size());
  if (count != size / sizeof(Element)) return WrongSize(count, size / sizeof(Element), "elements");
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, AllocateHost(size));
  std::transform(field.begin(), field.end(), static_cast<Element*>(storage->data),
                 [](auto value) { return static_cast<Element>(value); });
  return storage;
}

Elements ReadTypedField(const onnx::TensorProto& proto, DType dtype, size_t size) {
  switch (dtype) {
    case DType::kFloat32:
      return CopyField<float>(proto.float_data(), size);
    case DType::kFloat64:
      return CopyField<double>(proto.double_data(), size);
    case DType::kInt64:
      return CopyField<int64_t>(proto.int64_data(), size);
    case DType::kUint64:
      return CopyField<uint64_t>(proto.uint64_data(), size);
    case DType::kUint32:
      return CopyField<uint32_t>(proto.uint64_data(), size);
    case DType::kInt32:
      return CopyField<int32_t>(proto.int32_data(), size);
    case DType::kBool:
      return CopyField<bool>(proto.int32_data(), size);
    default:
      return ByteSize(dtype) == 2 ? CopyField<uint16_t>(proto.int32_data(), size)
                                  : CopyField<uint8_t>(proto.int32_data(), size);
  }
}

Elements ReadExternal(const onnx::TensorProto& proto, ExternalData& external, size_t size) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    if (!absl::SimpleAtoi(entry.value(), entry.key() == "offset" ? &offset : &length)) {
      return Invalid("its external data has the invalid ", entry.key(), " '", entry.value(), "'");
    }
  }
  if (length != 0 && length != size) return WrongSize(length, size, "bytes");
  return external.Read(location, offset, size);
}

// Six-bit floats have an entry each in the typed field. All else below a byte shares its bytes.
bool IsPacked(const onnx::TensorProto& proto, DType dtype) {
  return BitWidth(dtype) < 8 && (BitWidth(dtype) != 6 || proto.int32_data().empty());
}

Elements Unpacked(const Elements& packed, DType dtype, size_t count) {
  FERRITE_TRY(packed.status());
  const size_t needed = PackedSize(count, BitWidth(dtype));
  if (count != 0 && (*packed)->size != needed) return WrongSize((*packed)->size, needed, "bytes");
  FERRITE_ASSIGN(std::shared_ptr<Storage> codes, AllocateHost(count));
  UnpackCodes(static_cast<const uint8_t*>((*packed)->data), BitWidth(dtype),
              {static_cast<uint8_t*>(codes->data), count});
  return codes;
}

// The row-major position of each value of a sparse tensor, or -1 for one outside `shape`.
std::vector<int64_t> SparsePositions(const Tensor& indices, const std::vector<int64_t>& shape) {
  std::vector<int64_t> numbers = indices.ToInts();
  if (indices.rank() == 1) return numbers;
  std::vector<int64_t> positions(indices.shape()[0]);
  for (size_t k = 0; k < positions.size(); ++k) {
    for (size_t axis = 0; axis < shape.size() && positions[k] >= 0; ++axis) {
      const int64_t index = numbers[k * shape.size() + axis];
      positions[k] = index >= 0 && index < shape[axis] ? positions[k] * shape[axis] + index : -1;
    }
  }
  return positions;
}

}  // namespace

void TensorReader::Adopt(onnx::TensorProto& proto) {
  constexpr size_t kWorthAdopting = 16 * 1024;
  const DType dtype = DTypeFromOnnx(proto.data_type()).value_or(DType::kUndefined);
  if (proto.raw_data().size() < kWorthAdopting || dtype == DType::kUndefined ||
      IsPacked(proto, dtype))
    return;
  elements_[&proto] = std::make_shared<StringStorage>(std::move(*proto.mutable_raw_data()));
}

Elements TensorReader::ReadElements(const onnx::TensorProto& proto, DType dtype, size_t size) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return ReadExternal(proto, external_, size);
  }
  const std::string& raw = proto.raw_data();
  if (raw.empty()) return ReadTypedField(proto, dtype, size);
  FERRITE_ASSIGN(std::shared_ptr<Storage> storage, AllocateHost(raw.size()));
  std::memcpy(storage->data, raw.data(), raw.size());
  return storage;
}

StatusOr<Tensor> TensorReader::Read(const onnx::TensorProto& proto) {
  FERRITE_ASSIGN(const DType dtype, SupportedDType(proto.data_type()));
  std::vector<int64_t> shape(proto.dims().begin(), proto.dims().end());
  FERRITE_ASSIGN(const size_t size, CheckedByteSize(dtype, shape));
  std::shared_ptr<Storage>& storage = elements_[&proto];
  if (dtype == DType::kString) {
    const auto& texts = proto.string_data();
    const size_t count = size / ByteSize(dtype);
    if (std::cmp_not_equal(texts.size(), count)) return WrongSize(texts.size(), count, "strings");
    if (storage == nullptr) storage = StringTensor(shape, {texts.begin(), texts.end()}).storage();
  } else if (storage == nullptr) {
    FERRITE_ASSIGN(
        storage,
        IsPacked(proto, dtype)
            ? Unpacked(ReadElements(proto, dtype, PackedSize(size, BitWidth(dtype))), dtype, size)
            : ReadElements(proto, dtype, size));
  }
  if (size != 0 && storage->size != size) return WrongSize(storage->size, size, "bytes");
  return Tensor(dtype, std::move(shape), storage);
}

StatusOr<Tensor> TensorReader::Read(const onnx::SparseTensorProto& proto) {
  Tensor& dense = densified_[&proto];
  if (!dense.defined()) {
    FERRITE_ASSIGN(dense, Densify(proto));
  }
  return dense;
}

StatusOr<Tensor> TensorReader::Densify(const onnx::SparseTensorProto& proto) {
  FERRITE_ASSIGN(const Tensor values, Read(proto.values()));
  const std::vector<int64_t> shape(proto.dims().begin(), proto.dims().end());
  FERRITE_ASSIGN(const size_t size, CheckedByteSize(values.dtype(), shape));
  densified_bytes_ += size;
  if (densified_bytes_ > memory_budget_) {
    return Exhausted("the sparse tensors need ", densified_bytes_,
                     " bytes once dense, and memory_budget is ", memory_budget_);
  }
  FERRITE_ASSIGN(Tensor dense, Tensor::Allocate(values.dtype(), shape));
  std::fill_n(static_cast<std::byte*>(dense.data()), dense.byte_size(), std::byte{0});
  dense.storage()->strings = values.storage()->strings;
  const int64_t count = values.element_count();
  if (count == 0) return dense;

  FERRITE_ASSIGN(const Tensor indices, Read(proto.indices()));
  if (indices.shape() != std::vector<int64_t>{count} &&
      indices.shape() != std::vector<int64_t>{count, dense.rank()}) {
    return Invalid("its ", count, " sparse values have indices of ", Describe(indices));
  }
  const size_t width = ByteSize(values.dtype());
  const auto* source = static_cast<const std::byte*>(values.data());
  for (int64_t position : SparsePositions(indices, shape)) {
    if (position < 0 || position >= dense.element_count()) {
      return Invalid("a sparse index lies outside its shape [", absl::StrJoin(shape, ","), "]");
    }
    std::memcpy(static_cast<std::byte*>(dense.data()) + position * width, source, width);
    source += width;
  }
  return dense;
}

}  // namespace ferrite::importer
