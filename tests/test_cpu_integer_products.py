"""The CPU's own integer products are exact, on each instruction set that the processor has."""

import itertools

import numpy as np
import pytest
from onnx import helper

from tests.harness import (
    Constant,
    assert_same,
    check,
    floats,
    graph,
    one_node,
    planned_nodes,
    reference,
    run,
)

# A cap above what the processor has gives the best set below it.
every_isa = pytest.mark.parametrize("isa", ["avx2", "avx2_vnni", "avx512", "avx512_vnni"])
# A type, the range of the weights, and their usual zero point.
WEIGHTS = [
    (np.int8, -128, 127, 0),
    (np.int8, -64, 64, 0),
    (np.uint8, 0, 255, 128),
    (np.uint8, 0, 127, 64),
]


def draw(rng, dtype, shape, least=None, most=None):
    """Half of the values are extreme, so that a sum of 16 bits would overflow."""
    least = np.iinfo(dtype).min if least is None else least
    most = np.iinfo(dtype).max if most is None else most
    spread = (most - least) // 2
    return rng.integers(least - spread, most + spread, shape).clip(least, most).astype(dtype)


def operands(rng, x_shape, w_shape, outputs):
    """Yield every mix of types, each with zero points of some kind."""
    for x_type, (w_type, least, most, usual) in itertools.product([np.uint8, np.int8], WEIGHTS):
        w_zero = [w_type(usual), draw(rng, w_type, ()), draw(rng, w_type, outputs)][rng.integers(3)]
        x_zero = draw(rng, x_type, ())
        yield draw(rng, x_type, x_shape), draw(rng, w_type, w_shape, least, most), x_zero, w_zero


@every_isa
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [((1,), 64, 1000), ((2,), 5, 3), ((3,), 260, 130), ((2, 7), 33, 17), ((131,), 4500, 300)],
)
def test_a_matrix_product_is_exact(isa, rows, depth, columns):
    rng = np.random.default_rng(depth)
    for a, b, a_zero, b_zero in operands(rng, (*rows, depth), (depth, columns), columns):
        case = one_node("MatMulInteger", [a, Constant(b), a_zero, b_zero], symbolic=depth < 64)
        expected = (a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)
        assert_same(run("cpu", case, max_isa=isa), [expected.astype(np.int32)])


@every_isa
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((1, 3, 23, 19), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((2, 16, 9, 11), (70, 16, 3, 3), {"pads": [1, 0, 2, 1]}),
        ((2, 8, 5, 6), (9, 8, 1, 1), {}),
        ((1, 12, 8, 8), (16, 12, 1, 1), {"strides": [2, 2]}),
        ((1, 10, 40), (18, 5, 3), {"group": 2, "dilations": [4], "pads": [4, 4]}),
        ((1, 16, 3, 4, 5), (16, 8, 2, 2, 2), {"group": 2, "pads": [1, 0, 1, 0, 1, 1]}),
        ((1, 4, 1, 1), (8, 4, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 1, 3), (8, 1, 2), {}),
        ((1, 2, 150, 230), (8, 2, 1, 1), {}),
        ((2, 23, 9, 37), (23, 1, 3, 3), {"group": 23, "pads": [1, 2, 0, 1]}),
        ((1, 8, 9, 40), (8, 1, 5, 9), {"group": 8, "strides": [2, 2], "pads": [2, 4, 2, 4]}),
        ((1, 20, 70), (20, 4, 3), {"group": 5, "dilations": [3], "pads": [3, 3]}),
        ((1, 40, 3, 4, 5), (40, 8, 2, 2, 2), {"group": 5, "pads": [1, 0, 1, 0, 1, 1]}),
    ],
)
def test_a_convolution_is_exact(isa, x_shape, w_shape, attributes):
    rng = np.random.default_rng(x_shape)
    for x, w, x_zero, w_zero in operands(rng, x_shape, w_shape, w_shape[0]):
        centred = [x.astype(np.float64) - x_zero, (w.T.astype(np.float64) - w_zero).T]
        expected = reference(one_node("Conv", centred, **attributes))[0].astype(np.int32)
        case = one_node("ConvInteger", [x, Constant(w), x_zero, w_zero], **attributes)
        assert_same(run("cpu", case, max_isa=isa), [expected])


@every_isa
@pytest.mark.parametrize("taps", [(2, 128), (3, 86), (7, 37)])
def test_a_depthwise_sum_is_exact_on_both_sides_of_what_a_float_holds(isa, taps):
    x = np.full((1, 8, *taps), 255, np.uint8)
    case = one_node("ConvInteger", [x, Constant(x.swapaxes(0, 1).copy())], group=8)
    expected = np.full((1, 8, 1, 1), x[0, 0].size * 255 * 255, np.int32)
    assert_same(run("cpu", case, max_isa=isa), [expected])


