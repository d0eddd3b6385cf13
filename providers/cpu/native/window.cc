#include "providers/cpu/native/window.h"

#include <algorithm>
#include <cstring>

namespace ferrite::cpu {
namespace {

// Far more than the band of any ordinary convolution needs.
constexpr double kMaxBufferFloats = 1 << 24;

void Pad(float* target, int64_t count, uint8_t padding) {
  if (count > 0) std::memset(target, padding, count * kFloatBytes);
}

}  // namespace

Digits FilterDigits(const View& filter, int64_t groups, int width, int64_t word_channels) {
  int64_t stride = width * word_channels;
  Digits digits = {{1, word_channels, stride}, {1, 1, 1}};
  stride *= DivideUp(filter.shape[1], word_channels);
  for (int axis = filter.rank - 1; axis >= 2; --axis) {
    digits.push_back({axis, 1, stride});
    stride *= filter.shape[axis];
  }
  const int64_t columns = filter.shape[0] / groups;
  digits.insert(
      digits.end(),
      {{0, columns, DivideUp(columns, width) * stride}, {0, width, stride}, {0, 1, word_channels}});
  return digits;
}

const float* Filter::Get(const NativeCall& call, Packer pack) const {
  const auto* data = static_cast<const float*>(call.inputs[1]);
  if (operand_.constant()) return data;
  pack(Picture(ViewOf(operand_, call.sizes)), data, workspace_(array_));
  return workspace_(array_);
}

Bands::Bands(const Picture& picture, const Grid& grid, int64_t windows)
    : picture_(picture),
      grid_(grid),
      pitch_(grid.dilation),
      strides_(picture.strides),
      channel_stride_(picture.channel_stride) {
  const Point covered = Covered(grid.extent, grid.dilation);
  for (int axis = 0; axis < kAxes; ++axis) {
    padded_ |= grid.origin[axis] < 0 || grid.origin[axis] + covered[axis] > picture.extent[axis];
  }
  // The buffer holds the pixels between the windows too, and with long strides those are most.
  const auto window_floats = static_cast<double>(Volume(grid.kernel) * picture.channels);
  while (Cut(windows) > std::max(kMaxBufferFloats, 4 * window_floats)) windows /= 2;
  if (!padded_) return;
  // The buffer keeps the channels as the picture has them, so that it fills by whole lines.
  const bool interleaved = picture.channel_stride == 1;
  strides_ = DenseStrides(buffer_, interleaved ? picture.channels : 1);
  channel_stride_ = interleaved ? 1 : Volume(buffer_);
}

double Bands::Cut(int64_t windows) {
  for (int axis = kWidthAxis; axis >= 0; --axis) {
    largest_[axis] = EvenPart(grid_.extent[axis], windows);
    counts_[axis] = DivideUp(grid_.extent[axis], largest_[axis]);
    windows /= grid_.extent[axis];
  }
  if (!padded_) return 0;
  const Point reach = Covered(largest_, {});
  for (int axis = 0; axis < kAxes; ++axis) {
    pitch_[axis] = std::min(grid_.dilation[axis], reach[axis]);
  }
  buffer_ = Covered(largest_, pitch_);
  auto floats = static_cast<double>(picture_.channels);
  for (const int64_t pixels : buffer_) floats *= static_cast<double>(pixels);
  return floats;
}

Point Bands::Covered(const Point& windows, const Point& pitch) const {
  Point covered;
  for (int axis = 0; axis < kAxes; ++axis) {
    covered[axis] =
        (windows[axis] - 1) * grid_.step[axis] + (grid_.kernel[axis] - 1) * pitch[axis] + 1;
  }
  return covered;
}

Bands::Band Bands::operator[](int64_t index) const {
  Band band;
  for (int axis = kWidthAxis; axis >= 0; --axis) {
    band.begin[axis] = index % counts_[axis] * largest_[axis];
    band.extent[axis] = std::min(largest_[axis], grid_.extent[axis] - band.begin[axis]);
    index /= counts_[axis];
  }
  return band;
}

Point Bands::TapStrides() const {
  Point strides;
  for (int axis = 0; axis < kAxes; ++axis) strides[axis] = pitch_[axis] * strides_[axis];
  return strides;
}

void Bands::ListWindows(int64_t* offsets) const {
  Point steps;
  for (int axis = 0; axis < kAxes; ++axis) steps[axis] = grid_.step[axis] * strides_[axis];
  ForEachPoint(largest_, [&](const Point& window) { *offsets++ = Dot(window, steps); });
}

Bands::Band Bands::TapsInside(const Band& band) const {
  Band taps{{}, grid_.kernel};
  for (int axis = 0; padded_ && axis < kAxes; ++axis) {
    const int64_t lowest = grid_.origin[axis] + band.begin[axis] * grid_.step[axis];
    const int64_t highest = lowest + (band.extent[axis] - 1) * grid_.step[axis];
    int64_t& first = taps.begin[axis];
    int64_t& count = taps.extent[axis];
    for (; count > 1 && highest + first * grid_.dilation[axis] < 0; --count) ++first;
    while (count > 1 &&
           lowest + (first + count - 1) * grid_.dilation[axis] >= picture_.extent[axis])
      --count;
  }
  return taps;
}

int64_t Bands::End(const Band& band) const {
  const Point covered = Covered(band.extent, grid_.dilation);
  Point last;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t end = grid_.origin[axis] + band.begin[axis] * grid_.step[axis] + covered[axis];
    last[axis] = std::min(end, picture_.extent[axis]) - 1;
  }
  return Dot(last, picture_.strides) + picture_.strides[kWidthAxis];
}

