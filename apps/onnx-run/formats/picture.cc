#include "apps/onnx-run/formats/picture.h"

#include <algorithm>
#include <climits>
#include <memory>

#include "absl/strings/strip.h"
#include "apps/onnx-run/formats/byte_reader.h"
#include "apps/onnx-run/formats/stb.h"

namespace onnx_run {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1A\n";
constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";
constexpr std::string_view kExifPrefix("Exif\0\0", 6);
constexpr uint64_t kExifMarker = 0xE1;
constexpr uint64_t kScanMarker = 0xDA;
constexpr uint64_t kOrientationTag = 0x112;
constexpr auto kBigEndian = ByteReader::Order::kBigEndian;

std::string_view ExifOfPng(std::string_view bytes) {
  for (ByteReader chunks(bytes, kPngMagic.size(), kBigEndian); chunks.ok(); chunks.Skip(4)) {
    const uint64_t size = chunks.Number(4);
    const std::string_view type = chunks.Bytes(4);
    const std::string_view data = chunks.Bytes(size);
    if (type == "eXIf") return absl::StripPrefix(data, kExifPrefix);
  }
  return "";
}

std::string_view ExifOfJpeg(std::string_view bytes) {
  for (ByteReader segments(bytes, 2, kBigEndian); segments.Number(1) == 0xFF;) {
    uint64_t marker = 0xFF;
    while (marker == 0xFF) marker = segments.Number(1);
    if (marker == kScanMarker) break;
    std::string_view data = segments.Bytes(segments.Number(2) - 2);
    if (marker == kExifMarker && absl::ConsumePrefix(&data, kExifPrefix)) return data;
  }
  return "";
}

// From 1 to 8. As viewers do, it takes a missing or damaged one for 1, which is upright.
uint64_t OrientationIn(std::string_view exif) {
  const auto order = exif.starts_with("MM") ? kBigEndian : ByteReader::Order::kLittleEndian;
  ByteReader fields(exif, ByteReader(exif, 4, order).Number(4), order);
  for (uint64_t count = fields.Number(2); count > 0; --count) {
    ByteReader field(fields.Bytes(12), 0, order);
    if (field.Number(2) != kOrientationTag) continue;
    const bool is_long = field.Number(2) == 4;
    field.Skip(4);
    const uint64_t orientation = field.Number(is_long ? 4 : 2);
    if (orientation >= 1 && orientation <= 8) return orientation;
  }
  return 1;
}

// Fills a picture that has the stored width and height.
template <typename Sample>
void FillUpright(const Sample* stored, uint64_t orientation, Picture& picture) {
  const size_t width = picture.width;
  const size_t height = picture.height;
  const bool transposes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  if (transposes) std::swap(picture.width, picture.height);
  picture.samples.resize(width * height * picture.channels);
  auto next = picture.samples.begin();
  for (size_t row = 0; row < picture.height; ++row) {
    for (size_t column = 0; column < picture.width; ++column) {
      const size_t x = transposes ? row : column;
      const size_t y = transposes ? column : row;
      const size_t at =
          ((mirrors_y ? height - 1 - y : y) * width) + (mirrors_x ? width - 1 - x : x);
      next = std::copy_n(stored + (at * picture.channels), picture.channels, next);
    }
  }
}

Status UnreadablePicture() {
  const char* reason = stbi_failure_reason();
  return Failure("the picture is truncated, damaged or of an unusual kind",
                 reason != nullptr ? absl::StrCat(" (", reason, ")") : "");
}

}  // namespace

Status CheckPictureSize(size_t width, size_t height) {
  constexpr size_t kMostPixels = size_t{1} << 28;
  if (height == 0 || width <= kMostPixels / height) return OkStatus();
  return Failure("a picture of ", width, "x", height, " has more than ", kMostPixels, " pixels");
}

bool IsPicture(std::string_view bytes) {
  return bytes.starts_with(kPngMagic) || bytes.starts_with(kJpegMagic);
}

StatusOr<Picture> DecodePicture(std::string_view bytes) {
  if (bytes.size() > INT_MAX) return Failure("a picture's file must be under 2 GiB");
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(data, size, &width, &height, &channels) == 0)
    return UnreadablePicture();
  RETURN_IF_FAILED(CheckPictureSize(static_cast<size_t>(width), static_cast<size_t>(height)));

  // A PNG may gain alpha as it is decoded, which only a fixed count of channels allows for.
  const bool is_png = bytes.starts_with(kPngMagic);
  channels += is_png && channels % 2 == 1;
  const bool is_deep = stbi_is_16_bit_from_memory(data, size) != 0;
  int in_file = 0;
  const std::unique_ptr<void, void (*)(void*)> stored(
      is_deep ? static_cast<void*>(
                    stbi_load_16_from_memory(data, size, &width, &height, &in_file, channels))
              : stbi_load_from_memory(data, size, &width, &height, &in_file, channels),
      stbi_image_free);
  if (stored == nullptr) return UnreadablePicture();

  Picture picture = {static_cast<size_t>(width), static_cast<size_t>(height),
                     static_cast<size_t>(channels)};
  const uint64_t orientation = OrientationIn(is_png ? ExifOfPng(bytes) : ExifOfJpeg(bytes));
  if (is_deep) {
    picture.white = UINT16_MAX;
    FillUpright(static_cast<const uint16_t*>(stored.get()), orientation, picture);
  } else {
    FillUpright(static_cast<const uint8_t*>(stored.get()), orientation, picture);
  }
  return picture;
}

StatusOr<std::string> EncodePng(const Picture& picture) {
  RETURN_IF_FAILED(CheckPictureSize(picture.width, picture.height));
  const std::vector<uint8_t> samples(picture.samples.begin(), picture.samples.end());
  const auto append = [](void* file, void* data, int size) {
    static_cast<std::string*>(file)->append(static_cast<const char*>(data),
                                            static_cast<size_t>(size));
  };
  std::string file;
  if (stbi_write_png_to_func(append, &file, static_cast<int>(picture.width),
                             static_cast<int>(picture.height), static_cast<int>(picture.channels),
                             samples.data(), 0) == 0) {
    return Failure("out of memory");
  }
  return file;
}

}  // namespace onnx_run
