"""The times of a session's steps, as a Chrome trace like ONNX Runtime's."""

import datetime
import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from ferrite import _library
from ferrite._library import decode


class RunTimes:
    """Collects the steps of one run, which starts now."""

    def __init__(self) -> None:
        self.start = time.perf_counter_ns()
        steps: list[tuple[str, str, int]] = []

        def add(_user: object, pointer: Any) -> None:
            step = pointer.contents
            steps.append((decode(step.name), decode(step.provider), step.nanoseconds))

        self.steps = steps
        self.callback = _library.Profile(add)


class Profiler:
    """Any thread may add to it."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin = time.perf_counter_ns()
        self._name = f"{prefix}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._path = Path(self._name).absolute()
        if not self._path.parent.is_dir():
            raise FileNotFoundError(f"profile_file_prefix: there is no folder {self._path.parent}")
        self._events: list[dict[str, object]] = []

    def add_loading(self) -> None:
        self._add("Session", "session_initialization", self._origin, time.perf_counter_ns())

    def add_run(self, run: RunTimes) -> None:
        """The library gives only the steps' lengths, so they are laid end to end."""
        self._add("Session", "model_run", run.start, time.perf_counter_ns())
        start = run.start
        for name, provider, nanoseconds in run.steps:
            self._add("Node", f"{name}_kernel_time", start, start + nanoseconds, provider=provider)
            start += nanoseconds

    def write(self) -> str:
        """Return the file's name."""
        self._path.write_text(json.dumps(self._events))
        return self._name

    def _add(self, category: str, name: str, start: int, end: int, **arguments: str) -> None:
        self._events.append(
            {
                "cat": category,
                "name": name,
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": (start - self._origin) / 1000,
                "dur": (end - start) / 1000,
                "args": arguments,
            }
        )
