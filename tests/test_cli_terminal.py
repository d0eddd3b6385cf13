"""onnx-run at a terminal: its progress bar, and Ctrl-C."""

import contextlib
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.cli import PROGRAM, onnx_run, save
from tests.text_models import parsed
from tools.host import PRESET

QUICK = "g (float[2] x) => (y) { y = Neg(x) }"
ENDLESS_RUN = """g (float[2] x) => (y) <int64 rounds = {4000000000000000000}, bool go = {1}> {
    y = Loop(rounds, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)
        w = Sin(v)
    }>
}"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Terminal:
    """The program, with its standard error on a terminal."""

    def __init__(self, *arguments):
        self.screen, line = pty.openpty()
        self.process = subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=line)
        os.close(line)
        self.shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self.screen)

    def wait_for(self, text):
        while text not in self.shown:
            self.shown += os.read(self.screen, 4096)

    def finish(self):
        self.printed, _ = self.process.communicate(timeout=120)
        with contextlib.suppress(OSError):
            while more := os.read(self.screen, 4096):
                self.shown += more
        return self.process.returncode


def test_progress_goes_only_to_a_terminal_and_is_rubbed_out():
    save(QUICK)
    assert "%" not in onnx_run("model.onnx", "1,2", "-v").stderr
    with Terminal("model.onnx", "1,2", "-v") as terminal:
        assert terminal.finish() == 0
    assert b"0% reading the model" in terminal.shown
    assert b"%" not in terminal.printed
    line = b""
    for piece in terminal.shown.split(b"\n")[-1].split(b"\r"):
        line = piece + line[len(piece) :]
    assert line.strip() == b""


@pytest.mark.skipif(PRESET == "tsan", reason="it holds a signal back until the next library call")
def test_a_long_load_shows_progress_and_can_be_interrupted():
    # The interpreter would take many minutes to fold this product.
    model = parsed("g (float[1] x) => (y) { p = MatMul(w, w) y = Add(x, p) }").model
    model.graph.initializer.append(numpy_helper.from_array(np.eye(3000, dtype=np.float32), "w"))
    onnx.save(model, "model.onnx")
    with Terminal("compile", "model.onnx", "-p", "reference", "-o", "model.fplan") as terminal:
        terminal.wait_for(b"% ")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() == 130
    assert terminal.shown.endswith(b"\r\nonnx-run: interrupted\r\n")
    assert os.listdir() == ["model.onnx"]


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (ENDLESS_RUN, "run model.onnx -o out"),
        (ENDLESS_RUN, "compare model.onnx -p cpu"),
        (QUICK, "bench model.onnx --seconds 100000 --profile trace.json"),
    ],
    ids=["run", "compare", "bench"],
)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_can_be_interrupted(graph, words, number):
    save(graph)
    with Terminal(*words.split()) as terminal:
        terminal.wait_for(b"generated the inputs")
        terminal.process.send_signal(number)
        assert terminal.finish() == 128 + number
    assert terminal.shown.endswith(b"onnx-run: interrupted\r\n")
    assert terminal.printed == b""
    assert os.listdir() == ["model.onnx"]


def test_files_that_are_being_written_are_finished_first():
    save("g (float[20000000] x) => (y, z) { y = Neg(x) z = Abs(x) }")
    Path("out").mkdir()
    with Terminal("model.onnx", "-o", "out") as terminal:
        while not os.listdir("out") and terminal.process.poll() is None:
            os.sched_yield()
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() in (0, 130)
    assert sorted(os.listdir("out")) == ["output_0.npy", "output_1.npy"]
    assert np.array_equal(-np.load("out/output_0.npy"), np.load("out/output_1.npy"))
