"""The declarations of ferrite.h."""

import ctypes
import itertools
import os
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

TENSOR, SEQUENCE, MAP, OPTIONAL = 1, 2, 3, 4
STRING = 8

Log = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)


class TensorInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("data", c_void_p),
    )


class String(Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class Entry(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class EnvironmentOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("provider_folders", POINTER(c_char_p)),
        ("provider_folder_count", c_size_t),
        ("log", Log),
        ("log_user", c_void_p),
    )


class SessionOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("environment", c_void_p),
        ("entries", POINTER(Entry)),
        ("entry_count", c_size_t),
        ("cancel", c_void_p),
    )


class ModelInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("producer_name", c_char_p),
        ("producer_version", c_char_p),
        ("domain", c_char_p),
        ("description", c_char_p),
        ("graph_name", c_char_p),
        ("graph_description", c_char_p),
        ("version", c_int64),
    )


class Port(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("type", c_char_p),
        ("kind", c_int32),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
        ("element_address", c_void_p),
    )

    @property
    def element(self) -> "Port":
        return Port.from_address(self.element_address)


class Counters(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("graph_compilations", c_uint64),
        ("device_compilations", c_uint64),
        ("uploaded_bytes", c_uint64),
        ("downloaded_bytes", c_uint64),
        ("device_allocations", c_uint64),
        ("device_recordings", c_uint64),
        ("device_submissions", c_uint64),
        ("device_waits", c_uint64),
    )


class StepTime(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("provider", c_char_p),
        ("nanoseconds", c_uint64),
    )


Profile = ctypes.CFUNCTYPE(None, c_void_p, POINTER(StepTime))


class RunOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("cancel", c_void_p),
        ("deadline_seconds", ctypes.c_double),
        ("profile", Profile),
        ("profile_user", c_void_p),
        ("keep_on_device", c_char_p),
    )


def _load() -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    name = "ferrite.dll" if os.name == "nt" else "libferrite.so.0"
    path = Path(os.environ.get("FERRITE_LIBRARY") or Path(__file__).with_name(name))
    try:
        return ctypes.CDLL(str(path.absolute())), ctypes.PyDLL(str(path.absolute()))
    except OSError as error:
        raise ImportError(f"{error}; set FERRITE_LIBRARY to the path of {name}") from error


# Calls that may take long, or log, release the GIL. The others are quicker for keeping it.
_slow, _quick = _load()


def _declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = library[f"ferrite_{name}"]
    function.restype = result
    function.argtypes = arguments
    return function


_P, _N = c_void_p, c_size_t
version = _declare(_quick, "version", c_char_p)
error_code = _declare(_quick, "error_code", c_int32, _P)
error_message = _declare(_quick, "error_message", c_char_p, _P)
error_release = _declare(_quick, "error_release", None, _P)
blob_data = _declare(_quick, "blob_data", c_char_p, _P)
blob_release = _declare(_quick, "blob_release", None, _P)
dtype_name = _declare(_quick, "dtype_name", c_char_p, c_int32)
value_kind = _declare(_quick, "value_kind", c_int32, _P)
value_retain = _declare(_quick, "value_retain", None, _P)
value_release = _declare(_quick, "value_release", None, _P)
tensor_create = _declare(_quick, "tensor_create", _P, _P, _P)
tensor_borrow = _declare(_quick, "tensor_borrow", _P, _P, _P)
tensor_describe = _declare(_quick, "tensor_describe", _P, _P, _P)
tensor_provider = _declare(_quick, "tensor_provider", c_char_p, _P)
tensor_download = _declare(_slow, "tensor_download", _P, _P, _P)
sequence_create = _declare(_quick, "sequence_create", _P, _P, _N, _P)
sequence_size = _declare(_quick, "sequence_size", _N, _P)
sequence_at = _declare(_quick, "sequence_at", _P, _P, _N, _P)
map_create = _declare(_quick, "map_create", _P, _P, _P, _P)
map_entries = _declare(_quick, "map_entries", _P, _P, _P, _P)
environment_create = _declare(_slow, "environment_create", _P, _P, _P)
environment_providers = _declare(_slow, "environment_providers", _P, _P, _P)
environment_release = _declare(_slow, "environment_release", None, _P)
session_open = _declare(_slow, "session_open", _P, c_char_p, _P, _P)
session_open_memory = _declare(_slow, "session_open_memory", _P, c_char_p, _N, c_char_p, _P, _P)
session_save = _declare(_slow, "session_save", _P, _P, c_char_p)
session_release = _declare(_slow, "session_release", None, _P)
session_input = _declare(_quick, "session_input", POINTER(Port), _P, _N)
session_output = _declare(_quick, "session_output", POINTER(Port), _P, _N)
session_initializer = _declare(_quick, "session_initializer", POINTER(Port), _P, _N)
session_metadata = _declare(_quick, "session_metadata", POINTER(Entry), _P, _N)
session_model_info = _declare(_quick, "session_model_info", POINTER(ModelInfo), _P)
session_trim = _declare(_slow, "session_trim", _P, _P)
# The last device tensor closes its device, which may log from other threads.
device_value_release = _declare(_slow, "value_release", None, _P)
session_counters = _declare(_slow, "session_counters", _P, _P, _P)
session_upload = _declare(_slow, "session_upload", _P, _P, _P, _P)
cancel_create = _declare(_quick, "cancel_create", _P, _P)
cancel_trigger = _declare(_quick, "cancel_trigger", None, _P)
cancel_release = _declare(_quick, "cancel_release", None, _P)
session_run = _declare(_slow, "session_run", _P, _P, _P, _P, _P, _N, _P, _P, _N)


class FerriteError(RuntimeError):
    """A failure that the library reported. `code` is a FERRITE_ERROR_ number from ferrite.h."""

    code: int


def _take(error: int) -> FerriteError:
    exception = FerriteError(error_message(error).decode(errors="replace"))
    exception.code = error_code(error)
    error_release(error)
    return exception


def check(error: int | None) -> None:
    if error:
        # In a variable, it would form a cycle with this frame, and so keep the session alive.
        raise _take(error)


def listed(item_at: Callable[..., Any], session: object) -> list[Any]:
    """Return all the structs that a function such as `session_input` gives."""
    pointers = (item_at(session, index) for index in itertools.count())
    return [pointer.contents for pointer in itertools.takewhile(bool, pointers)]


def encode(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fspath(text).encode(errors="surrogateescape")
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a zero character")
    return encoded


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")
