"""Each runtime with its best settings for the latency of one float32 run.

A runtime is imported only when it is loaded, because some cannot share a process.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import ferrite

Feed = Mapping[str, np.ndarray]
Run = Callable[[Feed], Sequence[Any]]
"""Returns the outputs in graph order."""

PAST, PRESENT = "past_key_values", "present"
CACHE_ROWS = 1024


def open_ferrite(model: Path, threads: int) -> "ferrite.InferenceSession":
    import ferrite

    options = ferrite.SessionOptions(entries=[("trust_plan", "1")])
    options.intra_op_num_threads = threads
    return ferrite.InferenceSession(str(model), options, ["cpu"])


def load_ferrite(model: Path, threads: int) -> Run:
    return functools.partial(open_ferrite(model, threads).run, None)


def load_ferrite_decoder(model: Path, threads: int) -> Run:
    """Keep each cache in one buffer. A past that lies elsewhere is first copied there."""
    session = open_ferrite(model, threads)
    first = session.get_outputs()[0]
    buffers: dict[str, np.ndarray] = {}

    def run(feed: Feed) -> list[np.ndarray]:
        inputs, (batch, tokens) = dict(feed), feed["input_ids"].shape
        assert first.shape and isinstance(first.shape[-1], int)
        outputs = {first.name: np.empty((batch, tokens, first.shape[-1]), np.float32)}
        for name, past in feed.items():
            if not name.startswith(PAST):
                continue
            _, heads, rows, size = past.shape
            if name not in buffers:
                buffers[name] = np.empty((batch, heads, CACHE_ROWS, size), past.dtype)
            if past.base is not buffers[name]:
                inputs[name] = buffers[name][:, :, :rows]
                inputs[name][...] = past
            outputs[name.replace(PAST, PRESENT)] = buffers[name][:, :, : rows + tokens]
        session.run_into(outputs, inputs)
        return list(outputs.values())

    return run


def load_onnxruntime(model: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def load_openvino(model: Path, threads: int, request_count: int = 1) -> Run:
    """Outputs lie in a request's memory, so those that become inputs need a second request."""
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Otherwise it may use fewer threads than it was given.
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the processor has it.
        "KV_CACHE_PRECISION": "f32",
    }
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    requests = itertools.cycle([compiled.create_infer_request() for _ in range(request_count)])
    return lambda feed: next(requests).infer(feed, share_inputs=True, share_outputs=True).to_tuple()


RUNTIMES: dict[str, Callable[[Path, int], Run]] = {
    "ferrite": load_ferrite,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}
DECODERS: dict[str, Callable[[Path, int], Run]] = RUNTIMES | {
    "ferrite": load_ferrite_decoder,
    "openvino": functools.partial(load_openvino, request_count=2),
}
"""For a loop in which each run's present is the next one's past."""
