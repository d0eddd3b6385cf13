"""NumPy arrays as tensors and tensors as arrays, sharing their memory.

A language model passes over a hundred tensors in each run, so every microsecond here shows.
"""

import ctypes
import functools
import importlib
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ferrite import _library
from ferrite._library import check, tensor_borrow, tensor_describe

_pack_tensor_info = struct.Struct("NiiPPP").pack
_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer
_INFO_SIZE = ctypes.sizeof(_library.TensorInfo)
_BFLOAT16 = 16
_NUMBERS = {
    np.dtype(_library.dtype_name(number).decode()): number
    for number in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)
}
_TYPE_CODES = {number: dtype.str for dtype, number in _NUMBERS.items()} | {_BFLOAT16: "<u2"}


def numpy_type(number: int) -> np.dtype[Any]:
    """Return NumPy's form of an element type. It has bfloat16 only through ml_dtypes."""
    if number == _BFLOAT16:
        bfloat16: type[np.generic] = importlib.import_module("ml_dtypes").bfloat16
        return np.dtype(bfloat16)
    return np.dtype(_TYPE_CODES[number])


@functools.lru_cache(maxsize=256)
def _integers(values: tuple[int, ...]) -> tuple[object, int]:
    """Return a C array, which the caller must keep while it is used, and its address."""
    array = (ctypes.c_int64 * len(values))(*values)
    return array, ctypes.addressof(array)


def borrow(name: str, array: np.ndarray, slot: int) -> np.ndarray:
    """Store a tensor at the address `slot`, and return the array that must outlive it."""
    number, flags = _NUMBERS.get(array.dtype), array.flags
    if number is None or not flags.aligned:
        array = np.require(array, array.dtype.newbyteorder("="), "A")
        number = _BFLOAT16 if array.dtype.name == "bfloat16" else _NUMBERS.get(array.dtype)
        if number is None:
            raise TypeError(f"input '{name}': arrays of {array.dtype} are not supported")
        flags = array.flags
    _shape, shape_address = _integers(array.shape)
    strides_address = 0
    if not flags.c_contiguous:
        _strides, strides_address = _integers(tuple(s // array.itemsize for s in array.strides))
    # A buffer gives the address four times as fast, but not every array can be one.
    is_buffer = flags.carray and array.size and number != _BFLOAT16
    data = ctypes.addressof(_first_byte(array)) if is_buffer else array.ctypes.data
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
        owner.__array_interface__ = {
            "version": 3,
            "typestr": _TYPE_CODES[number],
            "shape": tuple(info.shape[: info.rank]),
            "data": (info.data, False),
        }
        array = np.asarray(owner)
        arrays.append(array.view(numpy_type(number)) if number == _BFLOAT16 else array)
    return arrays
