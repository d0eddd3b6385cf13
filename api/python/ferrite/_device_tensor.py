"""Tensors that stay with a provider between runs."""

import weakref
from ctypes import byref, c_void_p, sizeof
from typing import Any, NoReturn

import numpy as np

from ferrite import _library, _tensors
from ferrite._library import check, decode


class DeviceTensor:
    """Elements that never change, from InferenceSession.upload or run_on_device.

    Any session takes one as an input, and it may outlive the session that made it.
    """

    def __init__(self, handle: int | None) -> None:
        """Take over a reference to a ferrite_value."""
        self.handle = handle
        weakref.finalize(self, _library.device_value_release, handle).atexit = False

    @property
    def provider(self) -> str | None:
        """Whose memory holds the elements. None for the host's, in which "cpu" works."""
        name = _library.tensor_provider(self.handle)
        return decode(name) if name else None

    @property
    def shape(self) -> tuple[int, ...]:
        info = self._describe()
        return tuple(info.shape[: info.rank])

    @property
    def dtype(self) -> np.dtype[Any]:
        return _tensors.numpy_type(self._describe().dtype)

    def numpy(self) -> np.ndarray:
        """Return a copy on the host."""
        copy = c_void_p()
        check(_library.tensor_download(self.handle, byref(copy)))
        return _tensors.adopt([copy.value])[0]

    def __copy__(self) -> "DeviceTensor":
        return self

    def __deepcopy__(self, _memo: object) -> "DeviceTensor":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceTensor cannot be pickled; pickle its numpy() instead")

    def _describe(self) -> _library.TensorInfo:
        info = _library.TensorInfo(sizeof(_library.TensorInfo))
        check(_library.tensor_describe(self.handle, byref(info)))
        return info
