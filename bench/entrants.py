"""Starts the processes of one race, and collects its result."""

import contextlib
import os
import pickle
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import report
from bench.turns import Contestant, ContestantError, race, speed_ratio
from bench.worker import Case
from tools import data
from tools.host import BUILD

CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Entrant:
    name: str
    command: Sequence[str | Path]


def python(runtime: str, case: Case, scratch: Path, threads: int) -> Entrant:
    """Return a runtime's Python binding, with a case that goes into `scratch`."""
    file = scratch / f"case-{len(list(scratch.iterdir()))}"
    file.write_bytes(pickle.dumps(case))
    interpreter = data.zoo_python() if runtime.startswith("torch") else sys.executable
    return Entrant(runtime, [interpreter, "-m", "bench.worker", runtime, str(threads), file])


def program(name: str, executable: str, *arguments: object) -> Entrant:
    return Entrant(name, [BUILD / "bin" / executable, *map(str, arguments)])


def measure(name: str, entrants: Sequence[Entrant], threads: int, seconds: float) -> report.Result:
    """Race the first entrant against those of the others that give the right outputs."""
    result = report.Result(name, threads)
    ready: list[tuple[str, Contestant]] = []
    with contextlib.ExitStack() as stack:
        loading = [
            stack.enter_context(Contestant(entrant.command, CORES[:threads]))
            for entrant in entrants
        ]
        for entrant, contestant in zip(entrants, loading):
            try:
                contestant.wait_until_ready()
                ready.append((entrant.name, contestant))
            except ContestantError as error:
                result.errors[entrant.name] = str(error)
                if not ready:
                    return result
        ours, *theirs = race([contestant for _, contestant in ready], seconds)
    result.median_ms, result.rounds = 1e3 * statistics.median(ours), len(ours)
    for (peer, _), times in zip(ready[1:], theirs):
        result.peers[peer] = report.Peer(1e3 * statistics.median(times), speed_ratio(ours, times))
    return result
