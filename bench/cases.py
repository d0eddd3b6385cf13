"""What the contestants run."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.worker import Case

MATMUL_SIZE = 1024
MATMUL_OPERATIONS = 2 * MATMUL_SIZE**3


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
    path = scratch / "matmul.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return Case(path, {"x": x}, [x.astype(np.float64) @ weights], relative_l2=1e-5)
