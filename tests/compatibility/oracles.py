"""The ai.ferrite operators in numpy, each named after its operator. Floats arrive as float64.

Gradients are finite differences of the forward formulas, so they share nothing with the lowerings.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any
Ints = Sequence[int]


def gradient(forward: Callable[[Array], Array], x: Array, dy: Array, step: float = 1e-6) -> Array:
    dx = np.zeros(x.shape)
    for i in np.ndindex(x.shape):
        nudge = np.zeros(x.shape)
        nudge[i] = step
        dx[i] = np.sum(dy * (forward(x + nudge) - forward(x - nudge))) / (2 * step)
    return dx


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


# Each algorithm's default alpha and beta, and its formula of x, alpha and beta.
ALGORITHMS: dict[str, tuple[float, float, Callable[[Array, float, float], Array]]] = {
    "abs": (0, 0, lambda x, a, b: abs(x)),
    "clip": (0, 1, np.clip),
    "clip_v2": (0, 1, np.clip),
    "elu": (1, 0, lambda x, a, b: np.where(x > 0, x, a * np.expm1(x))),
    "exp": (0, 0, lambda x, a, b: np.exp(x)),
    "gelu_erf": (0, 0, lambda x, a, b: x * np.vectorize(math.erfc, "d")(-x / 2**0.5) / 2),
    "gelu_tanh": (
        0,
        0,
        lambda x, a, b: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    ),
    "hardsigmoid": (0.2, 0.5, lambda x, a, b: np.clip(a * x + b, 0, 1)),
    "hardswish": (1 / 6, 0.5, lambda x, a, b: x * np.clip(a * x + b, 0, 1)),
    "linear": (1, 0, lambda x, a, b: a * x + b),
    "log": (0, 0, lambda x, a, b: np.log(x)),
    "logistic": (0, 0, lambda x, a, b: sigmoid(x)),
    "mish": (0, 0, lambda x, a, b: x * np.tanh(np.logaddexp(0, x))),
    "parametric_softplus": (1, 1, lambda x, a, b: a * np.logaddexp(0, b * x)),
    "pow": (1, 1, lambda x, a, b: a * x**b),
    "relu": (0, 0, lambda x, a, b: np.where(x > 0, x, a * x)),
    "round_half_away": (0, 0, lambda x, a, b: np.copysign(np.floor(abs(x) + 0.5), x)),
    "scaled_tanh": (1, 1, lambda x, a, b: a * np.tanh(b * x)),
    "soft_relu": (1, 0, lambda x, a, b: np.logaddexp(0, a * x) / a),
    "sqrt": (0, 0, lambda x, a, b: np.sqrt(x)),
    "square": (0, 0, lambda x, a, b: x * x),
    "swish": (1, 0, lambda x, a, b: x * sigmoid(a * x)),
    "tanh": (0, 0, lambda x, a, b: np.tanh(x)),
    "trunc": (0, 0, lambda x, a, b: np.trunc(x)),
}


def Eltwise(x: Array, algorithm: str, **given: float) -> Array:
    alpha, beta, formula = ALGORITHMS[algorithm]
    return formula(x, given.get("alpha", alpha), given.get("beta", beta))


def EltwiseGrad(dy: Array, x: Array, **attributes: Any) -> Array:
    return dy * (Eltwise(x + 1e-6, **attributes) - Eltwise(x - 1e-6, **attributes)) / 2e-6


FloorMod = np.mod
Atan2 = np.arctan2
NotEqual = np.not_equal


def SquaredDifference(a: Array, b: Array) -> Array:
    return np.square(a - b)


def BitCount(x: Array, to: int = 2) -> Array:
    return np.bitwise_count(x.view(f"u{x.itemsize}")).astype({2: np.uint8, 12: np.uint32}[to])


def grouped(x: Array, axes: Ints) -> Array:
    """Return `x` with each group along the last axis."""
    moved = np.moveaxis(x, sorted(a % x.ndim for a in axes), range(-len(axes), 0))
    return moved.reshape(*moved.shape[: -len(axes)], math.prod(moved.shape[-len(axes) :]))


def AxesSoftmax(x: Array, axes: Ints, mode: str = "softmax") -> Array:
    if mode == "hardmax":
        numbers = grouped(np.arange(x.size).reshape(x.shape), axes)
        first = np.take_along_axis(numbers, grouped(x, axes).argmax(-1, keepdims=True), -1)
        return np.isin(np.arange(x.size), first).reshape(x.shape).astype(float)
    logs = x - np.logaddexp.reduce(x, tuple(axes), keepdims=True)
    return logs if mode == "log_softmax" else np.exp(logs)


def ArgReduce(
    x: Array, axes: Ints = (), mode: str = "max", keepdims: int = 1, select_last_index: int = 0
) -> Array:
    axes = axes or range(x.ndim)
    rows, find = grouped(x, axes), np.argmax if mode == "max" else np.argmin
    found = rows.shape[-1] - 1 - find(rows[..., ::-1], -1) if select_last_index else find(rows, -1)
    return np.expand_dims(found, tuple(axes)) if keepdims else found


def ReduceLp(
    x: Array,
    axes: Ints = (),
    keepdims: int = 1,
    p: float = 2,
    epsilon: float = 0,
    epsilon_mode: str = "add",
    root: int = 1,
) -> Array:
    total = np.sum(abs(x) ** p, tuple(axes) or None, keepdims=bool(keepdims))
    total = total + epsilon if epsilon_mode == "add" else np.maximum(total, epsilon)
    return total ** (1 / p) if root else total


def Normalize(
    x: Array,
    scale: Array = None,
    bias: Array = None,
    addend: Array = None,
    *,
    axes: Ints,
    epsilon: float = 1e-5,
    normalize_variance: int = 1,
) -> Array:
    mean, var = x.mean(tuple(axes), keepdims=True), x.var(tuple(axes), keepdims=True)
    y = (x - mean) / (np.sqrt(var + epsilon) if normalize_variance else 1)
    y = y if scale is None else y * scale
    return y + sum(term for term in (bias, addend) if term is not None), mean, var


def BatchNormalizationGrad(
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    var: Array,
    epsilon: float = 1e-5,
    training_mode: int = 0,
) -> Array:
    shape = scale.shape if scale.ndim == x.ndim else (1, scale.size, *[1] * (x.ndim - 2))
    axes = [axis for axis, size in enumerate(shape) if size == 1]

    def forward(x: Array, scale: Array, bias: Array) -> Array:
        if training_mode:
            normal = Normalize(x, axes=axes, epsilon=epsilon)[0]
        else:
            normal = (x - mean.reshape(shape)) / np.sqrt(var.reshape(shape) + epsilon)
        return normal * scale.reshape(shape) + bias.reshape(shape)

    return (
        gradient(lambda v: forward(v, scale, mean), x, dy),
        gradient(lambda v: forward(x, v, mean), scale, dy),
        gradient(lambda v: forward(x, scale, v), mean, dy),
    )


def SpatialLRN(
    x: Array, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1, spatial: int = 1
) -> Array:
    squares, axes = x * x, range(2, x.ndim) if spatial else [1]
    for axis in axes:
        distance = np.arange(x.shape[axis])[:, None] - np.arange(x.shape[axis])
        near = (distance >= -((size - 1) // 2)) & (distance <= size // 2)
        squares = np.moveaxis(np.moveaxis(squares, axis, -1) @ near, -1, axis)
    return x * (bias + alpha / size ** len(axes) * squares) ** -beta


def LRNGrad(dy: Array, x: Array, spatial: int = 0, **attributes: Any) -> Array:
    return gradient(lambda v: SpatialLRN(v, spatial=spatial, **attributes), x, dy)


def window(
    output: Ints,
    shape: Ints,
    kernel_shape: Ints,
    strides: Ints = (1, 1, 1),
    pads: Ints = (0, 0, 0),
    dilations: Ints = (1, 1, 1),
) -> list[tuple[int, ...]]:
    """Return, in row-major order, the real elements that a pool's `output` position covers."""
    taps = (
        [p for t in range(k) if 0 <= (p := o * stride + t * dilation - pad) < size]
        for o, size, k, stride, pad, dilation in zip(
            output[2:], shape[2:], kernel_shape, strides, pads, dilations
        )
    )
    return [(*output[:2], *tap) for tap in itertools.product(*taps)]


