"""Seeded random cases of the basic operator families, against onnx.reference.

A family returns a case, or a case and the right outputs where onnx.reference does not give them.
"""

import math
import os
import warnings

import numpy as np
import pytest

from tests.drawing import Draw
from tests.harness import (
    HOST_TARGETS,
    Constant,
    check,
    every_target_if_full,
    onnx_runtime,
    reference,
)

FAMILIES = {}
NUMBERS = (np.float32, np.float32, np.float64, np.int32, np.int64)


def family(make):
    FAMILIES[make.__name__] = make
    return make


@family
def unary(d):
    names = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor IsInf IsNaN
        LeakyRelu Log Neg Reciprocal Relu Round Selu Sigmoid Sin Sinh Softplus Softsign Sqrt Tan
        Tanh"""
    return d.node(d.pick(*names.split()), [d.values(d.shape(), odd=True)])


@family
def binary(d):
    names = "Add Sub Mul Div Min Max Equal Less LessOrEqual Greater GreaterOrEqual Mod Where"
    op, dtype, shape = d.pick(*names.split()), d.pick(*NUMBERS, np.uint8), d.shape(0)
    a, b = (d.values(d.broadcasting(shape), dtype, odd=op != "Mod") for _ in range(2))
    if op == "Where":
        return d.node(op, [d.values(shape, np.bool_), a, d.given(b)])
    is_float = a.dtype.kind == "f"
    if op in ("Div", "Mod") and not is_float:
        b[b == 0] = 3
    attributes = {"fmod": int(is_float or d.flag())} if op == "Mod" else {}
    return d.node(op, [a, d.given(b)], **attributes)


@family
def reductions(d):
    op = "Reduce" + d.pick("Sum", "Max", "Min", "Prod", "Mean", "L1", "L2", "SumSquare", "LogSum")
    exact = op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1")
    dtype = d.pick(*NUMBERS) if exact else np.float32
    x = d.values(d.shape(empty=op != "ReduceMean"), dtype, odd=True)
    if op == "ReduceProd":
        x = 1 + x / 16
    axes = [d.given(d.axes(x.ndim), np.int64)] if d.between(0, 3) else []
    return d.node(op, [x, *axes], keepdims=d.flag())


@family
def positions_of_extremes(d):
    x = d.values(d.shape(empty=False), d.pick(*NUMBERS), odd=True)
    attributes = {"axis": d.axis(x.ndim), "keepdims": d.flag(), "select_last_index": d.flag()}
    return d.node(d.pick("ArgMax", "ArgMin"), [x], **attributes)


@family
def running_sums(d):
    x = d.values(d.shape(), d.pick(*NUMBERS), odd=True)
    axis = d.given(d.axis(x.ndim), np.int64)
    return d.node("CumSum", [x, axis], exclusive=d.flag() if x.size else 0, reverse=d.flag())


def window(d, rank):
    """Return the attributes of a sliding window, and a picture that it fits."""
    kernel, strides = d.several(rank, 1, 3), d.several(rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": strides}
    padding = d.pick("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = d.several(rank, 1, 2)
    if padding == "NOTSET":
        attributes["pads"] = [d.between(0, size - 1) for size in kernel * 2]
    else:
        attributes["auto_pad"] = padding
    sizes = [(k - 1) * gap + d.between(1, 12 // rank) for k, gap in zip(kernel, dilations)]
    return attributes | {"dilations": dilations}, sizes


def pooled(op, x, attributes):
    """The specification's formulas, one axis at a time."""
    padding, rank = attributes.get("auto_pad", "NOTSET"), x.ndim - 2
    pads = attributes.get("pads", [0] * 2 * rank)
    y = x.astype(np.float64) ** (2 if op == "LpPool" else 1)
    for k, size in enumerate(x.shape[2:]):
        stride, gap = attributes["strides"][k], attributes["dilations"][k]
        span, before, after = (attributes["kernel_shape"][k] - 1) * gap + 1, pads[k], pads[k + rank]
        if padding.startswith("SAME"):
            total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
            before = (total + (padding == "SAME_LOWER")) // 2
            after = total - before
        rounded = math.ceil if attributes.get("ceil_mode") else math.floor
        count = rounded((size + before + after - span) / stride) + 1
        slices = []
        for start in range(-before, min(count * stride - before, size), stride):
            taps = range(start, min(start + span, size + after), gap)
            inside = y.take([tap for tap in taps if 0 <= tap < size], k + 2)
            divisor = len(taps) if attributes.get("count_include_pad") else inside.shape[k + 2]
            total = inside.max(k + 2) if op == "MaxPool" else inside.sum(k + 2)
            slices.append(total / divisor if op == "AveragePool" else total)
        y = np.stack(slices, k + 2)
    return (np.sqrt(y) if op == "LpPool" else y).astype(x.dtype)


