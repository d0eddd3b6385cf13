#include "core/ops/window.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "absl/strings/str_join.h"
#include "core/ops/reducing.h"

namespace ferrite::ops {
namespace {

constexpr int64_t kLargest = ShapeContext::kMaxSymbol;
constexpr int64_t kMostUnrolledTaps = 9;

enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };

StatusOr<AutoPad> ReadAutoPad(const OpContext& op) {
  std::string name = op.attributes().String("auto_pad");
  if (name.empty() || name == "NOTSET") return AutoPad::kExplicit;
  if (name == "VALID") return AutoPad::kValid;
  if (name == "SAME_UPPER") return AutoPad::kSameUpper;
  if (name == "SAME_LOWER") return AutoPad::kSameLower;
  return Invalid("auto_pad '", name, "' is not NOTSET, VALID, SAME_UPPER or SAME_LOWER");
}

bool IsSame(AutoPad mode) { return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower; }

Status CheckList(const char* name, std::span<const int64_t> values, size_t count, int64_t least) {
  if (values.size() != count) {
    return Invalid(name, " [", absl::StrJoin(values, ","), "] should have ", count, " values");
  }
  for (int64_t value : values) {
    if (value < least || value > kLargest) {
      return Invalid(name, " [", absl::StrJoin(values, ","), "] must be from ", least, " to ",
                     kLargest);
    }
  }
  return OkStatus();
}

StatusOr<std::vector<int64_t>> ReadList(const OpContext& op, const char* name, size_t count,
                                        int64_t otherwise, int64_t least) {
  std::vector<int64_t> values = op.attributes().Ints(name);
  if (values.empty()) values.assign(count, otherwise);
  FERRITE_TRY(CheckList(name, values, count, least));
  return values;
}

// Everything but the output sizes and automatic padding.
StatusOr<Window> ReadAxes(const OpContext& op, const Shape& shape, std::span<const int64_t> kernel,
                          AutoPad mode, int64_t least_pad) {
  size_t count = shape.size() - 2;
  FERRITE_TRY(CheckList("kernel_shape", kernel, count, 1));
  FERRITE_ASSIGN(std::vector<int64_t> strides, ReadList(op, "strides", count, 1, 1));
  FERRITE_ASSIGN(std::vector<int64_t> dilations, ReadList(op, "dilations", count, 1, 1));
  FERRITE_ASSIGN(std::vector<int64_t> pads, ReadList(op, "pads", 2 * count, 0, least_pad));
  if (mode != AutoPad::kExplicit) pads.assign(2 * count, 0);
  Window window;
  for (size_t k = 0; k < count; ++k) {
    window.push_back({kernel[k], strides[k], dilations[k], pads[k], pads[count + k], shape[k + 2]});
    if (window[k].extent() + window[k].stride > kLargest) {
      return Invalid("a kernel of ", kernel[k], " with dilation ", dilations[k], " and stride ",
                     strides[k], " is too large");
    }
  }
  return window;
}

// How far beyond an axis its taps may lie. Padding that is not a constant is less than the extent.
int64_t Margin(const WindowAxis& axis) {
  int64_t margin = axis.extent();
  for (const Dim& pad : {axis.pad_begin, axis.pad_end}) {
    margin += pad.is_constant() ? std::abs(std::clamp(pad.constant(), -kLargest, kLargest))
                                : axis.extent();
  }
  return margin;
}

// Either both sides of an axis are empty, or neither is. Every position of a tap on the side that
// is `padded` fits the 32 bits that a kernel's indices may have.
Status CheckSizes(const OpContext& op, const Shape& shape, const Window& window,
                  Dim WindowAxis::*padded) {
  ShapeContext& shapes = op.shapes();
  for (size_t k = 0; k < window.size(); ++k) {
    const WindowAxis& axis = window[k];
    if (shapes.Less(kLargest - Margin(axis), axis.*padded)) {
      return Exhausted("axis ", k + 2, " of the input ", shapes.Describe(shape),
                       ", with a window of ", axis.extent(), " and padding ",
                       shapes.Sample(axis.pad_begin), " and ", shapes.Sample(axis.pad_end),
                       ", spans more than the limit of ", kLargest);
    }
    if (shapes.Less(0, axis.input) ? shapes.Less(0, axis.output) : shapes.Equal(axis.output, 0)) {
      continue;
    }
    return Invalid("axis ", k + 2, " of the input ", shapes.Describe(shape),
                   " is too small for a window of ", axis.extent(), " with padding ",
                   shapes.Sample(axis.pad_begin), " and ", shapes.Sample(axis.pad_end));
  }
  return OkStatus();
}

Expr ReduceTapsFrom(Body& body, const Window& window, kernel::Op combine, bool unroll,
                    std::vector<Expr>& tap,
                    const std::function<Expr(const std::vector<Expr>&)>& term) {
  if (tap.size() == window.size()) return term(tap);
  auto inner = [&](const Expr& number) {
    tap.push_back(number);
    Expr result = ReduceTapsFrom(body, window, combine, unroll, tap, term);
    tap.pop_back();
    return result;
  };
  int64_t count = window[tap.size()].kernel;
  if (!unroll) return body.Reduce(combine, count, inner);
  Expr total = inner(0);
  for (int64_t k = 1; k < count; ++k) total = Combine(combine, total, inner(k));
  return total;
}

}  // namespace

