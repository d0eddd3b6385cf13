"""Generated code stays inside its buffers. The random graphs run between guard pages too."""

import signal
import subprocess

import onnx
import pytest

from tests import node_cases
from tests.harness import Constant, floats, one_node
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
