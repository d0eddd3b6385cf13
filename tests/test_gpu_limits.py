"""Tensors beyond a device's bindings and allocations, which are lowered to keep the tests small."""

import numpy as np
import pytest
from onnx import helper

from ferrite import FerriteError
from tests.harness import Constant, assert_same, floats, graph, one_node, reference, run
from tests.onnx_run import GPUS, TARGETS

# Floats in one binding. An allocation holds four times as many.
BINDING = 4096
GPU_TARGETS = [name for name in TARGETS if name.startswith(GPUS)]
pytestmark = pytest.mark.parametrize(
    "target",
    [
        pytest.param(name, marks=() if name == "vulkan-masked" else pytest.mark.full)
        for name in GPU_TARGETS
    ],
)


@pytest.fixture(autouse=True)
def lowered_limits(monkeypatch):
    monkeypatch.setenv("FERRITE_GPU_BINDING_KIB", str(BINDING * 4 // 1024))


def assert_right(target, case):
    assert_same(run(target, case), reference(case))


def test_intermediates_may_exceed_an_allocation(target):
    nodes = [helper.make_node("Softmax", [f"t{k}"], [f"t{k + 1}"]) for k in range(7)]
    nodes.append(helper.make_node("Sum", [f"t{k}" for k in range(8)], ["y"]))
    assert_right(target, graph(nodes, {"t0": floats(513, 7)}, ["y"], symbolic=True))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_inputs_weights_and_results_may_each_exceed_an_allocation(target, dtype):
    count = 5 * BINDING * 4 // np.dtype(dtype).itemsize + 3
    a, b = ((floats(count, seed=seed) * 9).astype(dtype) for seed in (1, 2))
    assert_right(target, one_node("Add", [a, Constant(b)]))


def test_a_product_binds_only_the_rows_that_it_is_working_on(target):
    assert_right(target, one_node("MatMul", [floats(9000, 12), Constant(floats(12, 8))]))


def test_a_convolution_binds_only_the_pictures_that_it_is_working_on(target):
    inputs = [floats(400, 4, 7, 7), Constant(floats(4, 4, 3, 3))]
    assert_right(target, one_node("Conv", inputs, pads=[1] * 4))


def test_a_table_beyond_all_the_bindings_is_a_status(target):
    case = one_node("Gather", [floats(200 * BINDING), np.int64([5, -1])])
    with pytest.raises(FerriteError, match=r"do not fit the device's \d+ bindings of 16384 bytes"):
        run(target, case)
