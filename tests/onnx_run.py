"""Runs folders in the ONNX test-data layout through `onnx-run test`."""

import json
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tools.host import BUILD, CORES

BATCH = 64
SECONDS_PER_BATCH = 900
CRASH = "onnx-run crashed or hung"
# The flags for each way of running a provider. A name is the provider's, then any variant.
TARGETS = {
    "cpu": ("-p", "cpu"),
    "cpu-avx2": ("-p", "cpu", "--option", "max_isa=avx2"),
    "reference": ("-p", "reference"),
    "vulkan": ("-p", "vulkan", "--no-fallback"),
    "vulkan-masked": ("-p", "vulkan", "--no-fallback", "--option", "mask_features=all"),
    "d3d12": ("-p", "d3d12", "--no-fallback"),
    "d3d12-masked": ("-p", "d3d12", "--no-fallback", "--option", "mask_features=all"),
}
GPUS = ("vulkan", "d3d12")
# The template for providers runs only the node cases.
EXAMPLE_PROVIDER = BUILD / "providers" / "example" / "ferrite_provider_example.so"
# The CPU provider between guard pages runs those, and the random graphs.
GUARDED = ("-p", str(BUILD / "test_providers" / "ferrite_provider_guarded.so"), "--no-fallback")
FLAGS = {
    **TARGETS,
    "example": ("-p", str(EXAMPLE_PROVIDER), "--no-fallback"),
    "guarded": GUARDED,
    "guarded-avx2": (*GUARDED, "--option", "max_isa=avx2"),
}


def inspect(provider: str, *arguments: str | Path) -> dict[str, Any]:
    command: list[str | Path] = [BUILD / "bin" / "onnx-run", "inspect", "--json", "-p", provider]
    report: dict[str, Any] = json.loads(subprocess.check_output([*command, *arguments]))
    return report


def run_batch(folders: Sequence[Path], target: str) -> dict[str, str]:
    """Run folders in one process. If that crashes or hangs, halve them to find the cause."""
    command: list[str | Path] = [BUILD / "bin" / "onnx-run", "test", *FLAGS[target], "--json"]
    command = ["timeout", "--foreground", "--signal=KILL", str(SECONDS_PER_BATCH), *command]
    result = subprocess.run([*command, *folders], capture_output=True, text=True, check=False)
    if not 0 <= result.returncode < 128:
        if len(folders) == 1:
            return {folders[0].name: f"{CRASH} (status {result.returncode})"}
        half = len(folders) // 2
        return run_batch(folders[:half], target) | run_batch(folders[half:], target)
    if not result.stdout:
        raise RuntimeError(f"onnx-run exited with status {result.returncode}: {result.stderr}")
    cases = zip(folders, json.loads(result.stdout)["cases"], strict=True)
    return {folder.name: case["error"] for folder, case in cases if not case["passed"]}


def run_folders(folders: Sequence[Path], target: str) -> dict[str, str]:
    """Return the error of each folder that failed, by the folder's name."""
    batches = [folders[start : start + BATCH] for start in range(0, len(folders), BATCH)]
    with ThreadPoolExecutor(CORES) as pool:
        results = pool.map(lambda batch: run_batch(batch, target), batches)
    return {name: error for result in results for name, error in result.items()}
