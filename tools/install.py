"""Installs the system packages and the Python environment when they are missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.host import ROOT, VENV, locked, prepare, say

BUILD_PACKAGES = (
    "ca-certificates",
    "ccache",
    "dpkg-dev",
    "flatbuffers-compiler",
    "g++",
    "g++-mingw-w64-x86-64-posix",
    "libcli11-dev",
    "libflatbuffers-dev",
    "libgmock-dev",
    "libgtest-dev",
    "librapidcheck-dev",
    "libstb-dev",
    "libvkd3d-dev",
    "libvulkan-dev",
    "libx11-dev",
    "libxxhash-dev",
    "lld",
    "ninja-build",
    "nlohmann-json3-dev",
    "protobuf-compiler",
    "python3-venv",
    "qemu-user",
    "spirv-headers",
    "unicode-data",
)
TEST_PACKAGES = ("cmake", "git", "pkg-config", "xauth", "xdotool", "xvfb")
SANITIZER_PACKAGES = ("clang", "libclang-rt-dev", "libpython3.11", "llvm")
LINT_PACKAGES = ("clang-format", "clang-tidy", "git")
REQUIREMENTS = ROOT / "tools" / "requirements.txt"


def system_packages(packages: Sequence[str]) -> None:
    """Install Debian packages. Other systems bring their own; see docs/building.md."""
    if not shutil.which("dpkg-query"):
        return
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    states = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    missing = [name for name in packages if f"{name} installed" not in states]
    if not missing:
        return
    say(f"installing {' '.join(missing)}")
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    prepare(*apt, "update")
    prepare(*apt, "install", "--no-install-recommends", *missing)


def python_environment() -> None:
    """Make the virtual environment hold the pinned requirements."""
    wanted, installed = REQUIREMENTS.read_text(), VENV / REQUIREMENTS.name
    with locked("venv"):
        if installed.exists() and installed.read_text() == wanted:
            return
        say(f"installing Python packages into {VENV}")
        pip_install("-r", REQUIREMENTS)
        installed.write_text(wanted)


def newer_cmake() -> None:
    """Install only CMake, for a user who builds the dependencies. ONNX refuses Debian's."""
    with locked("venv"):
        if not (VENV / "bin" / "cmake").exists():
            say(f"installing CMake into {VENV}")
            pip_install("--constraint", REQUIREMENTS, "cmake")


def pip_install(*arguments: str | Path) -> None:
    if not (VENV / "bin" / "pip").exists():
        prepare(sys.executable, "-m", "venv", VENV)
    prepare(VENV / "bin" / "pip", "install", "--quiet", "--no-deps", *arguments)
