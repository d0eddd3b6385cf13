"""Generated code stays inside its buffers. The random graphs run between guard pages too."""

import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from ferrite import FerriteError
from tests import node_cases
from tests.harness import Constant, assert_same, floats, graph, ints, one_node, run
from tests.onnx_run import GUARDED
from tools.host import BUILD


@pytest.mark.parametrize(
    ("target", "one_in"),
    [
        ("guarded", 4),
        pytest.param("guarded", 1, marks=pytest.mark.full),
        pytest.param("guarded-avx2", 1, marks=pytest.mark.full),
    ],
)
def test_node_cases_pass_between_guard_pages(target, one_in):
    assert node_cases.failures(target, one_in) == {}


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("overrun", one_node("Relu", [floats(5)])),
        ("underrun", one_node("Relu", [floats(5)])),
        ("short-scratch", one_node("MatMul", [floats(6, 40), floats(40, 64)])),
        ("short-packing", one_node("MatMul", [floats(6, 40), Constant(floats(40, 64))])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_planted_stray_access_crashes(fault, case, tmp_path, monkeypatch):
    onnx.save(case.model, tmp_path / "model.onnx")
    command = [BUILD / "bin" / "onnx-run", "model.onnx", *GUARDED]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0
    monkeypatch.setenv("FERRITE_PLANTED_FAULT", fault)
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == -signal.SIGSEGV


def of_emptied(op, x, axis, *others, **attributes):
    """The first input is `x` without the two elements of `axis`, whose size stays a formula."""
    rest = {f"x{k}": value for k, value in enumerate(others)}
    bounds = {"from": ints(2), "to": ints(2**63 - 1), "axis": ints(axis)}
    nodes = [
        make_node("Slice", ["x", *bounds], ["empty"]),
        make_node(op, ["empty", *rest], ["y"], **attributes),
    ]
    inputs = {"x": x} | {name: Constant(value) for name, value in bounds.items()} | rest
    return graph(nodes, inputs, ["y"], symbolic=True)


BOX = np.float32([[0, 0, 2, 2]])


@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (of_emptied("GridSample", floats(2, 3, 2, 4), 2, floats(2, 5, 5, 2)), (2, 3, 5, 5)),
        (of_emptied("RoiAlign", floats(2, 3, 2, 4), 2, BOX, ints(1)), (1, 3, 1, 1)),
        (of_emptied("DFT", floats(3, 2, 1), 1, Constant(np.array(4))), (3, 4, 2)),
    ],
)
def test_samples_of_an_empty_axis_are_zeros(case, shape):
    assert_same(run("guarded", case), [np.zeros(shape, np.float32)])


@pytest.mark.parametrize(
    "case",
    [
        of_emptied("NegativeLogLikelihoodLoss", floats(3, 2), 1, ints(0, 0, 0)),
        of_emptied("RoiAlign", floats(2, 3, 4, 4), 0, BOX, ints(0)),
        of_emptied("MaxRoiPool", floats(2, 3, 4, 4), 0, np.ones((1, 5), "f"), pooled_shape=[1, 1]),
    ],
)
def test_an_index_into_an_empty_axis_fails_the_run(case):
    with pytest.raises(FerriteError, match=r"is outside axis \d of size 0"):
        run("guarded", case)


def test_a_pad_that_crops_everything_reads_nothing():
    far = 2**32 - 10**8
    nodes = [make_node("Reshape", ["x", "s"], ["flat"]), make_node("Pad", ["flat", "p"], ["y"])]
    inputs = {"x": floats(3, 4), "s": Constant(ints(-1)), "p": Constant(ints(-far, far))}
    case = graph(nodes, inputs, ["y"], symbolic=True)
    assert_same(run("guarded", case), [np.zeros(12, np.float32)])


def test_a_window_whose_positions_pass_32_bits_is_refused():
    window = {"kernel_shape": [2], "strides": [2**30], "pads": [0, 2**31 - 1]}
    with pytest.raises(FerriteError, match="spans more than the limit"):
        run("guarded", one_node("MaxPool", [floats(1, 1, 4)], symbolic=True, **window))


def of_computed(op, inputs, **attributes):
    """Import cannot check the types of this node's inputs, because other nodes make them."""
    names = [f"x{k}" for k in range(len(inputs))]
    nodes = [make_node("Identity", [name], [f"same_{name}"]) for name in names]
    nodes.append(make_node(op, [f"same_{name}" for name in names], ["y"], **attributes))
    return graph(nodes, dict(zip(names, inputs)), ["y"])


NBITS = {"domain": "com.microsoft", "K": 32, "N": 4, "block_size": 32}
WRONG_TYPES = {
    "input 0 is int32, but must be uint8": of_computed(
        "DequantizePacked", [np.full(66, 2**28, np.int32)], format="gguf:iq2_xxs", shape=[256]
    ),
    "input 1 is float32, but must be uint8": of_computed(
        "MatMulNBits", [floats(1, 32), floats(4, 1, 16), floats(4, 1)], **NBITS
    ),
    "input 0 must hold numbers": of_computed(
        "MaxUnpool", [np.full((1, 1, 1), "a", object), ints(0)[None, None]], kernel_shape=[2]
    ),
    "input 0 must hold integers": of_computed(
        "MelWeightMatrix", [Constant(np.float32(value)) for value in (np.nan, 16, 8000, 0, 4000)]
    ),
}


@pytest.mark.parametrize("cause", WRONG_TYPES)
def test_a_computed_input_of_a_wrong_type_is_refused(cause):
    with pytest.raises(FerriteError, match=cause):
        run("guarded", WRONG_TYPES[cause])
