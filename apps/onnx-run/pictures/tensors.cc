#include "apps/onnx-run/pictures/tensors.h"

#include <algorithm>
#include <cmath>

#include "apps/onnx-run/formats/convert.h"
#include "apps/onnx-run/messages.h"
#include "apps/onnx-run/pictures/convention.h"
#include "apps/onnx-run/pictures/transform.h"

namespace onnx_run {
namespace {

constexpr int64_t kFreePictureShape[] = {-1, -1, -1, -1};
// Models overshoot a little at sharp edges.
constexpr double kUsualClippedShare = 0.05;

// The model's size, with the picture's own where that is free.
Extent WantedExtent(const Convention& convention, const Picture& picture) {
  return {convention.width < 0 ? picture.width : static_cast<size_t>(convention.width),
          convention.height < 0 ? picture.height : static_cast<size_t>(convention.height)};
}

// Where only one side is fixed, as for a line of text, the other keeps the proportions.
Extent StretchedExtent(const Convention& convention, const Picture& picture) {
  Extent extent = WantedExtent(convention, picture);
  if (convention.width < 0) {
    extent.width = std::max<size_t>(picture.width * extent.height / picture.height, 1);
  } else if (convention.height < 0) {
    extent.height = std::max<size_t>(picture.height * extent.width / picture.width, 1);
  }
  return extent;
}

StatusOr<Picture> Fitted(std::string_view file, const Convention& convention,
                         const PictureOptions& options) {
  LET(picture, DecodePicture(file));
  picture = WithChannels(picture, static_cast<size_t>(convention.channels));
  std::optional<Extent> resize = options.resize;
  if (const auto& side = options.shorter_side) {
    const size_t shorter = std::min(picture.width, picture.height);
    resize = {picture.width * *side / shorter, picture.height * *side / shorter};
  }
  if (resize) {
    LET(resized, Resized(picture, *resize, options.filter));
    return CentreOf(resized, options.crop.value_or(WantedExtent(convention, resized)));
  }
  LET(part, options.crop ? CentreOf(picture, *options.crop) : std::move(picture));
  const Extent extent = StretchedExtent(convention, part);
  if (extent == Extent{part.width, part.height}) return std::move(part);
  return Resized(part, extent, options.filter);
}

StatusOr<std::vector<double>> PerChannel(const char* flag, const std::vector<double>& given,
                                         double absent, size_t channels) {
  if (given.size() <= 1) return std::vector(channels, given.empty() ? absent : given[0]);
  if (given.size() == channels) return given;
  return Failure(flag, " has ", given.size(), " values, but the number of channels is ", channels);
}

StatusOr<Tensor> Normalised(std::span<const Picture> pictures, const Convention& convention,
                            int32_t dtype, const PictureOptions& options) {
  const auto channels = static_cast<size_t>(convention.channels);
  LET(mean, PerChannel("--mean", options.mean, 0, channels));
  LET(deviation, PerChannel("--std", options.deviation, 1, channels));
  LET(tensor, Tensor::Create(FERRITE_FLOAT64, convention.shape()));
  const std::span<double> elements = tensor.elements<double>();
  const auto [black, white] = convention.range;
  const bool is_whole = !IsFloat(dtype);
  for (size_t n = 0; n < pictures.size(); ++n) {
    const Picture& picture = pictures[n];
    for (size_t pixel = 0; pixel < picture.width * picture.height; ++pixel) {
      for (size_t c = 0; c < channels; ++c) {
        const uint16_t sample = picture.samples[(pixel * channels) + convention.ColourOf(c)];
        const double level = black + (sample * (white - black) / picture.white);
        elements[convention.Offset(n, pixel, c)] =
            ((is_whole ? std::round(level) : level) - mean[c]) / deviation[c];
      }
    }
  }
  return ConvertWithoutLoss(tensor, dtype, Rounding::kAllowed);
}

PixelRange FiniteRange(std::span<const double> elements) {
  PixelRange range = {INFINITY, -INFINITY};
  for (const double element : elements) {
    if (!std::isfinite(element)) continue;
    range = {std::min(range.black, element), std::max(range.white, element)};
  }
  return range;
}

}  // namespace

StatusOr<Tensor> PicturesToTensor(std::span<const Member> files, const ferrite_port& port,
                                  const Session& session, const PictureOptions& options) {
  if (port.dtype == FERRITE_UINT8 && port.rank == 1 && files.size() == 1) {
    // The model decodes the file itself.
    return Tensor::Create(FERRITE_UINT8, {std::ssize(files[0].bytes)}, files[0].bytes.data());
  }
  std::optional<Convention> convention;
  if (port.kind == FERRITE_VALUE_TENSOR) {
    convention = port.rank < 0
                     ? FindConvention(port.dtype, kFreePictureShape, nullptr, session, options)
                     : FindConvention(port.dtype, {port.shape, static_cast<size_t>(port.rank)},
                                      port.dim_names, session, options);
  }
  if (!convention) return Failure(files[0].name, ": a picture does not fit ", port.type);
  if (files.size() > 1 && !convention->has_batch_axis) {
    return Failure(port.type, " holds one picture, not ", files.size());
  }
  if (convention->channels < 0) convention->channels = 3;

  std::vector<Picture> pictures;
  for (const auto& [name, bytes] : files) {
    LET(picture, Within(name, Fitted(bytes, *convention, options)));
    pictures.push_back(std::move(picture));
    if (pictures.back().width != pictures[0].width ||
        pictures.back().height != pictures[0].height) {
      return Failure(name, " and ", files[0].name, " differ in size; use --resize or --crop");
    }
  }
  convention->count = std::ssize(pictures);
  convention->height = static_cast<int64_t>(pictures[0].height);
  convention->width = static_cast<int64_t>(pictures[0].width);
  return Normalised(pictures, *convention, port.dtype, options);
}

StatusOr<std::vector<Picture>> TensorToPictures(const NamedValue& output, const Session& session,
                                                const PictureOptions& options) {
  const Tensor tensor(output.value);
  const auto convention = FindConvention(tensor.dtype(), tensor.shape(), nullptr, session, options);
  if (!convention) return std::vector<Picture>();
  LET(wide, tensor.As(FERRITE_FLOAT64));
  const std::span<const double> elements = wide.elements<const double>();
  const PixelRange found = FiniteRange(elements);
  const auto [black, white] =
      options.stretches_outputs ? found : options.output_range.value_or(convention->range);

  const Picture empty = {static_cast<size_t>(convention->width),
                         static_cast<size_t>(convention->height),
                         static_cast<size_t>(convention->channels)};
  std::vector<Picture> pictures(static_cast<size_t>(convention->count), empty);
  double clipped = 0;
  for (size_t n = 0; n < pictures.size(); ++n) {
    for (size_t pixel = 0; pixel < empty.width * empty.height; ++pixel) {
      for (size_t c = 0; c < empty.channels; ++c) {
        const double element = elements[convention->Offset(n, pixel, convention->ColourOf(c))];
        const double level = std::round((element - black) / (white - black) * empty.white);
        clipped += level < 0 || level > empty.white;
        // NaN is black.
        pictures[n].samples.push_back(level > 0 ? static_cast<uint16_t>(std::min(level, 255.0))
                                                : 0);
      }
    }
  }
  if (clipped > kUsualClippedShare * static_cast<double>(elements.size())) {
    Say(absl::StrCat("output '", output.name, "' runs from ", found.black, " to ", found.white,
                     ", but its picture from ", black, " to ", white,
                     "; choose with --output-range"));
  }
  return pictures;
}

}  // namespace onnx_run
