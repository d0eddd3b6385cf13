#include "apps/onnx-run/npy.h"

#include <algorithm>
#include <cstring>
#include <locale>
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
  // For an array of text, how many characters of type `dtype` each element has room for.
  int64_t text_length = 0;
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
  const std::string_view letters = code.substr(!code.empty());
  Header header = {.big_endian = code.starts_with('>'),
                   .column_major = ValueOf(text, "fortran_order").starts_with("True")};
  if (letters.starts_with('U') || letters.starts_with('S')) {
    header.dtype = letters[0] == 'U' ? FERRITE_UINT32 : FERRITE_UINT8;
    if (!absl::SimpleAtoi(letters.substr(1), &header.text_length) || header.text_length < 1) {
      return damaged;
    }
  } else if (letters == "O") {
    return Failure("an array of Python objects is not a tensor; save text with astype(str)");
  } else {
    const auto* known = std::ranges::find(kTypeCodes, letters, &TypeCode::code);
    if (known == std::end(kTypeCodes)) return Failure("unsupported NumPy type '", code, "'");
    header.dtype = known->dtype;
  }
  for (const std::string_view size :
       absl::StrSplit(shape.substr(1, shape.find(')') - 1), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &header.shape.emplace_back()) || header.shape.back() < 0) {
      return damaged;
    }
  }
  return header;
}

// Text has a last axis of characters.
StatusOr<Tensor> DecodeElements(Header header, std::string_view elements) {
  if (header.text_length > 0) header.shape.push_back(header.text_length);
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
  int64_t stride = std::max<int64_t>(header.text_length, 1);
  for (const int64_t size : header.shape) strides.push_back(std::exchange(stride, stride * size));
  if (header.text_length > 0) strides.back() = 1;
  return Tensor::Create(header.dtype, header.shape, bytes.data(), strides);
}

StatusOr<std::string> ToUtf8(std::span<const char32_t> characters) {
  using Converter = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  std::u8string text(4 * characters.size(), 0);
  std::mbstate_t state = {};
  const char32_t* read = nullptr;
  char8_t* written = nullptr;
  const auto result = std::use_facet<Converter>(std::locale::classic())
                          .out(state, characters.data(), std::to_address(characters.end()), read,
                               text.data(), text.data() + text.size(), written);
  if (result != Converter::ok) return Failure("the text is not Unicode");
  return std::string(text.data(), written);
}

StatusOr<Tensor> JoinCharacters(const Tensor& characters) {
  Shape shape = characters.shape();
  const auto length = static_cast<size_t>(shape.back());
  shape.pop_back();
  std::vector<std::string> texts;
  for (size_t at = 0; at < characters.element_count(); at += length) {
    if (characters.dtype() == FERRITE_UINT8) {
      texts.emplace_back(&characters.bytes()[at], length);
    } else {
      LET(text, ToUtf8(characters.elements<const char32_t>().subspan(at, length)));
      texts.push_back(text);
    }
    texts.back().erase(texts.back().find_last_not_of('\0') + 1);
  }
  return Tensor::OfStrings(shape, texts);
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
  LET(tensor, DecodeElements(header, bytes.substr(header_at + length)));
  return header.text_length > 0 ? JoinCharacters(tensor) : tensor;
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
