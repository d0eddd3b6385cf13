"""Prepares the race on a real GPU, and packs it for a machine that is offline."""

import ctypes.util
import importlib.util
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import build, data, runners, vulkan
from tools.host import (
    BUILD,
    BUNDLED,
    CACHE,
    ROOT,
    VENV,
    environment,
    locked,
    prepare,
    prepend,
    run,
    say,
)

WEBGPU_VERSION = "0.4.0"
WEBGPU = CACHE / f"webgpu-{WEBGPU_VERSION}"
SPARE_LOADER = CACHE / "loader"
SYSTEM_LOADER = Path("/usr/lib/x86_64-linux-gnu/libvulkan.so.1")
SCRIPTS = ("x", "pyproject.toml", "api/python/ferrite", "bench", "examples/demo", "tests", "tools")
NOTICES = ("LICENSE", "THIRD_PARTY_NOTICES.md")


def test_programs() -> list[Path]:
    patterns = ("ferrite_gpu*_test", "ferrite_spirv_test", "ferrite_vulkan*_test")
    return [file for pattern in patterns for file in sorted((BUILD / "bin").glob(pattern))]


def fetch_and_build() -> None:
    build.build()
    data.node_cases()
    with locked("WebGPU plugin"):
        if not WEBGPU.exists():
            say(f"installing ONNX Runtime's WebGPU plugin into {WEBGPU}")
            package = f"onnxruntime-ep-webgpu=={WEBGPU_VERSION}"
            prepare(VENV / "bin/pip", "install", "-q", "--no-deps", "--target", WEBGPU, package)


def race(arguments: Sequence[str]) -> None:
    """PyTorch is that of the Python that runs ./x if it has one, since the zoo's lacks CUDA."""
    if not BUNDLED:
        fetch_and_build()
    env = environment() | vulkan.find_tools()
    if BUNDLED or importlib.util.find_spec("torch"):
        env.setdefault("FERRITE_ZOO_PYTHON", sys.executable)
    env["PYTHONPATH"] += f":{ROOT}:{WEBGPU}"
    if BUNDLED:
        loader = [] if ctypes.util.find_library("vulkan") else [SPARE_LOADER]
        env["LD_LIBRARY_PATH"] = prepend("LD_LIBRARY_PATH", BUILD / "lib", vulkan.RUNTIME, *loader)
    python = sys.executable if BUNDLED else VENV / "bin" / "python"
    run(python, "-m", "bench.gpu_race", *arguments, cwd=Path.cwd(), env=env)


def run_tests() -> bool:
    """Run every test of the Vulkan provider, the slow ones too, and tell whether all passed."""
    selection = "(vulkan or gpu_kernels) and not d3d12" + (" and not published" if BUNDLED else "")
    commands: list[list[str | Path]] = [[file, "--gtest_brief=1"] for file in test_programs()]
    # The manual's test needs the installed package, and a parser that a bundle's machine may lack.
    tests = ("-k", selection, "--ignore=tests/test_docs.py", "tests")
    commands.append([sys.executable, "-m", "pytest", "-q", *runners.PYTEST_FULL, *tests])
    with vulkan.test_environment(full=True) as env:
        statuses = [subprocess.run(c, cwd=ROOT, env=env, check=False).returncode for c in commands]
    return not any(statuses)


def bundle(archive: Path) -> None:
    """Write an archive that needs only a driver, and Python with the zoo's packages and pytest."""
    if not shutil.which("micromamba"):
        sys.exit("x: the bundle's validation layers need micromamba on PATH")
    fetch_and_build()
    vulkan.install_from_conda()
    tools = ("bin/spirv-val", "lib/libSPIRV-Tools.so", "lib/libVkLayer_khronos_validation.so")
    binaries = [
        *(BUILD / "lib").glob("*.so*"),
        BUILD / "bin" / "onnx-run",
        *test_programs(),
        *(vulkan.PREFIX / name for name in tools),
        *vulkan.RUNTIME.iterdir(),
    ]
    others = [*(ROOT / name for name in (*SCRIPTS, *NOTICES)), data.node_cases(), WEBGPU]
    others.append(vulkan.PREFIX / vulkan.LAYER_MANIFEST)

    def place(path: Path) -> str:
        if path.is_relative_to(CACHE):
            return f"ferrite-gpu/bundled-cache/{path.relative_to(CACHE)}"
        return f"ferrite-gpu/{path.relative_to(ROOT)}"

    def without_caches(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if entry.name.endswith("__pycache__") else entry

    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "w:gz") as tar:
        stripped = Path(scratch, "stripped")
        for binary in binaries:
            prepare("strip", "-o", stripped, binary)
            tar.add(stripped, place(binary))
        for path in others:
            tar.add(path, place(path), filter=without_caches)
        tar.add(SYSTEM_LOADER.resolve(), place(SPARE_LOADER / SYSTEM_LOADER.name))
    say(f"wrote {archive}, {archive.stat().st_size / 2**20:.0f} MiB")
    say("unpack it on the other machine, and run: python3 ferrite-gpu/x gpu-race")
