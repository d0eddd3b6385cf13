"""Matrix products and what is built on them: the operators that have native kernels."""

import math

import numpy as np

from tests.random_graphs.bounds import (
    F32,
    FLOATS,
    I8,
    I32,
    U8,
    Bound,
    DType,
    approximate,
    need,
    number,
    ulp,
    whole_range,
)
from tests.random_graphs.builder import Builder
from tests.random_graphs.elementwise import dequantise
from tests.random_graphs.family import Families
from tests.random_graphs.graph import Shape, Value, most_elements, varies
from tests.random_graphs.reductions import softmax_error


def dot(b: Builder, x: Bound, y: Bound, depth: int, shape: Shape, dtype: DType) -> Bound:
    """Describe sums of `depth` products, unless they would take the interpreter too long."""
    need(depth * most_elements(shape) <= 40 * b.most_elements)
    return (x * y).summed(depth).stored(dtype, 1, depth)


def multiply(b: Builder, x: Value, y: Value) -> Value:
    shape = (*b.broadcast(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], y.shape[-1])
    return b.node(
        "MatMul", [x, y], dot(b, x.known, y.known, max(x.shape[-1]), shape, x.dtype), shape
    )


def random_bytes(b: Builder, *lengths: int, dtype: DType | None = None) -> Value:
    kind = dtype or b.pick(I8, I8, U8)
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    array = np.asarray(b.arrays.integers(low, high, lengths, kind, endpoint=True))
    return b.source(b.fixed_shape(*lengths), whole_range(kind), lambda *_: array, constant=True)


