"""What is particular to the GPU providers: their limits, steady state and failures."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

import ferrite
from tests.onnx_run import GPUS, inspect
from tools import data
from tools.host import BUILD

# What a steady run must leave alone.
SETUP = ("graph_compilations", "device_compilations", "device_allocations", "device_recordings")
MASKED = {"mask_features": "all"}
CHAIN = """g (float[n, 8] x) => (float[n, 8] y) {
    a = Neg(x)  b = Softmax(a)  y = Add(b, x)
}"""
every_gpu = pytest.mark.parametrize("gpu", GPUS)
with_and_without_features = pytest.mark.parametrize(
    "options",
    [
        pytest.param({"provider": gpu} | masking, id=f"{gpu}-{name}")
        for gpu in GPUS
        for name, masking in (("all", {}), ("masked", MASKED))
    ],
)


def serialise(text):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    return model.SerializeToString()


def open_session(model, options):
    entries = {"no_fallback": "1"} | options
    providers = [entries.pop("provider", "vulkan")]
    settings = ferrite.SessionOptions(entries=list(entries.items()))
    return ferrite.InferenceSession(model, settings, providers=providers)


def load(text, options=None):
    return open_session(serialise(text), options or {})


def rows(count, width=8):
    return np.random.default_rng(count).normal(size=(count, width)).astype(np.float32)


def chain(x):
    return np.exp(-x) / np.exp(-x).sum(-1, keepdims=True) + x


def assert_steady(session, feed):
    """A run after the first two is one wait, with only its inputs and outputs copied."""
    for _ in range(2):
        session.run(None, feed)
    before = session.counters
    outputs = session.run(None, feed)
    change = {name: count - before[name] for name, count in session.counters.items()}
    assert all(before[name] > 0 for name in SETUP)
    assert {name: change[name] for name in SETUP} == dict.fromkeys(SETUP, 0)
    assert change["device_waits"] == 1
    assert change["downloaded_bytes"] == sum(output.nbytes for output in outputs)
    assert change["uploaded_bytes"] <= sum(value.nbytes for value in feed.values())
    return change


@with_and_without_features
def test_tensors_beyond_the_binding_range_and_the_group_limit(options):
    x = np.arange(2**25 + 2**20 + 3, dtype=np.int32)
    (y,) = load("g (int32[n] x) => (int32[n] y) { y = Neg(x) }", options).run(None, {"x": x})
    assert np.array_equal(y, -x)


@with_and_without_features
def test_rows_are_gathered_from_both_ends_of_a_table_beyond_the_binding_range(options):
    table = np.arange(2**25 + 2**16, dtype=np.int32).reshape(-1, 64)
    session = load(
        "g (int32[n, 64] t, int64[3] i) => (int32[3, 64] y) { y = Gather(t, i) }", options
    )
    i = np.array([-1, 0, 2**19])
    assert_array_equal(session.run(None, {"t": table, "i": i})[0], table[i])
    with pytest.raises(ferrite.FerriteError, match="index 5000000000 is outside"):
        session.run(None, {"t": table, "i": np.array([0, 5_000_000_000, 1])})


@with_and_without_features
def test_one_session_runs_empty_and_full_tensors(options):
    session = load(CHAIN, options)
    for count in (0, 3, 0, 5):
        (y,) = session.run(None, {"x": rows(count)})
        assert_allclose(y, chain(rows(count)), atol=1e-5, strict=True)


@with_and_without_features
def test_sums_over_nothing_are_zero(options):
    session = load(
        "g (float[3, k] a, float[k, 2] b) => (float[3, 2] y) { y = MatMul(a, b) }", options
    )
    (y,) = session.run(None, {"a": rows(3, 0), "b": rows(0, 2)})
    assert_array_equal(y, np.zeros((3, 2)))


@with_and_without_features
def test_more_inputs_than_bindings_take_few_submissions_and_then_replay(options):
    feed = {f"x{k}": rows(k % 3 + 1) + k for k in range(140)}
    inputs = ", ".join(f"float[{len(x)}, 8] {name}" for name, x in feed.items())
    text = f"g ({inputs}) => (float[?, 8] y) {{ y = Concat<axis = 0>({', '.join(feed)}) }}"
    session = load(text, options)
    assert_array_equal(session.run(None, feed)[0], np.concatenate(list(feed.values())))
    assert assert_steady(session, feed)["device_submissions"] <= 3


@with_and_without_features
def test_a_steady_run_only_replays(options):
    assert_steady(load(CHAIN, options), {"x": rows(100)})


@every_gpu
def test_a_model_is_split_between_a_gpu_and_the_cpu(tmp_path, gpu):
    path = tmp_path / "model.onnx"
    path.write_bytes(serialise(CHAIN))
    split = {f"exclude.{gpu}": "Softmax", "weigh_copies": "0"}
    flags = [f"--option={key}={value}" for key, value in split.items()]
    steps = inspect(gpu, path, "--dim", "n=4", *flags)["steps"]
    assert [step["provider"] for step in steps] == [gpu, "cpu", gpu]
    session = load(CHAIN, {"provider": gpu, "no_fallback": "0"} | split)
    assert_allclose(session.run(None, {"x": rows(4)})[0], chain(rows(4)), atol=1e-5)
    assert session.counters["device_waits"] == 2


def test_an_exclusion_needs_vulkan_and_somewhere_else_to_run():
    with pytest.raises(ferrite.FerriteError, match="did you mean 'vulkan'"):
        load(CHAIN, {"exclude.vulcan": "Softmax"})
    with pytest.raises(ferrite.FerriteError, match="an option excludes it from vulkan"):
        load(CHAIN, {"exclude.vulkan": "Softmax"}).run(None, {"x": rows(4)})


@with_and_without_features
def test_runs_may_overlap(options):
    session = load(CHAIN, options)
    inputs = [rows(count) for count in range(2, 82)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs)):
            assert_allclose(y, chain(x), atol=1e-5)


@pytest.mark.parametrize("matrices", ["on", "off"])
def test_float16_products_with_and_without_vulkans_matrix_instructions(matrices):
    text = "g (float16[70, 90] a, float16[90, 50] b) => (float16[70, 50] y) { y = MatMul(a, b) }"
    a, b = rows(70, 90).astype(np.float16), rows(90, 50).astype(np.float16)
    (y,) = load(text, {"cooperative_matrix": matrices}).run(None, {"a": a, "b": b})
    assert_allclose(y, a.astype(np.float64) @ b, rtol=1e-3, atol=1e-3)


@every_gpu
def test_the_profile_times_each_step(tmp_path, gpu):
    model, profile = tmp_path / "model.onnx", tmp_path / "profile.json"
    model.write_bytes(serialise(CHAIN))
    command = [BUILD / "bin" / "onnx-run", "bench", model, "-p", gpu, "--dim", "n=1000"]
    subprocess.run([*command, "--runs", "1", "--profile", profile], capture_output=True, check=True)
    steps = json.loads(profile.read_text())["steps"]
    assert steps
    assert all(step["ms"] > 0 for step in steps)


@pytest.mark.full
@every_gpu
@pytest.mark.parametrize("name", data.FLOAT_ZOO_MODELS)
def test_a_steady_run_of_a_zoo_model_only_replays(name, gpu):
    folder = data.zoo([name]) / name
    tensors = map(onnx.load_tensor, folder.glob("test_data_set_0/input_*.pb"))
    feed = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    assert_steady(open_session(folder / "model.onnx", {"provider": gpu}), feed)


def count_steps(gpu, folder):
    data_set = ("--data-set", folder / "test_data_set_0")
    return len(inspect(gpu, folder / "model.onnx", "--no-fallback", *data_set)["steps"])


@pytest.mark.full
@every_gpu
@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_a_zoo_model_fuses_into_at_most_sixty_steps(name, gpu):
    assert 0 < count_steps(gpu, data.zoo([name]) / name) <= 60