StatusOr<Window> SlidingWindow(const OpContext& op, std::span<const int64_t> kernel) {
  return SlidingWindow(op, kernel, op.InputType(0).shape);
}

StatusOr<Window> SlidingWindow(const OpContext& op, std::span<const int64_t> kernel,
                               const Shape& shape) {
  FERRITE_ASSIGN(AutoPad mode, ReadAutoPad(op));
  FERRITE_ASSIGN(Window window, ReadAxes(op, shape, kernel, mode, 0));
  bool round_up = mode == AutoPad::kExplicit && op.attributes().Int("ceil_mode") != 0;
  for (WindowAxis& axis : window) {
    if (IsSame(mode)) {
      axis.output = CeilDiv(axis.input, axis.stride);
      Dim total = Max((axis.output - 1) * axis.stride + axis.extent() - axis.input, 0);
      axis.pad_begin = mode == AutoPad::kSameUpper ? total / 2 : total - total / 2;
      axis.pad_end = total - axis.pad_begin;
      continue;
    }
    Dim slack = axis.input + axis.pad_begin + axis.pad_end - axis.extent();
    axis.output = slack / axis.stride + 1;
    if (round_up) {
      // No window starts in the padding at the end.
      axis.output =
          Min(CeilDiv(slack, axis.stride) + 1, CeilDiv(axis.input + axis.pad_begin, axis.stride));
    }
  }
  FERRITE_TRY(CheckSizes(op, shape, window, &WindowAxis::input));
  return window;
}

StatusOr<Window> TransposedWindow(const OpContext& op, std::span<const int64_t> kernel) {
  const Shape& shape = op.InputType(0).shape;
  FERRITE_ASSIGN(AutoPad mode, ReadAutoPad(op));
  FERRITE_ASSIGN(Window window, ReadAxes(op, shape, kernel, mode, -kLargest));
  size_t count = window.size();
  FERRITE_ASSIGN(std::vector<int64_t> extra, ReadList(op, "output_padding", count, 0, 0));
  std::vector<int64_t> wanted = op.attributes().Ints("output_shape");
  // Some files list the batch and the channels too.
  if (wanted.size() == count + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) FERRITE_TRY(CheckList("output_shape", wanted, count, 1));

  for (size_t k = 0; k < count; ++k) {
    WindowAxis& axis = window[k];
    Dim uncropped = (axis.input - 1) * axis.stride + axis.extent() + extra[k];
    if (wanted.empty() && !IsSame(mode)) {
      axis.output = uncropped - axis.pad_begin - axis.pad_end;
      continue;
    }
    axis.output = wanted.empty() ? axis.input * axis.stride : wanted[k];
    int64_t total = op.shapes().Specialise(uncropped - axis.output);
    // An output that is longer than the taps reach grows at its end.
    int64_t cropped = std::max<int64_t>(total, 0);
    axis.pad_begin = mode == AutoPad::kSameUpper ? cropped / 2 : cropped - cropped / 2;
    axis.pad_end = total - axis.pad_begin;
  }
  FERRITE_TRY(CheckSizes(op, shape, window, &WindowAxis::output));
  return window;
}

Expr TapsBetween(const WindowAxis& axis, const Expr& number, const Dim& begin, const Dim& end) {
  auto taps_before = [&](const Dim& limit) {
    Expr distance = Expr(limit) - axis.Position(number, 0);
    return Min(Max((distance + (axis.dilation - 1)) / axis.dilation, 0), axis.kernel);
  };
  return taps_before(end) - taps_before(begin);
}

Shape OutputShape(const Window& window, const Dim& batch, const Dim& channels) {
  Shape shape = {batch, channels};
  for (const WindowAxis& axis : window) shape.push_back(axis.output);
  return shape;
}

Expr ReduceTaps(Body& body, const Window& window, kernel::Op combine, bool unroll,
                const std::function<Expr(const std::vector<Expr>& tap)>& term) {
  Dim taps = 1;
  for (const WindowAxis& axis : window) taps = taps * axis.kernel;
  std::vector<Expr> tap;
  return ReduceTapsFrom(body, window, combine, unroll && taps.constant() <= kMostUnrolledTaps, tap,
                        term);
}

}  // namespace ferrite::ops
