"""ferrite.backend under ONNX's own test runner, beside ONNX Runtime in one process."""

import unittest
import warnings

import numpy as np
import onnx.backend.test
import onnxruntime
import pytest
from onnx import helper
from onnx.backend.test.loader import load_model_tests

import ferrite.backend
from tests import node_cases
from tools.host import ROOT

# The runner takes the length of each tensor in a sequence, and this case's holds a scalar.
INCOMPARABLE = "test_loop16_seq_none"


@pytest.fixture(scope="module")
def runner():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # The cases overflow on purpose.
        return onnx.backend.test.BackendTest(ferrite.backend, __name__)


def test_the_unexcused_node_cases_pass(runner):
    other = onnxruntime.InferenceSession(ROOT / "examples" / "demo" / "digits.onnx")
    pictures = {"pictures": np.load(ROOT / "examples" / "demo" / "pictures.npy")}
    before = other.run(None, pictures)
    names = sorted(node_cases.folders().keys() - {INCOMPARABLE})
    node_test, result = runner.test_cases["OnnxBackendNodeModelTest"], unittest.TestResult()
    unittest.TestSuite(node_test(f"{name}_cpu") for name in names).run(result)
    problems = [f"{test}: {why}" for test, why in result.errors + result.failures + result.skipped]
    assert not problems, "\n".join(problems)
    assert result.testsRun == len(names) > 2000
    np.testing.assert_array_equal(other.run(None, pictures), before)


def test_the_case_that_the_runner_cannot_compare_is_right_too(runner):
    (case,) = (case for case in load_model_tests(kind="node") if case.name == INCOMPARABLE)
    ((inputs, expected),) = case.data_sets
    with pytest.raises(TypeError, match="Unable to compare"):
        runner.assert_similar_outputs(expected, expected, case.rtol, case.atol)
    (sequence,) = ferrite.backend.run_model(case.model, inputs)
    runner.assert_similar_outputs(expected[0], sequence, case.rtol, case.atol)


def test_a_node_runs_by_itself():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    result = ferrite.backend.run_node(node, [np.int32([1, 5]), np.int32(3)])
    np.testing.assert_array_equal(result["y"], np.int32([1, 3]), strict=True)
    old = helper.make_node("Clip", ["x"], ["y"], max=3.0)
    (y,) = ferrite.backend.run_node(old, [np.float32([1, 5])], opset_version=6)
    assert y.tolist() == [1, 3]


def test_a_model_takes_its_inputs_in_any_form_and_runs_where_it_is_told():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[1] x) => (float[1] y) { y = Neg(x) }""")
    prepared, x = ferrite.backend.prepare(model, providers=["reference"]), np.float32([2])
    assert [prepared.run(inputs).y[0] for inputs in (x, [x], {"x": x})] == [-2] * 3
    assert prepared.session.transferred_bytes[0] > 0
    with pytest.raises(ValueError, match="1 inputs, and 2 were given"):
        prepared.run([x, x])
    with pytest.raises(ValueError, match="got 'CUDA'"):
        ferrite.backend.prepare(model, "CUDA")
