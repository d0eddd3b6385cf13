"""The two test runners, for any preset."""

import subprocess
from collections.abc import Callable

from tools import build, data, install, wine
from tools.host import CORES

# A file's tests share what they compile and run, so each file stays in one process.
PYTEST_WORKERS = (f"--numprocesses={CORES}", "--dist=loadfile")
# The arguments that add the slow tests to pytest's usual choice.
PYTEST_FULL = ("-m", "not sanitized")


def ctest(preset: str) -> tuple[str, ...]:
    return ("ctest", "--preset", preset, "--parallel", str(CORES), "--progress")


def prepare(preset: str) -> None:
    """Build and fetch what the quick tests need."""
    install.system_packages(install.TEST_PACKAGES)
    build.build(preset)
    data.node_cases()
    data.published()
    wine.environment()  # Otherwise the first shader would install Wine, and show no progress.


def run_all(*stages: Callable[[], None]) -> None:
    """Go on after a stage fails, and then raise the first failure."""
    failures: list[BaseException] = []
    for stage in stages:
        try:
            stage()
        except (subprocess.CalledProcessError, SystemExit) as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
