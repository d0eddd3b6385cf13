"""The Windows build, under Wine. Run `./x build windows` first, as `./x test --full` does."""

import json
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from tests import interface, node_cases
from tests.onnx_run import TARGETS
from tools import data
from tools.host import BUILD, CORES, ROOT

pytestmark = pytest.mark.full

BIN = ROOT / "build" / "windows" / "bin"
PROVIDERS = ("cpu", "d3d12", "reference", "vulkan")
# No code page has all of these, and the last takes two UTF-16 units.
FOLDER = "modèles 模型 🙂"
LONGEST_COMMAND_LINE = 32767
DOUBLE = 'g (float[n] "größe") => (float[n] y) { y = Add("größe", "größe") }'


def wine(*command, cwd, status=0):
    # Wine's desktop process may inherit standard error, and would keep a pipe open.
    with tempfile.TemporaryFile("w+") as errors:
        streams = {"stdout": subprocess.PIPE, "stderr": errors, "text": True}
        result = subprocess.run(["wine", *command], cwd=cwd, timeout=3000, check=False, **streams)
        errors.seek(0)
        result.stderr = errors.read()
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def onnx_run(*arguments, **how):
    return wine(BIN / "onnx-run.exe", *arguments, **how)


def failures(target, parent, names):
    result = onnx_run("test", *TARGETS[target], "--json", *names, cwd=parent, status=None)
    assert result.stdout, f"crashed with status {result.returncode}: {result.stderr[-2000:]}"
    cases = zip(names, json.loads(result.stdout)["cases"], strict=True)
    return {name: case["error"] for name, case in cases if not case["passed"]}


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + graph)


@pytest.fixture
def folder(tmp_path):
    """A folder with a name that is not ASCII, and a model in it that doubles its input."""
    path = tmp_path / FOLDER
    path.mkdir()
    onnx.save(parse(DOUBLE), path / "model.onnx")
    return path


