"""onnx-run compare, on real differences in rounding."""

import numpy as np
import onnx
import pytest

from tests.cli import as_json, failure, onnx_run, save
from tools.host import ROOT

DIGITS = [ROOT / "examples" / "demo" / name for name in ("digits.onnx", "pictures.npy")]
# The interpreter adds in order, and so loses the first ones. The CPU adds in vector lanes, in which
# the large terms cancel first.
CANCELLING = "x=1e20,1,1,1,1,1,1,1," + "0," * 504 + "-1e20" + ",0" * 511


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_providers_that_agree_pass():
    assert onnx_run("compare", *DIGITS, "-p", "cpu").stdout == (
        f"cpu and reference agree on all {len(onnx.load(DIGITS[0]).graph.node)} values\n"
    )


def test_both_sides_draw_the_same_random_numbers():
    save("g (float[9] x) => (y) { r = RandomUniformLike(x) y = Add(r, x) }")
    assert as_json("compare", "model.onnx", "-p", "reference")["agree"]


@pytest.mark.parametrize("outputs", ["y", "y, total", "total, y"])
def test_the_first_node_that_diverges_is_named(outputs):
    save(f"""g (float[n] x) => ({outputs}) {{
        [before] r = Neg(x)
        [culprit] total = ReduceSum(r)
        [after] t = Neg(total)
        [last] y = Abs(t)
    }}""")
    arguments = ("compare", "model.onnx", CANCELLING, "-p", "cpu", "-p", "reference")
    result = as_json(*arguments, status=1)
    assert [output["value"] for output in result["differing_outputs"]] == outputs.split(", ")
    first = result["first_divergence"]
    assert (first["node"], first["op"], first["value"]) == ("culprit", "ReduceSum", "total")
    assert not result["needs_fusion"]
    assert "diverges: 'culprit' (ReduceSum)" in onnx_run(*arguments, status=1).stdout
    assert as_json(*arguments, "--atol", "8")["agree"]


def test_a_divergence_that_never_reaches_the_outputs_is_reported_as_such():
    save("g (float[n] x) => (y) { [culprit] total = ReduceSum(x) y = IsNaN(total) }")
    printed = onnx_run("compare", "model.onnx", CANCELLING, "-p", "cpu", status=1).stdout
    assert "the model's outputs agree" in printed
    assert "'culprit'" in printed


def test_options_can_differ_between_the_sides():
    arguments = ("compare", *DIGITS, "-p", "cpu", "--first-option", "precision=float16")
    result = as_json(*arguments, status=1)
    assert result["providers"] == ["cpu with precision=float16", "cpu"]
    assert result["first_divergence"]["node"] == onnx.load(DIGITS[0]).graph.node[0].name
    assert as_json(*arguments, "--rtol", "0.1", "--atol", "0.01")["agree"]


def test_a_difference_that_needs_fusion_is_traced_to_the_fused_node():
    # Folded into one Mul and one Add, the scale rounds each term before the large bias cancels it.
    save("""g (float[1, 1, 1, 4] x) => (y)
        <float[1, 1, 1, 1] w = {1}, float[1] scale = {0.3}, float[1] bias = {-16000000}> {
        a = Neg(x)
        b = Abs(a)
        [fused] c = Conv(b, w, bias)
        d = Mul(c, scale)
        e = Add(d, scale)
        y = Abs(e)
    }""")
    np.save("x.npy", np.float32([[1, 2, 3, 4]]) + 16_000_000)
    arguments = ("compare", "model.onnx", "x.npy", "-p", "cpu", "--second-option", "optimise=0")
    result = as_json(*arguments, status=1)
    assert [output["value"] for output in result["differing_outputs"]] == ["y"]
    assert result["needs_fusion"]
    assert result["first_divergence"]["node"] == "fused"
    assert "no node diverges when every value is kept" in onnx_run(*arguments, status=1).stdout


def test_a_side_that_cannot_run_is_named():
    message = failure("compare", *DIGITS, "-p", "cpu", "--second-option", "memory_budget=1")
    assert message.startswith("onnx-run: cpu with memory_budget=1: ")
