"""Races ONNX Runtime on each generic operator, at about a million elements.

A ratio is Ferrite's best time over ONNX Runtime's, so above 1 Ferrite is slower. The status is 1
if a case fails or passes the limit.
"""

import argparse
import math
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as registry

import ferrite
from bench.operator_cases import Case, all_cases

LIMIT = 2
# Products, convolutions, attention and recurrences have tuned code, which `./x bench` races.
TUNED = re.compile("MatMul|Gemm|Conv|Attention|RNN|GRU|LSTM")
# Of an output's largest magnitude. It catches wrong formulas; the tests judge accuracy.
TOLERANCE = 2e-3

Run = Callable[[], Sequence[Any]]


@dataclass
class Timing:
    name: str
    threads: int
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        times = f"{self.ours * 1e3:10.3f}{self.theirs * 1e3:10.3f}"
        return f"{self.name:<48}{self.threads:8}{times}{self.ratio:8.2f}"


def load(case: Case, threads: int) -> tuple[Run, Run]:
    """Return Ferrite's run and ONNX Runtime's."""
    model, feed = case.model().SerializeToString(), case.feed()
    options = ferrite.SessionOptions()
    options.intra_op_num_threads = threads
    ours = ferrite.InferenceSession(model, options, ["cpu"])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 4
    # Its threads may spin during a run, but would otherwise go on through Ferrite's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    theirs = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    return lambda: ours.run(None, feed), lambda: theirs.run(None, feed)


def compare(case: Case, ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> None:
    for k, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            raise ValueError(f"output {k} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}")
        allowed = TOLERANCE * float(np.abs(b).max()) if b.dtype.kind == "f" else case.slack
        if case.random:
            a, b = np.array([a.mean(), a.std()]), np.array([b.mean(), b.std()])
            allowed = 0.05 * b[1]
        if np.array_equal(a, b):
            continue
        error = np.abs(a.astype(np.float64) - b).max()
        if not error <= allowed:
            raise ValueError(f"output {k} differs by {error:.3g}")


def best_times(runs: Sequence[Run], seconds: float) -> list[float]:
    """The runs take turns, of a few milliseconds so that each has warm caches and threads."""
    best = [math.inf] * len(runs)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 2 or time.perf_counter() < deadline:
        rounds += 1
        for k, run in enumerate(runs):
            turn_ends = time.perf_counter() + 0.008
            while (start := time.perf_counter()) < turn_ends:
                run()
                best[k] = min(best[k], time.perf_counter() - start)
    return best


def race(case: Case, threads: int, seconds: float) -> Timing:
    ours, theirs = load(case, threads)
    compare(case, ours(), theirs())
    timing = Timing(case.name, threads, *best_times((ours, theirs), seconds))
    if timing.ratio > LIMIT * 0.9:  # A result near the limit deserves a longer look.
        again = best_times((ours, theirs), 2 * seconds)
        timing.ours, timing.theirs = min(timing.ours, again[0]), min(timing.theirs, again[1])
    return timing


def uncovered(cases: Sequence[Case]) -> list[str]:
    """The generic operators of both runtimes that have no case."""
    ours, domain = set(), ""
    for line in (Path(__file__).parents[1] / "docs" / "operators.md").read_text().splitlines():
        if line.startswith("## "):
            domain = "" if line == "## ai.onnx" else line[3:]
        elif line.startswith("| "):
            ours.add((domain, line.split("|")[1].strip()))
    theirs = {(kernel.domain, kernel.op_name) for kernel in registry.get_all_opkernel_def()}
    missing = (ours & theirs) - {(case.domain, case.op) for case in cases}
    return sorted(op for _, op in missing if not TUNED.search(op))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./x bench-operators", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the start of a case's name")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.05, help="for each case")
    arguments = parser.parse_args()
    cases = list(all_cases())
    chosen = [case for case in cases if case.name.startswith(tuple(arguments.names or [""]))]
    if not chosen:
        parser.error("no case has such a name")

    timings, failures = [], []
    for case in chosen:
        for threads in arguments.threads:
            try:
                timings.append(race(case, threads, arguments.seconds))
            except Exception as error:  # ONNX Runtime's errors share no other base.
                failures.append(f"{case.name} failed: {error}")
                break
    print(f"{'Case':<48}{'Threads':>8}{'Ours, ms':>10}{'ORT, ms':>10}{'Ratio':>8}")
    print(*sorted(timings, key=lambda timing: timing.ratio), *failures, sep="\n")
    if not arguments.names:
        print("Shared operators without a case:", ", ".join(uncovered(cases)))
    losses = sum(timing.ratio > LIMIT for timing in timings)
    mean = math.exp(sum(math.log(timing.ratio) for timing in timings) / max(len(timings), 1))
    print(
        f"{losses} of {len(timings)} ratios are above {LIMIT}; their geometric mean is {mean:.2f}."
    )
    return 1 if losses or failures else 0


if __name__ == "__main__":
    sys.exit(main())
