"""A GPU that is missing, short of memory or lost gives a status, and harms nothing else."""

import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ferrite
from tests.onnx_run import GPUS
from tests.test_gpu import CHAIN, every_gpu, load, serialise
from tools.host import BUILD


def run_apart(script, **variables):
    """Run a script in a process where Vulkan has not started, and then use the CPU there."""
    prelude = f"""
import os, ferrite, numpy as np
def load(provider):
    return ferrite.InferenceSession({serialise(CHAIN)!r}, providers=[provider])
def run(session, rows=2):
    print(session.run(None, dict(x=np.zeros((rows, 8), np.float32)))[0][0, 0])
def attempt(action):
    try:
        action()
    except ferrite.FerriteError as error:
        print(error)
"""
    layers = [str(BUILD / "providers/vulkan/fixtures"), os.environ["VK_ADD_LAYER_PATH"]]
    variables["VK_ADD_LAYER_PATH"] = os.pathsep.join(layers)
    variables["VK_INSTANCE_LAYERS"] = "VK_LAYER_FERRITE_faulty"
    variables["NODEVICE_SELECT"] = "1"  # Mesa's implicit layer crashes on an empty list of devices.
    command = [sys.executable, "-c", f"{prelude}\n{script}\nsession = None\nrun(load('cpu'))"]
    result = subprocess.run(
        command,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
        timeout=600,
    )
    assert (result.returncode, result.stderr) == (0, "")
    *lines, on_the_cpu = result.stdout.splitlines()
    assert on_the_cpu == "0.125"
    return lines


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [("vulkan", "no Vulkan driver is installed"), ("d3d12", "no Direct3D 12 adapter")],
)
def test_no_driver_is_a_status(tmp_path, gpu, cause):
    script = f"attempt(lambda: load('{gpu}')); run(load('auto'))"
    error, automatic = run_apart(script, VK_DRIVER_FILES=str(tmp_path / "missing.json"))
    assert cause in error
    assert automatic == "0.125"


@pytest.mark.parametrize(
    ("gpu", "cause"), [("vulkan", "no usable Vulkan device"), ("d3d12", "no Direct3D 12 adapter")]
)
def test_no_device_is_a_status(gpu, cause):
    (error,) = run_apart(f"attempt(lambda: load('{gpu}'))", FERRITE_TEST_FAULT="no_device")
    assert cause in error


def test_a_long_loop_is_right_or_a_status_on_the_systems_lavapipe():
    """Debian 12's stops loops after 65,535 rounds."""
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not drivers:
        pytest.skip("the system has no lavapipe")
    model = serialise("""g (float[1] x, int64[n] i, float[n] u) => (float[1] y) {
        y = ScatterElements<reduction = "add">(x, i, u)
    }""")
    script = f"""
session = ferrite.InferenceSession({model!r}, providers=['vulkan'])
for n in (70_000, 100):
    feed = dict(x=np.zeros(1, np.float32), i=np.zeros(n, np.int64), u=np.ones(n, np.float32))
    attempt(lambda: print(session.run(None, feed)[0][0]))"""
    long, short = run_apart(script, VK_DRIVER_FILES=str(drivers[0]))
    assert long == "70000.0" or "stops long loops early" in long
    assert short == "100.0"


@every_gpu
def test_a_session_outlives_a_shortage_of_device_memory(gpu):
    before, error, after = run_apart(f"""
session = load('{gpu}'); run(session)
os.environ['FERRITE_TEST_FAULT'] = 'no_memory'; attempt(lambda: run(session, 100_000))
del os.environ['FERRITE_TEST_FAULT']; run(session, 100_000)""")
    assert "out of device memory" in error
    assert before == after == "0.125"


@pytest.mark.parametrize(
    ("gpu", "fault", "cause"),
    [
        ("vulkan", "lost_on_submit", "device was lost"),
        ("vulkan", "lost_on_wait", "device was lost"),
        ("d3d12", "lost_on_submit", "device was removed"),
    ],
)
def test_a_lost_device_fails_its_session_and_no_other(gpu, fault, cause):
    before, first, second, anew = run_apart(f"""
session = load('{gpu}'); run(session)
os.environ['FERRITE_TEST_FAULT'] = '{fault}'; attempt(lambda: run(session))
del os.environ['FERRITE_TEST_FAULT']; attempt(lambda: run(session))
del session; run(load('{gpu}'))""")
    assert cause in first
    assert cause in second
    assert before == anew == "0.125"


@pytest.mark.parametrize(
    ("gpu", "fault"),
    [*itertools.product(GPUS, ["no_memory", "lost_on_submit"]), ("vulkan", "lost_on_wait")],
)
def test_each_call_of_the_driver_may_fail(gpu, fault):
    # vkd3d submits once as it makes a device, and itself leaks if that fails.
    first = int((gpu, fault) == ("d3d12", "lost_on_submit"))
    lines = run_apart(f"""
import itertools
load('{gpu}')
for spared in itertools.count({first}):
    os.environ['FERRITE_TEST_FAULT'] = f'{fault}{{spared}}'
    try:
        session = load('{gpu}'); run(session); run(session, 100_000)
        break
    except ferrite.FerriteError as error:
        print(error)
    finally:
        del os.environ['FERRITE_TEST_FAULT']
        session = None
    run(load('{gpu}'))""")
    errors = [line for line in lines if line != "0.125"]
    assert len(errors) >= 2
    cause = "memory" if fault == "no_memory" else "device was"
    assert [error for error in errors if cause not in error] == []


@every_gpu
def test_an_endless_loop_can_be_cancelled_and_the_session_goes_on(gpu):
    session = load(
        """g (float[4] x, int64 trips) => (float[4] y) {
            y = Loop(trips, , x) <body = b (int64 i, bool go, float[4] a) => (bool on, float[4] c) {
                on = Identity(go)  c = Neg(a)
            }>
        }""",
        {"provider": gpu},
    )
    x = np.float32([1, 2, 3, 4])
    options = ferrite.RunOptions()
    for _ in range(2):
        assert session.run(None, {"x": x, "trips": np.int64(101)})[0].tolist() == [-1, -2, -3, -4]
        options.terminate = False
        threading.Timer(0.2, setattr, (options, "terminate", True)).start()
        with pytest.raises(ferrite.FerriteError, match="cancelled"):
            session.run(None, {"x": x, "trips": np.int64(2**62)}, options)
