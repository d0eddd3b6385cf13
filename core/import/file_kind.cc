#include "core/import/file_kind.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/import/value_protos.h"
#include "google/protobuf/io/coded_stream.h"

namespace ferrite::importer {
namespace {

struct Magic {
  size_t offset;
  std::string_view bytes;
  const char* kind;
  const char* advice;
};

constexpr const char* kExport = "export the model to ONNX first";
constexpr const char* kUnpack = "unpack it first";
constexpr const char* kPickle = "a Python pickle, such as a PyTorch checkpoint";

constexpr Magic kMagics[] = {
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch or Keras checkpoint",
     "unpack it, or export the model to ONNX"},
    {4, "ORTM", "in ONNX Runtime's .ort format", "use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model", kExport},
    {0, "GGUF", "a GGUF file", kExport},
    {8, "{\"", "a safetensors file", kExport},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kExport},
    {0, "\x93NUMPY", "a NumPy array", "give it as an input"},
    {0, "\x80\x02", kPickle, kExport},
    {0, "\x80\x03", kPickle, kExport},
    {0, "\x80\x04", kPickle, kExport},
    {0, "\x80\x05", kPickle, kExport},
    {257, "ustar", "a tar archive", kUnpack},
    {0, "\x1F\x8B", "a gzip archive", kUnpack},
    {0, "BZh", "a bzip2 archive", kUnpack},
    {0, "\xFD\x37zXZ", "an xz archive", kUnpack},
    {0, "\x28\xB5\x2F\xFD", "a Zstandard archive", kUnpack},
    {0, "7z\xBC\xAF", "a 7-Zip archive", kUnpack},
};

// Enough to tell any of these kinds.
absl::string_view Head(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 512)};
}

absl::string_view FirstWords(std::span<const std::byte> bytes) {
  return absl::StripLeadingAsciiWhitespace(absl::StripPrefix(Head(bytes), "\xEF\xBB\xBF"));
}

// The start of its first line, as far as that is ASCII. Empty unless `bytes` begin as text.
absl::string_view Quotation(std::span<const std::byte> bytes) {
  const absl::string_view text = FirstWords(bytes);
  const auto is_binary = [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); };
  if (std::ranges::any_of(text, is_binary)) return "";
  const auto printable = std::ranges::find_if_not(text, absl::ascii_isprint) - text.begin();
  return text.substr(0, std::min<ptrdiff_t>(printable, 60));
}

// The least size that a file which starts like a model must have, going by its outermost fields.
uint64_t PromisedSize(std::span<const std::byte> bytes) {
  constexpr std::byte kVersionTag{0x08};
  constexpr uint32_t kNumber = 0, kLength = 2;
  if (bytes.front() != kVersionTag) return 0;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  uint64_t end = 0;
  while (end < bytes.size()) {
    uint32_t tag = 0;
    uint64_t value = 0;
    if (!stream.ReadVarint32(&tag) || !stream.ReadVarint64(&value)) return bytes.size() + 1;
    const uint32_t type = tag % 8;
    if (tag == 0 || (type != kNumber && (type != kLength || value > kMaxProtoBytes))) return 0;
    if (type == kNumber) value = 0;
    end = stream.CurrentPosition() + value;
    stream.Skip(static_cast<int>(value));
  }
  return end;
}

}  // namespace

Status CheckDownloaded(std::span<const std::byte> bytes, const std::string& name,
                       const char* wanted) {
  const absl::string_view text = FirstWords(bytes);
  if (absl::StartsWith(text, "version https://git-lfs")) {
    return Invalid(name, " is a Git LFS pointer, not ", wanted, "; run 'git lfs pull'");
  }
  for (const char* start : {"<!doctype html", "<html", "<head", "<!-- "}) {
    if (!absl::StartsWithIgnoreCase(text, start)) continue;
    return Invalid(name, " is a web page, not ", wanted,
                   "; download the file itself, not the page that shows it or an error");
  }
  return OkStatus();
}

Status WhyNotAModel(std::span<const std::byte> bytes, const std::string& name) {
  if (bytes.empty()) return Invalid(name, " is empty, not an ONNX model");
  FERRITE_TRY(CheckDownloaded(bytes, name, "a model"));
  if (const absl::string_view text = Quotation(bytes); !text.empty()) {
    return Invalid(name, " is text, not an ONNX model; it begins '", text, "'");
  }
  const std::string_view head(Head(bytes).data(), Head(bytes).size());
  for (const Magic& magic : kMagics) {
    if (!head.substr(std::min(magic.offset, head.size())).starts_with(magic.bytes)) continue;
    return Invalid(name, " is ", magic.kind, ", not an ONNX model; ", magic.advice);
  }
  if (bytes.size() > kMaxProtoBytes) {
    return Invalid(name, " is larger than the 2 GB that an ONNX file can hold");
  }
  if (const uint64_t promised = PromisedSize(bytes); promised > bytes.size()) {
    return Invalid(name, " is truncated: it has ", bytes.size(), " bytes, but needs at least ",
                   promised);
  }
  return Invalid(name, " is truncated or corrupt, or is not an ONNX model");
}

}  // namespace ferrite::importer