def dequantised_product(op, x_shape, w_shape, axis, **attributes):
    rng = np.random.default_rng(0)
    count = w_shape[axis]
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "w_scale", "w_zero"], ["b"], axis=axis),
        helper.make_node(op, ["a", "b"], ["y"], **attributes),
    ]
    inputs = {
        "x": draw(rng, np.uint8, x_shape),
        "x_scale": Constant(np.float32(0.01)),
        "x_zero": Constant(np.uint8(100)),
        "w": Constant(draw(rng, np.int8, w_shape)),
        "w_scale": Constant((1 + np.abs(floats(count))) / 500),
        "w_zero": Constant(draw(rng, np.int8, count, -3, 3)),
    }
    return graph(nodes, inputs, ["y"])


@pytest.mark.parametrize(
    ("case", "becomes"),
    [
        (dequantised_product("Conv", (1, 8, 6, 6), (8, 8, 3, 3), 0, pads=[1] * 4), "ConvInteger"),
        (dequantised_product("Conv", (1, 8, 6, 6), (8, 1, 3, 3), 0, group=8), "ConvInteger"),
        (dequantised_product("MatMul", (2, 5, 12), (12, 12), 1), "MatMulInteger"),
        (dequantised_product("Gemm", (5, 12), (12, 12), 0, transB=1), "MatMulInteger"),
        # The scale varies along the depth.
        (dequantised_product("Conv", (1, 8, 6, 6), (8, 8, 3, 3), 1), "Conv"),
        (dequantised_product("MatMul", (5, 12), (12, 12), 0), "MatMul"),
        (dequantised_product("Gemm", (5, 12), (12, 12), 1, transB=1), "MatMul"),
        # There is no integer kernel for so few channels.
        (dequantised_product("Conv", (1, 4, 6, 6), (4, 1, 3, 3), 0, group=4), "Conv"),
    ],
)
def test_a_product_of_dequantised_tensors_is_an_integer_one_where_it_can_be(case, becomes):
    assert planned_nodes("cpu", case)[becomes] == "native"
    check("cpu", case)


def test_a_sum_too_long_for_32_bits_stays_in_floats():
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "one"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "one"], ["b"]),
        helper.make_node("MatMul", ["a", "b"], ["y"]),
    ]
    x = np.full((1, 1 << 17), 128, np.uint8)
    case = graph(nodes, {"x": x, "w": Constant(x.T), "one": Constant(np.float32(1))}, ["y"])
    assert_same(run("cpu", case), [np.float32([[2**31]])])


@every_isa
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("total", [128, 129])
@pytest.mark.parametrize("rows", [(0, 1), (2, 3, 6, 7), (8, 13), (14, 15), (1, 2), (3, 4)])
def test_weights_at_the_edge_of_sixteen_bits_are_exact(isa, sign, total, rows):
    """255 times 128 fits, and one more does not. Each column has such weights at another depth."""
    b = np.zeros((16 * 9, 9), np.int8)
    for column in range(9):
        parts = np.diff(np.linspace(0, total, len(rows) + 1).astype(int))
        b[np.add(rows, 16 * column), column] = sign * parts
    a = np.full((5, len(b)), 255, np.uint8)
    case = one_node("MatMulInteger", [a, Constant(b)])
    assert_same(run("cpu", case, max_isa=isa), [np.full((5, 9), sign * total * 255, np.int32)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("scale", "zero", "on_bytes"), [(0.1, 3, True), (0.2, 3, False), (0.1, 4, False)]
)
def test_pooling_between_equal_quantisations_stays_in_bytes(dtype, scale, zero, on_bytes):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["real"]),
        helper.make_node("MaxPool", ["real"], ["pooled"], kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("QuantizeLinear", ["pooled", "y_scale", "y_zero"], ["y"]),
    ]
    numbers = [np.float32(0.1), dtype(3), np.float32(scale), dtype(zero)]
    inputs = dict(zip(["x_scale", "x_zero", "y_scale", "y_zero"], map(Constant, numbers)))
    case = graph(
        nodes, {"x": draw(np.random.default_rng(0), dtype, (1, 40, 6, 5)), **inputs}, ["y"]
    )
    assert (list(planned_nodes("cpu", case)) == ["MaxPool"]) == on_bytes
    check("cpu", case)
