"""A disk that fills up, a cache that is read-only, and a library that is unloaded."""

import os
import subprocess
import sys

import onnx
import pytest

from tests.test_plans import LAYERS
from tools.host import BUILD, ROOT

PRELUDE = """
import os, pathlib, resource, signal, sys, numpy as np, ferrite
x = {"x": np.ones((1, 16, 6, 6), np.float32)}
def load(path="model.onnx", **options):
    entries = [(key, str(value)) for key, value in options.items()]
    return ferrite.InferenceSession(path, ferrite.SessionOptions(entries=entries))
expected = load().run(None, x)[0]
def works(session):
    return np.array_equal(session.run(None, x)[0], expected)
def leave_room(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
"""


@pytest.fixture
def messages_of(tmp_path):
    def run(script):
        onnx.save(LAYERS.model, tmp_path / "model.onnx")
        command = [sys.executable, "-B", "-c", PRELUDE + script]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return (result.stdout + result.stderr).splitlines()

    return run


def test_a_full_disk_leaves_the_earlier_plan_and_nothing_else(messages_of, tmp_path):
    messages = messages_of("""
session = load(); session.save("plan")
whole = pathlib.Path("plan").read_bytes()
for room in [*range(0, len(whole), 4096), len(whole) - 1]:
    leave_room(room)
    try:
        session.save("plan"); print("saved")
    except ferrite.FerriteError as error:
        print(error)
    assert pathlib.Path("plan").read_bytes() == whole and works(session)""")
    assert len(messages) > 10
    assert set(messages) == {"cannot write 'plan': File too large"}
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "plan"]


def test_a_full_disk_only_costs_the_cache(messages_of, tmp_path):
    messages = messages_of("""
for room in (0, 100, 20_000):
    leave_room(room)
    assert works(load(cache_dir="cache")) and not os.listdir("cache")
leave_room(-1)
assert works(load(cache_dir="cache"))""")
    assert ["cache_dir: cannot write" in message for message in messages] == [True] * 3
    assert len(os.listdir(tmp_path / "cache")) == 1


def test_a_read_only_cache_is_read_and_otherwise_warned_of(messages_of):
    (warning,) = messages_of("""
load(cache_dir="cache"); os.chmod("cache", 0o555)
if os.geteuid() == 0:  # Permissions bind root only without its capabilities.
    import ctypes
    header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, none) == 0
cached = load(cache_dir="cache")
assert works(cached) and cached.counters["graph_compilations"] == 0
assert works(load(cache_dir="cache", optimise=1))
os.chmod("cache", 0o755)""")
    assert "cache_dir: cannot write" in warning
    assert "Permission denied" in warning


def test_the_library_may_be_unloaded_while_its_threads_live():
    script = """
import _ctypes, ctypes, sys, time
for _ in range(3):
    library, session = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
    x, y = ctypes.c_void_p(), ctypes.c_void_p()
    info = (ctypes.c_uint64 * 5)(40, 1 | 4 << 32)
    info[2] = ctypes.addressof(shape := (ctypes.c_int64 * 4)(512, 1, 16, 16))
    one = ctypes.c_size_t(1)
    assert not library.ferrite_session_open(sys.argv[2].encode(), None, ctypes.byref(session))
    assert not library.ferrite_tensor_create(info, ctypes.byref(x))
    assert not library.ferrite_session_run(
        session, None, None, ctypes.byref(x), one, None, ctypes.byref(y), one)
    for value in (x, y):
        library.ferrite_value_release(value)
    library.ferrite_session_release(session)
    _ctypes.dlclose(library._handle)
    time.sleep(0.05)
print("alive")"""
    files = (BUILD / "lib/libferrite.so", ROOT / "examples/demo/digits.onnx")
    assert subprocess.check_output([sys.executable, "-c", script, *files], text=True) == "alive\n"
