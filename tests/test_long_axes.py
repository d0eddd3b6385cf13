"""Operators whose method changes on long axes: with whole vectors, tiles, blocks or a bound."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx import TensorProto, helper

from ferrite import FerriteError
from tests.harness import (
    Constant,
    check,
    every_target,
    every_target_if_full,
    floats,
    graph,
    ints,
    one_node,
    onnx_runtime,
    run,
)


def top_k(x, k, axis, largest):
    """A stable sort, in which NaN is the largest number."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


def check_top_k(target, arrays, k, axis, largest):
    for x in arrays:
        case = one_node("TopK", [x, Constant(ints(k))], 2, axis=axis, largest=largest)
        check(target, case, top_k(x, k, axis, largest))


@every_target
def test_top_k_of_a_long_axis_keeps_ties_in_order_and_nan_largest(target):
    x = floats(5, 700)
    x[1] = np.sort(x[1])
    x[2] = 3
    x[3] = np.where(x[3] > 0, 0.0, -0.0)
    x[4, ::90] = [np.nan, -np.nan, np.inf, -np.inf] * 2
    check_top_k(target, [x], 7, 1, largest=1)


@every_target_if_full
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 2, 40, 300, 333])
def test_top_k_agrees_with_a_stable_sort_in_each_kind_of_type(target, k, largest):
    x = floats(333, 9)
    x[::50] = np.nan
    whole = np.random.default_rng(k).integers(-(2**63), 2**63, (333, 2))
    arrays = [x, x.astype(np.float64), whole, whole.astype(np.uint64), whole.astype(np.int8)]
    check_top_k(target, arrays, k, 0, largest)


@pytest.mark.parametrize("k", [3, 900, 70_001])
def test_top_k_merges_the_chunks_of_a_very_long_axis(k):
    check_top_k("cpu", [floats(70_001), np.round(floats(2, 70_001))], k, -1, largest=1)


@every_target_if_full
def test_one_top_k_serves_many_sizes(target):
    case = one_node("TopK", [floats(2, 500), ints(5)], 2, symbolic=True)
    sizes = [(500, 5), (1300, 60), (130, 0), (17, 17), (64, 3), (65, 64)]
    cases = [case.fed(floats(2, n), ints(k)) for n, k in sizes]
    check(target, cases, lambda case: top_k(case.feed["x0"], case.feed["x1"][0], 1, True))


@every_target
def test_non_zero_skips_empty_blocks_and_fills_full_ones(target):
    x = floats(3, 7, 50) > 1.5
    x[0, 2:5], x[1] = True, False
    check(target, one_node("NonZero", [x]), [np.stack(np.nonzero(x))])


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_transpositions_cover_whole_and_partial_tiles(dtype, symbolic):
    for shape, order in [((259, 131), (1, 0)), ((70, 3, 9), (2, 1, 0)), ((2, 9, 150), (0, 2, 1))]:
        x = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
        case = one_node("Transpose", [x], perm=order, symbolic=symbolic)
        check("cpu", case, [x.transpose(order)])


def test_threads_share_the_tiles_of_two_transposed_operands():
    a, b, c = floats(520, 300), floats(520, 300, seed=1) > 0, floats(300, 520)
    nodes = [
        helper.make_node("Transpose", ["a"], ["at"]),
        helper.make_node("Transpose", ["b"], ["bt"]),
        helper.make_node("Where", ["bt", "at", "c"], ["y"]),
    ]
    (y,) = run("cpu", graph(nodes, {"a": a, "b": b, "c": c}, ["y"]), threads=3)
    np.testing.assert_array_equal(y, np.where(b.T, a.T, c))


@every_target_if_full
@pytest.mark.parametrize("symbolic", [False, True])
def test_tile_repeats_long_rows(target, symbolic):
    x = floats(3, 37)
    case = one_node("Tile", [x, Constant(ints(2, 3))], symbolic=symbolic)
    check(target, case, [np.tile(x, (2, 3))])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_join_their_borders_to_a_long_middle(mode):
    case = one_node("Pad", [floats(3, 70), ints(1, 3, 0, 11)], mode=mode, symbolic=True)
    check("cpu", [case, case.fed(floats(4, 13), ints(2, 12, 1, 9))])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("stride", [1, 2])
def test_pools_join_their_borders_to_a_long_middle(op, stride):
    window = {"kernel_shape": [3, 3], "strides": [stride] * 2, "pads": [1] * 4}
    check("cpu", one_node(op, [floats(1, 2, 5, 75)], opset=19, **window), onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize("sizes", [(13, 90), (3, 17), (4, 77)])
@pytest.mark.parametrize("is_result", [False, True])
def test_linear_resize_of_channels_last_memory(target, sizes, is_result):
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2]),
        helper.make_node("Resize", ["t", "", "", "sizes"], ["y"], mode="linear"),
        helper.make_node("Neg", ["y"], ["z"]),
    ]
    inputs = {"x": floats(1, 6, 30, 5), "sizes": Constant(ints(1, 5, *sizes))}
    check(target, graph(nodes, inputs, ["y" if is_result else "z"], opsets={"": 19}), onnx_runtime)


