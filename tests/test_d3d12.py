"""What is particular to the Direct3D 12 provider: its compiler, and its cache of shaders."""

import itertools
import os
import struct
import subprocess
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.onnx_run import inspect, run_folders
from tests.test_gpu import CHAIN, chain, count_steps, load, rows
from tests.test_gpu_faults import run_apart
from tools import data
from tools.host import BUILD

ATTEMPT = "attempt(lambda: run(load('d3d12')))"
EMPTY_SHADER = b"[numthreads(1, 1, 1)] void main() {}"
MODELS = [(data.zoo, name) for name in data.ZOO_MODELS]
MODELS += [(data.published, name) for name in data.PUBLISHED_MODELS]
every_model = pytest.mark.parametrize(("fetch", "name"), MODELS, ids=[name for _, name in MODELS])


def test_a_missing_compiler_is_a_status(tmp_path):
    (error,) = run_apart(f"del os.environ['FERRITE_HLSL_COMPILER']; {ATTEMPT}")
    assert "d3dcompiler_47.dll, is missing: set FERRITE_HLSL_COMPILER" in error
    library = tmp_path / "d3dcompiler_47.dll"
    (error,) = run_apart(ATTEMPT, FERRITE_HLSL_COMPILER=str(library))
    assert f"is missing: cannot read '{library}'" in error
    library.write_text("not a library")
    (error,) = run_apart(ATTEMPT, FERRITE_HLSL_COMPILER=str(library))
    assert f"Wine cannot load a compiler from '{library}'" in error


def test_a_wine_that_fails_is_a_status(tmp_path):
    (tmp_path / "wine").symlink_to("/bin/false")
    (error,) = run_apart(ATTEMPT, PATH=str(tmp_path), FERRITE_CACHE=str(tmp_path))
    assert "the HLSL compiler stopped without an answer" in error


def test_only_the_first_process_needs_to_compile(tmp_path):
    script = f"os.environ['PATH'] = '{tmp_path}'; {ATTEMPT}"
    (error,) = run_apart(script, FERRITE_CACHE=str(tmp_path))
    assert "cannot start 'wine'" in error
    assert run_apart(ATTEMPT) == run_apart(script) == ["0.125"]


def test_unoptimised_shaders_are_kept_apart_in_the_chosen_folder(tmp_path):
    folder = tmp_path / "ombré"
    sources = []
    for optimise in "01":
        options = {"provider": "d3d12", "shader_cache": str(folder), "optimise_shaders": optimise}
        assert_allclose(
            load(CHAIN, options).run(None, {"x": rows(3)})[0], chain(rows(3)), atol=1e-5
        )
        sources.append(len(shaders_in(folder)))
    assert 0 < sources[0] < sources[1]


def test_the_optimiser_does_not_freeze_a_loops_first_value():
    """This case takes the least of some int64 values, starting from the greatest."""
    case = data.node_cases() / "test_maxpool_with_argmax_2d_precomputed_pads"
    assert run_folders([case], "d3d12") == {}


def shaders_in(folder):
    return {file.read_bytes().partition(b"\0")[0] for file in folder.glob("*.shader")}


def compile_seconds(sources):
    """Return the processor time that each takes."""
    compiler = f"Z:{os.environ['FERRITE_HLSL_COMPILER']}"
    command = ["wine", BUILD / "lib" / "ferrite_hlsl_helper.exe", compiler]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as helper:

        def ticks_after(source):
            optimised = source.partition(b"\n")[0].endswith(b", optimised")
            helper.stdin.write(struct.pack("<II", optimised, len(source)) + source)
            helper.stdin.flush()
            failure, size = struct.unpack("<II", helper.stdout.read(8))
            reply = helper.stdout.read(size)
            assert not failure, reply
            fields = Path(f"/proc/{helper.pid}/stat").read_text().rpartition(")")[2].split()
            return int(fields[11]) + int(fields[12])

        # The first request pays for starting Wine.
        ticks = [ticks_after(source) for source in (EMPTY_SHADER, *sources)]
    return [(end - start) / os.sysconf("SC_CLK_TCK") for start, end in itertools.pairwise(ticks)]


@pytest.fixture(scope="module")
def shader_cache(tmp_path_factory):
    """Models have many shaders in common, and each is timed with the first that has it."""
    return tmp_path_factory.mktemp("shaders")


@pytest.mark.full
@every_model
@pytest.mark.parametrize("device_class", ["software", "discrete"])
def test_no_shader_of_a_model_takes_over_two_seconds(fetch, name, device_class, shader_cache):
    folder, timed = fetch([name]) / name, shaders_in(shader_cache)
    arguments = [folder / "model.onnx", "--no-fallback", "--data-set", folder / "test_data_set_0"]
    for option in (f"shader_cache={shader_cache}", f"device_class={device_class}"):
        arguments += ["--option", option]
    if inspect("d3d12", *arguments)["deferred_nodes"]:  # Only a run compiles these.
        subprocess.run([BUILD / "bin" / "onnx-run", "run", "-p", "d3d12", *arguments], check=True)
    sources = shaders_in(shader_cache)
    assert sources
    # A busy neighbour on the same core stretches even processor time, so the best of three counts.
    slow = list(sources - timed)
    for _ in range(3):
        slow = [source for source, seconds in zip(slow, compile_seconds(slow)) if seconds > 2]
        if not slow:
            break
    assert len(slow) == 0


@pytest.mark.full
@every_model
def test_a_model_fuses_into_no_more_steps_than_on_vulkan(fetch, name):
    folder = fetch([name]) / name
    assert count_steps("d3d12", folder) <= count_steps("vulkan", folder)
