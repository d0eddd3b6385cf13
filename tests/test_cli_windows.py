"""What onnx-run does in its own way on Windows, under Wine."""

import os
import signal
import subprocess

import numpy as np
import onnx
import pytest

from tests.test_cli_terminal import ENDLESS_RUN
from tests.test_windows import BIN
from tests.text_models import parsed

pytestmark = pytest.mark.full

COMMAND = ("wine", BIN / "onnx-run.exe", "model.onnx", "-o", "out")


def test_standard_input_is_binary(tmp_path):
    onnx.save(parsed("g (uint8[n] x) => (y) { y = Identity(x) }").model, tmp_path / "model.onnx")
    array = np.frombuffer(b"\r\n\x1a end", np.uint8)
    np.savez(tmp_path / "x.npz", x=array)
    given = (tmp_path / "x.npz").read_bytes()
    subprocess.run([*COMMAND, "-"], input=given, cwd=tmp_path, check=True, timeout=600)
    assert np.array_equal(np.load(tmp_path / "out" / "output_0.npy"), array)


def test_ctrl_c_stops_a_run(tmp_path):
    onnx.save(parsed(ENDLESS_RUN).model, tmp_path / "model.onnx")
    with subprocess.Popen(COMMAND, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("generated the inputs" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)  # Wine makes a console event of it.
            assert process.wait(120) == 130
        finally:
            process.kill()
        assert "onnx-run: interrupted" in process.stderr.read()
    assert os.listdir(tmp_path) == ["model.onnx"]
