#include "apps/onnx-run/npy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace onnx_run {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

struct TypeCode {
  std::string_view code;
  int32_t dtype;
};

constexpr TypeCode kTypeCodes[] = {
    {"f2", FERRITE_FLOAT16}, {"f4", FERRITE_FLOAT32}, {"f8", FERRITE_FLOAT64},
    {"i1", FERRITE_INT8},    {"i2", FERRITE_INT16},   {"i4", FERRITE_INT32},
    {"i8", FERRITE_INT64},   {"u1", FERRITE_UINT8},   {"u2", FERRITE_UINT16},
    {"u4", FERRITE_UINT32},  {"u8", FERRITE_UINT64},  {"b1", FERRITE_BOOL},
};

struct Header {
  int32_t dtype = 0;
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
};

// The header is a Python dictionary. Returns the text after `key` and its colon.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == header.npos ? "" : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

StatusOr<Header> ParseHeader(std::string_view text) {
  const std::string_view type = ValueOf(text, "descr");
  const std::string_view shape = ValueOf(text, "shape");
  const Status damaged = Failure("the .npy header is damaged");
  if (type.size() < 2 || !shape.starts_with('(')) return damaged;
  if (type.starts_with('[')) return Failure("an array of records is not a tensor");

  const std::string_view code = type.substr(1, type.find(type[0], 1) - 1);
  const auto* known = std::ranges::find(kTypeCodes, code.substr(!code.empty()), &TypeCode::code);
  if (known == std::end(kTypeCodes)) return Failure("unsupported NumPy type '", code, "'");

  Header header = {known->dtype, code[0] == '>',
                   ValueOf(text, "fortran_order").starts_with("True")};
  for (const std::string_view size :
       absl::StrSplit(shape.substr(1, shape.find(')') - 1), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &header.shape.emplace_back()) || header.shape.back() < 0) {
      return damaged;
    }
  }
  return header;
}

StatusOr<Tensor> DecodeElements(Header header, std::string_view elements) {
  const size_t width = ferrite_dtype_bits(header.dtype) / 8;
  auto needed = static_cast<double>(width);
  for (const int64_t size : header.shape) needed *= static_cast<double>(size);
  if (needed > static_cast<double>(elements.size())) {
    return Failure("the file is truncated: ", elements.size(), " bytes are too few for ",
                   TypeText(header.dtype, header.shape));
  }

  LET(tensor, Tensor::Create(header.dtype, header.shape));
  const std::span<char> bytes = tensor.bytes();
  std::memcpy(bytes.data(), elements.data(), bytes.size());
  for (size_t at = 0; header.big_endian && at < bytes.size(); at += width) {
    std::ranges::reverse(bytes.subspan(at, width));
  }
  if (!header.column_major) return tensor;
  Shape strides;
  int64_t stride = 1;
  for (const int64_t size : header.shape) strides.push_back(std::exchange(stride, stride * size));
  return Tensor::Create(header.dtype, header.shape, bytes.data(), strides);
}

// Holds every value of `dtype`.
int32_t NumpyType(int32_t dtype) {
  if (dtype == FERRITE_INT4 || dtype == FERRITE_INT2) return FERRITE_INT8;
  if (dtype == FERRITE_UINT4 || dtype == FERRITE_UINT2) return FERRITE_UINT8;
  const bool is_known = std::ranges::count(kTypeCodes, dtype, &TypeCode::dtype) > 0;
  return !is_known && IsFloat(dtype) ? FERRITE_FLOAT32 : dtype;
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

StatusOr<Tensor> DecodeNpy(std::string_view bytes) {
  // After the magic come two bytes of version, and the header's length.
  const size_t length_at = kMagic.size() + 2;
  const size_t length_bytes = bytes.substr(kMagic.size()).starts_with('\1') ? 2 : 4;
  const size_t header_at = length_at + length_bytes;
  uint32_t length = 0;
  if (bytes.size() >= header_at) std::memcpy(&length, &bytes[length_at], length_bytes);
  if (bytes.size() < header_at + length) return Failure("the file is truncated in its header");
  LET(header, ParseHeader(bytes.substr(header_at, length)));
  return DecodeElements(header, bytes.substr(header_at + length));
}

StatusOr<std::string> EncodeNpy(const Tensor& tensor) {
  LET(stored, tensor.As(NumpyType(tensor.dtype())));
  const auto* known = std::ranges::find(kTypeCodes, stored.dtype(), &TypeCode::dtype);
  if (known == std::end(kTypeCodes)) return Failure("NumPy has no type for ", stored.type());

  const Shape shape = stored.shape();
  std::string header =
      absl::StrCat("{'descr': '<", known->code, "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", ")}");
  const size_t used = kMagic.size() + 4 + header.size() + 1;
  header.append(kHeaderAlignment - (used % kHeaderAlignment), ' ');
  header += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() & 0xFF),
                                     static_cast<char>(header.size() >> 8)};
  return absl::StrCat(kMagic, std::string_view(version_and_length, 4), header,
                      std::string_view(stored.bytes().data(), stored.bytes().size()));
}

}  // namespace onnx_run
