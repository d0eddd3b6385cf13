// Conv, ConvTranspose and ConvInteger. Expansion leaves them without a bias and with every
// attribute explicit. MixedConv and WinogradConv are a Conv, perhaps with float16 weights, for the
// providers that have code for them.

#include <algorithm>

#include "core/ops/expansion.h"
#include "core/ops/quantising.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/window.h"

namespace ferrite::ops {
namespace {

using kernel::Op;

struct Convolution {
  Window window;
  int64_t groups = 1;
  Dim group_inputs;  // Channels.
  Dim group_outputs;

  Dim outputs() const { return group_outputs * groups; }
};

// Inputs 2 and 3 are then zero points.
bool IsQuantised(const OpContext& op) { return op.node().op == "ConvInteger"; }
bool HasBias(const OpContext& op) { return op.HasInput(2) && !IsQuantised(op); }

Status CheckTypes(const OpContext& op) {
  if (!IsQuantised(op)) {
    FERRITE_TRY(RequireFloat(op, 0));
    return op.node().op.starts_with("ferrite.") ? RequireFloat(op, 1)
                                                : RequireSameType(op, {0, 1, 2});
  }
  for (int k = 0; k < 4; ++k) FERRITE_TRY(RequireByteIntegers(op, k));
  return RequireScalar(op, 2);
}

// W is [outputs, group inputs, ...], or when `transposed` [inputs, group outputs, ...].
StatusOr<Convolution> ReadConvolution(const OpContext& op, bool transposed) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_TRY(CheckTypes(op));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  FERRITE_TRY(RequireRank(op, 1, op.InputType(0).rank()));
  ShapeContext& shapes = op.shapes();
  const Shape& x = op.InputType(0).shape;
  const Shape& w = op.InputType(1).shape;

  int64_t groups = op.attributes().Int("group", 1);
  if (groups < 1 || !shapes.Equal(w[0] % groups, 0)) {
    return Invalid("weights of shape ", shapes.Describe(w), " do not divide into ", groups,
                   " groups");
  }
  Convolution conv = {{}, groups, w[1], w[0] / groups};
  if (transposed) std::swap(conv.group_inputs, conv.group_outputs);
  if (!shapes.Equal(x[1], conv.group_inputs * groups)) {
    return Invalid("the input ", shapes.Describe(x), " has ", shapes.Sample(x[1]),
                   " channels, but weights of shape ", shapes.Describe(w), " with group=", groups,
                   " need ", shapes.Sample(conv.group_inputs * groups));
  }
  if (HasBias(op)) {
    const Shape& bias = op.InputType(2).shape;
    if (bias.size() != 1 || !shapes.Equal(bias[0], conv.outputs())) {
      return Invalid("the bias has shape ", shapes.Describe(bias), ", but there are ",
                     shapes.Sample(conv.outputs()), " output channels");
    }
  }

  std::vector<int64_t> kernel;
  for (size_t axis = 2; axis < w.size(); ++axis) kernel.push_back(shapes.Specialise(w[axis]));
  std::vector<int64_t> declared = op.attributes().Ints("kernel_shape");
  if (!declared.empty() && declared != kernel) {
    return Invalid("kernel_shape ", ToString(Shape(declared.begin(), declared.end())),
                   " does not match weights of shape ", shapes.Describe(w));
  }
  FERRITE_ASSIGN(conv.window,
                 transposed ? TransposedWindow(op, kernel) : SlidingWindow(op, kernel));
  return conv;
}

// auto_pad stays only where the padding depends on a symbolic size.
Attributes ExplicitAttributes(const OpContext& op, const Convolution& conv, bool transposed) {
  size_t count = conv.window.size();
  std::vector<int64_t> kernel, strides, dilations, pads(2 * count);
  bool pads_are_known = true;
  for (size_t k = 0; k < count; ++k) {
    const WindowAxis& axis = conv.window[k];
    kernel.push_back(axis.kernel);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    pads[k] = axis.pad_begin.constant();
    pads[count + k] = axis.pad_end.constant();
    pads_are_known = pads_are_known && axis.pad_begin.is_constant() && axis.pad_end.is_constant();
  }
  if (!pads_are_known) std::ranges::fill(pads, 0);
  Attributes attributes = {{"kernel_shape", kernel},
                           {"strides", strides},
                           {"dilations", dilations},
                           {"pads", pads},
                           {"group", conv.groups}};
  if (!pads_are_known) attributes.Set("auto_pad", op.attributes().String("auto_pad"));
  if (transposed) {
    std::vector<int64_t> extra = op.attributes().Ints("output_padding");
    extra.resize(count);
    attributes.Set("output_padding", extra);
  }
  return attributes;
}

bool HasAttributes(const OpContext& op, const Attributes& wanted) {
  return op.attributes().entries().size() == wanted.entries().size() &&
         std::ranges::all_of(wanted.entries(), [&](const Attributes::Entry& entry) {
           return op.attributes().Has(entry.first) &&
                  op.attributes().Ints(entry.first) == wanted.Ints(entry.first);
         });
}

template <bool kTransposed>
Status ExpandConvolution(Expansion& op) {
  FERRITE_ASSIGN(Convolution conv, ReadConvolution(op, kTransposed));
  Attributes attributes = ExplicitAttributes(op, conv, kTransposed);
  if (!HasBias(op) && HasAttributes(op, attributes)) return OkStatus();
  std::vector<ValueId> inputs = op.node().inputs;
  if (!IsQuantised(op)) inputs.resize(2);
  ValueId y = op.Emit(op.node().op, std::move(inputs), std::move(attributes));
  if (HasBias(op)) {
    std::vector<int64_t> unit_axes = {0};
    for (int axis = 2; axis < op.InputType(0).rank(); ++axis) unit_axes.push_back(axis);
    y = op.Emit("Add", {y, op.Emit("Unsqueeze", {op.Input(2), op.Ints(unit_axes)})});
  }
  op.SetOutput(0, y);
  return OkStatus();
}

template <bool kTransposed>
Status LowerConvolution(Lowering& op) {
  FERRITE_ASSIGN(Convolution conv, ReadConvolution(op, kTransposed));
  if (op.HasInput(2)) return Internal("the bias should have been expanded");
  Operand x = op.Input(0), w = op.Input(1);
  Shape shape = OutputShape(conv.window, x.size(0), conv.outputs());
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Body& body = i.body();
    Expr group = i[1] / conv.group_outputs;
    if (conv.groups == 1) group = 0;
    return ReduceTaps(body, conv.window, Op::kAdd, false, [&](const std::vector<Expr>& tap) {
      Index source = i, weight = i;
      Expr inside = true;
      for (size_t k = 0; k < tap.size(); ++k) {
        const WindowAxis& axis = conv.window[k];
        Expr position = axis.Position(i[k + 2], tap[k]);
        if (kTransposed) {
          // The window that has this tap on the output position, if there is one.
          Expr offset = i[k + 2] - axis.Position(0, tap[k]);
          position = offset / axis.stride;
          inside = inside && offset % axis.stride == 0;
        }
        inside = inside && position >= 0 && position < axis.input;
        source[k + 2] = position;
        weight[k + 2] = tap[k];
      }
      auto product = [&](const Expr& c) {
        source[1] = group * conv.group_inputs + c;
        weight[0] = kTransposed ? source[1] : i[1];
        weight[1] = kTransposed ? i[1] - group * conv.group_outputs : c;
        return x[source] * kernel::Convert(w[weight], x.compute_type());
      };
      return body.Choose(
          inside, [&] { return body.Sum(conv.group_inputs, product); },
          [&] { return kernel::Convert(0, x.compute_type()); });
    });
  });
}

