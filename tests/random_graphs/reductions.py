"""Operators that combine the elements along axes: sums, searches and normalisations."""

import math
from collections.abc import Sequence

from tests.random_graphs.bounds import (
    F32,
    FLOATS,
    I64,
    Bound,
    approximate,
    need,
    sum_ulp,
    ulp,
)
from tests.random_graphs.builder import Builder
from tests.random_graphs.family import Families
from tests.random_graphs.graph import Shape, Value, most_elements
from tests.random_graphs.movement import product, resized

# Large, since that limits how much a normalisation magnifies the errors of its input.
EPSILON = 1.0


def reduced(b: Builder, x: Value, axes: Sequence[int], keep: bool = True) -> Shape:
    kept = ((k, size) for k, size in enumerate(x.shape) if keep or k not in axes)
    return tuple(b.one if k in axes else size for k, size in kept)


def reduce(b: Builder, x: Value) -> Value:
    need(x.rank)
    axes, keep = b.random.sample(range(x.rank), b.pick(1, 1, b.between(1, x.rank))), b.chance(0.7)
    counts = product(b, [x.shape[axis] for axis in axes])
    op, terms = b.pick("Sum", "Sum", "Max", "Min", "Mean", "L1", "SumSquare"), max(counts)
    need(min(counts) > 0 or op not in ("Max", "Min", "Mean"))
    if op in ("Max", "Min"):
        bound = x.known
    elif op == "Mean":
        need(x.dtype in FLOATS)
        bound = (x.known * Bound(1)).stored(x.dtype, 2, terms)
    else:
        term = x.known * x.known if op == "SumSquare" else x.known
        bound = term.summed(terms).stored(x.dtype, 2, terms)
    operands = [x, b.given([b.spelled(axis, x.rank) for axis in axes])]
    y = b.node(f"Reduce{op}", operands, bound, reduced(b, x, axes, keep), keepdims=int(keep))
    return b.arithmetic(b.pick("Sub", "Mul"), x, y) if keep and b.chance(0.4) else y


def running_sum(b: Builder, x: Value) -> Value:
    axis = b.axis(x)
    terms = max(*x.shape[axis], 1)
    bound = x.known.summed(terms).stored(x.dtype, terms)
    flags = b.between(0, 1), b.between(0, 1)
    return b.node("CumSum", [x, b.constant(axis)], bound, exclusive=flags[0], reverse=flags[1])


def search(b: Builder, x: Value) -> Value:
    axis, flag = b.axis(x), b.between(0, 1)
    need(x.known.exact and min(x.shape[axis]) > 0)
    position = Bound(max(x.shape[axis]), 1)
    if b.chance():
        op, keep = b.pick("ArgMax", "ArgMin"), b.between(0, 1)
        shape = reduced(b, x, [axis], bool(keep))
        return b.node(
            op, [x], position, shape, I64, axis=axis, keepdims=keep, select_last_index=flag
        )
    count = b.fixed(b.between(1, min(x.shape[axis])))
    shape = resized(x.shape, axis, b.pick(count, count, x.shape[axis]))
    outputs = [(x.dtype, shape, x.known), (I64, shape, position)]
    return b.pick(
        *b.results("TopK", [x, b.lengths([shape[axis]])], outputs, axis=axis, largest=flag)
    )


def softmax_error(x: Value, terms: int) -> float:
    """Return the error of each weight, relative to itself."""
    spread = 2 * x.known.most
    exact = (x.known + x.known).stored(x.dtype).exact
    difference = 2 * x.known.error + spread * (sum_ulp if exact else ulp)(x.dtype)
    return 2 * difference + 4 * ulp(x.dtype) + (terms + 8) * sum_ulp(x.dtype)


