"""What the contestants run."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.worker import Case

MATMUL_SIZE = 1024
MATMUL_OPERATIONS = 2 * MATMUL_SIZE**3
GEMM_CHAIN = 16


def from_folder(folder: Path) -> Case:
    """Return the first data set of a folder in the ONNX test-data layout."""

    def tensors(kind: str) -> list[onnx.TensorProto]:
        data_set = folder / "test_data_set_0"
        count = len(list(data_set.glob(f"{kind}_*.pb")))
        return [onnx.load_tensor(data_set / f"{kind}_{index}.pb") for index in range(count)]

    return Case(
        model=folder / "model.onnx",
        inputs={tensor.name: numpy_helper.to_array(tensor).copy() for tensor in tensors("input")},
        outputs=[numpy_helper.to_array(tensor) for tensor in tensors("output")],
        relative_l2=json.loads((folder / "data.json").read_text())["relative_l2"],
    )


def weight_bytes(model: Path) -> int:
    return sum(len(tensor.raw_data) for tensor in onnx.load(model).graph.initializer)


def save(graph: onnx.GraphProto, folder: Path) -> Path:
    path = folder / f"{graph.name}.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


def matmul(scratch: Path) -> Case:
    """Return a square float32 MatMul with constant weights, whose file goes into `scratch`."""
    x, weights = np.random.default_rng(0).standard_normal((2, MATMUL_SIZE, MATMUL_SIZE), np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weights"], ["y"])],
        "matmul",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, x.shape)],
        [numpy_helper.from_array(weights, "weights")],
    )
    path = save(graph, scratch)
    return Case(path, {"x": x}, [x.astype(np.float64) @ weights], relative_l2=1e-5)


def gemm_chain(scratch: Path, size: int, dtype: type[np.floating]) -> Case:
    """Return square products in a row, between a vector in and a vector out.

    On a GPU, copying a single product's matrices from and to the host would take most of the time.
    """
    start, weights = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    start, weights = start.astype(dtype), (weights * size**-0.5).astype(dtype)
    scales = np.linspace(0.5, 1.5, size).astype(dtype)
    nodes = [
        helper.make_node("Mul", ["start", "scales"], ["p0"]),
        *(helper.make_node("MatMul", [f"p{k}", "w"], [f"p{k + 1}"]) for k in range(GEMM_CHAIN)),
        helper.make_node("ReduceMean", [f"p{GEMM_CHAIN}"], ["means"], axes=[0], keepdims=0),
    ]
    element = helper.np_dtype_to_tensor_dtype(scales.dtype)
    graph = helper.make_graph(
        nodes,
        "gemm_chain",
        [helper.make_tensor_value_info("scales", element, [size])],
        [helper.make_tensor_value_info("means", element, [size])],
        [numpy_helper.from_array(start, "start"), numpy_helper.from_array(weights, "w")],
    )
    means, exact_weights = start.mean(axis=0, dtype=np.float64) * scales, weights.astype(np.float64)
    for _ in range(GEMM_CHAIN):
        means = means @ exact_weights
    # The first bound shuts out TF32, and the second admits sums kept in float16.
    bound = 1e-4 if dtype is np.float32 else 1e-1
    return Case(save(graph, scratch), {"scales": scales}, [means], relative_l2=bound)


def gemm_constants(model: Path) -> list[np.ndarray]:
    """Return the first matrix of a `gemm_chain`, and the one that it is multiplied by."""
    return [numpy_helper.to_array(tensor) for tensor in onnx.load(model).graph.initializer]