// W less its zero points, as [..., group inputs, outputs].
Operand CentredFilters(Lowering& op) {
  std::vector<int> order = AxisRange(2, op.InputType(1).rank());
  order.insert(order.end(), {1, 0});
  const Operand w = op.Input(1).Transposed(order);
  const Operand zero_point = op.HasInput(3) ? op.Input(3).BroadcastTo(w.shape()) : Operand();
  Operand centred = op.Scratch(DType::kInt16, w.shape());
  op.Launch(w.shape(), [=](const Index& i) { centred.Store(i, Centred(w, zero_point, i)); });
  return centred;
}

// The result is channels-last, so that each element of X meets a contiguous row of weights.
Status LowerConvInteger(Lowering& op) {
  FERRITE_ASSIGN(Convolution conv, ReadConvolution(op, false));
  if (op.HasInput(3) && op.InputType(3).rank() > 1) return RequireRank(op, 3, 1);
  const Operand x = op.Input(0), w = CentredFilters(op);
  const Operand zero_point =
      op.HasInput(2) ? op.Input(2).Reshaped({}).BroadcastTo(x.shape()) : Operand();
  Shape shape = OutputShape(conv.window, x.size(0), conv.outputs());
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  const Operand y = op.Compute(DType::kInt32, shape, [=](const Index& i) {
    Body& body = i.body();
    const Expr group = conv.groups == 1 ? 0 : i.back() / conv.group_outputs;
    return ReduceTaps(body, conv.window, Op::kAdd, false, [&](const std::vector<Expr>& tap) {
      Index source = i;
      Expr inside = true;
      for (size_t k = 0; k < tap.size(); ++k) {
        source[k + 2] = conv.window[k].Position(i[k + 1], tap[k]);
        inside = inside && source[k + 2] >= 0 && source[k + 2] < conv.window[k].input;
      }
      auto product = [&](const Expr& c) {
        Index weight = i.At(tap);
        weight.insert(weight.end(), {c, i.back()});
        return Centred(x, zero_point, source.With(1, group * conv.group_inputs + c)) * w[weight];
      };
      return body.Choose(
          inside, [&] { return body.Sum(conv.group_inputs, product); },
          [&] { return kernel::Convert(0, kernel::Type::kI32); });
    });
  });
  std::vector<int> order = AxisRange(0, x.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return op.SetOutput(0, y.Transposed(order));
}

constexpr Operator kConvolutionOperators[] = {
    {"Conv", LowerConvolution<false>, ExpandConvolution<false>},
    {"ConvInteger", LowerConvInteger, ExpandConvolution<false>},
    {"ConvTranspose", LowerConvolution<true>, ExpandConvolution<true>},
    {"ferrite.MixedConv", LowerConvolution<false>},
    {"ferrite.WinogradConv", LowerConvolution<false>},
};

}  // namespace

std::span<const Operator> ConvolutionOperators() { return kConvolutionOperators; }

}  // namespace ferrite::ops
