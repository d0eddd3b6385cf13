"""NumPy arrays as tensors and tensors as arrays, sharing their memory.

A language model passes over a hundred tensors in each run, so every microsecond here shows.
"""

import ctypes
import functools
import importlib
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ferrite import _library
from ferrite._library import STRING, check, decode, tensor_borrow, tensor_describe

_pack_tensor_info = struct.Struct("NiiPPP").pack
_pointer_at = ctypes.c_size_t.from_address
# NumPy's C ABI has an array's address right after the object's header. Asking takes far longer.
_DATA_OFFSET = object.__basicsize__
_INFO_SIZE = ctypes.sizeof(_library.TensorInfo)
_NUMBERS = {
    np.dtype(_library.dtype_name(number).decode()): number
    for number in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)
}
# The types that NumPy has only through ml_dtypes, by their names there.
_EXTRA_NUMBERS = {
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
    "float4_e2m1fn": 23,
    "float8_e8m0fnu": 24,
    "uint2": 25,
    "int2": 26,
    "float6_e2m3fn": 27,
    "float6_e3m2fn": 28,
}
_EXTRA_NAMES = {number: name for name, number in _EXTRA_NUMBERS.items()}
_TYPE_CODES = {number: dtype.str for dtype, number in _NUMBERS.items()} | {
    number: "<u2" if name == "bfloat16" else "|u1" for name, number in _EXTRA_NUMBERS.items()
}


def numpy_type(number: int) -> np.dtype[Any]:
    """Return NumPy's form of an element type. Strings are objects."""
    if number == STRING:
        return np.dtype(object)
    if name := _EXTRA_NAMES.get(number):
        extra: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
        return np.dtype(extra)
    if number not in _TYPE_CODES:
        raise TypeError(f"ONNX's element type {number} is not supported")
    return np.dtype(_TYPE_CODES[number])


def onnx_name(number: int) -> str:
    """For example "float", which the library calls "float32"."""
    name = decode(_library.dtype_name(number))
    return {"float32": "float", "float64": "double"}.get(name, name)


def type_number(dtype: np.dtype[Any]) -> int | None:
    """Return ONNX's number for a type in native byte order, if it has one that Ferrite runs."""
    if dtype.kind in "OSTU":
        return STRING
    return _EXTRA_NUMBERS.get(dtype.name) or _NUMBERS.get(dtype)


@functools.lru_cache(maxsize=256)
def _integers(values: tuple[int, ...]) -> tuple[object, int]:
    """Return a C array, which the caller must keep while it is used, and its address."""
    array = (ctypes.c_int64 * len(values))(*values)
    return array, ctypes.addressof(array)


@functools.lru_cache(maxsize=256)
def _steps(byte_strides: tuple[int, ...], itemsize: int) -> tuple[object, int]:
    return _integers(tuple(stride // itemsize for stride in byte_strides))


def _copy_strings(name: str, array: np.ndarray, slot: int) -> None:
    texts = array.ravel().tolist()
    for text in texts:
        if not isinstance(text, str | bytes):
            raise TypeError(f"input '{name}': an array of objects must hold strings, not {text!r}")
    encoded = [t if isinstance(t, bytes) else t.encode(errors="surrogateescape") for t in texts]
    joined = np.frombuffer(b"".join(encoded), np.uint8)
    strings = np.empty((len(encoded), 2), np.intp)
    strings[:, 1] = list(map(len, encoded))
    strings[:, 0] = joined.ctypes.data + strings[:, 1].cumsum() - strings[:, 1]
    _shape, shape_address = _integers(array.shape)
    info = _pack_tensor_info(_INFO_SIZE, STRING, array.ndim, shape_address, 0, strings.ctypes.data)
    check(_library.tensor_create(info, slot))


def _read_strings(info: _library.TensorInfo) -> np.ndarray:
    array = np.empty(info.shape[: info.rank], object)
    if array.size:
        strings = (_library.String * array.size).from_address(info.data)
        array.flat[:] = [decode(ctypes.string_at(string.data, string.size)) for string in strings]
    return array


def borrow(name: str, array: np.ndarray, slot: int) -> np.ndarray:
    """Store a tensor at the address `slot`, and return the array that must outlive it."""
    number, flags = _NUMBERS.get(array.dtype), array.flags
    if number is None or not flags.aligned:
        if array.dtype.kind in "OSTU":
            _copy_strings(name, array, slot)
            return array
        array = np.require(array, array.dtype.newbyteorder("="), "A")
        number = type_number(array.dtype)
        if number is None:
            raise TypeError(f"input '{name}': arrays of {array.dtype} are not supported")
        flags = array.flags
    _shape, shape_address = _integers(array.shape)
    strides_address = 0
    if not flags.c_contiguous:
        _strides, strides_address = _steps(array.strides, array.itemsize)
    data = _pointer_at(id(array) + _DATA_OFFSET).value
    info = _pack_tensor_info(_INFO_SIZE, number, array.ndim, shape_address, strides_address, data)
    if error := tensor_borrow(info, slot):
        check(error)
    return array


class _Owner:
    """The base of an output array. It releases the tensor when the last view has gone."""

    __slots__ = ("__array_interface__", "tensor")
    __array_interface__: dict[str, object]
    tensor: int | None
    release = _library.value_release  # The module may be cleared before the last array goes.

    def __del__(self) -> None:
        type(self).release(self.tensor)


def adopt(tensors: Sequence[int | None]) -> list[np.ndarray]:
    """Take over dense tensors."""
    owners = [_Owner() for _ in tensors]
    for owner, tensor in zip(owners, tensors):
        owner.tensor = tensor
    info = _library.TensorInfo(_INFO_SIZE)
    info_address = ctypes.addressof(info)
    arrays = []
    for owner in owners:
        if error := tensor_describe(owner.tensor, info_address):
            check(error)
        number = info.dtype
        if number == STRING:
            arrays.append(_read_strings(info))
            continue
        owner.__array_interface__ = {
            "version": 3,
            "typestr": _TYPE_CODES[number],
            "shape": tuple(info.shape[: info.rank]),
            "data": (info.data, False),
        }
        array = np.asarray(owner)
        arrays.append(array.view(numpy_type(number)) if number in _EXTRA_NAMES else array)
    return arrays
