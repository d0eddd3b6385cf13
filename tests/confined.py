"""Runs a model in a process that has little memory, little stack and little processor time."""

import resource
import subprocess
from pathlib import Path

import onnx

from tools.host import BUILD, SANITIZED

DATA_BYTES = 10**9
STACK_BYTES = 2**20
# A sanitizer is slow, and reserves terabytes. There, an option sets the budget.
SLOWDOWN = 50 if SANITIZED else 1
OPTIONS = {"memory_budget": DATA_BYTES} if SANITIZED else {}


def confine(seconds: int) -> None:
    """Limit this process. The seconds are of processor time, so a busy machine changes nothing."""
    limits = {resource.RLIMIT_CPU: seconds * SLOWDOWN, resource.RLIMIT_CORE: 0}
    if not SANITIZED:
        limits |= {resource.RLIMIT_DATA: DATA_BYTES, resource.RLIMIT_STACK: STACK_BYTES}
    for kind, limit in limits.items():
        resource.setrlimit(kind, (limit, limit))


def onnx_run(*arguments: str | Path, seconds: int = 1) -> subprocess.CompletedProcess[str]:
    """Fail if the process dies, as it does when it passes a limit."""
    unset = [key for key in OPTIONS if not any(key in str(each) for each in arguments)]
    flags = [f"--option={key}={OPTIONS[key]}" for key in unset]
    result = subprocess.run(
        [BUILD / "bin" / "onnx-run", *arguments, *flags, "--threads=1"],
        preexec_fn=lambda: confine(seconds),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode >= 0, f"onnx-run died of signal {-result.returncode}: {result.stderr}"
    return result


def saved(model: onnx.ModelProto | bytes, folder: Path) -> Path:
    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path
