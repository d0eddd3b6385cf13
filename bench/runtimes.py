"""Each runtime with its best settings for the latency of one float32 run.

A runtime is imported only when it is loaded, because some cannot share a process.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Feed = Mapping[str, np.ndarray]
Run = Callable[[Feed], Sequence[Any]]
"""Returns the outputs in graph order."""


def load_ferrite(model: Path, threads: int) -> Run:
    import ferrite

    options = ferrite.SessionOptions(entries=[("trust_plan", "1")])
    options.intra_op_num_threads = threads
    session = ferrite.InferenceSession(str(model), options, ["cpu"])
    return lambda feed: session.run(None, feed)


def load_onnxruntime(model: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def load_openvino(model: Path, threads: int) -> Run:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Otherwise it may use fewer threads than it was given.
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the processor has it.
        "KV_CACHE_PRECISION": "f32",
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()


RUNTIMES: dict[str, Callable[[Path, int], Run]] = {
    "ferrite": load_ferrite,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}
