"""Lists, dicts and None as sequences, maps and empty optionals."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_void_p, sizeof
from typing import Any

import numpy as np

from ferrite import _dlpack, _library, _tensors
from ferrite._device_tensor import DeviceTensor
from ferrite._library import MAP, OPTIONAL, SEQUENCE, STRING, TENSOR, Port, check
from ferrite._ort_value import OrtValue

Adopter = Callable[[Sequence[int | None]], Sequence[Any]]


def lend(name: str, value: Any, port: Port | None, slot: int) -> object:
    """Store a reference to a value at the address `slot`, and return what must outlive it.

    Lists, dicts and numbers take the types that `port` declares. None stores nothing.
    """
    if isinstance(value, np.ndarray):
        return _tensors.borrow(name, value, slot)
    if isinstance(value, DeviceTensor):
        _library.value_retain(value.handle)
        c_void_p.from_address(slot).value = value.handle
        return value
    if isinstance(value, OrtValue):
        return lend(name, value.held, port, slot)
    if hasattr(value, "__dlpack__"):
        return _tensors.borrow(name, _dlpack.to_array(value, f"input '{name}'"), slot)
    if value is None:
        return None
    if port is not None and port.kind == OPTIONAL:
        port = port.element
    kind = port.kind if port is not None else TENSOR
    if isinstance(value, Mapping):
        key_type, value_type = (port.dtype, port.element.dtype) if port and kind == MAP else (0, 0)
        parts = [_array(name, [*value], key_type), _array(name, [*value.values()], value_type)]
        return _contain(name, parts, None, lambda made: _library.map_create(*made, slot))
    if port is not None and kind == SEQUENCE and isinstance(value, list | tuple):
        return _contain(
            name, value, port.element, lambda made: _library.sequence_create(made, len(made), slot)
        )
    array = _array(name, value, port.dtype if port and kind == TENSOR else 0)
    return _tensors.borrow(name, array, slot)


def _contain(
    name: str, parts: Sequence[Any], port: Port | None, create: Callable[[Any], int | None]
) -> object:
    made = (c_void_p * len(parts))()
    first = ctypes.addressof(made)
    try:
        lenders = [lend(name, v, port, first + k * sizeof(c_void_p)) for k, v in enumerate(parts)]
        check(create(made))
    finally:
        for handle in made[:]:
            _library.value_release(handle)
    return lenders


def _array(name: str, value: Any, number: int) -> np.ndarray:
    """Convert lists and numbers to the element type `number`, unless that is 0.

    Only floats are rounded. What is of another kind stays so, for the library to refuse.
    """
    if number == STRING:
        return np.array(value, object)
    array = np.asarray(value)
    if not number or not isinstance(value, list | tuple | int | float) or array.dtype.kind in "SU":
        return array
    dtype = _tensors.numpy_type(number)
    if array.dtype == dtype:
        return array
    if "float" in dtype.type.__name__:
        return np.asarray(value, dtype)
    if array.size > 0 and array.dtype.kind == "f":
        return array
    converted = np.asarray(value, dtype)
    if (changed := array[converted != array]).size > 0:
        raise OverflowError(f"input '{name}': {dtype} cannot hold the value {changed[0]}")
    return converted


def bind(name: str, target: Any, slot: int) -> np.ndarray:
    """Store at `slot` a tensor over the very memory of `target`, for an output to be written to."""
    array = target.held if isinstance(target, OrtValue) else target
    if not isinstance(array, np.ndarray):
        array = _dlpack.to_array(array, f"output '{name}'")
    if not array.flags.writeable or _tensors.borrow(name, array, slot) is not array:
        raise ValueError(f"output '{name}' must be writable, aligned and in native order")
    return array


def adopt(handles: Sequence[int | None], adopt_tensors: Adopter) -> list[Any]:
    """Take over values, and give the tensors among them and in sequences to `adopt_tensors`."""
    kinds = list(map(_library.value_kind, handles))
    if kinds.count(TENSOR) == len(kinds):
        return list(adopt_tensors(handles))
    tensors = iter(adopt_tensors([one for one, kind in zip(handles, kinds) if kind == TENSOR]))
    return [
        next(tensors) if kind == TENSOR else _unpack(handle, kind, adopt_tensors)
        for handle, kind in zip(handles, kinds)
    ]


def adopt_in_place(tensors: Sequence[int | None]) -> list[np.ndarray | DeviceTensor]:
    """An Adopter that makes arrays of the tensors that are on the host."""
    return [
        DeviceTensor(tensor) if _library.tensor_provider(tensor) else _tensors.adopt([tensor])[0]
        for tensor in tensors
    ]


def _unpack(handle: int | None, kind: int, adopt_tensors: Adopter) -> Any:
    try:
        if kind == SEQUENCE:
            items = (c_void_p * _library.sequence_size(handle))()
            for k in range(len(items)):
                check(_library.sequence_at(handle, k, byref(items, k * sizeof(c_void_p))))
            return adopt(items[:], adopt_tensors)
        if kind == MAP:
            keys, values = c_void_p(), c_void_p()
            check(_library.map_entries(handle, byref(keys), byref(values)))
            columns = _tensors.adopt([keys.value, values.value])
            return dict(zip(columns[0].tolist(), columns[1].tolist()))
        return None
    finally:
        _library.value_release(handle)
