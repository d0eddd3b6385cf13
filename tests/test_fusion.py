"""Fusion, layouts and the arena change no result: random graphs against ONNX Runtime."""

import ferrite
import numpy as np
import onnxruntime
import pytest
from random_graphs import INPUT_SHAPES, GraphMaker


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_matches_at_several_sizes(seed):
    model = GraphMaker(seed).model(length=14).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    oracle = onnxruntime.InferenceSession(model, options)
    session = ferrite.InferenceSession(model, providers=["reference" if seed % 5 == 0 else "cpu"])
    for shape in INPUT_SHAPES:
        x = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
        for got, want in zip(session.run(None, {"x": x}), oracle.run(None, {"x": x}), strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5 * max(1, abs(want).max()))