@pytest.mark.parametrize("target", ["cpu", "d3d12"])
def test_the_same_node_cases_pass_as_on_linux(target):
    names = list(node_cases.folders())
    count = max(CORES, 2 * len(" ".join(names)) // LONGEST_COMMAND_LINE + 1)
    batches = [names[start::count] for start in range(count)]
    with ThreadPoolExecutor(CORES) as pool:
        results = pool.map(lambda batch: failures(target, data.node_cases(), batch), batches)
    failed = {name: error for result in results for name, error in result.items()}
    known = node_cases.known_failures(target)
    assert {name: error for name, error in failed.items() if name not in known} == {}
    assert known.keys() <= failed.keys()


@pytest.mark.parametrize("target", ["cpu", "d3d12"])
def test_models_run_from_a_folder_with_a_non_ascii_name(target, folder):
    names = ["resnet50", "minilm"]
    for name in names:
        shutil.copytree(data.zoo(names) / name, folder / name)
    assert failures(target, folder.parent, [f"{FOLDER}\\{name}" for name in names]) == {}


@pytest.mark.parametrize("target", ["reference", "vulkan"])
def test_the_other_providers_run(target):
    names = ["test_add", "test_basic_conv_with_padding", "test_softmax_large_number"]
    assert failures(target, data.node_cases(), names) == {}


def test_non_ascii_names_reach_files_and_messages_and_a_file_is_replaced(folder):
    np.save(folder / "é.npy", np.float32([1, 2]))
    (folder / "ü").mkdir()
    (folder / "ü" / "output_0.npy").write_text("old")
    onnx_run("model.onnx", "-i", "größe=é.npy", "-o", "ü", cwd=folder)
    assert [file.name for file in (folder / "ü").iterdir()] == ["output_0.npy"]
    assert np.load(folder / "ü" / "output_0.npy").tolist() == [2, 4]
    assert "cannot read '無.onnx'" in onnx_run("無.onnx", cwd=folder, status=1).stderr
    assert "it is a folder" in onnx_run("ü", cwd=folder, status=1).stderr


def test_plans_and_the_cache_work_in_that_folder_and_a_plan_from_linux_opens(folder):
    np.save(folder / "x.npy", np.float32([1, 2]))
    given = ("-i", "größe=x.npy")
    linux = [BUILD / "bin" / "onnx-run", "compile", "model.onnx", *given, "-o", "linux.fplan"]
    subprocess.run(linux, cwd=folder, check=True)
    for _ in range(2):
        onnx_run("compile", "model.onnx", *given, "-o", "ü.fplan", cwd=folder)
    for plan in ("ü.fplan", "linux.fplan"):
        assert "[2, 4]" in onnx_run(plan, *given, "--option=trust_plan=1", cwd=folder).stdout
    for is_cached in (False, True):
        result = onnx_run("model.onnx", *given, "-v", "--option=cache_dir=é", cwd=folder)
        assert ("using the cached plan" in result.stderr) == is_cached


def test_wildcards_are_expanded():
    count = len(list(data.node_cases().glob("test_relu*")))
    result = onnx_run("test", "test_relu*", cwd=data.node_cases())
    assert f"{count} passed, 0 failed" in result.stdout


def test_external_data_is_read_only_from_the_models_folder(folder):
    model = parse("g () => (float[2] y) { y = Neg(w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2]), "w"))
    weights = model.graph.initializer[0]
    (folder / "é.bin").write_bytes(weights.raw_data)
    (folder.parent / "outside.bin").write_bytes(weights.raw_data)

    def run(location, status):
        weights.raw_data = b""
        onnx.external_data_helper.set_external_data(weights, location)
        weights.ClearField("raw_data")
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return onnx_run("model.onnx", cwd=folder, status=status)

    assert "[-1, -2]" in run("é.bin", 0).stdout
    for location in ("..\\outside.bin", f"Z:{folder.parent}/outside.bin"):
        assert "lies outside the model's folder" in run(location, 1).stderr


def test_providers_come_from_beside_the_library_and_not_the_working_directory(folder):
    installed = folder / "bin"
    installed.mkdir()
    for name in ("onnx-run.exe", "ferrite.dll", "ferrite_provider_cpu.dll"):
        shutil.copy(BIN / name, installed)
    shutil.copy(BIN / "ferrite_provider_reference.dll", folder)
    command = (installed / "onnx-run.exe", "model.onnx", "--dim", "n=2", "-p")
    wine(*command, "cpu", cwd=folder)
    assert "'reference' is missing" in wine(*command, "reference", cwd=folder, status=1).stderr
    wine(*command, ".\\ferrite_provider_reference.dll", cwd=folder)
    (folder / "damaged.dll").write_text("not a library")
    assert "Windows error" in wine(*command, ".\\damaged.dll", cwd=folder, status=1).stderr


def test_bench_reports_the_peak_memory(folder):
    result = onnx_run(
        "bench", "model.onnx", "--dim", f"n={2**24}", "--runs=1", "--json", cwd=folder
    )
    input_and_output_mb = 128
    assert input_and_output_mb < json.loads(result.stdout)["peak_rss_mb"] < 1024


def test_a_host_keeps_its_floating_point_modes_and_may_unload_the_library(folder):
    source, host = ROOT / "api/tests/windows/host_windows.c", folder.parent / "host.exe"
    subprocess.run(["x86_64-w64-mingw32-gcc", "-I", ROOT / "api", source, "-o", host], check=True)
    result = wine(host, f"Z:{BIN}/ferrite.dll", "model.onnx", cwd=folder)
    assert result.stdout == "sum 2, modes kept 1, still loaded 1\n"


def test_a_session_shares_an_applications_direct3d_queue_buffer_and_fences(folder):
    tests = ROOT / "api" / "tests"
    sources = [tests / "windows/interop_windows.cc", tests / "interop/d3d12_application.cc"]
    for name in ("ferrite", "ferrite_provider_cpu", "ferrite_provider_d3d12"):
        shutil.copy(BIN / f"{name}.dll", folder.parent)
    program = folder.parent / "interop.exe"
    compiler = ["x86_64-w64-mingw32-g++-posix", "-std=c++20", "-static", "-I", ROOT]
    subprocess.run([*compiler, *sources, BIN / "ferrite.dll", "-ld3d12", "-o", program], check=True)
    result = wine(program, "model.onnx", cwd=folder)
    assert result.stdout == "gave up 1, waited 1, signalled 2, results 6 8\n"


def headers(file):
    return subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", BIN / file], text=True)


def exports(file):
    table = headers(file).partition("[Ordinal/Name Pointer] Table\n")[2].partition("\n\n")[0]
    return {line.split()[-1] for line in table.splitlines()}


def test_the_library_exports_what_its_header_declares_and_nothing_else():
    assert exports("ferrite.dll") == interface.exported_names()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_plugin_exports_one_function(provider):
    assert exports(f"ferrite_provider_{provider}.dll") == {"ferrite_provider_entry"}


@pytest.mark.parametrize(
    "file", ["onnx-run.exe", "ferrite.dll", *(f"ferrite_provider_{name}.dll" for name in PROVIDERS)]
)
def test_nothing_is_needed_that_windows_lacks(file):
    needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)\.dll", headers(file))}
    assert "kernel32" in needed
    assert needed <= {"advapi32", "bcrypt", "dbghelp", "ferrite", "kernel32", "msvcrt"}
