"""ONNX Runtime's session options, and what each means to the library."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from ferrite import _log
from ferrite._providers import Choice


class GraphOptimizationLevel(IntEnum):
    """Ferrite's optimisations are all on, or with ORT_DISABLE_ALL all off."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_DATA_FOLDER_KEY = "session.model_external_initializers_file_folder_path"
_OWN_KEYS = {"session.disable_cpu_ep_fallback": "no_fallback"}
_ORT_KEY_PREFIXES = ("session.", "ep.", "memory.", "mlas.", "optimization.")
WITHOUT_EFFECT = (
    "inter_op_num_threads",
    "execution_mode",
    "execution_order",
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "use_deterministic_compute",
    "use_per_session_threads",
    "log_verbosity_level",
    "logid",
)

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seed the random operators of later sessions."""
    global _seed
    _seed = seed % 2**64


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a model is loaded and run. A session takes a copy."""

    intra_op_num_threads: int = 0
    """0 means one for each processor."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = _log.DEFAULT
    """The least that is written to standard error: 0 verbose, 1 info, 2 warning, 3 error."""
    enable_profiling: bool = False
    profile_file_prefix: str = "ferrite_profile"
    optimized_model_filepath: str | os.PathLike[str] = ""
    """Where the session writes a plan as soon as it has loaded."""
    entries: list[tuple[str, str]] = field(default_factory=list)

    # These have no effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Set an option of the C API, or of ONNX Runtime. Any other is an error on loading."""
        self.entries.append((key, value))

    def get_session_config_entry(self, key: str) -> str:
        entries = dict(self.entries)
        if key not in entries:
            raise RuntimeError(f"the options have no entry '{key}'")
        return entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.entries.append((f"dim.{name}", str(size)))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """This has no effect: the dimension stays free, and so takes `size` like any other."""
        self.entries.append((f"session.free_dimension_denotation.{denotation}", str(size)))

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise NotImplementedError(
            f"{path} is written against ONNX Runtime's C API; Ferrite's own takes custom operators"
        )

    def add_initializer(self, *_arguments: object) -> NoReturn:
        raise NotImplementedError(
            "weights come from the model; list one among its inputs, and a run can replace it"
        )

    add_external_initializers = add_initializer


@dataclass(frozen=True)
class Translation:
    """A session's options in the library's terms."""

    entries: list[tuple[str, str]]
    data_folder: str | None
    """Where a model that is given as bytes has its external data."""
    without_effect: list[str]

    @property
    def no_fallback(self) -> bool:
        return dict(self.entries).get("no_fallback", "0").lower() in ("1", "t", "true", "y", "yes")


def translate(options: SessionOptions, providers: Sequence[Choice]) -> Translation:
    defaults = SessionOptions()
    idle = [name for name in WITHOUT_EFFECT if getattr(options, name) != getattr(defaults, name)]
    entries = [("threads", str(options.intra_op_num_threads))]
    level = GraphOptimizationLevel(options.graph_optimization_level)
    if level == GraphOptimizationLevel.ORT_DISABLE_ALL:
        entries.append(("optimise", "0"))
    if _seed is not None:
        entries.append(("seed", str(_seed)))
    for provider in providers:
        entries.append(("provider", provider.entry))
        if provider.has_ort_name:
            idle += [f"{key} of {provider.name}" for key in provider.settings]
        else:
            entries += provider.settings.items()
    for key, value in options.entries:
        if key in _OWN_KEYS or not key.startswith(_ORT_KEY_PREFIXES):
            entries.append((_OWN_KEYS.get(key, key), value))
        elif key != _DATA_FOLDER_KEY:
            idle.append(key)
    return Translation(entries, dict(options.entries).get(_DATA_FOLDER_KEY), idle)
