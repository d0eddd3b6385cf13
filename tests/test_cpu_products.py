"""Products at sizes that take the CPU provider's special paths."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrite


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("weights_shape", [(1024, 530), (3, 2048, 257)])
def test_rows_whose_stride_aliases_in_the_cache(threads, weights_shape):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=weights_shape).astype(np.float32)
    depth = weights_shape[-2]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["y"])],
        "product",
        [helper.make_tensor_value_info("a", TensorProto.FLOAT, [3, "rows", depth])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    options = ferrite.SessionOptions()
    options.intra_op_num_threads = threads
    session = ferrite.InferenceSession(model.SerializeToString(), options, ["cpu"])
    for rows in (1, 7, 101):
        a = rng.normal(size=(3, rows, depth)).astype(np.float32)
        expected = a.astype(np.float64) @ weights
        np.testing.assert_allclose(session.run(None, {"a": a})[0], expected, rtol=1e-3, atol=1e-3)