@every_target_if_full
def test_instance_normalization_of_a_signal_adds_its_blocks_and_the_rest(target):
    inputs = [floats(2, 3, 700) + 10, floats(3), floats(3, seed=1)]
    case = one_node("InstanceNormalization", inputs, symbolic=True)
    check(target, [case, *(case.fed(floats(2, 3, n), *inputs[1:]) for n in (5, 128, 256))])


@every_target
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
def test_quantising_rounds_ties_to_even_saturates_far_values_and_makes_nan_0(target, dtype):
    far = np.float32([2**22, 2**23 + 1, 1.5 * 2**23, 2**24, 2**31, 1e30, np.inf, np.nan])
    x = np.concatenate([np.arange(-40, 40, dtype=np.float32) / 4, far, -far])
    limits = np.iinfo(dtype)
    for zero in (0, 5, limits.max):
        steps = np.clip(np.rint(x.astype(np.float64)) + zero, limits.min, limits.max)
        case = one_node("QuantizeLinear", [x, np.float32(1), dtype(zero)])
        check(target, case, [np.nan_to_num(steps).astype(dtype)])


@every_target_if_full
@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
@pytest.mark.parametrize("bad", [50, -51, 2**32 + 1, -(2**63), 2**63 - 1])
def test_a_bad_index_among_many_is_named(target, op, bad):
    x, indices = floats(9, 50), np.random.default_rng(0).integers(-50, 50, (9, 45))
    expected = x[:, indices] if op == "Gather" else np.take_along_axis(x, indices, 1)
    check(target, one_node(op, [x, indices], axis=1), [expected])
    indices[4, 29] = bad
    with pytest.raises(FerriteError, match=f"index {bad} is outside axis 1"):
        run(target, one_node(op, [x, indices], axis=1))


@every_target_if_full
@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid_of_long_rows(target, corners):
    inputs = [floats(2, 2, 3), ints(2, 1, 3, 41)]
    check(target, one_node("AffineGrid", inputs, opset=20, align_corners=corners), onnx_runtime)


@every_target_if_full
def test_a_cast_that_is_a_result_rounds_for_its_other_readers_too(target):
    nodes = [
        helper.make_node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        helper.make_node("Cast", ["half"], ["y"], to=TensorProto.FLOAT),
    ]
    x = floats(50)
    expected = [x.astype(np.float16), x.astype(np.float16).astype(np.float32)]
    check(target, graph(nodes, {"x": x}, ["half", "y"]), expected, rtol=0, atol=0)


@every_target
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
def test_sums_and_scans_down_long_rows(target, exclusive, reverse):
    x = np.rint(floats(131, 515) * 9)
    axis = Constant(np.int64([0]))
    check(target, one_node("ReduceSum", [x, axis]))
    scan = one_node("CumSum", [x, Constant(np.int64(0))], exclusive=exclusive, reverse=reverse)
    check(target, scan)


HALF = Fraction(1, 2)
# Each maps position x of n outputs to one of m inputs.
COORDINATES = {
    "half_pixel": lambda x, m, n: (x + HALF) * m / n - HALF,
    "half_pixel_symmetric": lambda x, m, n: (x + HALF) * m / n - HALF,
    "pytorch_half_pixel": lambda x, m, n: (x + HALF) * m / n - HALF if n > 1 else 0,
    "align_corners": lambda x, m, n: Fraction(x * (m - 1), max(n - 1, 1)),
    "asymmetric": lambda x, m, n: Fraction(x * m, n),
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}


def nearest_resize(mapping, rounding, *inputs):
    modes = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    return one_node("Resize", inputs, symbolic=True, **modes)


@every_target_if_full
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mapping", COORDINATES)
def test_nearest_resize_of_a_long_axis_is_exact(target, mapping, rounding):
    for m, n in (9003, 6002), (48_003, 16_001), (5000, 1):
        case = nearest_resize(mapping, rounding, np.arange(m, dtype=np.int32), None, None, ints(n))
        places = [ROUNDINGS[rounding](COORDINATES[mapping](x, m, n)) for x in range(n)]
        assert np.array_equal(run(target, case)[0], np.clip(places, 0, m - 1))


@every_target
def test_a_symmetric_nearest_resize_of_a_long_axis_shares_what_the_scale_leaves_over(target):
    x, scale = np.arange(40_003, dtype=np.int32), Constant(np.float32([0.25]))
    check(target, nearest_resize("half_pixel_symmetric", "floor", x, None, scale), [x[3::4]])