def width(b: Builder, x: Value) -> int:
    """Return a number of columns that keeps a product with `x` small."""
    return b.size(4 * b.most_elements // most_elements(x.shape[:-1]), 1, fixed=True)[0]


def linear(b: Builder, x: Value) -> Value:
    x = b.modest(x, range(1, 5), fixed=[-1])
    depth, columns = x.shape[-1][0], width(b, x)
    bias = b.weights(x.dtype, columns)
    if x.rank != 2 or b.chance():
        y = multiply(b, x, b.weights(x.dtype, depth, columns))
        return b.arithmetic("Add", y, bias) if b.chance() else y
    turned, alpha, beta = b.between(0, 1), b.pick(1.0, 0.5), b.pick(1.0, 2.0)
    w = b.weights(x.dtype, *((columns, depth) if turned else (depth, columns)))
    shape = (x.shape[0], b.fixed(columns))
    sums = dot(b, x.known, w.known, depth, shape, x.dtype)
    bound = (sums * number(alpha) + bias.known * number(beta)).stored(x.dtype, 3)
    return b.node("Gemm", [x, w, bias], bound, shape, transB=turned, alpha=alpha, beta=beta)


def of_activations(b: Builder, x: Value) -> Value:
    need(x.rank > 1)
    if b.chance(0.3):
        other = b.pick(*(y for y in [x, *b.visible] if (y.dtype, y.shape) == (x.dtype, x.shape)))
        return multiply(b, x, b.transpose(other, *range(x.rank - 2), x.rank - 1, x.rank - 2))
    batch = [b.pick(size, b.one) for size in x.shape[b.between(0, x.rank - 2) : -2]]
    if batch or b.chance(0.7):
        return multiply(b, x, b.data((*batch, x.shape[-1], b.size(33)), x.dtype))
    y = b.data((b.size(17), x.shape[-1]), x.dtype)
    shape = (y.shape[0], *x.shape[:-1])
    bound = dot(b, x.known, y.known, max(x.shape[-1]), shape, x.dtype)
    outer = "abcde"[: x.rank - 1]
    return b.node("Einsum", [x, y], bound, shape, equation=f"{outer}k,nk->n{outer}")


def of_bytes(b: Builder, x: Value) -> Value:
    x = b.modest(x, (2, 3), fixed=[-1])
    w = random_bytes(b, x.shape[-1][0], width(b, x))
    if b.chance():
        y = multiply(b, dequantise(b, x), dequantise(b, w, b.pick(None, 1)))
        return dequantise(b, y) if b.chance() else y
    x, shape = b.cast(b.cast(x, I32), b.pick(U8, I8)), (*x.shape[:-1], w.shape[1])
    zeros = [b.pick(None, random_bytes(b, dtype=operand.dtype)) for operand in (x, w)]
    bound = dot(b, Bound(255, 1), Bound(255, 1), w.shape[0][0], shape, I32)
    return b.node("MatMulInteger", [x, w, *zeros], bound, shape, I32)


def of_nibbles(b: Builder, x: Value) -> Value:
    x = b.modest(x, (2, 3), fixed=[-1])
    need(x.dtype == F32)
    depth, columns, block = x.shape[-1][0], width(b, x), b.pick(16, 32)
    blocks = math.ceil(depth / block)
    scales = b.constant(b.arrays.choice([0.25, 0.125], columns * blocks), F32)
    zeros = b.pick(None, random_bytes(b, columns * math.ceil(blocks / 2), dtype=U8))
    operands = [x, random_bytes(b, columns, blocks, block // 2, dtype=U8), scales, zeros]
    shape = (*x.shape[:-1], b.fixed(columns))
    # Twice the range, since the zero points may be applied after summing.
    bound = dot(b, x.known, Bound(30, 1) * scales.known, depth, shape, F32)
    op = "com.microsoft.MatMulNBits"
    return b.node(op, operands, bound, shape, K=depth, N=columns, bits=4, block_size=block)


def attention(b: Builder, x: Value) -> Value:
    q = b.modest(x, (4,), fixed=[1, 3])
    batch, heads, queries, depth = q.shape
    spelled, keys = b.chance(0.6), b.size(33, 1)
    shared = heads if spelled else b.pick(heads, b.one)
    k = b.multiples((batch, shared, keys, depth), q.dtype, 2, 0.25)
    v = b.multiples((batch, shared, keys, b.pick(depth, b.size(17, 1))), q.dtype, 4, 0.5)
    shape, scale = (batch, heads, queries, v.shape[3]), b.pick(0.125, 0.25)

    def hide_some_keys(lengths: list[int], _: int) -> np.ndarray:
        mask = b.arrays.choice([0, 0, -1, -math.inf], lengths)
        mask[..., b.between(0, lengths[-1] - 1)] = 0
        return mask.astype(q.dtype)

    mask_shape = b.pick((queries, keys), (batch, b.one, queries, keys))
    mask = b.pick(None, b.source(mask_shape, None, hide_some_keys, constant=b.chance()))
    scores_shape = (batch, heads, queries, keys)
    sums = dot(b, q.known, k.known, depth[0], scores_shape, q.dtype)
    # The operator is defined to multiply each side by the root of the scale, which rounds.
    scaled = (sums * (number(scale) if spelled else Bound(scale)) + Bound(1, 1)).stored(q.dtype, 3)
    error = softmax_error(Value("", q.dtype, (), scaled), 2 * max(keys))
    bound = approximate(q.dtype, v.known.most, error * v.known.most)
    if not spelled:
        causal = int(mask is None and b.chance())
        return b.node("Attention", [q, k, v, mask], bound, shape, scale=scale, is_causal=causal)
    scores = multiply(b, q, b.transpose(k, 0, 1, 3, 2))
    op, factor = b.pick(("Mul", scale), ("Div", 1 / scale))
    scores = b.node(op, [scores, b.constant(factor, q.dtype)], None)
    scores = b.node("Add", [scores, mask], None) if mask else scores
    return b.node("MatMul", [b.node("Softmax", [scores], None, axis=-1), v], bound, shape)


def recurrence(b: Builder, x: Value) -> Value:
    if x.rank != 3 or not 0 < min(x.shape[0]) <= max(x.shape[0]) <= 4 or varies(x.shape[2]):
        x = b.multiples((b.size(4, 1), b.size(7, 1), b.size(9, 1, fixed=True)), F32, 4, 0.25)
    need(x.dtype in FLOATS and x.dtype.itemsize >= 4 and x.shape[2][0])
    op, gates = b.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, ways = b.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    depth, hidden = x.shape[2][0], b.pick(1, 3, 8, 9, 17)
    w = b.weights(x.dtype, ways, gates * hidden, depth, grain=1 / 16)
    r = b.weights(x.dtype, ways, gates * hidden, hidden, grain=1 / 128)
    bias = b.weights(x.dtype, ways, 2 * gates * hidden, grain=1 / 8)
    feedback = hidden * r.known.most
    inputs = (x.known * w.known).summed(depth) + bias.known.summed(2) + Bound(feedback)
    fresh = inputs.stored(x.dtype, 2, depth + hidden).error + 8 * ulp(x.dtype)
    state = output = 0.0
    for step in range(max(x.shape[0])):  # An LSTM's cell is at most `step` when it is forgotten.
        gate = fresh + feedback * output
        state += gate * (1.5 + step / 4)
        output = state + gate / 4
    shape = (x.shape[0], b.fixed(ways), x.shape[1], b.fixed(hidden))
    bound = approximate(x.dtype, 1, output)
    outputs = [(x.dtype, shape, bound), (x.dtype, shape[1:], bound)]
    reset = b.between(0, 1) if op == "GRU" else None
    operands = [x, w, r, b.pick(None, bias)]
    results = b.results(
        op, operands, outputs, hidden_size=hidden, direction=direction, linear_before_reset=reset
    )
    return b.pick(*results)


FAMILIES: Families = {
    linear: 5,
    of_activations: 3,
    of_bytes: 2,
    of_nibbles: 0.7,
    attention: 1.5,
    recurrence: 0.6,
}
