"""InferenceSession: ONNX Runtime's methods, and then Ferrite's own."""

import ctypes
import dataclasses
import os
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_void_p, sizeof
from pathlib import Path
from typing import Any

import numpy as np

from ferrite import _description, _library, _log, _options, _providers, _tensors, _values
from ferrite._cancel import RunOptions
from ferrite._description import ModelMetadata, NodeArg, node_arg
from ferrite._device_tensor import DeviceTensor
from ferrite._io_binding import IOBinding
from ferrite._library import check, encode
from ferrite._loaded_model import Feed, LoadedModel
from ferrite._options import SessionOptions
from ferrite._ort_value import OrtValue
from ferrite._profile import Profiler

Model = str | os.PathLike[str] | bytes | bytearray | memoryview

_KEYWORDS_WITHOUT_EFFECT = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


def _copy(options: SessionOptions) -> SessionOptions:
    return dataclasses.replace(options, entries=list(options.entries))


def _path_or_bytes(model: Model) -> str | bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    advice = "; give its SerializeToString()" if hasattr(model, "SerializeToString") else ""
    raise TypeError(f"expected a model's path or bytes, got {type(model).__name__}{advice}")


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: _providers.Requests | None = None,
        provider_options: Sequence[_providers.Options] | None = None,
        **keywords: object,
    ) -> None:
        """`providers` are names or paths, in priority order, each with an optional ":DEVICE"."""
        for keyword in keywords.keys() - _KEYWORDS_WITHOUT_EFFECT:
            warnings.warn(f"InferenceSession has no argument '{keyword}'", stacklevel=2)
        model = _path_or_bytes(path_or_bytes)
        self._options = options = _copy(sess_options or SessionOptions())
        self._least_severity = _log.least_severity(options.log_severity_level)
        self._profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        self._profile_start = self._profiler.start_time_ns if self._profiler else 0
        self._load(model, options, _providers.choose(providers, provider_options))
        if options.optimized_model_filepath:
            self._save_optimised(model, Path(options.optimized_model_filepath))
        if self._profiler:
            self._profiler.add_loading()
            self._write_profile = weakref.finalize(self, self._profiler.write)

    def _load(
        self, model: str | bytes, options: SessionOptions, choices: list[_providers.Choice]
    ) -> None:
        translation = _options.translate(options, choices)
        for name in translation.without_effect:
            _log.write(self._least_severity, _log.INFO, f"the option {name} has no effect")
        self._session = LoadedModel(model, translation, self._least_severity)
        self._providers = _providers.with_fallback(choices, translation.no_fallback)

    def _save_optimised(self, model: str | bytes, path: Path) -> None:
        if isinstance(model, str) and path.exists() and path.samefile(model):
            raise ValueError(f"optimized_model_filepath would replace the model itself, {path}")
        if path.suffix != ".fplan":
            message = f"{path} will be a plan, which only Ferrite opens; name it .fplan"
            _log.write(self._least_severity, _log.WARNING, message)
        self.save(path)

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(port) for port in self._session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(port) for port in self._session.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the inputs that have a default, which a run may replace."""
        return [node_arg(port) for port in self._session.initializers]

    def get_modelmeta(self) -> ModelMetadata:
        return _description.model_metadata(self._session)

    def get_session_options(self) -> SessionOptions:
        return _copy(self._options)

    def get_providers(self) -> list[str]:
        """Return those in use, as they were spelled, with the CPU if it takes what they refuse."""
        return [choice.name for choice in self._providers]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {choice.name: dict(choice.options) for choice in self._providers}

    def set_providers(
        self,
        providers: _providers.Requests | None = None,
        provider_options: Sequence[_providers.Options] | None = None,
    ) -> None:
        """Load the model again, unless nothing would change. A failure leaves it as it was."""
        choices = _providers.choose(providers, provider_options)
        no_fallback = _options.translate(self._options, choices).no_fallback
        if _providers.with_fallback(choices, no_fallback) == self._providers:
            return
        # By way of a plan, because a session keeps neither its model's bytes nor its file.
        options = _copy(self._options)
        options.add_session_config_entry("copy_plan", "1")
        with tempfile.TemporaryDirectory() as folder:
            plan = os.path.join(folder, "model.fplan")
            self.save(plan)
            self._load(plan, options, choices)

    def disable_fallback(self) -> None:
        """This has no effect: a run that fails is never tried again on another provider."""

    enable_fallback = disable_fallback

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them in the graph's order.

        An array must have the input's element type. Lists and numbers are converted to it. A
        sequence is a list, a map is a dict, an empty optional is None, and strings are objects.
        """
        handles = self._session.run(output_names, input_feed, run_options, self._profiler)
        return _values.adopt(handles, _tensors.adopt)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on a new thread, and there call `callback(outputs, user_data, error_message)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        names, destinations = tuple(iobinding.destinations), iobinding.destinations.values()
        if not names:
            raise ValueError("no output is bound")
        memories = [destination.memory for destination in destinations]
        iobinding.results = None
        handles = self._session.run(
            names,
            iobinding.inputs,
            run_options,
            self._profiler,
            memories=memories,
            keep_on_device=bytes(destination.stays_on_device for destination in destinations),
        )
        values = _values.adopt(handles, _values.adopt_in_place)
        iobinding.results = [memory or OrtValue(value) for memory, value in zip(memories, values)]

    def end_profiling(self) -> str:
        """Write the trace, and return its file's name, or "" if none is being made."""
        profiler, self._profiler = self._profiler, None
        return (self._write_profile() or "") if profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start

    @property
    def metadata(self) -> dict[str, str]:
        return _description.properties(self._session)

    @property
    def counters(self) -> dict[str, int]:
        """What the session has done so far, by the names in the C API's `ferrite_counters`."""
        counters = _library.Counters(sizeof(_library.Counters))
        check(_library.session_counters(self._session, byref(counters)))
        return {name: getattr(counters, name) for name, *_ in counters._fields_[1:]}

    @property
    def compile_count(self) -> int:
        """How many graphs and pieces of machine code the session has compiled so far."""
        counters = self.counters
        return counters["graph_compilations"] + counters["device_compilations"]

    @property
    def transferred_bytes(self) -> tuple[int, int]:
        """How much has been copied to, and from, the own memory of the session's devices."""
        counters = self.counters
        return counters["uploaded_bytes"], counters["downloaded_bytes"]

    def run_into(
        self, outputs: Mapping[str, Any], input_feed: Feed, run_options: RunOptions | None = None
    ) -> None:
        """Write the named outputs into arrays of their types and shapes, with any strides.

        When a cache's past and present are both slices from the start of one array, only the new
        rows are written.
        """
        if not outputs or any(memory is None for memory in outputs.values()):
            raise ValueError("expected one or more outputs, each with its array")
        handles = self._session.run(
            tuple(outputs), input_feed, run_options, self._profiler, memories=list(outputs.values())
        )
        for handle in handles:
            _library.value_release(handle)

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Like run, but each tensor is a DeviceTensor, left with the provider that computed it."""
        flags = b"\1" * len(output_names or self._session.outputs)
        handles = self._session.run(
            output_names, input_feed, run_options, self._profiler, keep_on_device=flags
        )
        return _values.adopt(handles, lambda tensors: list(map(DeviceTensor, tensors)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a plan: the model, and all that has been compiled so far."""
        check(_library.session_save(self._session, encode(path)))

    def trim(self) -> None:
        """Free the memory that is kept for later runs."""
        check(_library.session_trim(self._session))

    def upload(self, value: np.ndarray | DeviceTensor) -> DeviceTensor:
        """Put a tensor that many runs will read in the memory of the first provider."""
        tensor, uploaded = c_void_p(), c_void_p()
        _lender = _values.lend("upload", value, None, ctypes.addressof(tensor))
        error = _library.session_upload(self._session, tensor, byref(uploaded))
        _library.value_release(tensor)
        check(error)
        return DeviceTensor(uploaded.value)
