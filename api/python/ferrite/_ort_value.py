"""ONNX Runtime's wrapper of an input or an output."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ferrite import _dlpack, _tensors
from ferrite._device_tensor import DeviceTensor

ElementType = DTypeLike | int
"""A NumPy type, or the number of one of ONNX's."""


def element_dtype(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        return _tensors.numpy_type(element_type)
    return np.dtype(element_type)


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise ValueError(
            f"expected the device 'cpu', got '{device_type}'; a device's memory belongs to a "
            "session, so use OrtValue(session.upload(array))"
        )


class OrtValue:
    """Holds whatever `run` takes or gives, or a DeviceTensor, without copying it."""

    def __init__(self, held: Any) -> None:
        self.held = held

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        require_host(device_type)
        return cls(np.asarray(numpy_obj))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, onnx_element_type: int
    ) -> "OrtValue":
        """Take the bits of each element as one of another type, which has the same size."""
        dtype = element_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise ValueError(f"elements of {data.dtype} and of {dtype} differ in size")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        require_host(device_type)
        return cls(np.zeros(shape, element_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        """Share the memory of a tensor that has `__dlpack__`."""
        return cls(_dlpack.to_array(data, "from_dlpack"))

    def __dlpack__(self, **request: Any) -> Any:
        return _dlpack.to_capsule(self._array(), **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        self._array()
        return _dlpack.CPU, 0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        array = self._array() if copy is False else self.numpy()
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def numpy(self) -> np.ndarray:
        """Return the array itself, or a copy of a tensor that is on a device."""
        tensor = self._tensor()
        return tensor.numpy() if isinstance(tensor, DeviceTensor) else tensor

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        array, source = self._array(), np.asarray(data)
        if (source.dtype, source.size) != (array.dtype, array.size):
            raise ValueError(
                f"expected {array.size} elements of {array.dtype}, "
                f"got {source.size} of {source.dtype}"
            )
        array[...] = source.reshape(array.shape)

    def data_ptr(self) -> int:
        return self._array().ctypes.data

    def device_name(self) -> str:
        return (isinstance(self.held, DeviceTensor) and self.held.provider) or "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        dtype = self._tensor().dtype
        number = _tensors.type_number(dtype.newbyteorder("="))
        if number is None:
            raise TypeError(f"arrays of {dtype} are not supported")
        return number

    def data_type(self) -> str:
        """For example "tensor(float)"."""
        if isinstance(self.held, list) and self.held:
            return f"seq({OrtValue(self.held[0]).data_type()})"
        return f"tensor({_tensors.onnx_name(self.element_type())})"

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor().dtype.itemsize

    def has_value(self) -> bool:
        return self.held is not None

    def is_tensor(self) -> bool:
        return isinstance(self.held, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.held, list) and all(OrtValue(v).is_tensor() for v in self.held)

    def is_sparse_tensor(self) -> bool:
        """Ferrite holds every tensor densely."""
        return False

    def _tensor(self) -> np.ndarray | DeviceTensor:
        if not isinstance(self.held, np.ndarray | DeviceTensor):
            raise TypeError(f"this OrtValue holds a {type(self.held).__name__}, not a tensor")
        return self.held

    def _array(self) -> np.ndarray:
        tensor = self._tensor()
        if isinstance(tensor, DeviceTensor):
            raise BufferError("a device tensor's memory cannot be shared; numpy() gives a copy")
        return tensor