def softmax(b: Builder, x: Value) -> Value:
    x = b.modest(x, range(1, 6))
    axis = b.pick(x.rank - 1, b.axis(x))
    terms, op = max(*x.shape[axis], 1), b.pick("Softmax", "Softmax", "LogSoftmax", "spelled")
    error = softmax_error(x, terms)
    if op == "LogSoftmax":
        most = 2 * x.known.most + math.log(terms)
        bound = approximate(x.dtype, most, error + 2 * ulp(x.dtype) * most)
        return b.node(op, [x], bound, axis=axis)
    bound = approximate(x.dtype, 1, error)
    if op == "Softmax":
        return b.node(op, [x], bound, axis=b.spelled(axis, x.rank))
    axes, shape = b.constant([axis]), reduced(b, x, [axis])
    greatest = b.node("ReduceMax", [x, axes], None, shape)
    powers = b.node("Exp", [b.node("Sub", [x, greatest], None)], None)
    return b.node("Div", [powers, b.node("ReduceSum", [powers, axes], None, shape)], bound)


def normalised(x: Value, terms: int) -> Bound:
    most = min(math.sqrt(terms), 2 * x.known.most / math.sqrt(EPSILON))
    # Statistics are kept in float32 unless a model says otherwise.
    rounding = ulp(x.dtype) + (terms + 8) * ulp(F32) / 2
    deviation = 2 * x.known.error + x.known.most * rounding
    error = deviation * (1 + most) / math.sqrt(EPSILON) + most * rounding
    need(x.dtype.itemsize <= 4)
    return approximate(x.dtype, most, error)


def affine(bound: Bound, scale: Value, bias: Value) -> Bound:
    return (bound * scale.known + bias.known).stored(scale.dtype, 2)


def normalise_rows(b: Builder, x: Value) -> Value:
    x = b.modest(x, range(1, 5), fixed=[-1])
    width = x.shape[-1][0]
    bound, scale, bias = normalised(x, width), b.weights(x.dtype, width), b.weights(x.dtype, width)
    op = b.pick("LayerNormalization", "RMSNormalization", "spelled")
    if op != "spelled":
        operands = [x, scale, bias] if op == "LayerNormalization" else [x, scale]
        return b.node(op, operands, affine(bound, scale, bias), epsilon=EPSILON)
    axes, shape = b.constant([-1]), reduced(b, x, [x.rank - 1])
    if b.chance():
        x = b.node("Sub", [x, b.node("ReduceMean", [x, axes], None, shape)], None)
    squares = b.node(*b.pick(("Mul", [x, x]), ("Pow", [x, b.constant(2, x.dtype)])), None)
    variance = b.node("ReduceMean", [squares, axes], None, shape)
    root = b.node("Sqrt", [b.node("Add", [variance, b.constant(EPSILON, x.dtype)], None)], None)
    return b.arithmetic("Add", b.arithmetic("Mul", b.node("Div", [x, root], bound), scale), bias)


def normalise_channels(b: Builder, x: Value) -> Value:
    x = b.modest(x, (3, 4), fixed=[1])
    channels = x.shape[1][0]
    scale, bias = b.weights(x.dtype, channels), b.weights(x.dtype, channels)
    op = b.pick("Batch", "Batch", "Instance", "Group") + "Normalization"
    if op == "BatchNormalization":
        mean = b.weights(x.dtype, channels)
        variance = b.constant(b.arrays.integers(0, 4, channels), x.dtype)
        bound = affine(((x.known + mean.known) * Bound(1)).stored(x.dtype, 4), scale, bias)
        return b.node(op, [x, scale, bias, mean, variance], bound, epsilon=EPSILON)
    groups = b.pick(*(n for n in range(1, 9) if channels % n == 0)) if op[0] == "G" else None
    terms = most_elements(x.shape[1:]) // (groups or channels)
    bound = affine(normalised(x, terms), scale, bias)
    return b.node(op, [x, scale, bias], bound, epsilon=EPSILON, num_groups=groups)


FAMILIES: Families = {
    reduce: 6,
    running_sum: 1,
    search: 1.5,
    softmax: 1.5,
    normalise_rows: 1.5,
    normalise_channels: 1.2,
}
