"""Runs onnx-run on an emulated processor that has no AVX at all."""

import subprocess

import numpy as np
import onnx
import pytest

from tools.host import BUILD

pytestmark = pytest.mark.unsanitized

MODEL = """<ir_version: 9, opset_import: ["": 18]>
g(float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }"""


def run(folder, *flags):
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    np.save(folder / "x.npy", np.float32([[1, 2], [3, 4]]))
    command = ["qemu-x86_64", "-cpu", "Nehalem", BUILD / "bin" / "onnx-run", "model.onnx"]
    command += ["-i", "x=x.npy", "-o", "out", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_answers_are_right_and_one_warning_says_why_they_are_slow(tmp_path):
    result = run(tmp_path)
    assert result.returncode == 0, result.stderr
    assert np.load(tmp_path / "out" / "output_0.npy").tolist() == [[7, 10], [15, 22]]
    assert result.stderr.count("needs AVX2") == 1
    assert "far slower" in result.stderr


def test_no_fallback_gives_an_error_with_the_cause(tmp_path):
    result = run(tmp_path, "-p", "cpu", "--no-fallback")
    assert result.returncode == 1
    assert "needs AVX2" in result.stderr
    assert not (tmp_path / "out" / "output_0.npy").exists()
