"""Ferrite's providers, under their own names and under ONNX Runtime's."""

import functools
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from ctypes import byref, c_void_p
from dataclasses import dataclass, field
from typing import Any

from ferrite import _library

Name = str | os.PathLike[str]
Options = Mapping[str, Any]
Requests = Sequence[Name | tuple[Name, Options]]

CPU = "CPUExecutionProvider"
_ORT_SUFFIX = "ExecutionProvider"
_OWN_NAMES = {CPU: "cpu", "DmlExecutionProvider": "d3d12", "WebGpuExecutionProvider": "vulkan"}


@dataclass(frozen=True)
class Choice:
    """A provider that a session is to use."""

    name: str
    """As the caller spelled it."""
    options: dict[str, str] = field(default_factory=dict)

    @property
    def entry(self) -> str:
        """The value of the session option `provider`."""
        name, device = _OWN_NAMES.get(self.name, self.name), self.options.get("device_id")
        return f"{name}:{device}" if device not in (None, "0") else name

    @property
    def settings(self) -> dict[str, str]:
        return {key: value for key, value in self.options.items() if key != "device_id"}

    @property
    def has_ort_name(self) -> bool:
        return self.name in _OWN_NAMES


@functools.cache
def _device_kinds() -> dict[str, list[str]]:
    """Return the kind of each device of each provider. Finding them loads the GPUs' drivers."""
    listing = c_void_p()
    _library.check(_library.environment_providers(None, byref(listing)))
    providers = json.loads(_library.blob_data(listing))["providers"]
    _library.blob_release(listing)
    return {one["name"]: [device["kind"] for device in one["devices"]] for one in providers}


def _on_hardware_gpus() -> list[str]:
    return [name for name, kinds in _device_kinds().items() if kinds[:1] == ["gpu"]]


def get_available_providers() -> list[str]:
    """Return each name that `providers` may hold here: hardware GPUs, the CPU, then the slow ones.

    ONNX Runtime's name for a provider precedes its own, unless the device is emulated.
    """
    fast = [*_on_hardware_gpus(), "cpu"]
    ort_names = {own: name for name, own in _OWN_NAMES.items()}
    names = [name for own in fast for name in (ort_names.get(own), own) if name]
    return names + [name for name, kinds in _device_kinds().items() if kinds and name not in fast]


def get_all_providers() -> list[str]:
    """Return the names of all installed providers, with or without a device."""
    return [*(name for name, own in _OWN_NAMES.items() if own in _device_kinds()), *_device_kinds()]


def get_device() -> str:
    """For example "CPU" or "CPU-VULKAN". Never "GPU", which callers take to mean CUDA."""
    return "-".join(["CPU", *(name.upper() for name in _on_hardware_gpus())])


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _parse(request: Name | tuple[Name, Options], listed: Options | None) -> Choice:
    match request:
        case str() | os.PathLike():
            name, options = request, listed or {}
        case (str() | os.PathLike() as name, Mapping() as options):
            if listed:
                raise ValueError(f"{name} has options both in providers and in provider_options")
        case _:
            raise TypeError(f"expected a provider's name, or (name, options), got {request!r}")
    return Choice(os.fspath(name), {key: _text(value) for key, value in options.items()})


def _automatic(options: dict[str, str]) -> Choice:
    """Resolve "auto" as the library would, so that a session can tell what it uses."""
    for name, kinds in _device_kinds().items():
        if "gpu" in kinds:
            return Choice(name, options | {"device_id": str(kinds.index("gpu"))})
    return Choice("cpu", options)


def choose(requests: Requests | None, options: Sequence[Options] | None) -> list[Choice]:
    """Return each provider once. As in ONNX Runtime, an absent one of its own costs a warning."""
    if isinstance(requests, str):
        raise TypeError(f"providers: expected a list, such as [{requests!r}]")
    requests = requests or []
    if options and len(options) != len(requests):
        raise ValueError(f"there are {len(requests)} providers and {len(options)} provider_options")
    choices: dict[str, Choice] = {}
    for position, request in enumerate(requests):
        choice = _parse(request, options[position] if options else None)
        if choice.name == "auto":
            choice = _automatic(choice.options)
        name = choice.name
        if name != CPU and name.endswith(_ORT_SUFFIX) and name not in get_available_providers():
            available = ", ".join(get_available_providers())
            message = f"{name} is not available, and is left out; the providers are {available}"
            warnings.warn(message, stacklevel=3)
        else:
            choices.setdefault(choice.entry, choice)
    return list(choices.values())


def with_fallback(choices: Sequence[Choice], no_fallback: bool) -> list[Choice]:
    """Return what a session that was given `choices` uses."""
    has_cpu = any(choice.entry.partition(":")[0] == "cpu" for choice in choices)
    return list(choices) if has_cpu or (choices and no_fallback) else [*choices, Choice(CPU)]
