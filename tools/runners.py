"""The command lines of the two test runners, for any preset."""

from tools.host import CORES

# A file's tests share what they compile and run, so each file stays in one process.
PYTEST_WORKERS = (f"--numprocesses={CORES}", "--dist=loadfile")


def ctest(preset: str) -> tuple[str, ...]:
    return ("ctest", "--preset", preset, "--parallel", str(CORES), "--progress")
