"""Test the Vulkan provider on this machine's GPU, then race it against ONNX Runtime's WebGPU plugin
and PyTorch on CUDA. A ratio above 1 means that Ferrite is faster."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench import cases, race, report
from bench.gpu_runtimes import DEVICE_VARIABLE
from bench.worker import Case
from tools import data, gpu, vulkan
from tools.host import BUILD, CORES, locked, say

SUBJECT = "vulkan"
PEERS = ("ort-webgpu", "torch-eager", "torch-graph")
GEMMS: dict[str, type[np.floating]] = {"gemm_float32": np.float32, "gemm_float16": np.float16}
THREADS = min(CORES, 4)
MOST_EXPORTS_AT_ONCE = 8  # Each takes some gigabytes.


@dataclasses.dataclass(frozen=True)
class Device:
    index: int
    name: str
    kind: str
    fingerprint: str


def choose_device(listing: dict[str, Any], rehearse: bool) -> Device:
    """Return the first hardware GPU in what `onnx-run providers` lists, or exit."""
    provider = next((p for p in listing["providers"] if p["name"] == SUBJECT), None)
    if provider is None or not provider["devices"]:
        reason = provider["error"] if provider else "the provider was not built"
        sys.exit(f"gpu-race: no Vulkan device: {reason}")
    devices = [
        Device(index, device["name"], device["kind"], device["fingerprint"])
        for index, device in enumerate(provider["devices"])
    ]
    device = next((device for device in devices if device.kind == "gpu"), devices[0])
    if device.kind != "gpu" and not rehearse:
        sys.exit(
            f"gpu-race: {device.name} is a software device, whose timings are not GPU speed. "
            "--rehearse runs everything without showing any."
        )
    return device


def export_zoo(names: Sequence[str]) -> dict[str, str]:
    """Export the missing models side by side, and return why any could not be."""

    def export(name: str) -> str:
        command: list[str | Path] = [python, data.SCRIPTS / "make_zoo.py", data.ZOO, name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        last_line = done.stderr.strip().rpartition("\n")[2]
        return f"status {done.returncode}: {last_line}" if done.returncode else ""

    with locked("zoo"), ThreadPoolExecutor(min(CORES, MOST_EXPORTS_AT_ONCE)) as pool:
        if absent := data.missing(data.ZOO, names):
            python = data.zoo_python()
            say(f"exporting {', '.join(absent)} into {data.ZOO}")
        return {name: error for name, error in zip(absent, pool.map(export, absent)) if error}


def results(
    arguments: argparse.Namespace, peers: Sequence[str], unexported: dict[str, str]
) -> Iterator[report.Result]:
    for name in arguments.models:
        if name in unexported:
            yield report.Result(name, THREADS, errors={"export": unexported[name]})
            continue
        with tempfile.TemporaryDirectory() as scratch:
            case: Case = (
                cases.gemm_chain(Path(scratch), arguments.gemm_size, GEMMS[name])
                if name in GEMMS
                else cases.from_folder(data.ZOO / name)
            )
            yield race.measure(name, case, THREADS, [SUBJECT, *peers], arguments.seconds)


def rehearsal_row(result: report.Result) -> str:
    right = [] if result.median_ms is None else [SUBJECT, *result.peers]
    line = f"{result.model}: right outputs from {', '.join(right) or 'nobody'}"
    return "\n".join([line, *(f"  {name}: {error}" for name, error in result.errors.items())])


def gemm_summary(result: report.Result, size: int) -> str:
    times = {SUBJECT: result.median_ms} | {name: p.median_ms for name, p in result.peers.items()}
    operations = cases.GEMM_CHAIN * 2 * size**3
    rates = ", ".join(f"{name} {operations / ms / 1e9:.2f}" for name, ms in times.items() if ms)
    return f"{result.model} at {size}, in TFLOP/s: {rates or 'failed'}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./x gpu-race", description=__doc__)
    names = [*GEMMS, *data.FLOAT_ZOO_MODELS]
    add = parser.add_argument
    add("--models", nargs="*", choices=names, default=names, metavar="MODEL", help=", ".join(names))
    add("--gemm-size", type=int, default=4096, metavar="N", help="(default: 4096)")
    add("--seconds", type=float, default=4, help="length of each race (default: 4)")
    add("--skip-tests", action="store_true", help="only race")
    add("--rehearse", action="store_true", help="accept a software device, and show no timings")
    add("--json", type=Path, metavar="FILE", help="also write the results to a file")
    arguments = parser.parse_args()
    if arguments.gemm_size < 1:
        parser.error("--gemm-size must be positive")
    if arguments.rehearse and arguments.json:
        parser.error("a rehearsal has no results for --json")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    listing = subprocess.check_output([BUILD / "bin" / "onnx-run", "providers", "--json"])
    device = choose_device(json.loads(listing), arguments.rehearse)
    print(f"device: {device.name} ({device.kind})\ndriver: {device.fingerprint}", flush=True)

    zoo = [name for name in arguments.models if name not in GEMMS]
    unexported = export_zoo(zoo if arguments.skip_tests else data.FLOAT_ZOO_MODELS)
    passed = None if arguments.skip_tests else gpu.run_tests()
    print(f"tests: {'skipped' if passed is None else 'passed' if passed else 'FAILED'}", flush=True)

    os.environ.update(dict.fromkeys(vulkan.CHECKS, "0") | {DEVICE_VARIABLE: str(device.index)})
    if arguments.rehearse:
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    else:
        print(report.heading(SUBJECT, PEERS))
    finished = []
    for result in results(arguments, [*PEERS, *["torch-cpu"] * arguments.rehearse], unexported):
        finished.append(result)
        print(
            rehearsal_row(result) if arguments.rehearse else report.row(result, PEERS), flush=True
        )

    if not arguments.rehearse:
        means = report.geometric_means([r for r in finished if r.model not in GEMMS])
        gemms = [gemm_summary(r, arguments.gemm_size) for r in finished if r.model in GEMMS]
        print("\n".join([*gemms, *map(report.summary, means)]))
        if arguments.json:
            document = {"device": device, "tests_passed": passed, "gemm_size": arguments.gemm_size}
            document |= {"gemm_chain": cases.GEMM_CHAIN, "results": finished, "means": means}
            arguments.json.write_text(json.dumps(document, indent=2, default=dataclasses.asdict))
    return 0 if passed is not False and all(r.median_ms is not None for r in finished) else 1


if __name__ == "__main__":
    sys.exit(main())
