"""The release build as a user has it: installed, outside the checkout."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools import host

# These lead into the checkout.
_DEVELOPMENT_VARIABLES = ("FERRITE_LIBRARY", "PYTHONPATH")


@functools.cache
def prefix() -> Path:
    """Return a tree that was installed and then moved. It lasts as long as this process."""
    scratch = Path(tempfile.mkdtemp(prefix="ferrite-installed-"))
    atexit.register(shutil.rmtree, scratch)
    run("cmake", "--install", host.BUILD, "--prefix", scratch / "staged", env=host.environment())
    return (scratch / "staged").rename(scratch / "ferrite")


def examples() -> Path:
    """Return the installed copy of examples/."""
    return prefix() / "share" / "ferrite" / "examples"


def environment(tree: Path | None = None) -> dict[str, str]:
    """Return the variables with which a user builds against `tree`, by default `prefix()`."""
    tree = tree or prefix()
    kept = {name: text for name, text in os.environ.items() if name not in _DEVELOPMENT_VARIABLES}
    folders = [folder for folder in os.get_exec_path() if Path(folder) != host.BUILD / "bin"]
    return kept | {
        "FERRITE": str(tree),
        "PATH": os.pathsep.join([str(tree / "bin"), *folders]),
        "PKG_CONFIG_PATH": host.prepend("PKG_CONFIG_PATH", tree / "lib" / "pkgconfig"),
        "CMAKE_PREFIX_PATH": host.prepend("CMAKE_PREFIX_PATH", tree),
    }


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Return the standard output of a command that must succeed, by default in `environment()`."""
    result = subprocess.run(
        command, cwd=cwd, env=env or environment(), capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def build_with_cmake(source: Path, build: Path, *settings: str) -> Path:
    """Build a project that calls find_package(ferrite), and return the folder `build`."""
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, *settings)
    run("cmake", "--build", build)
    return build
