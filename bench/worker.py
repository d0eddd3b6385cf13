"""One runtime with one model loaded. Usage: python -m bench.worker RUNTIME THREADS CASE_FILE

It first prints "ready", or why it cannot race. Each line of input then gives the length of a turn
in seconds, and is answered with the median seconds of a run during that turn.
"""

import fcntl
import os
import pickle
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.gpu_runtimes import GPU_RUNTIMES
from bench.runtimes import DECODERS, RUNTIMES, Feed, Run

WARM_UP_SECONDS = 0.3


@dataclass(frozen=True)
class Case:
    """A model, its inputs, and the outputs that a contestant must give before it is timed."""

    model: Path
    inputs: Feed
    outputs: Sequence[np.ndarray]
    relative_l2: float
    later: Sequence[Feed] = ()
    """The inputs of more runs, which are timed with the first. `outputs` are those of the last."""
    carried: Sequence[str] = ()
    """The inputs that each of those takes from the outputs before it, after the first output."""

    def play(self, run: Run) -> Sequence[np.ndarray]:
        outputs = run(self.inputs)
        for feed in self.later:
            outputs = run({**feed, **dict(zip(self.carried, outputs[1:]))})
        return outputs

    def check(self, outputs: Sequence[np.ndarray]) -> None:
        """Raise ValueError unless `outputs` are right."""
        for index, (got, expected) in enumerate(zip(outputs, self.outputs, strict=True)):
            if got.shape != expected.shape:
                raise ValueError(f"output {index} has shape {got.shape}, not {expected.shape}")
            error = np.linalg.norm(got.astype(np.float64) - expected) / np.linalg.norm(expected)
            if not error <= self.relative_l2:
                raise ValueError(f"output {index} is off by {error:.2g}, over {self.relative_l2}")


def median_seconds(run: Run, case: Case, seconds: float) -> float:
    stamps = [time.perf_counter()]
    while len(stamps) == 1 or stamps[-1] - stamps[0] < seconds:
        case.play(run)
        stamps.append(time.perf_counter())
    return statistics.median(np.diff(stamps).tolist())


def main() -> None:
    runtime, threads, case_file = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a runtime prints must not pass for an answer.
    case: Case = pickle.loads(Path(case_file).read_bytes())
    try:
        run = (DECODERS if case.carried else RUNTIMES | GPU_RUNTIMES)[runtime](
            case.model, int(threads)
        )
        # Contestants load together but warm up in turn, since some choose kernels by timing them.
        with Path(case_file).with_name("turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            case.check(case.play(run))
            median_seconds(run, case, WARM_UP_SECONDS)
    except Exception as error:  # Each runtime has exceptions of its own.
        print(" ".join(f"{type(error).__name__}: {error}".split()), file=answers)
        return
    print("ready", file=answers)
    for line in sys.stdin:
        print(median_seconds(run, case, float(line)), file=answers)


if __name__ == "__main__":
    main()
