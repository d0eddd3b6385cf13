"""Other libraries' tensors as arrays, and arrays as theirs, over the same memory.

NumPy does the exchange and keeps the owners alive. It refuses bfloat16 and the float8 types, so
those pass through it labelled as unsigned integers.
"""

import ctypes
import importlib
from typing import Any

import numpy as np

CPU = 1
_UNSIGNED = 1
# DLPack's type codes, by the types' names in ml_dtypes.
_CODES = {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_NAMES = {code: name for name, code in _CODES.items()}
# Where the DLTensor lies in each kind of capsule, and its type code within that.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_CODE_OFFSET = 20

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: object) -> ctypes.c_uint8:
    """Return the code in place, so that it can be changed."""
    name = _capsule_name(capsule)
    tensor = _capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name]
    return ctypes.c_uint8.from_address(tensor + _CODE_OFFSET)


class _Relabelled:
    """Stands between a tensor and NumPy, for one exchange."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.type_name: str | None = None

    def __dlpack__(self, **request: Any) -> Any:
        # Holding the capsule keeps the code's memory valid even if NumPy refuses it.
        self._capsule = self._tensor.__dlpack__(**request)
        self._code = _type_code(self._capsule)
        self.type_name = _NAMES.get(self._code.value)
        if self.type_name:
            self._code.value = _UNSIGNED
        return self._capsule

    def restore(self) -> None:
        """A producer may hand the same description to its next consumer."""
        if self.type_name:
            self._code.value = _CODES[self.type_name]


def to_array(tensor: Any, role: str) -> np.ndarray:
    """`role` names the tensor in messages."""
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"{role}: expected an array in host memory, got {type(tensor).__name__}")
    device, _ = tensor.__dlpack_device__()
    go_between = _Relabelled(tensor)
    try:
        array = np.from_dlpack(go_between)
    except (BufferError, RuntimeError) as error:
        advice = "" if device == CPU else "; move the tensor to the CPU"
        raise BufferError(f"{role}: {error}{advice}") from error
    finally:
        go_between.restore()
    if go_between.type_name:
        array = array.view(getattr(importlib.import_module("ml_dtypes"), go_between.type_name))
    return array


def to_capsule(array: np.ndarray, **request: Any) -> object:
    """`request` holds the arguments of `__dlpack__`."""
    code = _CODES.get(array.dtype.name)
    if code is None:
        return array.__dlpack__(**request)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**request)
    _type_code(capsule).value = code
    return capsule