@family
def pooling(d):
    """onnx.reference counts the overhang of ceil_mode, and misplaces dilated or padded windows."""
    op = d.pick("MaxPool", "AveragePool", "LpPool")
    attributes, sizes = window(d, d.between(1, 3))
    if "pads" in attributes:
        attributes["ceil_mode"] = d.flag()
    if op == "AveragePool":
        attributes["count_include_pad"] = d.flag()
    x = d.values([d.pick(0, 1, 1, 2, 2, 3), d.pick(1, 3, 9), *sizes], odd=op != "MaxPool")
    return d.node(op, [x], **attributes), [pooled(op, x, attributes)]


@family
def convolution(d):
    attributes, sizes = window(d, d.between(1, 3))
    groups, inputs, outputs = d.pick(1, 1, 2, 5), d.pick(1, 1, 3, 4), d.pick(1, 1, 2, 9)
    x = d.values([d.between(1, 2), groups * inputs, *sizes])
    w = d.values([groups * outputs, inputs, *attributes["kernel_shape"]])
    bias = d.pick(None, d.given(d.values([groups * outputs])))
    return d.node("Conv", [x, d.given(w), bias], group=groups, **attributes)


@family
def transposed_convolution(d):
    """onnx.reference fails on groups, so ONNX Runtime is the oracle."""
    rank, groups = d.between(1, 2), d.pick(1, 1, 3)
    attributes, sizes = window(d, rank)
    attributes.pop("auto_pad", None)
    attributes["output_padding"] = [d.between(0, stride - 1) for stride in attributes["strides"]]
    inputs, outputs = d.pick(1, 3, 4), d.pick(1, 2, 5)
    x = d.values([d.between(1, 2), groups * inputs, *(size + 2 for size in sizes)])
    w = d.values([groups * inputs, outputs, *attributes["kernel_shape"]])
    bias = d.pick(None, d.given(d.values([groups * outputs])))
    return d.node("ConvTranspose", [x, d.given(w), bias], group=groups, **attributes), onnx_runtime


@family
def products(d):
    batch, dtype = d.shape(0, 2, empty=False), d.pick(*NUMBERS)
    m, k, n = (d.pick(0, 1, 1, 2, 3, 5, 9, 17) for _ in range(3))
    if d.flag():
        a = d.values(d.pick([k], [*d.broadcasting(batch[:1] * len(batch)), m, k]), dtype)
        b = d.values(d.pick([k], [*d.broadcasting(batch[:1] * len(batch)), k, n]), dtype)
        return d.node("MatMul", [a, d.given(b)])
    first, second = d.flag(), d.flag()
    a, b = d.values([k, m] if first else [m, k]), d.values([n, k] if second else [k, n])
    inputs = [a, d.given(b), d.given(d.values(d.broadcasting([m, n])))]
    return d.node("Gemm", inputs, transA=first, transB=second, alpha=0.5, beta=d.pick(1.0, -2.0))


