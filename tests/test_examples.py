"""The C++ examples build against the installed package, and do what they say."""

import contextlib
import itertools
import json
import shlex
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import ImageGrab

from tests import installed
from tests.harness import floats
from tests.installed import run
from tests.test_generative_models import greedy_answer
from tools import data

pytestmark = pytest.mark.unsanitized

STRICT = ["-std=c++17", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]


@pytest.fixture(scope="module", params=["cmake", "pkg-config"])
def built(request, tmp_path_factory):
    """Return a function that builds the example in a folder, and gives its program."""

    def build(folder, program, *packages):
        source, out = installed.examples() / folder, tmp_path_factory.mktemp(folder)
        if request.param == "cmake":
            installed.build_with_cmake(source, out, f"-DCMAKE_CXX_FLAGS={shlex.join(STRICT)}")
        else:
            flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ferrite", *packages))
            run("c++", *STRICT, *source.glob("*.cc"), *flags, "-o", out / program)
        return out / program

    return build


def test_the_custom_operator_centres_on_the_median(built):
    assert run(built("cpp", "custom_operator")).split() == ["3", "-3", "96", "0", "-1"]


DECODER = """
<ir_version: 10, opset_import: ["" : 21]>
decoder (int64[1, n] input_ids, int64[1, n] position_ids,
         float[1, 2, p, 8] "past_key_values.0")
    => (float[1, n, 50] logits, float[1, 2, t, 8] "present.0")
<int64[4] split = {1, -1, 2, 8}, int64[3] join = {1, -1, 16}> {
    words = Gather(embedding, input_ids)
    places = Gather(positions, position_ids)
    x = Add(words, places)
    heads = Reshape(x, split)
    rows = Transpose<perm = [0, 2, 1, 3]>(heads)
    "present.0" = Concat<axis = 2>("past_key_values.0", rows)
    keys = Transpose<perm = [0, 1, 3, 2]>("present.0")
    scores = MatMul(rows, keys)
    weights = Tanh(scores)
    mixed = MatMul(weights, "present.0")
    tokens = Transpose<perm = [0, 2, 1, 3]>(mixed)
    joined = Reshape(tokens, join)
    logits = MatMul(joined, head)
}
"""


def test_generation_gives_the_tokens_of_a_run_without_a_cache(built, tmp_path):
    model = onnx.parser.parse_model(DECODER)
    for name, shape in {"embedding": (50, 16), "positions": (20, 16), "head": (16, 50)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(*shape), name))
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    tokens = [3, 1, 4]
    for _ in range(12):
        feed = {"input_ids": np.int64([tokens]), "position_ids": np.arange(len(tokens))[None]}
        (logits,) = peer.run(["logits"], feed | {"past_key_values.0": floats(1, 2, 0, 8)})
        tokens.append(int(logits[0, -1].argmax()))
    answer = [str(token) for token in tokens[3:]]
    assert len(set(answer)) > 3

    onnx.save(model, path := tmp_path / "decoder.onnx")
    program = built("generate", "generate")
    assert run(program, path, "12", "-1", "3", "1", "4").split() == answer
    stopped = run(program, path, "12", answer[5], "3", "1", "4").split()
    assert stopped == answer[: answer.index(answer[5]) + 1]


@pytest.mark.full
def test_generation_gives_a_chat_models_answer(tmp_path):
    folder = data.generative(["smollm2_int4"]) / "smollm2_int4"
    given = json.loads((folder / "data.json").read_text())
    program = installed.build_with_cmake(installed.examples() / "generate", tmp_path) / "generate"
    numbers = map(str, [16, given["end"], *given["tokens"]])
    printed = run(program, "--head-size", "64", folder / "model.onnx", *numbers)
    assert [*map(int, printed.split())] == greedy_answer(None)


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Desktop:
    """A hidden display, with a mouse."""

    READ, CANCEL = ("56", "302"), ("144", "302")

    def __init__(self, number):
        self.env = installed.environment() | {"DISPLAY": f":{number}"}

    def do(self, *words):
        return run("timeout", "120", "xdotool", *words, env=self.env)

    def wait_for(self, message):
        self.do("search", "--sync", "--onlyvisible", "--name", f"^Digits: {message}")

    def click(self, place):
        self.do("mousemove", *place, "click", "1")

    def draw(self, *corners):
        points = np.concatenate([np.linspace(a, b, 20) for a, b in itertools.pairwise(corners)])
        moves = [["mousemove", *map(str, point)] for point in points.astype(int)]
        self.do(*moves[0], "mousedown", "1", *itertools.chain(*moves), "mouseup", "1")


@pytest.fixture
def desktop():
    command = ("Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "560x360x24")
    with started(*command, stdout=subprocess.PIPE, text=True) as server:
        yield Desktop(int(server.stdout.readline()))


def test_the_window_reads_a_drawn_digit_and_can_be_cancelled(built, desktop, tmp_path):
    program, model = built("desktop", "desktop", "x11"), installed.examples() / "demo/digits.onnx"
    with started(program, model, "1000", env=desktop.env):
        desktop.wait_for("Draw a digit")
        desktop.draw((88, 56), (200, 56), (120, 232))
        desktop.click(Desktop.READ)
        desktop.wait_for("It is a 7")
        screenshot = ImageGrab.grab(xdisplay=desktop.env["DISPLAY"])
        screenshot.save(tmp_path / "screenshot.png")
        full_bars = [screenshot.getpixel((430, 27 + 26 * digit))[2] < 64 for digit in range(10)]
        assert full_bars == [digit == 7 for digit in range(10)]

    with started(program, model, "2000000000", env=desktop.env):
        desktop.wait_for("Draw a digit")
        for _ in range(2):
            desktop.click(Desktop.READ)
            desktop.wait_for("Reading")
            desktop.click(Desktop.CANCEL)
            desktop.wait_for("Cancelled")
