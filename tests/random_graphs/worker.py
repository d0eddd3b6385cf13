"""Compares graphs in another process, so that a crash or a hang is a failure like any other."""

import multiprocessing
import os
import resource
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from tests.random_graphs.compare import Failure

T = TypeVar("T")
SECONDS_UNTIL_HUNG = 600


def serve(connection: Connection, environment: dict[str, str]) -> None:
    os.environ.clear()  # The server has the variables of the moment when it started.
    os.environ.update(environment)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while call := connection.recv():
        signal.alarm(SECONDS_UNTIL_HUNG)
        try:
            connection.send(call[0](*call[1:]))
        except Exception as error:
            connection.send(Failure("the test itself failed", repr(error)))
        signal.alarm(0)


class Worker:
    def __enter__(self) -> "Worker":
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.send(None)
        self._process.join()

    def _start(self) -> None:
        # The server has imported everything, so a worker that crashed is replaced at once.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, dict(os.environ)))
        self._process.start()
        theirs.close()

    def call(self, function: Callable[..., T], *arguments: Any) -> T | Failure:
        self._connection.send((function, *arguments))
        try:
            result: T | Failure = self._connection.recv()
        except EOFError:
            self._process.join()
            status = self._process.exitcode or 0
            self._start()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            return Failure("hung" if status == -signal.SIGALRM else "crashed", cause)
        return result
