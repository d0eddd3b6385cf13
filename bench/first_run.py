"""Opens one model in a fresh process. Usage: python -m bench.first_run RUNTIME THREADS CASE_FILE

Prints the seconds of start-up, and the most bytes that were resident beyond Python, numpy and the
case. Importing the runtime counts towards the memory, but not the time.
"""

import importlib
import itertools
import pickle
import statistics
import sys
import time
from pathlib import Path

from bench.runtimes import RUNTIMES
from bench.worker import Case

STEADY_RUNS = 5


def status_bytes(key: str) -> int:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[key].split()[0]) * 1024


def main() -> None:
    runtime, threads, case_file = sys.argv[1:]
    case: Case = pickle.loads(Path(case_file).read_bytes())
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_bytes("VmRSS")
    importlib.import_module(runtime)
    moments = [time.perf_counter()]
    run = RUNTIMES[runtime](case.model, int(threads))
    for _ in range(1 + STEADY_RUNS):
        run(case.inputs)
        moments.append(time.perf_counter())
    peak = status_bytes("VmHWM") - before
    case.check(run(case.inputs))
    first, *steady = (end - start for start, end in itertools.pairwise(moments))
    print(first - statistics.median(steady), peak)


if __name__ == "__main__":
    main()
