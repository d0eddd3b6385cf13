"""Times processes in short turns, so that a machine's drift affects them all alike."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

TURN_SECONDS = 0.1
LEAST_ROUNDS = 5


class ContestantError(Exception):
    """A contestant could not load the model, gave wrong outputs, or died."""


class Contestant:
    """A process that speaks as bench/worker.py does, and is stopped except during its turns.

    Stopping it keeps its spinning threads off the cores.
    """

    def __init__(self, command: Sequence[str | Path], cores: Sequence[int]) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,  # The kernel ends a stopped group whose parent has died.
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def wait_until_ready(self) -> None:
        if (answer := self._answer()) != "ready":
            raise ContestantError(answer)
        self._stop()

    def take_turn(self) -> float:
        """Return the seconds that one run takes."""
        self._process.send_signal(signal.SIGCONT)
        print(TURN_SECONDS, file=self._process.stdin, flush=True)
        seconds = float(self._answer())
        self._stop()
        return seconds

    def _answer(self) -> str:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return str(line.strip())
        raise ContestantError(f"ended with status {self._process.wait()}")

    def _stop(self) -> None:
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def race(contestants: Sequence[Contestant], seconds: float) -> list[list[float]]:
    """Return each contestant's time in every round. The order reverses from round to round."""
    times: list[list[float]] = [[] for _ in contestants]
    order = list(zip(contestants, times))
    end = time.monotonic() + seconds
    while len(times[0]) < LEAST_ROUNDS or time.monotonic() < end:
        for contestant, record in order:
            record.append(contestant.take_turn())
        order.reverse()
    return times


def speed_ratio(subject: Sequence[float], peer: Sequence[float]) -> float:
    """Return how many times as fast the subject is: the median over the rounds."""
    return statistics.median(theirs / ours for ours, theirs in zip(subject, peer, strict=True))
