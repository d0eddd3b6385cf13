#include "apps/onnx-run/pictures/transform.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace onnx_run {
namespace {

// The pixels along one axis that make up one new pixel.
struct Taps {
  size_t first = 0;
  std::vector<double> weights;
};

double Sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double RadiusOf(Filter filter) {
  return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1;
}

double WeightAt(Filter filter, double x) {
  if (x >= RadiusOf(filter)) return 0;
  if (filter == Filter::kLanczos) return Sinc(x) * Sinc(x / 3);
  if (filter == Filter::kBilinear) return 1 - x;
  // Catmull-Rom.
  return x < 1 ? (((1.5 * x) - 2.5) * x * x) + 1 : (((((-0.5 * x) + 2.5) * x) - 4) * x) + 2;
}

std::vector<Taps> TapsAlong(size_t from, size_t to, Filter filter) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double stretch = std::max(step, 1.0);
  const double reach = RadiusOf(filter) * stretch;
  std::vector<Taps> all(to);
  // Pillow adds its steps up too, which decides the nearest pixel at a tie.
  double centre = -step / 2;
  for (Taps& taps : all) {
    centre += step;
    if (filter == Filter::kNearest) {
      taps = {std::min(static_cast<size_t>(centre), from - 1), {1}};
      continue;
    }
    taps.first = static_cast<size_t>(std::max(centre - reach, 0.0));
    const size_t end = std::min(static_cast<size_t>(std::ceil(centre + reach)), from);
    double total = 0;
    for (size_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / stretch;
      total += taps.weights.emplace_back(WeightAt(filter, distance));
    }
    for (double& weight : taps.weights) weight /= total;
  }
  return all;
}

// Resamples the middle axis of samples whose shape is [any, from, inner].
std::vector<uint16_t> Resampled(const std::vector<uint16_t>& samples, size_t from, size_t inner,
                                const std::vector<Taps>& all_taps, double white) {
  std::vector<uint16_t> result;
  result.reserve(samples.size() / from * all_taps.size());
  std::vector<double> sums(inner);
  for (size_t start = 0; start < samples.size(); start += from * inner) {
    for (const Taps& taps : all_taps) {
      std::ranges::fill(sums, 0);
      const uint16_t* next = &samples[start + (taps.first * inner)];
      for (const double weight : taps.weights) {
        for (double& sum : sums) sum += weight * *next++;
      }
      for (const double sum : sums) {
        result.push_back(static_cast<uint16_t>(std::lround(std::clamp(sum, 0.0, white))));
      }
    }
  }
  return result;
}

// By ITU-R BT.601, in 16-bit fractions.
uint16_t Luma(const uint16_t* rgb) {
  return static_cast<uint16_t>(
      ((rgb[0] * 19595U) + (rgb[1] * 38470U) + (rgb[2] * 7471U) + 0x8000) >> 16);
}

}  // namespace

Picture WithChannels(const Picture& picture, size_t channels) {
  Picture result = {picture.width, picture.height, channels, picture.white};
  result.samples.reserve(picture.width * picture.height * channels);
  const bool has_colour = picture.channels >= 3;
  const bool has_alpha = picture.channels % 2 == 0;
  for (size_t at = 0; at < picture.samples.size(); at += picture.channels) {
    const uint16_t* pixel = &picture.samples[at];
    if (channels >= 3) {
      for (size_t k = 0; k < 3; ++k) result.samples.push_back(pixel[has_colour ? k : 0]);
    } else {
      result.samples.push_back(has_colour ? Luma(pixel) : pixel[0]);
    }
    if (channels % 2 == 0) {
      result.samples.push_back(has_alpha ? pixel[picture.channels - 1] : picture.white);
    }
  }
  return result;
}

StatusOr<Picture> Resized(const Picture& picture, Extent extent, Filter filter) {
  RETURN_IF_FAILED(CheckPictureSize(extent.width, std::max(extent.height, picture.height)));
  const std::vector<uint16_t> rows =
      Resampled(picture.samples, picture.width, picture.channels,
                TapsAlong(picture.width, extent.width, filter), picture.white);
  return Picture{extent.width, extent.height, picture.channels, picture.white,
                 Resampled(rows, picture.height, extent.width * picture.channels,
                           TapsAlong(picture.height, extent.height, filter), picture.white)};
}

StatusOr<Picture> CentreOf(const Picture& picture, Extent extent) {
  if (extent.width > picture.width || extent.height > picture.height) {
    return Failure("cannot crop ", extent.width, "x", extent.height, " from a picture of ",
                   picture.width, "x", picture.height, "; enlarge it with --resize");
  }
  Picture result = {extent.width, extent.height, picture.channels, picture.white};
  const size_t left = (picture.width - extent.width) / 2;
  const size_t top = (picture.height - extent.height) / 2;
  for (size_t y = 0; y < extent.height; ++y) {
    const uint16_t* row = picture.pixel(left, top + y);
    result.samples.insert(result.samples.end(), row, row + (extent.width * picture.channels));
  }
  return result;
}

}  // namespace onnx_run
