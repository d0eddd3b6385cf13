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

from ferrite import _library, _tensors, _values
from ferrite._device_tensor import DeviceTensor
from ferrite._library import check, decode, encode

Model = str | os.PathLike[str] | bytes
Feed = Mapping[str, Any]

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
    """For example "tensor(float)" or "seq(map(int64,tensor(float)))"."""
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
        self._initializers = _listed(_library.session_initializer, self._session)
        self._input_ports = {decode(port.name): port for port in self._inputs + self._initializers}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the inputs that have a default, which a run may replace."""
        return [_node_arg(port) for port in self._initializers]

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

    def run(self, output_names: Sequence[str] | None, input_feed: Feed) -> list[Any]:
        """Return the named outputs, or all of them in the graph's order.

        An array must have the input's element type. Lists and numbers are converted to it. A
        sequence is a list, a map is a dict, an empty optional is None, and strings are objects.
        """
        handles = self._run(output_names, input_feed, keep_on_device=False)
        return _values.adopt(handles, _tensors.adopt)

    def run_into(self, outputs: Mapping[str, np.ndarray], input_feed: Feed) -> None:
        """Write the named outputs into arrays of their types and shapes, with any strides.

        When a cache's past and present are both slices from the start of one array, only the new
        rows are written.
        """
        slots = (c_void_p * len(outputs))()
        addresses = itertools.count(ctypes.addressof(slots), _POINTER_SIZE)
        try:
            for (name, array), address in zip(outputs.items(), addresses):
                if not array.flags.writeable or _tensors.borrow(name, array, address) is not array:
                    raise ValueError(
                        f"output '{name}' must be writable, aligned and in native order"
                    )
            self._call(tuple(outputs), slots, input_feed, None)
        finally:
            for tensor in slots[:]:
                _library.value_release(tensor)

    def run_on_device(self, output_names: Sequence[str] | None, input_feed: Feed) -> list[Any]:
        """Like run, but each tensor is a DeviceTensor, left with the provider that computed it."""
        handles = self._run(output_names, input_feed, keep_on_device=True)
        return _values.adopt(handles, lambda tensors: list(map(DeviceTensor, tensors)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a plan: the model, and all that has been compiled so far."""
        check(_library.session_save(self._session, encode(path)))

    def upload(self, value: np.ndarray | DeviceTensor) -> DeviceTensor:
        """Put a tensor that many runs will read in the memory of the first provider."""
        tensor, uploaded = c_void_p(), c_void_p()
        _lender = _values.lend("upload", value, None, ctypes.addressof(tensor))
        error = _library.session_upload(self._session, tensor, byref(uploaded))
        _library.value_release(tensor)
        check(error)
        return DeviceTensor(uploaded.value)

    def _run(
        self, output_names: Sequence[str] | None, input_feed: Feed, *, keep_on_device: bool
    ) -> list[int | None]:
        outputs = (c_void_p * len(output_names or self._outputs))()
        options = None
        if keep_on_device:
            flags = b"\1" * len(outputs)
            options = byref(_library.RunOptions(sizeof(_library.RunOptions), keep_on_device=flags))
        self._call(output_names, outputs, input_feed, options)
        return outputs[:]

    def _call(
        self,
        output_names: Sequence[str] | None,
        outputs: "ctypes.Array[c_void_p]",
        input_feed: Feed,
        options: object,
    ) -> None:
        inputs = (c_void_p * len(input_feed))()
        slots = itertools.count(ctypes.addressof(inputs), _POINTER_SIZE)
        borrowed = []
        try:
            for (name, value), slot in zip(input_feed.items(), slots):
                borrowed.append(_values.lend(name, value, self._input_ports.get(name), slot))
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


def _type_name(port: _library.Port) -> str:
    dtype = decode(_library.dtype_name(port.dtype))
    if port.kind == _library.TENSOR:
        return f"tensor({_ONNX_TYPE_NAMES.get(dtype, dtype)})"
    element = _type_name(port.element)
    if port.kind == _library.MAP:
        return f"map({dtype},{element})"
    return f"seq({element})" if port.kind == _library.SEQUENCE else f"optional({element})"


def _node_arg(port: _library.Port) -> NodeArg:
    sized = port.element if port.kind == _library.OPTIONAL else port
    shape = [
        sized.shape[axis] if sized.shape[axis] >= 0 else decode(sized.dim_names[axis]) or None
        for axis in range(sized.rank)
    ]
    return NodeArg(decode(port.name), _type_name(port), shape if sized.rank >= 0 else None)
