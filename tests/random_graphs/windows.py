"""Convolutions and pools."""

import math
from typing import Any

from tests.random_graphs.bounds import Bound, approximate, need
from tests.random_graphs.builder import Builder
from tests.random_graphs.elementwise import dequantise
from tests.random_graphs.family import Families
from tests.random_graphs.graph import Size, Value
from tests.random_graphs.movement import pad
from tests.random_graphs.products import dot, random_bytes

RANKS = (3, 4, 4, 4, 4, 5)
WINOGRAD_ERROR = 2e-5  # Of the largest result, as docs/winograd.md promises.


def window(b: Builder, x: Value, *, dilate: bool) -> tuple[dict[str, Any], list[Size]]:
    """Return the attributes of a window that fits `x`, and the sizes of the result."""
    axes, sizes, same = [], [], b.chance(0.15)
    usual = b.pick(1, 3, 3, None)
    for size in x.shape[2:]:
        need(min(size) > 0)
        taps, stride = usual or b.between(1, 5), b.pick(1, 1, 1, 2, 3)
        gap = b.pick(1, 1, 1, 2) if dilate else 1
        span = (taps - 1) * gap + 1
        before = b.pick(span // 2, b.between(0, span - 1))
        after = max(b.pick(before, b.between(0, span - 1)), span - before - min(size))
        room = -1 if same else before + after - span
        axes.append((taps, stride, gap, before, after))
        sizes.append(tuple((n + room) // stride + 1 for n in size))
    kernel, strides, dilations, befores, afters = zip(*axes)
    attributes: dict[str, Any] = {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
    }
    if same:
        return attributes | {"auto_pad": b.pick("SAME_UPPER", "SAME_LOWER")}, sizes
    return attributes | {"pads": befores + afters}, sizes


def grouping(b: Builder, channels: int) -> tuple[int, int]:
    """Return the number of groups, and of outputs in each."""
    small = b.pick(2, 4, 8)
    if channels % small == 0 and b.chance(0.4):
        return channels // small, small
    groups = b.pick(1, 1, 1, channels, channels, 2 if channels % 2 == 0 else 1)
    return groups, b.pick(1, 1, 1, 2) if groups > 2 else b.pick(1, 2, 3, 4, 8, 9, 16, 17)


def by_any_method(b: Builder, x: Value, bound: Bound) -> Bound:
    if not b.winograd:
        return bound
    need(x.dtype.itemsize >= 4)
    error = WINOGRAD_ERROR if x.dtype.itemsize == 4 else WINOGRAD_ERROR * 2.0**-29
    return approximate(x.dtype, bound.most, bound.error + error * bound.most)


def convolve(b: Builder, x: Value) -> Value:
    x = b.modest(x, RANKS, fixed=[1])
    quantised = b.chance(0.15)
    x = dequantise(b, x) if quantised else pad(b, x, first_axis=2) if b.chance(0.15) else x
    attributes, sizes = window(b, x, dilate=True)
    groups, outputs = grouping(b, x.shape[1][0])
    lengths = (groups * outputs, x.shape[1][0] // groups, *attributes["kernel_shape"])
    if quantised:
        w = dequantise(b, random_bytes(b, *lengths), b.pick(None, 0))
    else:
        w = b.weights(x.dtype, *lengths)
    bias = b.weights(x.dtype, groups * outputs)
    shape = (x.shape[0], b.fixed(groups * outputs), *sizes)
    sums = by_any_method(b, x, dot(b, x.known, w.known, math.prod(lengths[1:]), shape, x.dtype))
    bound = (sums + bias.known).stored(x.dtype)
    y = b.node("Conv", [x, w, b.pick(None, bias, bias)], bound, shape, group=groups, **attributes)
    for op in b.random.choices(["Mul", "Add"], k=b.pick(0, 0, 1, 2)):
        y = b.arithmetic(op, y, b.weights(x.dtype, groups * outputs, *[1] * len(sizes)))
    return y


def convolve_transposed(b: Builder, x: Value) -> Value:
    x = b.modest(x, (3, 4, 4), fixed=[1])
    axes, sizes = [], []
    for size in x.shape[2:]:
        taps, stride, gap = b.between(1, 4), b.pick(1, 2, 2, 3), b.pick(1, 1, 1, 2)
        before, after = b.between(0, taps // 2), b.between(0, taps // 2)
        extra = b.between(0, stride - 1)
        axes.append((taps, stride, gap, before, after, extra))
        span = (taps - 1) * gap + 1 + extra - before - after
        sizes.append(tuple((n - 1) * stride + span for n in size))
        need(min(size) > 0 and min(sizes[-1]) > 0)
    kernel, strides, dilations, befores, afters, extras = zip(*axes)
    channels = x.shape[1][0]
    groups, outputs = grouping(b, channels)
    w, bias = b.weights(x.dtype, channels, outputs, *kernel), b.weights(x.dtype, groups * outputs)
    shape = (x.shape[0], b.fixed(groups * outputs), *sizes)
    sums = dot(b, x.known, w.known, channels // groups * math.prod(kernel), shape, x.dtype)
    bound = (by_any_method(b, x, sums) + bias.known).stored(x.dtype)
    attributes: dict[str, Any] = {
        "strides": strides,
        "dilations": dilations,
        "output_padding": extras,
    }
    operands = [x, w, b.pick(None, bias)]
    return b.node(
        "ConvTranspose", operands, bound, shape, group=groups, pads=befores + afters, **attributes
    )


def pool(b: Builder, x: Value) -> Value:
    x = b.modest(x, RANKS)
    attributes, sizes = window(b, x, dilate=False)
    op, taps = b.pick("MaxPool", "AveragePool"), math.prod(attributes["kernel_shape"])
    if b.chance(0.25):
        op, attributes, sizes = f"Global{op}", {}, [b.one] * len(sizes)
        taps = math.prod(map(max, x.shape[2:]))
    if op == "AveragePool":
        attributes["count_include_pad"] = b.between(0, 1)
    bound = x.known if "Max" in op else (x.known * Bound(1)).stored(x.dtype, 2, taps)
    return b.node(op, [x], bound, (*x.shape[:2], *sizes), **attributes)


FAMILIES: Families = {convolve: 7, convolve_transposed: 1.5, pool: 2.5}
