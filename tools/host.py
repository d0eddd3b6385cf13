"""Where things are, and how commands run."""

import contextlib
import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRESET = os.environ.get("FERRITE_PRESET", "release")
SANITIZED_PRESETS = ("asan", "tsan")
SANITIZED = PRESET in SANITIZED_PRESETS
BUILD = ROOT / "build" / PRESET
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
# Whether this is an unpacked ./x gpu-bundle, which builds and downloads nothing.
BUNDLED = (ROOT / "bundled-cache").is_dir()
SHARED_CACHE = Path(os.environ.get("FERRITE_CACHE") or USER_CACHE / "ferrite").resolve()
CACHE = ROOT / "bundled-cache" if BUNDLED else SHARED_CACHE
DATA = CACHE / "data"
VENV = CACHE / "venv"
CORES = len(os.sched_getaffinity(0))


def say(message: str) -> None:
    print(f"x: {message}", file=sys.stderr, flush=True)


def prepend(name: str, *folders: Path) -> str:
    """Return the search path in the variable `name`, with `folders` in front."""
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))


def environment(preset: str = PRESET) -> dict[str, str]:
    """Return the process's environment with the build and the virtual environment in front."""
    build = BUILD.with_name(preset)
    return {
        "CMAKE_BUILD_PARALLEL_LEVEL": str(CORES),
        **os.environ,
        "PATH": prepend("PATH", VENV / "bin", build / "bin", ROOT / "tools" / "bin"),
        "PYTHONPATH": prepend("PYTHONPATH", ROOT / "api" / "python"),
        "FERRITE_CACHE": str(CACHE),
        "FERRITE_DATA": str(DATA),
        "FERRITE_LIBRARY": str(build / "lib" / "libferrite.so"),
        "FERRITE_PRESET": preset,
        "ORT_DISABLE_TELEMETRY": "1",
    }


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> None:
    """Run a command whose output is the result. Raises CalledProcessError if it fails."""
    subprocess.run(command, cwd=cwd, env=env or environment(), check=True)


def prepare(*command: str | Path, cwd: Path = ROOT) -> None:
    """Like `run`, for a command whose output is progress, and so goes to standard error."""
    subprocess.run(command, cwd=cwd, env=environment(), check=True, stdout=sys.stderr)


@contextlib.contextmanager
def locked(name: str, quiet: bool = False) -> Iterator[None]:
    """Keep other checkouts away from one part of the cache."""
    folder = CACHE / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not quiet:
                say(f"waiting for another process that is preparing the {name}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
