"""A session uses the processor only while it runs, and gives the same results each time."""

import time

import numpy as np
import pytest
from onnx import helper

from tests.harness import Constant, floats, graph, session


def noisy_network():
    nodes = [
        helper.make_node("RandomNormalLike", ["x"], ["noise"]),
        helper.make_node("Add", ["x", "noise"], ["noisy"]),
        helper.make_node("Conv", ["noisy", "w"], ["features"]),
        helper.make_node("Softmax", ["features"], ["shares"], axis=1),
        helper.make_node("ReduceSumSquare", ["features"], ["total"]),
    ]
    inputs = {"x": floats(1, 32, 70, 70), "w": Constant(floats(48, 32, 3, 3))}
    return graph(nodes, inputs, ["shares", "total"])


def test_an_idle_session_uses_no_processor_time():
    case = noisy_network()
    loaded = session("cpu", case, threads=2)
    loaded.run(None, case.feed)
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(0.5)
    # A helper that kept spinning would use most of that half second.
    assert time.process_time() - before < 0.02


@pytest.mark.parametrize("threads", [1, 2])
def test_a_seed_and_a_thread_count_decide_every_bit(threads):
    case = noisy_network()
    first, *others = (
        session("cpu", case, threads=threads, seed=7).run(None, case.feed) for _ in range(8)
    )
    for other in others:
        for actual, expected in zip(other, first, strict=True):
            np.testing.assert_array_equal(actual, expected)
