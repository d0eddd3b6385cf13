"""Sessions and their options."""

import ctypes
import functools
import itertools
import json
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_char_p, c_void_p, sizeof
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from ferrite import _library, _tensors
from ferrite._device_tensor import DeviceTensor
from ferrite._library import check, decode, encode

Model = str | os.PathLike[str] | bytes
Feed = Mapping[str, npt.ArrayLike | DeviceTensor]

_PROVIDER_ALIASES = {"CPUExecutionProvider": "cpu"}
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}
_POINTER_SIZE = sizeof(c_void_p)


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    """0 means one for each processor."""
    log_severity_level: int = 2
    """The least that is written to standard error: 0 verbose, 1 info, 2 warning, 3 error."""
    entries: list[tuple[str, str]] = field(default_factory=list)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Set an option of the C API. An unknown key is an error when the session is made."""
        self.entries.append((key, value))


@dataclass(frozen=True)
class NodeArg:
    """An input or an output as the model declares it."""

    name: str
    type: str
    """For example "tensor(float)"."""
    shape: list[int | str | None] | None
    """Each size is a number, a name or unknown. None when even the rank is unknown."""


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str] | None = None,
    ) -> None:
        """`providers` are names or paths, in priority order, each with an optional ":DEVICE"."""
        self._session = _open(path_or_bytes, sess_options or SessionOptions(), providers or ())
        # At exit, another thread may still be running the session.
        weakref.finalize(self, _library.session_release, self._session).atexit = False
        self._inputs = _listed(_library.session_input, self._session)
        self._outputs = _listed(_library.session_output, self._session)
        self._input_types = {decode(port.name): port.dtype for port in self._inputs}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._outputs]

    @property
    def metadata(self) -> dict[str, str]:
        entries = _listed(_library.session_metadata, self._session)
        return {decode(entry.key): decode(entry.value) for entry in entries}

    @property
    def counters(self) -> dict[str, int]:
        """What the session has done so far, by the names in the C API's `ferrite_counters`."""
        counters = _library.Counters(sizeof(_library.Counters))
        check(_library.session_counters(self._session, byref(counters)))
        return {name: getattr(counters, name) for name, *_ in counters._fields_[1:]}

    @property
    def compile_count(self) -> int:
        """How many graphs and pieces of machine code the session has compiled so far."""
        counters = self.counters
        return counters["graph_compilations"] + counters["device_compilations"]

    @property
    def transferred_bytes(self) -> tuple[int, int]:
        """How much has been copied to, and from, the own memory of the session's devices."""
        counters = self.counters
        return counters["uploaded_bytes"], counters["downloaded_bytes"]

    def run(self, output_names: Sequence[str] | None, input_feed: Feed) -> list[np.ndarray]:
        """Return the named outputs, or all of them in the graph's order.

        An array must have the input's element type. Lists and numbers are converted to it.
        """
        return _tensors.adopt(self._run(output_names, input_feed, keep_on_device=False))

    def run_on_device(
        self, output_names: Sequence[str] | None, input_feed: Feed
    ) -> list[DeviceTensor]:
        """Like run, but leave each output with the provider that computed it."""
        return list(map(DeviceTensor, self._run(output_names, input_feed, keep_on_device=True)))

    def upload(self, value: np.ndarray | DeviceTensor) -> DeviceTensor:
        """Put a tensor that many runs will read in the memory of the first provider."""
        tensor, uploaded = c_void_p(), c_void_p()
        _lender = self._lend("upload", value, ctypes.addressof(tensor))
        error = _library.session_upload(self._session, tensor, byref(uploaded))
        _library.value_release(tensor)
        check(error)
        return DeviceTensor(uploaded.value)

    def _run(
        self, output_names: Sequence[str] | None, input_feed: Feed, *, keep_on_device: bool
    ) -> list[int | None]:
        inputs = (c_void_p * len(input_feed))()
        outputs = (c_void_p * len(output_names or self._outputs))()
        slots = itertools.count(ctypes.addressof(inputs), _POINTER_SIZE)
        options = None
        if keep_on_device:
            flags = b"\1" * len(outputs)
            options = byref(_library.RunOptions(sizeof(_library.RunOptions), keep_on_device=flags))
        borrowed = []
        try:
            for (name, value), slot in zip(input_feed.items(), slots):
                borrowed.append(self._lend(name, value, slot))
            error = _library.session_run(
                self._session,
                options,
                _names(tuple(input_feed)),
                inputs,
                len(inputs),
                _names(tuple(output_names)) if output_names else None,
                outputs,
                len(outputs),
            )
        finally:
            for tensor in inputs[:]:
                _library.value_release(tensor)
        check(error)
        return outputs[:]

    def _lend(self, name: str, value: npt.ArrayLike | DeviceTensor, slot: int) -> object:
        """Store a reference to a tensor at the address `slot`, and return what must outlive it."""
        if isinstance(value, np.ndarray):
            return _tensors.borrow(name, value, slot)
        if not isinstance(value, DeviceTensor):
            return _tensors.borrow(name, self._to_array(name, value), slot)
        _library.value_retain(value.handle)
        c_void_p.from_address(slot).value = value.handle
        return value

    def _to_array(self, name: str, value: npt.ArrayLike) -> np.ndarray:
        array = np.asarray(value)
        if name not in self._input_types or not isinstance(value, list | tuple | int | float):
            return array
        dtype = _tensors.numpy_type(self._input_types[name])
        loses_fractions = array.size > 0 and array.dtype.kind == "f" and dtype.kind in "iub"
        return array if loses_fractions else np.asarray(value, dtype)


