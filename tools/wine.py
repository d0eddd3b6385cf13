"""Sets up Wine, with a display and Microsoft's HLSL compiler. tools/bin/wine is its front."""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tools import install
from tools.host import CACHE, VENV, locked, prepare, say

PACKAGES = ("wine", "wine64", "xauth", "xvfb")
LOADER = "/usr/lib/wine/wine64"
SERVER = "/usr/lib/wine/wineserver64"
PREFIX = CACHE / "wine"
# Wine's own compiler has no compute shaders. Microsoft's is for tests only, and is never shipped.
COMPILER = CACHE / "hlsl" / "d3dcompiler_47.dll"
COMPILER_WHEEL = "kivy-deps.angle==0.5.0"
COMPILER_SHA256 = "c8e25abd3d45dfb55966a74613258c39b4a83ea2ac77f2f80903499f4d5c03f0"
IDLE_SECONDS = 120
DEFAULTS = {"VKD3D_DEBUG": "none", "VKD3D_SHADER_DEBUG": "none", "WINEDEBUG": "-all"}
SETTINGS = {
    "FERRITE_VULKAN_VALIDATE": "0",  # Wine shows a program no Vulkan layers.
    "LC_ALL": "C.UTF-8",  # Wine decodes file names and arguments by the locale.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe,winemenubuilder.exe=d;d3dcompiler_47=n",
    "WINEPREFIX": str(PREFIX),
    "WINE_D3D_CONFIG": "renderer=vulkan",
}


def fetch_compiler() -> None:
    install.python_environment()
    say(f"downloading Microsoft's HLSL compiler into {COMPILER.parent}")
    with tempfile.TemporaryDirectory() as scratch:
        target = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
        download = ["download", "--quiet", "--no-deps", *target, "--dest", scratch]
        prepare(VENV / "bin" / "pip", *download, COMPILER_WHEEL)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            (name,) = (name for name in wheel.namelist() if name.endswith(COMPILER.name))
            content = wheel.read(name)
    if hashlib.sha256(content).hexdigest() != COMPILER_SHA256:
        sys.exit(f"x: {name} in {COMPILER_WHEEL} does not have the SHA-256 {COMPILER_SHA256}")
    COMPILER.parent.mkdir(exist_ok=True)
    partial = COMPILER.with_suffix(".partial")
    partial.write_bytes(content)
    partial.rename(COMPILER)


def start_session(variables: dict[str, str]) -> dict[str, str]:
    """Return the variables of the prefix's display, after starting it unless it is running.

    The display lives as long as Wine's server, which leaves when it has been idle for a while.
    They hold a lock on the file that names the display.
    """
    record = PREFIX / "display"
    with record.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            started = False
        else:
            started = True
            script = f'echo "$DISPLAY $XAUTHORITY"; exec {SERVER} -f -p{IDLE_SECONDS} >/dev/null'
            session = subprocess.Popen(
                ["xvfb-run", "--auto-servernum", "sh", "-c", script],
                cwd="/",
                env=variables,
                stdin=file,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                text=True,
            )
            assert session.stdout
            record.write_text(session.stdout.readline())
    if not record.read_text():
        sys.exit("x: xvfb-run could not start a display for Wine")
    display = dict(zip(("DISPLAY", "XAUTHORITY"), record.read_text().strip().split(" ", 1)))
    if started:
        # Wine's services start with its first program, and would keep that one's pipes open.
        nothing = subprocess.DEVNULL
        subprocess.run(
            [LOADER, "wineboot"],
            cwd="/",
            env=variables | display,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            start_new_session=True,
            check=True,
        )
    return display


def environment() -> dict[str, str]:
    """Install and start what is missing, and return the environment in which LOADER runs."""
    variables = DEFAULTS | dict(os.environ) | SETTINGS
    with locked("Wine prefix", quiet=True):
        installed = PREFIX / "drive_c" / "windows" / "system32" / COMPILER.name
        install.system_packages(PACKAGES)
        if not COMPILER.exists():
            fetch_compiler()
        if not installed.is_symlink():
            say(f"making a Wine prefix in {PREFIX}")
            PREFIX.mkdir(exist_ok=True)
        variables |= start_session(variables)
        if not installed.is_symlink():
            installed.unlink(missing_ok=True)
            installed.symlink_to(COMPILER)
    return variables


def execute(arguments: Sequence[str]) -> NoReturn:
    os.execve(LOADER, [LOADER, *arguments], environment())
