"""Race Ferrite against other runtimes. A ratio above 1 means that the subject is faster."""

import argparse
import contextlib
import dataclasses
import json
import os
import pickle
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import cases, report
from bench.runtimes import RUNTIMES
from bench.turns import Contestant, ContestantError, race, speed_ratio
from bench.worker import Case
from tools import data
from tools.host import BUILD

MATMUL = "matmul"
FMA_PEAK = "fma_peak"
CORES = sorted(os.sched_getaffinity(0))


def command(runtime: str, threads: int, case_file: str) -> list[str | Path]:
    if runtime == FMA_PEAK:
        return [BUILD / "bin" / FMA_PEAK, str(cases.MATMUL_OPERATIONS)]
    python = data.zoo_python() if runtime.startswith("torch") else sys.executable
    return [python, "-m", "bench.worker", runtime, str(threads), case_file]


def measure(
    name: str, case: Case, threads: int, runtimes: Sequence[str], seconds: float
) -> report.Result:
    """Race the first of `runtimes` against those of the others that give the right outputs."""
    result = report.Result(name, threads)
    ready: list[tuple[str, Contestant]] = []
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(tempfile.NamedTemporaryFile())
        pickle.dump(case, file)
        file.flush()
        loading = [
            stack.enter_context(Contestant(command(runtime, threads, file.name), CORES[:threads]))
            for runtime in runtimes
        ]
        for runtime, contestant in zip(runtimes, loading):
            try:
                contestant.wait_until_ready()
                ready.append((runtime, contestant))
            except ContestantError as error:
                result.errors[runtime] = str(error)
                if not ready:
                    return result
        ours, *theirs = race([contestant for _, contestant in ready], seconds)
    result.median_ms, result.rounds = 1e3 * statistics.median(ours), len(ours)
    for (runtime, _), times in zip(ready[1:], theirs):
        result.peers[runtime] = report.Peer(
            1e3 * statistics.median(times), speed_ratio(ours, times)
        )
    return result


def model_folder(name: str) -> Path:
    if Path(name, "model.onnx").exists():
        return Path(name)
    return (data.published if name in data.PUBLISHED_MODELS else data.zoo)([name]) / name


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./x bench", description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        default=[*data.FLOAT_ZOO_MODELS, MATMUL],
        metavar="MODEL",
        help=f"names of zoo or published models, test-data folders, or '{MATMUL}' for the share of "
        "the FMA peak on one thread (default: the zoo's float models and that)",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2][: len(CORES)], metavar="N")
    parser.add_argument("--subject", choices=RUNTIMES, default="ferrite")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--peers", nargs="*", choices=RUNTIMES, default=["onnxruntime", "openvino"])
    peers.add_argument("--self", action="store_true", help="race the subject against itself")
    parser.add_argument("--seconds", type=float, default=6, help="length of each race (default: 6)")
    parser.add_argument("--json", action="store_true", help="print JSON; the table goes to stderr")
    arguments = parser.parse_args()
    if not all(1 <= threads <= len(CORES) for threads in arguments.threads):
        parser.error(f"--threads must be from 1 to {len(CORES)}, the number of cores")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    subject: str = arguments.subject
    peers: list[str] = [subject] if arguments.self else arguments.peers
    folders = [model_folder(name) for name in arguments.models if name != MATMUL]

    def show(text: str) -> None:
        print(text, file=sys.stderr if arguments.json else sys.stdout, flush=True)

    show(report.heading(subject, peers))
    results = []
    for threads in arguments.threads:
        for folder in folders:
            case = cases.from_folder(folder)
            results.append(
                measure(folder.name, case, threads, [subject, *peers], arguments.seconds)
            )
            show(report.row(results[-1], peers))
    means = report.geometric_means(results)
    summaries = [report.summary(mean) for mean in means]

    peak = None
    if MATMUL in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            case = cases.matmul(Path(scratch))
            results.append(measure(MATMUL, case, 1, [subject, *peers, FMA_PEAK], arguments.seconds))
        show(report.row(results[-1], peers))
        if ideal := results[-1].peers.pop(FMA_PEAK, None):
            peak = {"gflops": cases.MATMUL_OPERATIONS / ideal.median_ms / 1e6, "share": ideal.ratio}
            summaries.append(
                f"{MATMUL}: {ideal.ratio:.1%} of the FMA peak, {peak['gflops']:.1f} GFLOP/s"
            )
    show("\n".join(summaries))

    if arguments.json:
        document = {"subject": subject, "results": results, "means": means, "fma_peak": peak}
        print(json.dumps(document, indent=2, default=dataclasses.asdict))
    return 0 if all(result.median_ms is not None for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
