"""Uses of each ai.ferrite operator. Those named `plain` are also run in other types and shapes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tests.compatibility import oracles
from tests.compatibility.example import Call, call
from tests.harness import Constant, floats, ints

INF, NAN = np.inf, np.nan
LEAST, MOST = -(2**63), 2**63 - 1
FORWARD = (
    "hardswish",
    "linear",
    "parametric_softplus",
    "pow",
    "round_half_away",
    "scaled_tanh",
    "soft_relu",
    "trunc",
)
NO_GRADIENT = ("parametric_softplus", "round_half_away", "scaled_tanh", "trunc")
FROM_OUTPUT = ("clip_v2", "elu", "exp", "logistic", "relu", "sqrt", "tanh")


def f32(*values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def eltwise() -> Iterator[Call]:
    dy = floats(3, 7, seed=1)
    for name, (alpha, beta, _) in oracles.ALGORITHMS.items():
        x = abs(floats(3, 7)) + 0.1 if name in ("log", "sqrt") else floats(3, 7) * 3
        tuned = {"alpha": 0.25, "beta": 3.0 if name == "pow" else 0.75}
        for suffix, given in (
            ("", {"alpha": float(alpha), "beta": float(beta)}),
            ("-tuned", tuned),
        ):
            if suffix and not (alpha or beta or name == "relu"):
                continue
            if name in FORWARD:
                yield call(f"Eltwise/{name}{suffix}", x, algorithm=name, **given)
            if name not in NO_GRADIENT:
                yield call(f"EltwiseGrad/{name}{suffix}", dy, x, algorithm=name, **given)
        if name in FROM_OUTPUT:
            y = oracles.Eltwise(x, name, **tuned)
            dx = call("EltwiseGrad", dy, x, algorithm=name, **tuned).expected()
            yield call(
                f"EltwiseGrad/{name}-from-output", dy, y, algorithm=name, from_output=1, **tuned
            ).giving(*dx)
    yield call("Eltwise/plain", floats(3, 7) * 3, algorithm="hardswish")
    yield call("EltwiseGrad/plain", dy, floats(3, 7), algorithm="mish")

    huge = f32(-3e38, -1e4, -90, 90, 1e4, 3e38, NAN)
    yield call("Eltwise/soft_relu-huge", huge, algorithm="soft_relu", alpha=4.0)
    yield call("Eltwise/soft_relu-log-sigmoid", huge, algorithm="soft_relu", alpha=-1.0)
    yield call("Eltwise/parametric_softplus-huge", huge, algorithm="parametric_softplus")
    halves = f32(0.49999997, -0.49999997, 0.5, -0.5, 2.5, -1.5, 8388609, INF, NAN)
    yield call("Eltwise/round_half_away-ties", halves, algorithm="round_half_away")
    for name, points, slopes in (
        ("abs", (0, -0.0), (0, 0)),
        ("clip", (0, 1), (0, 1)),
        ("clip_v2", (0, 1), (0, 0)),
        ("hardsigmoid", (-2.5, 2.5), (0, 0)),
        ("hardswish", (-3, 3), (0, 1)),
        ("relu", (0, -0.0), (0, 0)),
        *((smooth, (-1e30, 1e30), (0, 1)) for smooth in ("gelu_erf", "gelu_tanh", "mish", "swish")),
    ):
        yield call(f"EltwiseGrad/{name}-edges", f32(1, 1), f32(*points), algorithm=name).giving(
            f32(*slopes)
        )
    yield call("EltwiseGrad/pow-constant", f32(1), f32(0), algorithm="pow", beta=0.0).giving(f32(0))


def binary() -> Iterator[Call]:
    special = f32(0, -0.0, 1, -1, 2.5, -7, 1e-3, 3e9, INF, -INF, NAN)
    whole = ints(0, 1, -1, 3, -7, 2**53 + 1, LEAST, MOST)
    for op in ("FloorMod", "Atan2", "SquaredDifference", "NotEqual"):
        yield call(f"{op}/plain", floats(2, 1, 5) * 9, floats(3, 5) * 4)
        yield call(f"{op}/special", special[:, None], special)
        if op != "Atan2":
            yield call(f"{op}/int64", whole[:, None], whole)
    yield call("BitCount/plain", whole)
    yield call("BitCount/int8", whole.astype(np.int8), to=12)


def groups() -> Iterator[Call]:
    x = floats(2, 3, 4, 5)
    yield call("AxesSoftmax/plain", x, axes=[1, 2])
    for mode in ("softmax", "log_softmax", "hardmax"):
        yield call(f"AxesSoftmax/{mode}", np.round(x) + 500, axes=[-1, 0, 2], mode=mode)
    yield call("ArgReduce/plain", x, axes=[3, 1])
    for mode in ("max", "min"):
        yield call(f"ArgReduce/{mode}", np.round(x), axes=[-1, 0], mode=mode, keepdims=0)
        yield call(f"ArgReduce/{mode}-last", np.round(x), mode=mode, select_last_index=1)
    yield call("ArgReduce/nan", f32([1, NAN], [NAN, 9]), mode="min")
    yield call("ReduceLp/plain", x, axes=[1, -1])
    yield call("ReduceLp/all", x, p=1.0, keepdims=0)
    yield call("ReduceLp/empty-group", floats(2, 0), axes=[1], epsilon=4.0)
    for mode in ("add", "max"):
        for root in (0, 1):
            yield call(
                f"ReduceLp/{mode}-root{root}",
                x,
                axes=[2],
                p=2.5,
                epsilon=3.0,
                epsilon_mode=mode,
                root=root,
                keepdims=root,
            )

    scale, bias = floats(3, 1, 1), floats(3, 1, 1, seed=1)
    yield call("Normalize/plain", x, scale, bias, axes=[1, 2, 3], outputs=3)
    yield call(
        "Normalize/batch",
        x + 30,
        scale,
        bias,
        floats(*x.shape, seed=1),
        axes=[0, 2, 3],
        epsilon=0.5,
        outputs=3,
    )
    yield call("Normalize/mean-only", x, None, bias, axes=[-1], normalize_variance=0, outputs=3)
    x, dy = floats(2, 3, 4), floats(2, 3, 4, seed=1)
    yield call(
        "BatchNormalizationGrad/plain", dy, x, floats(3), floats(3, seed=1), f32(1, 2, 3), outputs=3
    )
    mean, var = x.mean(1, keepdims=True), x.var(1, keepdims=True)
    for training in (0, 1):
        yield call(
            f"BatchNormalizationGrad/mode{training}",
            dy,
            x,
            floats(2, 1, 4),
            mean,
            var,
            training_mode=training,
            epsilon=0.25,
            outputs=3,
        )

    x, dy = floats(2, 4, 3, 5), floats(2, 4, 3, 5, seed=1)
    yield call("SpatialLRN/plain", x * 30, size=3)
    yield call("SpatialLRN/even", x, size=4, alpha=3.0, beta=0.5, bias=2.0)
    yield call("SpatialLRN/wider-than-the-input", x[0], size=2**31 - 1, alpha=2.0**31)
    yield call("LRNGrad/plain", dy, x, size=3, alpha=2.0)
    for spatial in (0, 1):
        yield call(
            f"LRNGrad/even-spatial{spatial}",
            dy,
            x,
            size=2,
            alpha=3.0,
            beta=1.5,
            bias=0.5,
            spatial=spatial,
        )


def pools() -> Iterator[Call]:
    geometries: dict[str, tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
        "plain": (
            (2, 3, 7, 6),
            (4, 5),
            {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 0]},
        ),
        "gaps": ((1, 2, 11), (3,), {"kernel_shape": [2], "strides": [4], "dilations": [2]}),
        "only-padding": ((1, 2, 3), (8,), {"kernel_shape": [2], "pads": [3, 3]}),
        "dilated": (
            (1, 2, 3, 4, 9),
            (2, 2, 3),
            {
                "kernel_shape": [2, 2, 3],
                "strides": [1, 1, 2],
                "dilations": [1, 2, 3],
                "pads": [0, 0, 2, 0, 0, 1],
            },
        ),
    }
    for name, (shape, output, geometry) in geometries.items():
        dy = floats(*shape[:2], *output, seed=1)
        yield call(f"MaxPoolGrad/{name}", dy, np.round(floats(*shape)), **geometry)
        yield call(f"AveragePoolGrad/{name}", dy, ints(*shape), **geometry)
        yield call(
            f"AveragePoolGrad/{name}-with-padding",
            dy,
            Constant(ints(*shape)),
            count_include_pad=1,
            **geometry,
        )
    yield call(
        "MaxPoolGrad/special",
        floats(1, 1, 5),
        f32([[-INF, -INF, NAN, 9]]),
        kernel_shape=[2],
        pads=[1, 1],
    )

    yield call("SliceGrad/plain", floats(2, 3), ints(4, 5), ints(1, -3), ints(3, MOST))
    yield call(
        "SliceGrad/steps",
        floats(1, 2, 3),
        ints(4, 2, 7),
        ints(-1, 2),
        ints(LEAST, 99),
        ints(-1, 0),
        ints(-3, MOST),
    )
    yield call("SliceGrad/nothing", floats(0), ints(3), ints(2), ints(1))


def resampling() -> Iterator[Call]:
    free = {
        "scales": [1.0, 2.5, 0.5],
        "input_offsets": [0.5, 0.0, 0.25],
        "output_offsets": [-0.5, 1.0, -0.25],
    }
    variants: dict[str, dict[str, Any]] = {
        "plain": {"mode": "linear"},
        "defaults": {},
        "offsets": {"mode": "linear", **free},
        "offsets-nearest": {"nearest_mode": "round_prefer_floor", **free},
        **{mode: {"nearest_mode": mode} for mode in oracles.ROUNDINGS if mode != "linear"},
    }
    for name, attributes in variants.items():
        yield call(f"Resample/{name}", floats(2, 4, 6), ints(2, 14, 3), **attributes)
        yield call(f"ResampleGrad/{name}", floats(2, 14, 3), ints(2, 4, 6), **attributes)
    yield call("Resample/to-nothing", floats(2, 3), ints(0, 5), mode="linear")
    yield call("ResampleGrad/from-nothing", floats(0, 5), ints(2, 3), mode="linear")

    x, images = floats(2, 2, 5, 4), ints(1, 0, 1, 1)
    # One inside, one mirrored, one across the borders, and one that is nearly a point.
    rois = f32(
        [0.31, 0.7, 3.63, 4.4], [3.7, 4.1, 0.2, 1.3], [-2.2, 2.1, 5.3, 7.8], [1.1, 1.2, 1.13, 1.23]
    )
    cells = {"output_height": 2, "output_width": 3}
    variants = {
        "plain": cells,
        "max": {"mode": "max", "min_samples": 2, "out_of_bounds_value": 0.5, **cells},
        "nearest": {
            "interpolation": "nearest",
            "spatial_scale_x": 0.5,
            "spatial_scale_y": 1.25,
            **cells,
        },
        "offsets": {
            "input_offset": 0.25,
            "output_offset": -0.125,
            "max_samples": 2,
            "spatial_scale_x": 0.75,
        },
        "align-corners": {"align_corners": 1, "output_width": 2, "out_of_bounds_value": -2.0},
    }
    for name, attributes in variants.items():
        dy = floats(4, 2, attributes.get("output_height", 1), attributes.get("output_width", 1))
        yield call(f"RoiResample/{name}", x, rois, images, **attributes)
        yield call(f"RoiResampleGrad/{name}", dy, x, rois, images, outputs=2, **attributes)
    yield call(
        "RoiResample/ties",
        x,
        f32([0, 0, 4, 4], [1, 1, 1, 1]),
        ints(0, 1),
        interpolation="nearest",
        max_samples=1,
        output_height=2,
    )
    # Samples at columns 0 and 1 of a flat first row: the first wins, and slopes to the next.
    yield call(
        "RoiResampleGrad/ties",
        f32([[[1]]]),
        f32([[[4, 4, 0], [6, 6, 6]]]),
        f32([0, 0, 2, 1]),
        ints(0),
        mode="max",
    ).giving(f32([[[1, 0, 0], [0, 0, 0]]]), f32([0, 1, 0, 1]))


def movement() -> Iterator[Call]:
    seven, x = np.float32(7), floats(2, 6, 4, 6)
    yield call("FillBand/plain", seven, None, x, begin=-1, end=2)
    yield call("FillBand/diagonal", seven, ints(2, 3, 4))
    yield call("FillBand/complement", seven, None, x, begin=2, end=-1)
    yield call("FillBand/triangle", seven, ints(4, 3), begin=LEAST, end=0)
    yield call("FillSequence/plain", ints(3, 50), np.float32(-20), np.float32(0.3))
    yield call("FillSequence/wraps", ints(2, 3), np.int64(MOST - 2), np.int64(1))
    yield call("SymmetricPad/plain", floats(2, 3, 1), ints(0, 8, 2, 1, 4, 0))
    yield call("SpaceToDepthCRD/plain", x, blocksize=2)
    yield call("ChannelShuffle/plain", x, group=2)
    yield call("ChannelShuffle/last-axis", x, group=3, axis=-1)
    yield call(
        "ReverseSubsequences/plain",
        floats(2, 4, 3),
        ints(0, 1, 2, 3, 4, MOST).reshape(2, 1, 3),
        axis=-2,
    )

    full = 0xFFFFFFFF
    yield call(
        "PhiloxRandom/plain",
        np.array([full - 1, full, 5, 6, 7, 8], np.uint32),
        ints(3, 5),
        outputs=2,
    )
    yield call("PhiloxRandom/wraps", np.full(6, full, np.uint32), ints(9), outputs=2)
    yield call("PhiloxRandom/empty", np.arange(6, dtype=np.uint32), ints(0, 2), outputs=2)
    # Random123's known answers.
    for name, state, block in (
        ("zeros", [0] * 6, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ("ones", [full] * 6, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            "pi",
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ):
        yield call(f"PhiloxRandom/{name}", np.array(state, np.uint32), ints(4)).giving(
            np.array(block, np.uint32)
        )


def recurrent() -> Iterator[Call]:
    x, attention = floats(4, 2, 3), abs(floats(4, 2, 1)) / 3
    for name, direction, linear in (
        ("plain", "bidirectional", 0),
        ("linear-before-reset", "reverse", 1),
    ):
        d = 2 - linear
        yield call(
            f"AUGRU/{name}",
            x,
            floats(d, 15, 3),
            floats(d, 15, 5),
            attention,
            floats(d, 30),
            floats(d, 2, 5),
            hidden_size=5,
            direction=direction,
            linear_before_reset=linear,
            outputs=2,
        )
    yield call("AUGRU/bare", x, floats(1, 15, 3), floats(1, 15, 5), attention, hidden_size=5)
    yield call(
        "ProjectedLSTM/plain",
        x,
        floats(2, 20, 3),
        floats(2, 20, 2),
        floats(2, 2, 5),
        floats(2, 40),
        floats(2, 2, 2),
        floats(2, 2, 5, seed=1),
        floats(2, 15),
        hidden_size=5,
        direction="bidirectional",
        outputs=3,
    )
    yield call(
        "ProjectedLSTM/bare-and-wide",
        x,
        floats(1, 8, 3),
        floats(1, 8, 6),
        floats(1, 6, 2),
        hidden_size=2,
        outputs=3,
    )


FAMILIES = (eltwise, binary, groups, pools, resampling, movement, recurrent)
CALLS = {use.name: use for family in FAMILIES for use in family()}
