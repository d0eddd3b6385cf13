"""Operators that keep the shape of their first operand."""

import math
from collections.abc import Callable
from dataclasses import replace

from tests.random_graphs.bounds import (
    BOOL,
    F32,
    FLOATS,
    I8,
    I64,
    INTEGERS,
    TRUTH,
    U8,
    Bound,
    approximate,
    need,
    number,
    sum_ulp,
    ulp,
    whole_range,
)
from tests.random_graphs.builder import Builder
from tests.random_graphs.family import Families
from tests.random_graphs.graph import Value, varies

Magnitude = Callable[[float], float]
# The greatest magnitude for an argument up to m, and the steepest slope.
SMOOTH: dict[str, tuple[Magnitude, float]] = {
    "Sigmoid": (lambda m: 1, 0.25),
    "Tanh": (lambda m: 1, 1),
    "Erf": (lambda m: 1, 1.2),
    "Softsign": (lambda m: 1, 1),
    "HardSigmoid": (lambda m: 1, 0.2),
    "Sin": (lambda m: 1, 1),
    "Cos": (lambda m: 1, 1),
    "Atan": (lambda m: 1.6, 1),
    "Asinh": (math.asinh, 1),
    "Softplus": (lambda m: m + 1, 1),
    "Elu": (lambda m: m, 1),
    "Selu": (lambda m: 1.8 * m, 1.8),
    "Gelu": (lambda m: m, 1.2),
    "Mish": (lambda m: m, 1.2),
    "HardSwish": (lambda m: m, 1.5),
}
# The same, for arguments from 1 up.
POSITIVE: dict[str, tuple[Magnitude, float]] = {
    "Sqrt": (math.sqrt, 0.5),
    "Log": (math.log, 1),
    "Reciprocal": (lambda m: 1, 1),
}


def through(x: Value, most: float, slope: float, roundings: int = 2) -> Bound:
    """Describe a library function of `x`. It may be off by four units in the last place."""
    need(x.dtype in FLOATS and x.known.finite)
    rounding = (roundings * ulp(x.dtype) + 4 * sum_ulp(x.dtype)) * max(most, 1)
    return approximate(x.dtype, most, slope * x.known.error + rounding)


def smooth(b: Builder, x: Value) -> Value:
    need(x.known.most <= 100)
    op = b.pick(*SMOOTH, "Exp")
    if op == "Exp":
        need(x.known.most <= 4)
        most = math.exp(x.known.most + x.known.error)
        return b.node(op, [x], through(x, most, most))
    most_of, slope = SMOOTH[op]
    return b.node(op, [x], through(x, most_of(x.known.most), slope))


def of_positive(b: Builder, x: Value) -> Value:
    need(x.dtype in FLOATS)
    positive = b.arithmetic("Add", b.node("Abs", [x], x.known), b.constant(1, x.dtype))
    op = b.pick(*POSITIVE, "Div", "Div")
    if op == "Div":
        y = b.partner(x)
        reciprocal = through(positive, 1, 1)
        return b.node(op, [y, positive], (y.known * reciprocal).stored(x.dtype), x.shape)
    most_of, slope = POSITIVE[op]
    return b.node(op, [positive], through(positive, most_of(positive.known.most), slope))


def gated(b: Builder, x: Value) -> Value:
    """Swish and Gelu, as exporters spell them."""
    need(x.known.most <= 100)
    if b.chance():
        return b.arithmetic("Mul", x, b.node("Sigmoid", [x], through(x, 1, 0.25)))
    # Recognising the pattern replaces the root of 2, which is rounded here, with the true one.
    bound = through(x, x.known.most, 1.2, roundings=5)
    erf = b.node("Erf", [b.node("Div", [x, b.constant(math.sqrt(2), x.dtype)], None)], None)
    product = b.node("Mul", [x, b.node("Add", [erf, b.constant(1, x.dtype)], None)], None)
    return b.node("Mul", [product, b.constant(0.5, x.dtype)], bound)


def piecewise(b: Builder, x: Value) -> Value:
    op = b.pick("Relu", "Relu", "Relu", "Neg", "Abs", "Identity", "LeakyRelu", "PRelu", "Clip")
    if op == "Clip":
        return b.clip(x, b.pick(1, 2, 6))
    if op == "LeakyRelu":
        return b.node(op, [x], x.known | (x.known * number(0.25)).stored(x.dtype), alpha=0.25)
    if op == "PRelu":
        slope = b.partner(x)
        return b.node(op, [x, slope], x.known | (x.known * slope.known).stored(x.dtype))
    return b.node(op, [x], x.known)


def stepped(b: Builder, x: Value) -> Value:
    need(x.known.exact)
    op = b.pick("Floor", "Ceil", "Round", "Sign", "ThresholdedRelu", "IsNaN", "IsInf")
    if op.startswith("Is"):
        return b.node(op, [x], TRUTH, dtype=BOOL)
    if op == "Sign":
        return b.node(op, [x], TRUTH if x.known.finite else x.known)
    kept = op == "ThresholdedRelu" or not x.known.finite
    return b.node(op, [x], x.known if kept else x.known.whole())


