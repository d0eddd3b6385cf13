"""Ferrite, an ONNX inference runtime, with an interface shaped like ONNX Runtime's."""

from ferrite._cancel import RunOptions
from ferrite._description import ModelMetadata, NodeArg
from ferrite._device_tensor import DeviceTensor
from ferrite._io_binding import IOBinding
from ferrite._library import FerriteError, version
from ferrite._log import set_default_logger_severity
from ferrite._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    SessionOptions,
    set_seed,
)
from ferrite._ort_value import OrtValue
from ferrite._providers import get_all_providers, get_available_providers, get_device
from ferrite._session import InferenceSession

__all__ = [
    "DeviceTensor",
    "ExecutionMode",
    "ExecutionOrder",
    "FerriteError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
__version__ = version().decode()


def disable_telemetry_events() -> None:
    """This has no effect: Ferrite has no telemetry."""


enable_telemetry_events = disable_telemetry_events


def set_default_logger_verbosity(verbosity: int) -> None:
    """This has no effect: verbose messages have no levels among them."""


def preload_dlls(*_arguments: object, **_keywords: object) -> None:
    """This has no effect: Ferrite needs none of CUDA's libraries."""
