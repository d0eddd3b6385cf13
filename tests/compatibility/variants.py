"""The forms of standard and com.microsoft operators that the rows' notes name, and that ONNX's node
cases lack. The oracle is `onnx.reference`, which is numpy, unless values are given."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tests.compatibility import oracles
from tests.compatibility.example import Example, composed
from tests.harness import Constant, floats, ints, one_node, reference

F = np.float32
SCALED = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Clip Cos Cosh Erf Exp Floor Identity Log Pow "
    "Reciprocal Sin Sinh Sqrt Tan Tanh"
)


def scalar(value: float, dtype: Any = F) -> Constant:
    return Constant(np.array(value, dtype))


def codes(dtype: Any, *shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


def element_wise() -> Iterator[Example]:
    x, other = floats(3, 5), floats(3, 5, seed=1)
    for op in SCALED.split():
        shift, rest = (
            {"Acosh": 2.0}.get(op, 0.5),
            {"Clip": ", low, high", "Pow": ", high"}.get(op, ""),
        )
        yield composed(
            f"{op}/scaled",
            f"m = Mul(x, scale) a = Add(m, shift) y = {op}(a{rest})",
            x=np.tanh(x),
            scale=scalar(4 if op in ("Abs", "Ceil", "Floor") else 0.45),
            shift=scalar(shift),
            low=scalar(0.3),
            high=scalar(0.7),
        )
    yield composed(
        "Clip/threshold", "m = Mul(x, two) a = Add(m, two) y = Clip(a, two)", x=x, two=scalar(2)
    )
    yield composed("Add/activated", "s = Add(a, b) y = Relu(s)", a=x, b=other)
    yield composed("Mul/square", "y = Mul(x, x)", x=x)
    yield composed("Sum/scaled", "m = Mul(a, two) y = Sum(m, b, a)", a=x, b=other, two=scalar(2))
    yield composed("Gelu/exact", 'y = Gelu <approximate = "none"> (x)', x=x)
    yield composed("Swish/alpha", "y = Swish <alpha = 1.5> (x)", x=x)
    yield composed(
        "Where/clip-gradient",
        "above = Greater(x, low) below = Less(x, high) open = And(above, below) "
        "y = Where(open, dy, zero)",
        [ints(0, 0, 7, 0, 0)],
        x=ints(-3, -2, 0, 2, 3),
        dy=ints(5, 6, 7, 8, 9),
        low=scalar(-2, np.int64),
        high=scalar(2, np.int64),
        zero=scalar(0, np.int64),
    )
    yield composed(
        "Mod/floor", "y = Mod <fmod = 0> (a, b)", [ints(2, -2)], a=ints(-7, 7), b=ints(3, -3)
    )


def products() -> Iterator[Example]:
    x, w = floats(1, 3, 6, 5), floats(4, 3, 3, 2)
    # A true convolution turns an impulse into the filter itself.
    impulse = np.pad(np.ones((1, 1, 1, 1), F), [(0, 0), (0, 0), (2, 2), (1, 1)])
    yield composed(
        "Conv/convolution-mode",
        "flipped = Slice(w, last, first, axes, last) y = Conv(x, flipped)",
        [w[None, :, 0]],
        x=impulse,
        w=Constant(w[:, :1]),
        last=Constant(ints(-1, -1)),
        first=Constant(ints(-9, -9)),
        axes=Constant(ints(2, 3)),
    )
    yield composed(
        "Conv/activated", "c = Conv(x, w, b) y = Relu(c)", x=x, w=Constant(w), b=Constant(floats(4))
    )
    yield composed(
        "Gemm/activated",
        "g = Gemm <alpha = 0.5, transA = 1> (a, b, c) y = Tanh(g)",
        a=floats(5, 3),
        b=floats(5, 4),
        c=floats(4),
    )
    yield composed(
        "Gemm/inner-product",
        "rows = Flatten(x) filters = Flatten(w) y = Gemm <transB = 1> (rows, filters, b)",
        x=floats(2, 3, 3, 2),
        w=Constant(w),
        b=floats(4),
    )
    yield composed(
        "MatMul/batched-gemm",
        "t = Transpose <perm = [0, 2, 1]> (a) p = MatMul(t, b) s = Mul(p, alpha) y = Add(s, c)",
        a=floats(2, 5, 3),
        b=floats(2, 5, 4),
        c=floats(2, 3, 4),
        alpha=scalar(0.5),
    )


def normalisation() -> Iterator[Example]:
    x, bias = floats(2, 3, 4, 5), floats(3)
    yield composed(
        "BatchNormalization/value-scale",
        "y = BatchNormalization <epsilon = 0.0> (x, scale, bias, mean, var)",
        [x * F(1.5) + bias[:, None, None]],
        x=x,
        scale=np.full(3, 1.5, F),
        bias=bias,
        mean=np.zeros(3, F),
        var=np.ones(3, F),
    )
    yield composed(
        "BatchNormalization/activated",
        "n = BatchNormalization(x, bias, bias, bias, var) y = Relu(n)",
        x=x,
        bias=bias,
        var=abs(bias),
    )
    yield composed(
        "Mul/per-position",
        "m = Mul(x, factor) y = Add(m, offset)",
        x=x,
        factor=floats(3, 4, 5),
        offset=floats(4, 5),
    )
    yield composed(
        "Normalize/activated",
        "n = ai.ferrite.Normalize <axes = [2, 3]> (x) y = Relu(n)",
        [np.maximum(oracles.Normalize(x, axes=[2, 3])[0], 0)],
        x=x,
    )
    yield composed(
        "ReduceLp/normalise",
        "n = ai.ferrite.ReduceLp <axes = [1], epsilon = 0.5> (x) y = Div(x, n)",
        [x / np.sqrt((x * x).sum(1, keepdims=True) + F(0.5))],
        x=x,
    )
    yield composed(
        "LRN/even",
        "y = LRN <size = 2, alpha = 3.0, bias = 2.0> (x)",
        [oracles.SpatialLRN(x, 2, 3.0, bias=2.0, spatial=0)],
        x=x,
    )


def sampling() -> Iterator[Example]:
    x = floats(2, 2, 4, 6)
    yield composed(
        "Pad/wide-reflect",
        'y = Pad <mode = "reflect"> (x, pads)',
        [np.pad(x[0, 0], [(9, 4), (0, 13)], "reflect")],
        x=x[0, 0],
        pads=ints(9, 0, 4, 13),
    )
    yield composed(
        "MaxPool/dilated-indices",
        "y, i = MaxPool <kernel_shape = [2, 2], dilations = [2, 3]> (x)",
        x=x[:1, :1],
    )
    yield composed(
        "AveragePool/without-padding",
        "y = AveragePool <kernel_shape = [3, 2], pads = [1, 1, 1, 0], count_include_pad = 0> (x)",
        x=x,
    )
    yield composed("TopK/largest", "v, i = TopK <largest = 1> (x, k)", x=x, k=ints(2))
    # The box covers rows 0 to 3 and columns 2 to 5 of the second image.
    yield composed(
        "MaxRoiPool/quarters",
        "y = MaxRoiPool <pooled_shape = [2, 2], spatial_scale = 0.5> (x, rois)",
        [x[1:, :, :, 2:].reshape(1, 2, 2, 2, 2, 2).max((3, 5))],
        x=x,
        rois=np.array([[1, 4, 0, 10, 6]], F),
    )
    for mode in ("nearest", "linear"):
        rounding: dict[str, Any] = {"mode": mode, "nearest_mode": "round_prefer_ceil"}
        sizes, scales = ints(2, 2, 14, 3), np.array([1, 1, 2, 3], F)
        yield Example(
            f"Resize/{mode}-sizes",
            one_node("Resize", [x, None, None, sizes], **rounding),
            [oracles.Resample(x, sizes.tolist(), **rounding).astype(F)],
        )
        yield Example(
            f"Resize/{mode}-whole-scales",
            one_node("Resize", [x, None, scales], mode=mode),
            [oracles.Resample(x, [2, 2, 8, 18], mode=mode).astype(F)],
        )


def recurrent() -> Iterator[Example]:
    x = floats(4, 2, 3)
    w, r, b, p = floats(1, 20, 3), floats(1, 20, 5), floats(1, 40), floats(1, 15)
    options: dict[str, Any] = {"hidden_size": 5, "clip": 1.5, "input_forget": 1}
    expected = oracles.ProjectedLSTM(x, w, r, np.eye(5)[None], b, p=p, **options)
    yield Example(
        "LSTM/peepholes-clip-coupled",
        one_node("LSTM", [x, w, r, b, None, None, None, p], 3, **options),
        [value.astype(F) for value in expected],
    )
    w, r, b = floats(1, 15, 3), floats(1, 15, 5), floats(1, 30)
    for linear in (0, 1):
        options = {"hidden_size": 5, "linear_before_reset": linear}
        expected = oracles.AUGRU(x, w, r, np.zeros((4, 2, 1)), b, **options)
        yield Example(
            f"GRU/linear{linear}",
            one_node("GRU", [x, w, r, b], 2, **options),
            [value.astype(F) for value in expected],
        )
    w, r = floats(2, 5, 3), floats(2, 5, 5) / 2
    both = oracles.recur(
        4, "", [np.zeros((2, 2, 5))], lambda d, t, h: [np.tanh(x[t] @ w[d].T + h @ r[d].T)]
    )[0]
    yield composed(
        "RNN/summed-directions",
        'both = RNN <hidden_size = 5, direction = "bidirectional"> (x, w, r) '
        "y = ReduceSum <keepdims = 0> (both, axis)",
        [both.sum(1).astype(F)],
        x=x,
        w=w,
        r=r,
        axis=Constant(ints(1)),
    )


def optimisers() -> Iterator[Example]:
    for step in (0, 3):
        yield composed(
            f"Adam/step{step}",
            "x2, v2, h2 = ai.onnx.preview.training.Adam <alpha = 0.8, beta = 0.95> "
            "(r, t, x, g, v, h)",
            # onnx.reference's correction of the bias turns the result into float64.
            lambda case: [value.astype(F) for value in reference(case)],
            r=F(0.1),
            t=np.int64(step),
            x=floats(7),
            g=floats(7, seed=1),
            v=floats(7, seed=2),
            h=abs(floats(7, seed=3)),
        )


def quantised() -> Iterator[Example]:
    x, scales = floats(3, 4), abs(floats(3, 4, seed=1)) / 20 + F(0.02)
    zeros = codes(np.uint8, 3, 4)
    yield composed(
        "QuantizeLinear/per-element",
        "y = QuantizeLinear <block_size = 1> (x, s, z)",
        [np.clip(np.rint(x / scales) + zeros, 0, 255).astype(np.uint8)],
        x=x,
        s=scales,
        z=zeros,
    )
    a = codes(np.uint8, 3, 4, seed=1)
    yield composed(
        "DequantizeLinear/per-element",
        "y = DequantizeLinear <block_size = 1> (x, s, z)",
        [(a.astype(F) - zeros) * scales],
        x=a,
        s=scales,
        z=zeros,
    )
    yield composed(
        "DynamicQuantizeLinear/signed",
        "q, s, z = DynamicQuantizeLinear(x) wide = Cast <to = 6> (q) moved = Sub(wide, half) "
        "y = Cast <to = 3> (moved)",
        x=abs(x) + 1,
        half=scalar(128, np.int32),
    )

    # These scales leave no result near a tie.
    given: dict[str, Any] = {
        "one": scalar(0.125),
        "two": scalar(0.25),
        "out": scalar(0.375),
        "u": scalar(100, np.uint8),
        "i": scalar(-3, np.int8),
    }
    signed = codes(np.int8, 4, seed=2)
    total = np.rint(((a - 100.0) + (zeros - 100.0) * 2) / 3) + 100
    yield composed(
        "QLinearAdd/plain",
        "y = com.microsoft.QLinearAdd(a, one, u, b, two, u, out, u)",
        [np.clip(total, 0, 255).astype(np.uint8)],
        a=a,
        b=zeros,
        **given,
    )
    yield composed(
        "Add/mixed-signs",
        "p = DequantizeLinear(a, one, u) q = DequantizeLinear(b, two, i) s = Add(p, q) "
        "y = QuantizeLinear(s, out, i)",
        a=a,
        b=signed,
        **given,
    )
    image = codes(np.uint8, 1, 2, 6, 6)
    mean = (image - 100.0).reshape(1, 2, 2, 3, 2, 3).mean((3, 5))
    yield composed(
        "QLinearAveragePool/plain",
        "y = com.microsoft.QLinearAveragePool <kernel_shape = [3, 3], strides = [3, 3]> "
        "(x, two, u, out, u)",
        [(np.rint(mean * 2 / 3) + 100).astype(np.uint8)],
        x=image,
        **given,
    )
    yield composed(
        "AveragePool/quantised",
        "f = DequantizeLinear(x, s, z) "
        "p = AveragePool <kernel_shape = [3, 3], dilations = [2, 2]> (f) "
        "y = QuantizeLinear(p, out, i)",
        x=image,
        s=np.array([0.125, 0.25], F),
        z=np.array([100, 120], np.uint8),
        **given,
    )
    b = codes(np.int8, 4, 5, seed=3)
    product = (a - 100.0) @ (b + 3.0)
    yield composed(
        "MatMulIntegerToFloat/plain",
        "y = com.microsoft.MatMulIntegerToFloat(a, b, one, s, u, i, bias)",
        [(product * 0.125 * abs(floats(5)) + floats(5)).astype(F)],
        a=a,
        b=b,
        s=abs(floats(5)),
        bias=floats(5),
        **given,
    )
    yield composed(
        "MatMulInteger/per-row",
        "p = MatMulInteger(a, b, u, i) f = Cast <to = 1> (p) m = Mul(f, s) y = Add(m, bias)",
        [(product * floats(3, 1) + floats(3, 5)).astype(F)],
        a=a,
        b=b,
        s=floats(3, 1),
        bias=floats(3, 5),
        **given,
    )


def attend(q: Any, k: Any, v: Any, offset: Any = 0) -> list[np.ndarray]:
    """The three are [batch, position, 2 heads * 4]. `offset` is added to the scores."""
    q, k, v = (t.reshape(2, -1, 2, 4).transpose(0, 2, 1, 3).astype(np.float64) for t in (q, k, v))
    weights = oracles.AxesSoftmax(q @ k.swapaxes(2, 3) / 2 + offset, [3])
    return [(weights @ v).transpose(0, 2, 1, 3).reshape(2, -1, 8).astype(F)]


def attention() -> Iterator[Example]:
    node = "y = com.microsoft.MultiHeadAttention <num_heads = 2, mask_filter_value = -2.0> "
    q, k, v = (floats(2, 3, 8, seed=seed) for seed in range(3))
    bias, relative = floats(24), floats(2, 2, 3, 3)
    yield composed(
        "MultiHeadAttention/biases",
        node + '(q, k, v, b, "", r)',
        attend(q + bias[:8], k + bias[8:16], v + bias[16:], relative),
        q=q,
        k=k,
        v=v,
        b=bias,
        r=relative,
    )
    packed = np.stack([t.reshape(2, 3, 2, 4) for t in (q, k, v)], 3)
    yield composed("MultiHeadAttention/packed-qkv", node + "(qkv)", attend(q, k, v), qkv=packed)
    yield composed(
        "MultiHeadAttention/packed-kv",
        node + "(q, kv)",
        attend(q, k, v),
        q=q,
        kv=packed[:, :, :, 1:],
    )
    yield composed(
        "MultiHeadAttention/packed-qk",
        "q, k = Split <axis = 2, num_outputs = 2> (qk) " + node + "(q, k, v)",
        attend(q, k, v),
        qk=np.concatenate([q, k], 2),
        v=v,
    )
    positions, starts, ends = (
        np.arange(3, dtype=np.int32),
        np.array([[0], [1]], np.int32),
        np.array([[2], [3]], np.int32),
    )
    kept = (positions < ends)[:, None, None]
    yield composed(
        "MultiHeadAttention/lengths",
        node + '(q, k, v, "", n)',
        attend(q, k, v, np.where(kept, 0, -2)),
        q=q,
        k=k,
        v=v,
        n=ends[:, 0],
    )
    kept = kept & (positions >= starts)[:, None, None]
    yield composed(
        "MultiHeadAttention/start-and-end",
        "a = GreaterOrEqual(p, s) b = Less(p, e) c = And(a, b) m = Cast <to = 6> (c) "
        + node
        + '(q, k, v, "", m)',
        attend(q, k, v, np.where(kept, 0, -2)),
        q=q,
        k=k,
        v=v,
        p=Constant(positions),
        s=starts,
        e=ends,
    )


def examples() -> Iterator[Example]:
    families = (
        element_wise,
        products,
        normalisation,
        sampling,
        recurrent,
        optimisers,
        quantised,
        attention,
    )
    return itertools.chain.from_iterable(family() for family in families)