def AveragePoolGrad(dy: Array, shape: Ints, count_include_pad: int = 0, **geometry: Ints) -> Array:
    dx = np.zeros(shape)
    for output in np.ndindex(dy.shape):
        taps = window(output, shape, **geometry)
        for tap in taps:
            dx[tap] += dy[output] / (
                math.prod(geometry["kernel_shape"]) if count_include_pad else len(taps)
            )
    return dx


def MaxPoolGrad(dy: Array, x: Array, **geometry: Ints) -> Array:
    dx = np.zeros(x.shape)
    for output in np.ndindex(dy.shape):
        if taps := window(output, x.shape, **geometry):
            dx[taps[np.argmax([x[tap] for tap in taps])]] += dy[output]
    return dx


def SliceGrad(
    dy: Array, shape: Array, starts: Array, ends: Array, axes: Array = None, steps: Array = None
) -> Array:
    slices = [slice(None)] * len(shape)
    for k, (start, end) in enumerate(zip(starts, ends)):
        slices[k if axes is None else axes[k]] = slice(start, end, 1 if steps is None else steps[k])
    dx = np.zeros(shape, dy.dtype)
    dx[tuple(slices)] = dy
    return dx


ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda c: c,
    "round_prefer_floor": lambda c: np.ceil(c - 0.5),
    "round_prefer_ceil": lambda c: np.floor(c + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def blending(positions: Array, size: int, rounding: str) -> Array:
    """Return the weight of each of `size` elements in a read at each position."""
    held = ROUNDINGS[rounding](np.clip(positions, 0, size - 1))
    return np.maximum(1 - abs(held[:, None] - np.arange(size)), 0)


def resampling(
    axis: int,
    n: int,
    size: int,
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    **lists: Sequence[float],
) -> Array:
    entry = {name: float(np.float32(values[axis])) for name, values in lists.items()}
    centres = np.arange(size) - entry.get("output_offsets", -0.5)
    scaled = centres / entry["scales"] if "scales" in entry else centres * n / size
    return blending(
        scaled - entry.get("input_offsets", 0.5), n, mode if mode == "linear" else nearest_mode
    )


def Resample(x: Array, sizes: Ints, **attributes: Any) -> Array:
    for axis, size in enumerate(sizes):
        x = np.tensordot(x, resampling(axis, x.shape[0], size, **attributes), (0, 1))
    return x


def ResampleGrad(dy: Array, shape: Ints, **attributes: Any) -> Array:
    return gradient(lambda x: Resample(x, dy.shape, **attributes), np.zeros(shape), dy, step=1)


def roi_axis(start: float, end: float, scale: float, cells: int, given: dict[str, Any]) -> Array:
    """Return the positions of a region's samples on one axis."""
    length = (end - start) * scale
    count = max(math.ceil(abs(length) / cells), given.get("min_samples", 1), 1)
    total = cells * min(count, given.get("max_samples") or count)
    if given.get("align_corners"):
        fractions = np.linspace(0, 1, total) if total > 1 else np.array([0.5])
    else:
        fractions = (np.arange(total) - given.get("output_offset", -0.5)) / total
    return start * scale + fractions * length - given.get("input_offset", 0.5)


def RoiResample(x: Array, rois: Array, batch_indices: Array, **given: Any) -> Array:
    _, channels, height, width = x.shape
    rows, columns = given.get("output_height", 1), given.get("output_width", 1)
    rounding = "round_prefer_floor" if given.get("interpolation") == "nearest" else "linear"
    y = np.zeros((len(rois), channels, rows, columns))
    for k, (x1, y1, x2, y2) in enumerate(rois):
        down = roi_axis(y1, y2, given.get("spatial_scale_y", 1), rows, given)
        across = roi_axis(x1, x2, given.get("spatial_scale_x", 1), columns, given)
        samples = (
            blending(down, height, rounding)
            @ x[batch_indices[k]]
            @ blending(across, width, rounding).T
        )
        inside = np.outer((down >= -1) & (down <= height), (across >= -1) & (across <= width))
        samples = np.where(inside, samples, given.get("out_of_bounds_value", 0))
        cells = samples.reshape(channels, rows, len(down) // rows, columns, len(across) // columns)
        y[k] = cells.max((2, 4)) if given.get("mode") == "max" else cells.mean((2, 4))
    return y


def RoiResampleGrad(dy: Array, x: Array, rois: Array, indices: Array, **given: Any) -> Array:
    return (
        gradient(lambda v: RoiResample(v, rois, indices, **given), x, dy),
        gradient(lambda v: RoiResample(x, v, indices, **given), rois, dy),
    )


def FillBand(value: Array, shape: Array, x: Array = None, begin: int = 0, end: int = 1) -> Array:
    x = np.zeros(shape, value.dtype) if x is None else x
    diagonal = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    after, before = diagonal >= begin, diagonal < end
    return np.where(after & before if begin <= end else after | before, value, x)


def FillSequence(shape: Array, start: Array, delta: Array) -> Array:
    return (start + np.arange(np.prod(shape)).astype(start.dtype) * delta).reshape(shape)


def SymmetricPad(x: Array, pads: Array) -> Array:
    return np.pad(x, pads.reshape(2, -1).T, mode="symmetric")


def SpaceToDepthCRD(x: Array, blocksize: int) -> Array:
    (n, c, h, w), b = x.shape, blocksize
    blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(0, 1, 3, 5, 2, 4)
    return blocks.reshape(n, c * b * b, h // b, w // b)


def ChannelShuffle(x: Array, group: int, axis: int = 1) -> Array:
    return x.take(np.arange(x.shape[axis]).reshape(group, -1).T.ravel(), axis)


def ReverseSubsequences(x: Array, lengths: Array, axis: int) -> Array:
    y = x.copy()
    lines, counts = np.moveaxis(y, axis, -1), np.moveaxis(lengths, axis, -1)[..., 0]
    for i, count in np.ndenumerate(counts):
        lines[i][:count] = lines[i][:count][::-1].copy()
    return y


def PhiloxRandom(state: Array, shape: Array) -> Array:
    def words(number: int) -> list[int]:
        return [number >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]

    counter = sum(int(word) << 32 * k for k, word in enumerate(state[:4]))
    count, values = int(np.prod(shape)), list[int]()
    while len(values) < count:
        c, (k0, k1) = words(counter), map(int, state[4:])
        for _ in range(10):
            p, q = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
            c = [v & 0xFFFFFFFF for v in (q >> 32 ^ c[1] ^ k0, q, p >> 32 ^ c[3] ^ k1, p)]
            k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
        values += c
        counter += 1
    next_state = np.array([*words(counter), *state[4:]], np.uint32)
    return np.array(values[:count], np.uint32).reshape(shape), next_state


def recur(
    steps: int, direction: str, initial: Sequence[Array], advance: Callable[..., Sequence[Array]]
) -> Array:
    """Return every hidden state, then each final state. `advance` takes d, t and the states."""
    states = [state.copy() for state in initial]
    y = np.zeros((steps, *states[0].shape))
    for d in range(len(states[0])):
        for t in range(steps)[:: -1 if d or direction == "reverse" else 1]:
            for state, value in zip(states, advance(d, t, *(state[d] for state in states))):
                state[d] = value
            y[t, d] = states[0][d]
    return y, *states


def given_or_zeros(value: Array, *shape: int) -> Array:
    return np.zeros(shape) if value is None else value


def AUGRU(
    x: Array,
    w: Array,
    r: Array,
    a: Array,
    b: Array = None,
    h: Array = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    linear_before_reset: int = 0,
) -> Array:
    def advance(d: int, t: int, h: Array) -> list[Array]:
        wb, rb = np.split(given_or_zeros(b, len(w), 6 * hidden_size)[d], 2)
        xz, xr, xh = np.split(x[t] @ w[d].T + wb, 3, 1)
        hz, hr, hh = np.split(h @ r[d].T + rb, 3, 1)
        reset = sigmoid(xr + hr)
        kept = reset * hh if linear_before_reset else np.split(reset * h @ r[d].T + rb, 3, 1)[2]
        update = (1 - a[t]) * sigmoid(xz + hz)
        return [update * h + (1 - update) * np.tanh(xh + kept)]

    return recur(len(x), direction, [given_or_zeros(h, len(w), x.shape[1], hidden_size)], advance)


def ProjectedLSTM(
    x: Array,
    w: Array,
    r: Array,
    wp: Array,
    b: Array = None,
    h: Array = None,
    c: Array = None,
    p: Array = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    clip: float = np.inf,
    input_forget: int = 0,
) -> Array:
    """The last two attributes are those of standard LSTM."""

    def advance(d: int, t: int, h: Array, c: Array) -> list[Array]:
        bias = sum(np.split(given_or_zeros(b, len(w), 8 * hidden_size)[d], 2))
        i, o, f, g = np.split(x[t] @ w[d].T + h @ r[d].T + bias, 4, 1)
        pi, po, pf = np.split(given_or_zeros(p, len(w), 3 * hidden_size)[d], 3)
        i, f = (sigmoid(np.clip(gate, -clip, clip)) for gate in (i + pi * c, f + pf * c))
        c = (1 - i if input_forget else f) * c + i * np.tanh(np.clip(g, -clip, clip))
        return [sigmoid(np.clip(o + po * c, -clip, clip)) * np.tanh(c) @ wp[d].T, c]

    sizes = len(w), x.shape[1]
    initial = [given_or_zeros(h, *sizes, r.shape[2]), given_or_zeros(c, *sizes, hidden_size)]
    return recur(len(x), direction, initial, advance)
