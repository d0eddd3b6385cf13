"""Time how loading a graph and running it once grows with its nodes. Ten times the nodes may take
15 times as long, and 20 seconds. Each time is the best of some fresh processes."""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ferrite
from bench.large_graphs import KINDS, X

SMALL, LARGE = 10_000, 100_000
MOST_GROWTH = 15
MOST_SECONDS = 20


def load_and_run(path: Path, cpu_time: bool) -> tuple[float, list[NDArray[Any]]]:
    clock = time.process_time if cpu_time else time.perf_counter
    start = clock()
    session = ferrite.InferenceSession(path)
    outputs = session.run(None, {"x": X})
    return clock() - start, outputs


def seconds(kind: str, nodes: int, rounds: int, cpu_time: bool) -> float:
    model, expected = KINDS[kind].make(nodes)
    times = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(model.SerializeToString())
        for _ in range(rounds):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                elapsed, outputs = process.submit(load_and_run, path, cpu_time).result()
            np.testing.assert_allclose(outputs, expected, rtol=1e-4, atol=1e-4, err_msg=kind)
            times.append(elapsed)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help=f"of {', '.join(KINDS)} (default: all)")
    add("--rounds", type=int, default=2, help="(default: 2)")
    add("--cpu-time", action="store_true", help="count processor time, as on a busy machine")
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - set(KINDS):
        parser.error(f"unknown kinds: {', '.join(sorted(unknown))}")
    print(f"{'seconds for':18}{SMALL:>9,}{LARGE:>9,}{'ratio':>7}")
    passed = True
    for kind in arguments.kinds or KINDS:
        small, large = (
            seconds(kind, nodes, arguments.rounds, arguments.cpu_time) for nodes in (SMALL, LARGE)
        )
        fits = large <= MOST_GROWTH * small and large < MOST_SECONDS
        passed &= fits
        row = f"{kind:18}{small:9.2f}{large:9.2f}{large / small:7.1f}"
        print(row if fits else f"{row}  too slow", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
