"""Stopping the library in mid-call: by RunOptions.terminate, and by Ctrl-C."""

import _thread
import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable
from ctypes import byref, c_void_p
from dataclasses import dataclass, field

from ferrite import _library, _log

Call = Callable[[c_void_p | None], int | None]
"""Calls the library with the ferrite_cancel that it is given, and returns the error."""


class Cancel:
    """Owns a ferrite_cancel."""

    __slots__ = ("handle",)
    _release = _library.cancel_release  # The module may be cleared before the last one goes.

    def __init__(self) -> None:
        self.handle = c_void_p()
        _library.check(_library.cancel_create(byref(self.handle)))

    def __del__(self) -> None:
        type(self)._release(self.handle)

    def trigger(self) -> None:
        _library.cancel_trigger(self.handle)


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Any number of runs may share one."""

    # These have no effect. A run's messages follow its session's options.
    log_severity_level: int = _log.DEFAULT
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    entries: dict[str, str] = field(default_factory=dict)

    _terminate: bool = field(default=False, init=False)
    _running: set[Cancel] = field(default_factory=set, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Setting it, from any thread, fails the runs that have these options until it is unset."""
        return self._terminate

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        self._terminate = terminate
        if terminate:
            for cancel in self._running.copy():
                cancel.trigger()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """This has no effect."""
        self.entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self.entries:
            raise RuntimeError(f"the options have no entry '{key}'")
        return self.entries[key]


class _Watcher:
    """A thread that cancels the main thread's call when SIGINT arrives.

    Python runs a signal's handler only once the call has returned. But it writes the signal's
    number to the wake-up descriptor at once, and so the call borrows that.
    """

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        self._own_cancel = self._cancel = Cancel()
        self._displaced = -1
        self._interrupted = False
        # Thread.start waits on a lock, and can turn a KeyboardInterrupt into a RuntimeError.
        _thread.start_new_thread(self._watch, ())

    def call(self, function: Call, cancel: Cancel | None) -> int | None:
        self._cancel = cancel = cancel or self._own_cancel
        displaced: list[int] = []
        try:
            try:
                # In one step, so that no KeyboardInterrupt comes between taking and keeping it.
                displaced.extend(map(signal.set_wakeup_fd, [self._writer.fileno()]))
                self._displaced = displaced[0]
            except ValueError:
                pass  # In an embedded Python, another thread may be the one that gets signals.
            error = function(cancel.handle)
        finally:
            if displaced:
                signal.set_wakeup_fd(displaced[0])
        if self._interrupted:  # The exception was raised in a callback, and lost there.
            _library.error_release(error)
            raise KeyboardInterrupt
        return error

    def close(self) -> None:
        self._writer.close()

    def _watch(self) -> None:
        with self._reader:
            while numbers := self._reader.recv(64):
                self._pass_on(numbers)
                # Another handler may well mean to let the work finish.
                raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
                if signal.SIGINT in numbers and raises:
                    self._interrupted = True
                    self._cancel.trigger()

    def _pass_on(self, numbers: bytes) -> None:
        """An event loop learns of signals through the descriptor that was displaced."""
        if self._displaced not in (-1, self._writer.fileno()):
            with contextlib.suppress(OSError):
                os.write(self._displaced, numbers)


_watcher: _Watcher | None = None


def _drop_watcher() -> None:
    global _watcher
    if _watcher:
        _watcher.close()
    _watcher = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_watcher)


def _interruptible(function: Call, cancel: Cancel | None) -> int | None:
    global _watcher
    if threading.get_ident() != threading.main_thread().ident:
        return function(cancel.handle if cancel else None)
    try:
        _watcher = _watcher or _Watcher()
        return _watcher.call(function, cancel)
    except KeyboardInterrupt:
        _drop_watcher()  # It may not have read the signal yet, and must not stop a later call.
        raise


def stoppable(function: Call, options: RunOptions | None = None) -> int | None:
    """Return the error that the function returns."""
    if options is None:
        return _interruptible(function, None)
    cancel = Cancel()
    try:
        options._running.add(cancel)
        if options.terminate:
            cancel.trigger()
        return _interruptible(function, cancel)
    finally:
        options._running.discard(cancel)
