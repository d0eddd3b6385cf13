"""A ferrite_session: opening one, and running it."""

import ctypes
import functools
import itertools
import weakref
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_void_p, sizeof
from typing import Any

from ferrite import _library, _log, _values
from ferrite._cancel import RunOptions, stoppable
from ferrite._library import check, decode, encode, listed
from ferrite._options import Translation
from ferrite._profile import Profiler, RunTimes

Feed = Mapping[str, Any]

_POINTER_SIZE = sizeof(c_void_p)
_RUN_OPTIONS_SIZE = sizeof(_library.RunOptions)


@functools.lru_cache(maxsize=64)
def _names(names: tuple[str, ...]) -> object:
    return (c_char_p * len(names))(*map(encode, names))


class LoadedModel:
    """Passes as the session's handle to any function of the library."""

    def __init__(self, model: str | bytes, options: Translation, least_severity: int) -> None:
        self._as_parameter_ = c_void_p()
        # At exit, another thread may still be running the session.
        weakref.finalize(self, _library.session_release, self._as_parameter_).atexit = False
        logging = _library.EnvironmentOptions(
            sizeof(_library.EnvironmentOptions), log=_log.CALLBACK, log_user=least_severity
        )
        environment = c_void_p()
        check(_library.environment_create(byref(logging), byref(environment)))
        try:
            check(stoppable(functools.partial(self._open, model, options, environment)))
        finally:
            _library.environment_release(environment)
        self.inputs = listed(_library.session_input, self)
        self.outputs = listed(_library.session_output, self)
        self.initializers = listed(_library.session_initializer, self)
        self._input_ports = {decode(port.name): port for port in self.inputs + self.initializers}

    def _open(
        self,
        model: str | bytes,
        options: Translation,
        environment: c_void_p,
        cancel: c_void_p | None,
    ) -> Any:
        pairs = [_library.Entry(encode(key), encode(value)) for key, value in options.entries]
        entries = (_library.Entry * len(pairs))(*pairs)
        given = _library.SessionOptions(
            sizeof(_library.SessionOptions), environment, entries, len(entries), cancel
        )
        results = byref(given), byref(self._as_parameter_)
        if isinstance(model, str):
            return _library.session_open(encode(model), *results)
        folder = encode(options.data_folder) if options.data_folder else None
        return _library.session_open_memory(model, len(model), folder, *results)

    def run(
        self,
        output_names: Sequence[str] | None,
        feed: Feed,
        options: RunOptions | None,
        profiler: Profiler | None,
        *,
        memories: Sequence[Any] = (),
        keep_on_device: bytes | None = None,
    ) -> list[int | None]:
        """Return a new handle for each output, which the caller takes over.

        `memories` and `keep_on_device` have an element for each name, or none at all. An output
        whose memory is not None is written there.
        """
        if isinstance(output_names, str):
            raise TypeError(f"output_names: expected a list, such as [{output_names!r}]")
        inputs = (c_void_p * len(feed))()
        outputs = (c_void_p * len(output_names or self.outputs))()
        names = _names(tuple(feed)), _names(tuple(output_names)) if output_names else None
        given = _library.RunOptions(_RUN_OPTIONS_SIZE, keep_on_device=keep_on_device)

        def call(cancel: c_void_p | None) -> Any:
            given.cancel = cancel
            return _library.session_run(
                self, byref(given), names[0], inputs, len(inputs), names[1], outputs, len(outputs)
            )

        lenders = []
        try:
            for (name, value), slot in zip(feed.items(), _slots(inputs)):
                lenders.append(_values.lend(name, value, self._input_ports.get(name), slot))
            for name, memory, slot in zip(output_names or (), memories, _slots(outputs)):
                if memory is not None:
                    lenders.append(_values.bind(name, memory, slot))
            if profiler:
                times = RunTimes()
                given.profile = times.callback
            check(stoppable(call, options))
            if profiler:
                profiler.add_run(times)
        except BaseException:
            _release(outputs)
            raise
        finally:
            _release(inputs)
        return outputs[:]


def _slots(handles: "ctypes.Array[c_void_p]") -> "itertools.count[int]":
    return itertools.count(ctypes.addressof(handles), _POINTER_SIZE)


def _release(handles: "ctypes.Array[c_void_p]") -> None:
    for handle in handles[:]:
        _library.value_release(handle)