def get_available_providers() -> list[str]:
    """Return the names of the providers that have a device."""
    listing = c_void_p()
    check(_library.environment_providers(None, byref(listing)))
    providers = json.loads(_library.blob_data(listing))["providers"]
    _library.blob_release(listing)
    return [provider["name"] for provider in providers if provider["devices"]]


@functools.lru_cache(maxsize=64)
def _names(names: tuple[str, ...]) -> object:
    return (c_char_p * len(names))(*map(encode, names))


def _write_log(least_severity: int | None, severity: int, message: bytes) -> None:
    if severity >= (least_severity or 0):
        print(f"ferrite: {message.decode(errors='replace')}", file=sys.stderr)


_LOG = _library.Log(_write_log)


def _open(model: Model, options: SessionOptions, providers: Sequence[str]) -> c_void_p:
    pairs = [
        ("threads", str(options.intra_op_num_threads)),
        *(("provider", _PROVIDER_ALIASES.get(name, name)) for name in providers),
        *options.entries,
    ]
    entries = (_library.Entry * len(pairs))(*(_library.Entry(*map(encode, pair)) for pair in pairs))
    logging = _library.EnvironmentOptions(
        sizeof(_library.EnvironmentOptions), log=_LOG, log_user=max(options.log_severity_level, 0)
    )
    environment, session = c_void_p(), c_void_p()
    check(_library.environment_create(byref(logging), byref(environment)))
    try:
        given = _library.SessionOptions(
            sizeof(_library.SessionOptions), environment, entries, len(entries)
        )
        if isinstance(model, bytes):
            check(
                _library.session_open_memory(model, len(model), None, byref(given), byref(session))
            )
        else:
            check(_library.session_open(encode(model), byref(given), byref(session)))
    finally:
        _library.environment_release(environment)
    return session


def _listed(item_at: Callable[..., Any], session: c_void_p) -> list[Any]:
    pointers = (item_at(session, index) for index in itertools.count())
    return [pointer.contents for pointer in itertools.takewhile(bool, pointers)]


def _node_arg(port: _library.Port) -> NodeArg:
    element = decode(_library.dtype_name(port.dtype))
    shape = [
        port.shape[axis] if port.shape[axis] >= 0 else decode(port.dim_names[axis]) or None
        for axis in range(port.rank)
    ]
    return NodeArg(
        decode(port.name),
        f"tensor({_ONNX_TYPE_NAMES.get(element, element)})",
        shape if port.rank >= 0 else None,
    )
