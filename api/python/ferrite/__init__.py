"""Ferrite, an ONNX inference runtime, with an interface shaped like ONNX Runtime's."""

from ferrite._device_tensor import DeviceTensor
from ferrite._library import FerriteError, version
from ferrite._session import InferenceSession, NodeArg, SessionOptions, get_available_providers

__all__ = [
    "DeviceTensor",
    "FerriteError",
    "InferenceSession",
    "NodeArg",
    "SessionOptions",
    "get_available_providers",
]
__version__ = version().decode()
