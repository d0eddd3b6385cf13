"""The CPU's own code for float16, 8-bit and 4-bit weights under float activations."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.harness import (
    Constant,
    assert_same,
    floats,
    graph,
    one_node,
    onnx_runtime,
    planned_nodes,
    reference,
    relative_error,
    run,
    session,
)
from tests.quantised import codes, scales
from tests.test_quantised_microsoft import nbits, node

every_cpu = pytest.mark.parametrize("cpu", ["cpu", "cpu-avx2"])


def halves(*shape):
    return (floats(*shape) / 4).astype(np.float16)


def widened(value):
    if isinstance(value, Constant):
        return Constant(widened(value.array))
    return value.astype(np.float32)


@every_cpu
@pytest.mark.parametrize(
    ("op", "tuned", "shapes", "attributes"),
    [
        ("MatMul", "ferrite.MixedMatMul", [(1, 70), (70, 211)], {}),
        ("MatMul", "ferrite.MixedMatMul", [(2, 31, 1100), (2, 1100, 21)], {}),
        ("Conv", "ferrite.MixedConv", [(1, 6, 9, 9), (34, 3, 3, 3)], {"group": 2}),
        ("Conv", "ferrite.MixedConv", [(1, 5, 4, 9), (3, 5, 3, 3)], {"pads": [9] * 4}),
        ("Conv", "ferrite.WinogradConv", [(1, 40, 18, 18), (40, 40, 3, 3)], {}),
        ("Conv", "Conv", [(1, 20, 9, 9), (20, 1, 3, 3)], {"group": 20}),
        ("ConvTranspose", "ConvTranspose", [(1, 4, 5, 5), (4, 3, 2, 2)], {}),
        ("GRU", "GRU", [(4, 2, 5), (1, 18, 5), (1, 18, 6)], {"hidden_size": 6}),
    ],
)
def test_float16_products_have_tuned_code(cpu, op, tuned, shapes, attributes):
    inputs = [halves(*shapes[0]), *(Constant(halves(*shape)) for shape in shapes[1:])]
    case = one_node(op, inputs, **attributes)
    assert planned_nodes(cpu, case)[tuned] == "native"
    (expected,) = reference(one_node(op, list(map(widened, inputs)), **attributes))
    assert_same(run(cpu, case), [expected.astype(np.float16)])


def test_a_float32_model_keeps_its_float16_weights():
    nodes = [
        helper.make_node("Cast", ["stored"], ["w"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    case = graph(nodes, {"x": floats(5, 200), "stored": Constant(halves(200, 190))}, ["y"])
    assert planned_nodes("cpu", case) == {"ferrite.MixedMatMul": "native"}
    assert_same(run("cpu", case), reference(case))


@every_cpu
@pytest.mark.parametrize("zero", [None, "packed"])
@pytest.mark.parametrize(("depth", "block"), [(96, 32), (50, 16), (300, 128)])
def test_four_bit_weights_meet_floats_or_bytes(cpu, zero, depth, block):
    case = nbits(floats(1, 1, depth), block=block, zero=zero, bias=True, columns=300)
    assert planned_nodes(cpu, case)["com.microsoft.MatMulNBits"] == "native"
    cases = [case.fed(floats(1, rows, depth)) for rows in (1, 2, 3, 4, 5, 61)]
    exact = [onnx_runtime(each) for each in cases]
    with_floats = session(cpu, case)
    case.model.graph.node[0].attribute.append(helper.make_attribute("accuracy_level", 4))
    with_bytes = session(cpu, case)
    for each, expected in zip(cases, exact):
        assert_same(with_floats.run(None, each.feed), expected)
        # Rounding to 1/127 of a run's largest value leaves about half a percent.
        assert 1e-4 < relative_error(with_bytes.run(None, each.feed)[0], expected[0]) < 1e-2
    zeros = case.fed(np.zeros((1, 1, depth), np.float32))
    assert_same(with_bytes.run(None, zeros.feed), onnx_runtime(zeros))


@every_cpu
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("per_column", [False, True])
def test_a_large_dynamic_lstm_rounds_no_worse_than_eight_bits_allow(cpu, dtype, per_column):
    hidden, shape = 50, (2, 200) if per_column else (2,)
    x, bias, lengths = floats(6, 5, 23), floats(2, 400), np.int32([6, 1, 3, 6, 0])
    w, r = codes(dtype, 2, 23, 200), codes(dtype, 2, hidden, 200)
    scale = scales(*shape) / 16
    zero = (codes("int8", *shape) // 8 + (128 if dtype == "uint8" else 0) * np.int32(1)).astype(
        dtype
    )
    attributes = {"hidden_size": hidden, "direction": "bidirectional"}
    constants = [Constant(each) for each in (w, r, scale, zero, scale, zero)]
    inputs = [x, *constants[:2], bias, lengths, None, None, None, *constants[2:]]
    case = node("DynamicQuantizeLSTM", inputs, 3, **attributes)
    assert planned_nodes(cpu, case)["com.microsoft.DynamicQuantizeLSTM"] == "native"

    centred = (each.astype(np.float32) - zero.reshape(2, 1, -1) for each in (w, r))
    real = [(each * scale.reshape(2, 1, -1)).transpose(0, 2, 1) for each in centred]
    exact = onnx_runtime(one_node("LSTM", [x, *real, bias, lengths], 3, opset=21, **attributes))
    for actual, expected in zip(run(cpu, case), exact, strict=True):
        assert relative_error(actual, expected) < 1e-2
