"""Does what a page says, as a reader who has installed Ferrite would."""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests import installed
from tests.manual.blocks import Block
from tools import vulkan
from tools.host import ROOT

SECONDS_PER_BLOCK = 1200
COPIED = ("examples", "providers/example")


def follow(blocks: Sequence[Block], folder: Path) -> None:
    """Run the blocks in `folder`, using its parent too. Raises PageError at the first failure."""
    with contextlib.ExitStack() as cleanup:
        reader = _Reader(folder, cleanup)
        for block in blocks:
            if block.needs_gpu and not vulkan.has_gpu():
                _check_syntax(block)
            elif block.language == "sh":
                reader.run_commands(block)
            elif block.language == "python":
                reader.run_python(block)
            elif block.file:
                reader.write(block)


def _check_syntax(block: Block) -> None:
    check = ["bash", "-n"] if block.language == "sh" else [sys.executable, "-m", "ast"]
    result = subprocess.run(check, input=block.code, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise block.error(result.stderr)


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def _write_x(folder: Path) -> None:
    """Stand in for ./x: run what `exec` is given, and only check the names of other commands."""
    commands = "|".join(re.findall(r"^\./x (\S+)", (ROOT / "x").read_text(), re.MULTILINE))
    unknown = 'echo "./x has no command $1" >&2; exit 2'
    _write_script(
        folder / "x", f'case "$1" in exec) shift; exec "$@";; {commands}) ;; *) {unknown};; esac'
    )


def _make_python(folder: Path) -> Path:
    """Return the `bin` of an environment that has Ferrite and sees the tests' packages.

    Whatever a page installs with pip lands in it, and comes before those.
    """
    venv.create(folder, symlinks=True)
    package = folder / "given" / "ferrite"
    shutil.copytree(ROOT / "api" / "python" / "ferrite", package)
    for library in (installed.prefix() / "lib").glob("*.so*"):
        (package / library.name).symlink_to(library)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (packages / "given.pth").write_text(f"{package.parent}\n{sysconfig.get_path('purelib')}\n")
    python = shlex.quote(str(folder / "bin" / "python"))
    _write_script(folder / "bin" / "pip", f'exec {python} -m pip "$@"')
    return folder / "bin"


class _Reader:
    """One terminal. The folder and the exported variables pass from each block to the next."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        for name in COPIED:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
        _write_x(folder)
        self._folder = folder
        self._log = folder.parent / "output.txt"
        self._state = folder.parent / "shell-state"
        self._variables = installed.environment()
        programs = _make_python(folder.parent / "python")
        self._variables["PATH"] = os.pathsep.join([str(programs), self._variables["PATH"]])
        self._cleanup = cleanup
        self._python: tuple[subprocess.Popen[bytes], int] | None = None

    def write(self, block: Block) -> None:
        path = self._folder / str(block.file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.code, encoding="utf-8")

    def run_commands(self, block: Block) -> None:
        script = f"trap 'env -0 >\"$0\"' EXIT\n{block.code}"
        with self._reporting(block), self._log.open("a") as log:
            subprocess.run(
                ["bash", "-e", "-c", script, self._state],
                cwd=self._folder,
                env=self._variables | {"PWD": str(self._folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=SECONDS_PER_BLOCK,
                check=True,
            )
        settings = (text.partition("=") for text in self._state.read_text().split("\0") if text)
        self._variables = {name: value for name, _, value in settings}
        self._folder = Path(self._variables["PWD"])

    def run_python(self, block: Block) -> None:
        self._python = process, replies = self._python or self._start_python()
        request = {
            "page": str(block.page),
            "line": block.line,
            "code": block.code,
            "folder": str(self._folder),
            "variables": self._variables,
        }
        assert process.stdin is not None
        with self._reporting(block):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            if not select.select([replies], [], [], SECONDS_PER_BLOCK)[0]:
                raise subprocess.TimeoutExpired("python", SECONDS_PER_BLOCK)
            if not os.read(replies, 1):
                raise subprocess.CalledProcessError(process.wait(), "python")

    def _start_python(self) -> tuple[subprocess.Popen[bytes], int]:
        replies, writer = os.pipe()
        self._cleanup.callback(os.close, replies)
        with self._log.open("a") as log:
            process = subprocess.Popen(
                ["python", "-u", Path(__file__).with_name("interpreter.py"), str(writer)],
                env=self._variables,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[writer],
            )
        os.close(writer)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process, replies

    @contextlib.contextmanager
    def _reporting(self, block: Block) -> Iterator[None]:
        """Print what a block writes, and give that as the reason if it fails."""
        self._log.write_text("")
        try:
            yield
        except subprocess.SubprocessError as error:
            what = "did not end" if isinstance(error, subprocess.TimeoutExpired) else "failed"
            output = self._log.read_text(errors="replace")
            raise block.error(f"this block {what}:\n{block.code}\n{output}") from None
        print(f"{block.page.name}:{block.line}\n{self._log.read_text(errors='replace')}")
