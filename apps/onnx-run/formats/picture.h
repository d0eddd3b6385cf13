#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "apps/onnx-run/status.h"

// PNG and JPEG.
namespace onnx_run {

struct Picture {
  size_t width = 0;
  size_t height = 0;
  size_t channels = 0;            // Grey, grey and alpha, RGB, or RGBA.
  uint16_t white = 255;           // Or 65535.
  std::vector<uint16_t> samples;  // By row, then column, then channel.

  const uint16_t* pixel(size_t x, size_t y) const { return &samples[((y * width) + x) * channels]; }
};

// The limit is above any camera's, and keeps a picture's bytes within the int that stb counts in.
Status CheckPictureSize(size_t width, size_t height);

bool IsPicture(std::string_view bytes);
// Turns it upright, as its EXIF orientation says.
StatusOr<Picture> DecodePicture(std::string_view bytes);
// Of a picture whose white is 255.
StatusOr<std::string> EncodePng(const Picture& picture);

}  // namespace onnx_run