def arithmetic(b: Builder, x: Value) -> Value:
    operands = [x, b.partner(x)]
    b.random.shuffle(operands)
    return b.arithmetic(b.pick("Add", "Add", "Sub", "Mul", "Mul"), *operands)


def by_a_number(b: Builder, x: Value) -> Value:
    """With the numbers that simplifiers look for."""
    op = b.pick("Add", "Sub", "Mul", "Div", "Mod", "Pow")
    if op in ("Add", "Sub", "Mul"):
        return b.arithmetic(op, x, b.constant(b.pick(0, 1, 1, -1, 2, 3), x.dtype))
    if op == "Pow":
        need(x.dtype in FLOATS)
        square = x.known * x.known
        bound = replace(square, grain=0).stored(x.dtype, roundings=4)
        return b.node(op, [x, b.constant(2, b.pick(x.dtype, I64))], bound)
    divisor = b.pick(1, 2, 3, 4, 7) * (1 if x.dtype.kind == "u" else b.pick(1, 1, -1))
    operands = [x, b.constant(divisor, x.dtype)]
    if op == "Mod":
        need(x.known.exact and x.known.finite)
        bound = Bound(abs(divisor), min(x.known.grain, 1))
        return b.node(op, operands, bound, fmod=int(x.dtype in FLOATS or b.chance()))
    if x.dtype not in FLOATS:
        return b.node(op, operands, x.known)
    return b.node(op, operands, (x.known * number(1 / divisor)).stored(x.dtype, roundings=3))


def several(b: Builder, x: Value) -> Value:
    op, bound = b.pick("Max", "Min", "Sum"), x.known
    others = [b.partner(x) for _ in range(b.pick(1, 1, 2, 3))]
    for y in others:
        bound = (bound + y.known).stored(x.dtype) if op == "Sum" else bound | y.known
    return b.node(op, [x, *others], bound)


def compare(b: Builder, x: Value) -> Value:
    if x.dtype == BOOL:
        return x
    y = b.partner(x)
    need(x.known.exact and y.known.exact)
    op = b.pick("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    return b.node(op, [x, y], TRUTH, dtype=BOOL)


def select(b: Builder, x: Value) -> Value:
    condition = compare(b, x) if b.chance() else b.partner(x, BOOL)
    choices = [x, b.partner(x)]
    b.random.shuffle(choices)
    bound = choices[0].known | choices[1].known
    return b.node("Where", [condition, *choices], bound, x.shape, x.dtype)


def bitwise(b: Builder, x: Value) -> Value:
    need(x.dtype not in FLOATS)
    prefix, bound = ("", TRUTH) if x.dtype == BOOL else ("Bitwise", whole_range(x.dtype))
    op = b.pick("And", "Or", "Xor", "Not", "BitShift")
    if op == "BitShift":
        shift = b.constant(b.between(0, 8 * x.dtype.itemsize - 1), x.dtype)
        return b.node(op, [x, shift], bound, direction=b.pick("LEFT", "RIGHT"))
    return b.node(prefix + op, [x] if op == "Not" else [x, b.partner(x)], bound)


def cast(b: Builder, x: Value) -> Value:
    return b.cast(x, b.pick(F32, F32, F32, F32, *FLOATS, *INTEGERS, BOOL))


def dequantise(b: Builder, x: Value, axis: int | None = None) -> Value:
    """Quantise first, unless `x` is bytes already. Scales are powers of two, so all is exact."""
    dtype = x.dtype if x.dtype in (I8, U8) else b.pick(I8, U8)
    lengths = [] if axis is None else [x.shape[axis][0]]
    scale = b.constant(b.arrays.choice([0.5, 0.25, 0.125], lengths), F32)
    centre, spread = (128 if dtype == U8 else 0), b.pick(0, 3, 127)
    zero = b.constant(centre + b.arrays.integers(-spread, spread + 1, lengths), dtype)
    if x.dtype != dtype:
        need(x.dtype == F32 and x.known.exact and x.known.grain)
        x = b.node("QuantizeLinear", [x, scale, zero], whole_range(dtype), None, dtype, axis=axis)
    bound = Bound(128 + spread, 1) * scale.known
    return b.node("DequantizeLinear", [x, scale, zero], bound, dtype=F32, axis=axis)


def quantised(b: Builder, x: Value) -> Value:
    axes = [k for k, size in enumerate(x.shape) if not varies(size) and size[0] > 1]
    return dequantise(b, x, b.pick(None, None, *axes))


FAMILIES: Families = {
    smooth: 3,
    of_positive: 1.5,
    gated: 1,
    piecewise: 5,
    stepped: 2,
    arithmetic: 9,
    by_a_number: 3,
    several: 2,
    compare: 1,
    select: 2.5,
    bitwise: 3,
    cast: 4,
    quantised: 1,
}