@family
def resize(d):
    """Scales are multiples of 1/4, so that every tie in rounding is exact."""
    mode = d.pick("nearest", "nearest", "linear", "cubic")
    mappings = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    attributes = {"mode": mode, "coordinate_transformation_mode": d.pick(*mappings.split())}
    if mode == "nearest":
        attributes["nearest_mode"] = d.pick(
            "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        )
    else:
        attributes |= {"antialias": d.flag(), "exclude_outside": d.flag()}
    axes = d.axes(3)[:2]
    x = d.values([d.pick(4, 8) if axis in np.mod(axes, 3) else d.pick(1, 3) for axis in range(3)])
    scales = np.float32([d.pick(0.5, 0.75, 1, 1.25, 2, 3) for _ in axes])
    sizes = np.int64(scales * np.take(x.shape, axes))
    factors = d.pick([Constant(scales)], [scales], [None, d.given(sizes)])
    return d.node("Resize", [x, None, *factors], axes=axes, **attributes)


@family
def padding(d):
    """onnx.reference cannot crop, so numpy pads and then crops."""
    mode = d.pick("constant", "reflect", "edge", "wrap")
    x = d.anything(d.shape(1, 3, empty=mode == "constant"))
    axes, value = d.axes(x.ndim), d.values([], x.dtype)
    lowest = [-(x.shape[axis] // 2) if mode in ("constant", "edge") else 0 for axis in axes]
    pads = [d.between(low, 6) for low in lowest * 2]
    y = x
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        widths = [(0, 0)] * x.ndim
        widths[axis] = (max(before, 0), max(after, 0))
        y = np.pad(y, widths, mode, **({"constant_values": value} if mode == "constant" else {}))
        y = y.take(np.arange(max(-before, 0), y.shape[axis] + min(after, 0)), axis)
    inputs = [x, d.given(pads, np.int64), d.given(value), d.given(axes, np.int64)]
    return d.node("Pad", inputs, mode=mode), [y]


@family
def gathers(d):
    x = d.anything(d.shape(empty=False))
    op, axis = d.pick("Gather", "GatherElements", "GatherND"), d.axis(x.ndim)
    if op == "Gather":
        # onnx.reference loses the shape when there are no indices.
        at = d.indices([min(size, 4) for size in d.shape(0, 2)], x.shape[axis])
        return d.node(op, [x, d.given(at, d.pick(np.int32, np.int64))], axis=axis), [
            x.take(at, axis)
        ]
    if op == "GatherElements":
        shape = list(x.shape)
        shape[axis] = d.between(0, 5)
        at = d.indices(shape, x.shape[axis])
        # onnx.reference fails on some of these shapes.
        return d.node(op, [x, d.given(at)], axis=axis), [np.take_along_axis(x, at, axis)]
    batch = d.between(0, x.ndim - 1)
    shape = [*x.shape[:batch], d.between(1, 5)]
    sizes = x.shape[batch : d.between(batch + 1, x.ndim)]
    at = np.stack([d.indices(shape, size) for size in sizes], -1)
    return d.node(op, [x, d.given(at)], batch_dims=batch)


@family
def scatters(d):
    """Indices repeat only where there is a reduction to combine their updates."""
    reduction = d.pick("none", "add", "mul", "min", "max")
    x = d.values(d.shape(1, 3, empty=False), d.pick(*NUMBERS, np.int8), odd=reduction != "mul")
    elements = d.flag()
    axis = d.axis(x.ndim) if elements else 0
    size = x.shape[axis]
    shape = list(x.shape)
    shape[axis] = d.between(0, min(size, 5))
    if not elements:
        shape = shape[:1]
    at = d.indices(shape, size)
    if reduction == "none":
        order = d.random.random([size if k == axis % x.ndim else n for k, n in enumerate(shape)])
        at = order.argsort(axis).take(np.arange(shape[axis]), axis) - size * (at < 0)
    if elements:
        inputs = [x, d.given(at), d.values(shape, x.dtype)]
        return d.node("ScatterElements", inputs, axis=axis, reduction=reduction)
    inputs = [x, d.given(at[:, None]), d.values([*shape, *x.shape[1:]], x.dtype)]
    return d.node("ScatterND", inputs, reduction=reduction)


@family
def slices(d):
    x = d.anything(d.shape())
    axes = d.axes(x.ndim)
    steps = [d.pick(1, 1, 2, 5, -1, -3) for _ in axes]
    # Before the first element, a backward slice starts at it in ONNX, but is empty in numpy.
    starts = [d.between(-x.shape[axis], x.shape[axis] + 2) for axis in axes]
    ends = [
        d.pick(-(2**63), 2**63 - 1, *d.several(3, -x.shape[a] - 2, x.shape[a] + 2)) for a in axes
    ]
    return d.node("Slice", [x, *(d.given(each, np.int64) for each in (starts, ends, axes, steps))])


@family
def rearrangements(d):
    x = d.anything(d.shape())
    op, axis = d.pick("Concat", "Split", "Transpose", "Tile", "Expand", "Trilu"), d.axis(x.ndim)
    cuts = sorted(d.several(2, 0, x.shape[axis]))
    parts = np.split(x, cuts, axis)
    if op == "Concat":
        return d.node(op, [parts[0], *map(d.given, parts[1:])], axis=axis), [x]
    if op == "Split":
        return d.node(op, [x, d.given([p.shape[axis] for p in parts], np.int64)], 3, axis=axis)
    if op == "Transpose":
        return d.node(op, [x], perm=d.random.permutation(x.ndim).tolist())
    if op == "Tile":
        return d.node(op, [x, d.given(d.several(x.ndim, 0, 2), np.int64)])
    if op == "Trilu":
        return d.node(op, [np.atleast_2d(x), d.given(d.between(-9, 9), np.int64)], upper=d.flag())
    # onnx.reference expands by multiplying, which is not defined for every type.
    small = d.anything(d.broadcasting(x.shape))
    return d.node(op, [small, d.given(x.shape, np.int64)]), [np.broadcast_to(small, x.shape)]


@family
def sorting(d):
    x = d.values(d.shape(1, 3, empty=False), d.pick(*NUMBERS), odd=True)
    if d.between(0, 3) == 0:
        return d.node("NonZero", [x * (d.values(x.shape) > 0).astype(x.dtype)])
    axis, largest = d.axis(x.ndim), d.flag()
    k = d.between(0, x.shape[axis])
    # onnx.reference sorts NaN last in both directions. Here it is the largest value.
    ranks = np.searchsorted(np.sort(x, None), x)
    at = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(np.arange(k), axis)
    case = d.node("TopK", [x, d.given([k], np.int64)], 2, axis=axis, largest=largest)
    return case, [np.take_along_axis(x, at, axis), at]


@family
def normalisation(d):
    names = "Softmax LogSoftmax Hardmax Layer RMS Instance Batch Group Lp"
    op, x = d.pick(*names.split()), d.values(d.shape(3, empty=False))
    axis = d.axis(x.ndim)
    if op.endswith("max"):
        if op == "Softmax":
            x[x < -2.5] = -np.inf
        return d.node(op, [x], axis=axis)
    name = op + "Normalization"
    if op == "Lp":
        return d.node(name, [abs(x) + 1], axis=axis, p=d.between(1, 2))
    shape = x.shape[axis:] if op in ("Layer", "RMS") else x.shape[1:2]
    scale, bias = d.given(d.values(shape)), d.given(d.values(shape))
    if op == "Layer":
        return d.node(name, [x, scale, bias], 3, axis=axis, epsilon=0.01)
    if op == "RMS":
        return d.node(name, [x, scale], axis=axis, epsilon=0.01)
    if op == "Batch":
        return d.node(name, [x, scale, bias, d.values(shape), abs(d.values(shape))], epsilon=0.01)
    groups = {"num_groups": math.gcd(shape[0], d.pick(2, 3, 33))} if op == "Group" else {}
    return d.node(name, [x, scale, bias], epsilon=0.01, **groups)


@family
def recurrences(d):
    """onnx.reference ignores sequence_lens and clip, so ONNX Runtime is the oracle."""
    op, gates = d.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, count = d.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    steps, batch, width, units = d.between(1, 5), d.between(1, 3), d.pick(1, 4, 7), d.pick(1, 4, 19)

    def maybe(*shape):
        return d.pick(None, d.given(d.values(shape) / 8))

    inputs = [
        d.values([steps, batch, width]),
        d.given(d.values([count, gates * units, width]) / 8),
        d.given(d.values([count, gates * units, units]) / 8),
        maybe(count, 2 * gates * units),
        d.pick(None, None, np.int32(d.several(batch, 1, steps))),
        maybe(count, batch, units),
    ]
    attributes = {"direction": direction, "hidden_size": units} | d.pick({}, {}, {"clip": 0.5})
    if op == "GRU":
        attributes["linear_before_reset"] = d.flag()
    if op == "LSTM":
        inputs += [maybe(count, batch, units), maybe(count, 3 * units)]
    return d.node(op, inputs, 3 if op == "LSTM" else 2, **attributes), onnx_runtime


@family
def attention(d):
    batch, heads, sharing = d.between(1, 2), d.between(1, 2), d.pick(1, 1, 3)
    queries, keys, past = d.pick(1, 2, 11), d.pick(1, 5, 18), d.pick(0, 0, 3)
    depth, width = d.pick(1, 4, 7), d.pick(2, 5, 8)
    q = d.values([batch, heads * sharing, queries, depth]) / 2
    k, v, past_k, past_v = (
        d.values([batch, heads, count, size]) for count in (keys, past) for size in (depth, width)
    )
    mask_shape = [*d.broadcasting([batch, heads * sharing]), queries, past + keys]
    mask = d.pick(None, d.values(mask_shape), d.values(mask_shape, np.bool_))
    inputs = [q, k, v, mask, *([past_k, past_v] if past else [])]
    attributes = {"is_causal": d.flag()} | d.pick({}, {"scale": 0.25}, {"softcap": 2.0})
    return d.node("Attention", inputs, 3 if past else 1, **attributes)


@every_target_if_full
@pytest.mark.parametrize("name", FAMILIES)
def test_random_cases_agree(target, name):
    """FERRITE_SEEDS=N tries more cases."""
    for seed in range(int(os.environ.get("FERRITE_SEEDS", 20 if target in HOST_TARGETS else 3))):
        made = FAMILIES[name](Draw(seed))
        case, expected = made if isinstance(made, tuple) else (made, reference)
        try:
            with warnings.catch_warnings(action="ignore"):
                check(target, case, expected)
        except Exception as error:
            error.add_note(f"seed {seed}: {case.model.graph.node[0]}")
            raise
