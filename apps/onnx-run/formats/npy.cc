#include "apps/onnx-run/formats/npy.h"

#include <algorithm>
#include <locale>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "apps/onnx-run/formats/byte_reader.h"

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
  const std::string_view order = ValueOf(text, "fortran_order");
  const Status damaged = Failure("the .npy header is damaged");
  if (type.size() < 2 || !shape.starts_with('(') || shape.find(')') == shape.npos ||
      !(order.starts_with("True") || order.starts_with("False"))) {
    return damaged;
  }
  if (type.starts_with('[')) return Failure("an array of records is not a tensor");

  const std::string_view code = type.substr(1, type.find(type[0], 1) - 1);
  const std::string_view letters = code.substr(!code.empty());
  Header header = {.big_endian = code.starts_with('>'), .column_major = order.starts_with("True")};
  if (letters.starts_with('U') || letters.starts_with('S')) {
    header.dtype = letters[0] == 'U' ? FERRITE_UINT32 : FERRITE_UINT8;
    if (!absl::SimpleAtoi(letters.substr(1), &header.text_length) || header.text_length < 1) {
      return damaged;
    }
  } else if (letters == "O") {
    return Failure("an array of Python objects is not a tensor; save text with astype(str)");
  } else {
    const auto* known = std::ranges::find(kTypeCodes, letters, &TypeCode::code);
    if (known == std::end(kTypeCodes))
      return Failure("unsupported NumPy type '", absl::CEscape(code), "'");
    header.dtype = known->dtype;
  }
  for (const std::string_view size :
       absl::StrSplit(shape.substr(1, shape.find(')') - 1), ',', absl::SkipWhitespace())) {
    // Python 2 wrote an L after each size.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &header.shape.emplace_back()) ||
        header.shape.back() < 0) {
      return damaged;
    }
    if (header.shape.size() > FERRITE_MAX_RANK)
      return Failure("the array has more than ", FERRITE_MAX_RANK, " axes");
  }
  return header;
}

// Divides, where multiplying the sizes could overflow.
bool FitsIn(const Shape& shape, uint64_t room) {
  if (std::ranges::count(shape, 0) != 0) return true;
  for (const int64_t size : shape) room /= static_cast<uint64_t>(size);
  return room >= 1;
}

// Text has a last axis of characters.
StatusOr<Tensor> DecodeElements(Header header, std::string_view elements) {
  if (header.text_length > 0) header.shape.push_back(header.text_length);
  const size_t width = ferrite_dtype_bits(header.dtype) / 8;
  if (!FitsIn(header.shape, elements.size() / width)) {
    return Failure("the file is truncated: ", elements.size(), " bytes are too few for ",
                   TypeText(header.dtype, header.shape));
  }

  LET(tensor, Tensor::Create(header.dtype, header.shape));
  const std::span<char> bytes = tensor.bytes();
  std::copy_n(elements.begin(), bytes.size(), bytes.begin());
  if (header.dtype == FERRITE_BOOL) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  for (size_t at = 0; header.big_endian && at < bytes.size(); at += width) {
    std::ranges::reverse(bytes.subspan(at, width));
  }
  if (!header.column_major || bytes.empty()) return tensor;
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
  if (!IsNpy(bytes)) return Failure("this is not an .npy file");
  ByteReader reader(bytes, kMagic.size());
  const uint64_t version = reader.Number(1);
  reader.Skip(1);
  if (reader.ok() && (version < 1 || version > 3)) {
    return Failure("version ", version, " of the .npy format is unknown");
  }
  const std::string_view text = reader.Bytes(reader.Number(version == 1 ? 2 : 4));
  if (!reader.ok()) return Failure("the file is truncated in its header");
  LET(header, ParseHeader(text));
  LET(tensor, DecodeElements(header, reader.rest()));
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
