import gc
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from small_models import ARITHMETIC, GRID, model

import ferrite


@pytest.fixture
def session():
    return ferrite.InferenceSession(ARITHMETIC, providers=["CPUExecutionProvider"])


def test_ports_and_metadata_are_described(session):
    assert session.get_inputs()[1] == ferrite.NodeArg("b", "tensor(float)", ["n", None])
    assert [port.name for port in session.get_outputs()] == ["sum", "difference"]
    assert session.metadata["colour"] == "rust"


def test_outputs_come_in_the_order_asked_for(session):
    feed = {"b": np.ones_like(GRID), "a": GRID}
    np.testing.assert_array_equal(session.run(None, feed), [GRID + 1, GRID - 1])
    np.testing.assert_array_equal(session.run(["difference", "sum"], feed), [GRID - 1, GRID + 1])


def test_a_model_loads_from_a_path(tmp_path):
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(ARITHMETIC)
    (total,) = ferrite.InferenceSession(path).run(["sum"], {"a": [[1, 2]], "b": [[0.5, 0.5]]})
    assert total.tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize(
    "array",
    [
        GRID.T,
        GRID[::-1, ::2],
        GRID[:0],
        np.broadcast_to(GRID[0], (3, 4)),
        np.frombuffer(GRID.tobytes(), np.float32).reshape(3, 4),
        GRID.astype(">f4"),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(3, 4),
    ],
    ids=["transposed", "reversed", "empty", "broadcast", "read-only", "big-endian", "unaligned"],
)
def test_any_memory_layout_is_read_rightly(session, array):
    (total,) = session.run(["sum"], {"a": array, "b": array})
    np.testing.assert_array_equal(total, array + array, strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bool", np.bool_),
        ("uint8", np.uint8),
        ("int64", np.int64),
        ("float16", np.float16),
        ("double", np.float64),
        ("bfloat16", ml_dtypes.bfloat16),
    ],
)
def test_a_scalar_keeps_its_type_and_shares_no_memory(name, dtype):
    identity = ferrite.InferenceSession(model(f"g ({name} x) => ({name} y) {{ y = Identity(x) }}"))
    x = np.ones((), dtype)
    first, second = identity.run(["y", "y"], {"x": x})
    assert (first.dtype, first.shape, float(first)) == (x.dtype, (), 1)
    assert not np.shares_memory(first, x)
    assert not np.shares_memory(first, second)


def test_an_output_is_not_copied_and_outlives_later_runs_and_the_session():
    session = ferrite.InferenceSession(ARITHMETIC)
    (total,) = session.run(["sum"], {"a": GRID, "b": GRID})
    assert not total.flags.owndata
    row = total[1]
    del total
    session.run(None, {"a": GRID * 0, "b": GRID * 0})
    del session
    gc.collect()
    assert row.tolist() == [8, 10, 12, 14]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"a": GRID}, "input 'b' is missing"),
        ({"a": GRID, "B": GRID}, "unknown input 'B'; did you mean 'b'"),
        ({"a": GRID, "b": GRID.astype(float)}, r"expected float32\[n,\?\], got float64\[3,4\]"),
    ],
)
def test_a_bad_feed_names_the_cause(session, feed, message):
    with pytest.raises(ferrite.FerriteError, match=message):
        session.run(None, feed)


def test_text_is_not_taken_for_numbers(session):
    with pytest.raises(ferrite.FerriteError, match=r"input 'a': expected float32.*got string"):
        session.run(None, {"a": np.array([["x"]]), "b": GRID})


@pytest.mark.parametrize(
    ("kind", "fits", "too_large"),
    [
        ("int32", [np.int64([-7])], [np.int64([2**40 + 1])]),
        ("uint64", [np.int64(7)], [np.int64(-1)]),
        ("int4", [-8, 7], [0, 8]),
        ("bool", 1, 2),
    ],
)
def test_a_list_or_a_number_never_wraps(kind, fits, too_large):
    identity = ferrite.InferenceSession(model(f"g ({kind}[] x) => (y) {{ y = Identity(x) }}"))
    np.testing.assert_array_equal(identity.run(None, {"x": fits})[0].astype(np.int64), fits)
    with pytest.raises(OverflowError, match=f"input 'x': {kind} cannot hold the value"):
        identity.run(None, {"x": too_large})
    with pytest.raises(ferrite.FerriteError, match="got float64"):
        identity.run(None, {"x": [0.5]})


def test_options_reach_the_library(capsys):
    options = ferrite.SessionOptions()
    options.log_severity_level = 1
    options.add_session_config_entry("shape.a", "3x4")
    session = ferrite.InferenceSession(ARITHMETIC, options, ["reference"])
    assert session.get_inputs()[0].shape == [3, 4]
    assert "provider 'reference' opened" in capsys.readouterr().err
    options.intra_op_num_threads = -1
    with pytest.raises(ferrite.FerriteError, match="option 'threads'"):
        ferrite.InferenceSession(ARITHMETIC, options)


def test_the_memory_budget_is_kept():
    options = ferrite.SessionOptions()
    options.add_session_config_entry("memory_budget", "1M")
    session = ferrite.InferenceSession(ARITHMETIC, options)
    large = np.ones((1024, 1024), np.float32)
    with pytest.raises(ferrite.FerriteError, match="budget"):
        session.run(None, {"a": large, "b": large})
    np.testing.assert_array_equal(session.run(None, {"a": GRID, "b": GRID})[0], GRID * 2)


def test_threads_share_a_session(session):
    def works(seed):
        a, b = np.random.default_rng(seed).random((2, 200 + seed, 300), np.float32)
        return np.array_equal(session.run(None, {"a": a, "b": b}), [a + b, a - b])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(works, range(40)))


def test_numpy_copies_neither_inputs_nor_outputs(session):
    large = np.ones((1024, 1024), np.float32)
    tracemalloc.start()
    session.run(None, {"a": large, "b": large})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < large.nbytes / 10


def test_a_run_releases_the_gil(session):
    """With switching turned off, another thread can move only while a run is inside the library."""
    may_move, moved = threading.Lock(), []
    may_move.acquire()
    other = threading.Thread(target=lambda: moved.append(may_move.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_move.release()
        for _ in range(100_000):
            session.run(None, {"a": GRID, "b": GRID})
            if moved:
                break
        assert moved
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_missing_library_says_how_to_name_it(tmp_path):
    environment = {**os.environ, "FERRITE_LIBRARY": str(tmp_path / "absent.so")}
    command = [sys.executable, "-c", "import ferrite"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "absent.so" in result.stderr
    assert "set FERRITE_LIBRARY" in result.stderr