const float* Bands::Input(const Band& band, const float* data, float* buffer, bool fill,
                          uint8_t padding) const {
  Point corner;
  for (int axis = 0; axis < kAxes; ++axis) {
    corner[axis] = grid_.origin[axis] + band.begin[axis] * grid_.step[axis];
  }
  if (!padded_) return data + Dot(corner, strides_);
  if (!fill) return buffer;
  const int64_t cell = strides_[kWidthAxis];
  for (int64_t channel = 0; channel < picture_.channels; channel += cell) {
    CopyPlane(corner, Covered(band.extent, pitch_), data + channel * picture_.channel_stride, cell,
              padding, buffer + channel * channel_stride_);
  }
  return buffer;
}

// Copies a box of pixels, each `cell` adjacent floats.
void Bands::CopyPlane(const Point& corner, const Point& extent, const float* data, int64_t cell,
                      uint8_t padding, float* buffer) const {
  const auto source = [&](int axis, int64_t index) {
    if (pitch_[axis] == grid_.dilation[axis]) return corner[axis] + index;
    return corner[axis] + index / pitch_[axis] * grid_.dilation[axis] + index % pitch_[axis];
  };
  const int64_t width = extent[kWidthAxis];
  const int64_t run = pitch_[kWidthAxis] == grid_.dilation[kWidthAxis] ? width : pitch_[kWidthAxis];
  ForEachPoint({extent[0], extent[1], extent[2], 1}, [&](const Point& line) {
    float* target = buffer + Dot(line, strides_);
    Point start{};
    for (int axis = 0; axis < kWidthAxis; ++axis) {
      start[axis] = source(axis, line[axis]);
      if (start[axis] < 0 || start[axis] >= picture_.extent[axis]) {
        Pad(target, width * cell, padding);
        return;
      }
    }
    for (int64_t x = 0; x < width; x += run) {
      CopyLine(data + Dot(start, picture_.strides), source(kWidthAxis, x), std::min(run, width - x),
               cell, padding, target + x * cell);
    }
  });
}

// Copies `count` pixels from `begin`, with padding for those outside the line.
void Bands::CopyLine(const float* line, int64_t begin, int64_t count, int64_t cell, uint8_t padding,
                     float* target) const {
  const int64_t first = std::clamp<int64_t>(-begin, 0, count);
  const int64_t last = std::clamp(picture_.extent[kWidthAxis] - begin, first, count);
  const int64_t step = picture_.strides[kWidthAxis];
  Pad(target, first * cell, padding);
  if (step == cell && first < last) {
    std::copy_n(line + (begin + first) * step, (last - first) * cell, target + first * cell);
  } else {
    for (int64_t x = first; x < last; ++x) {
      for (int64_t i = 0; i < cell; ++i) target[x * cell + i] = line[(begin + x) * step + i];
    }
  }
  Pad(target + last * cell, (count - last) * cell, padding);
}

}  // namespace ferrite::cpu
