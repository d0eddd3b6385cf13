// ImageDecoder, through stb_image.

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/exec/host/host_node.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ONLY_BMP
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_PNM
#define STBI_ASSERT(condition) static_cast<void>(0)
// Zeroed, because the decoders do not write the pixels that a truncated file lacks.
#define STBI_MALLOC(size) std::calloc(size, 1)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#include <stb/stb_image.h>

namespace ferrite::exec {
namespace {

using namespace std::string_view_literals;

constexpr int kColours = 3;

struct Format {
  std::string_view name;
  std::string_view mark;
  size_t at = 0;
};

// Sound pictures, which must not be taken for corrupt ones.
constexpr Format kUnreadFormats[] = {
    {"TIFF", "II*\0"sv},
    {"TIFF", "MM\0*"sv},
    {"WebP", "WEBP", 8},
    {"JPEG 2000", "jP  ", 4},
    {"JPEG 2000", "\xFF\x4F\xFF\x51"},
    {"plain PBM", "P1"},
    {"plain PGM", "P2"},
    {"plain PPM", "P3"},
    {"PBM", "P4"},
};

Status CheckFormat(std::string_view file) {
  for (const Format& format : kUnreadFormats) {
    if (!file.substr(std::min(format.at, file.size())).starts_with(format.mark)) continue;
    return Unsupported("the picture is ", format.name,
                       "; Ferrite reads JPEG, PNG, BMP and binary PGM and PPM");
  }
  if (file.size() > INT32_MAX) return Exhausted("the picture's file is larger than 2 GB");
  return OkStatus();
}

void WritePixels(const uint8_t* rgb, const Tensor& picture, bool reverses) {
  auto* pixel = static_cast<uint8_t*>(picture.data());
  const int64_t channels = picture.shape()[2];
  for (const uint8_t* end = pixel + picture.byte_size(); pixel != end; pixel += channels) {
    if (channels == 1) {
      // The luma of ITU-R BT.601.
      *pixel =
          static_cast<uint8_t>(((299 * rgb[0]) + (587 * rgb[1]) + (114 * rgb[2]) + 500) / 1000);
    } else {
      std::copy_n(rgb, kColours, pixel);
      if (reverses) std::swap(pixel[0], pixel[2]);
    }
    rgb += kColours;
  }
}

StatusOr<HostFunction> PrepareImageDecoder(const HostSite& site) {
  const std::string format = site.node.attributes.String("pixel_format", "RGB");
  if (format != "RGB" && format != "BGR" && format != "Grayscale") {
    return Invalid("pixel_format is '", format, "'; expected RGB, BGR or Grayscale");
  }
  const int64_t channels = format == "Grayscale" ? 1 : kColours;
  return [=, &resources = site.resources](const Values& inputs,
                                          const RunControl&) -> StatusOr<Values> {
    FERRITE_ASSIGN(const Tensor file, HostInput(inputs, 0, DType::kUint8));
    FERRITE_TRY(CheckFormat({static_cast<const char*>(file.data()), file.byte_size()}));
    const auto* bytes = static_cast<const uint8_t*>(file.data());
    const auto size = static_cast<int>(file.byte_size());
    int width = 0;
    int height = 0;
    std::unique_ptr<uint8_t, void (*)(void*)> rgb(nullptr, stbi_image_free);
    if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) != 0) {
      FERRITE_TRY(CheckBudget(std::abs(1.0 * width * height * (kColours + channels)), resources));
      rgb.reset(stbi_load_from_memory(bytes, size, &width, &height, nullptr, kColours));
    }
    // ONNX gives an empty picture for a file that cannot be decoded.
    if (rgb == nullptr) width = height = 0;
    FERRITE_ASSIGN(Tensor picture, Tensor::Allocate(DType::kUint8, {height, width, channels}));
    WritePixels(rgb.get(), picture, format == "BGR");
    return Values{std::move(picture)};
  };
}

constexpr HostOperator kImageOperators[] = {{"ImageDecoder", PrepareImageDecoder}};

}  // namespace

std::span<const HostOperator> ImageOperators() { return kImageOperators; }

}  // namespace ferrite::exec
