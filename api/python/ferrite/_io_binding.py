"""Inputs and outputs that are named once for many runs."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrite._device_tensor import DeviceTensor
from ferrite._ort_value import ElementType, OrtValue, element_dtype, require_host


@dataclass(frozen=True)
class Destination:
    """Where a run leaves an output: in `memory` if there is any, or else in a new value."""

    memory: Any = None
    stays_on_device: bool = False


def _array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> np.ndarray:
    dtype = element_dtype(element_type)
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {list(shape)} has a negative size")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise ValueError("buffer_ptr is null")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_char * size).from_address(address)))


def _on_host(value: Any) -> Any:
    if isinstance(value, list):
        return [_on_host(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.numpy() if isinstance(value, DeviceTensor) else value


class IOBinding:
    """From InferenceSession.io_binding, for its run_with_iobinding. Binding copies nothing."""

    def __init__(self, session: object = None) -> None:
        self.inputs: dict[str, Any] = {}
        self.destinations: dict[str, Destination] = {}
        self.results: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory alive until the last run."""
        require_host(device_type)
        self.inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.destinations[name] = Destination(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without memory, any device but "cpu" means the one that computes the output."""
        if buffer_ptr is None:
            self.destinations[name] = Destination(stays_on_device=device_type.lower() != "cpu")
            return
        require_host(device_type)
        if element_type is None or shape is None:
            raise ValueError(f"output '{name}': buffer_ptr needs an element_type and a shape")
        self.destinations[name] = Destination(OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        """Return the results of the last run, in the order in which they were first bound."""
        if self.results is None:
            raise RuntimeError("there are no outputs until run_with_iobinding has succeeded")
        return list(self.results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [_on_host(value.held) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.destinations.clear()
        self.results = None

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: a run reads its inputs when it starts."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run's outputs are complete when it returns."""
