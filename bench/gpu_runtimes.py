"""The contestants on a GPU. Every run starts and ends with arrays in host memory."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.runtimes import Feed, Run

# Set by the race, to the number of the Vulkan device that it reports.
DEVICE_VARIABLE = "FERRITE_RACE_DEVICE"
WARM_UP_RUNS = 3


def load_vulkan(model: Path, threads: int) -> Run:
    import ferrite

    options = ferrite.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("no_fallback", "1")
    provider = f"vulkan:{os.environ[DEVICE_VARIABLE]}"
    session = ferrite.InferenceSession(str(model), options, [provider])
    return lambda feed: session.run(None, feed)


def load_webgpu(model: Path, threads: int) -> Run:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.set_default_logger_severity(3)
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name()]
    if not devices:
        raise RuntimeError("ONNX Runtime finds no GPU; see docs/building.md")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_provider_for_devices(devices[:1], {"powerPreference": "high-performance"})
    session = onnxruntime.InferenceSession(str(model), options, enable_fallback=False)
    if plugin.get_ep_name() not in session.get_providers():
        raise RuntimeError("ONNX Runtime fell back to the CPU")
    return lambda feed: session.run(None, feed)


def pytorch_function(model: Path, device: str) -> Callable[..., Sequence[Any]]:
    """Return what `model` computes, from tensors to a flat list of tensors, in strict float32."""
    import torch
    from torch.utils._pytree import tree_leaves

    from bench import cases
    from tests.data import make_zoo

    if device == "cuda" and not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} finds no CUDA device")
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if model.parent.name in make_zoo.NETWORKS:
        module = make_zoo.pytorch_model(model.parent.name).to(device)
        return lambda *inputs: list(tree_leaves(module(*inputs)))
    start, weights = (torch.tensor(array, device=device) for array in cases.gemm_constants(model))

    def chain(scales: Any) -> Sequence[Any]:
        product = start * scales
        for _ in range(cases.GEMM_CHAIN):
            product = product @ weights
        return [product.mean(dim=0)]

    return chain


def load_eager(model: Path, device: str) -> Run:
    import torch

    function = pytorch_function(model, device)

    def run(feed: Feed) -> Sequence[Any]:
        outputs = function(*(torch.from_numpy(array).to(device) for array in feed.values()))
        return [output.cpu().numpy() for output in outputs]

    return run


def load_cuda_graph(model: Path, _threads: int) -> Run:
    """The first run captures the graph, for its own shapes."""
    import torch

    function = pytorch_function(model, "cuda")
    graph = torch.cuda.CUDAGraph()
    inputs: list[Any] = []
    outputs: list[Any] = []

    def capture(feed: Feed) -> None:
        inputs.extend(torch.from_numpy(array).cuda() for array in feed.values())
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch asks for a warm-up on a side stream.
            for _ in range(WARM_UP_RUNS):
                function(*inputs)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            outputs.extend(function(*inputs))

    def run(feed: Feed) -> Sequence[Any]:
        if not outputs:
            capture(feed)
        for tensor, array in zip(inputs, feed.values(), strict=True):
            tensor.copy_(torch.from_numpy(array))
        graph.replay()
        return [output.cpu().numpy() for output in outputs]

    return run


GPU_RUNTIMES: dict[str, Callable[[Path, int], Run]] = {
    "vulkan": load_vulkan,
    "ort-webgpu": load_webgpu,
    "torch-eager": lambda model, _threads: load_eager(model, "cuda"),
    "torch-graph": load_cuda_graph,
    "torch-cpu": lambda model, _threads: load_eager(model, "cpu"),
}
