"""Runs the formatters, the linters and the type checker."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import build, includes, install, tidy
from tools.host import ROOT, run, say

C_SUFFIXES = (".c", ".cc", ".h", ".hpp")


def project_files(paths: Sequence[Path]) -> list[Path]:
    """Return the files under `paths`, or all files, that git tracks or does not ignore."""
    if absent := [str(path) for path in paths if not path.exists()]:
        sys.exit(f"x: no such file or folder: {', '.join(absent)}")
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output([*command, *(p.resolve() for p in paths)], cwd=ROOT, text=True)
    return sorted({Path(name) for name in names.split("\0") if (ROOT / name).is_file()})


def is_test(file: Path) -> bool:
    return file.name.startswith("test_") or file.name == "conftest.py"


def passes(*command: str, files: Sequence[Path]) -> bool:
    try:
        if files:
            run(*command, *files)
    except subprocess.CalledProcessError:
        return False
    return True


def check(paths: Sequence[Path]) -> bool:
    """Run every check, and tell whether all of them passed."""
    install.system_packages(install.LINT_PACKAGES)
    build.build("release", "ferrite_all_schemas")
    files = project_files(paths)
    native = [file for file in files if file.suffix in C_SUFFIXES]
    python = [file for file in files if file.suffix == ".py" or file == Path("x")]
    results = {
        "clang-format": passes("clang-format", "--dry-run", "--Werror", files=native),
        "includes": includes.check(native),
        "ruff format": passes("ruff", "format", "--check", files=python),
        "ruff": passes("ruff", "check", files=python),
        "mypy": passes("mypy", files=[file for file in python if not is_test(file)]),
        "clang-tidy": tidy.check(native),
    }
    failed = [name for name, passed in results.items() if not passed]
    say(f"lint failed: {', '.join(failed)}" if failed else f"lint passed: {', '.join(results)}")
    return not failed
