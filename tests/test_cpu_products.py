"""Products at sizes that take the CPU provider's special paths."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrite
from tests.harness import (
    Constant,
    assert_same,
    floats,
    graph,
    ints,
    one_node,
    onnx_runtime,
    planned_nodes,
    run,
)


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


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
def test_wide_recurrences_with_sequence_lengths(threads, direction, op, gates, attributes):
    units, directions = 230, 2 if direction == "bidirectional" else 1
    w, r = (Constant(floats(directions, gates * units, depth) / 16) for depth in (7, units))
    states = [
        floats(directions, 2 * gates * units),
        np.int32([5, 2, 0]),
        floats(directions, 3, units),
    ]
    attributes = {"hidden_size": units, "direction": direction, **attributes}
    case = one_node(op, [floats(5, 3, 7), w, r, *states], 2, opset=21, **attributes)
    assert planned_nodes("cpu", case)[op] == "native"
    assert_same(run("cpu", case, threads=threads), onnx_runtime(case))


@pytest.mark.parametrize("dilations", [[5, 1], [30, 30], [2, 40]])
def test_taps_that_meet_only_padding_are_skipped(dilations):
    inputs = [floats(2, 70, 21, 33), Constant(floats(9, 70, 3, 3) / 16)]
    case = one_node("Conv", inputs, opset=21, dilations=dilations, pads=dilations * 2)
    assert_same(run("cpu", case, conv_algorithm="direct"), onnx_runtime(case))


@pytest.mark.parametrize(
    ("op", "x", "w", "attributes"),
    [
        ("MatMul", (9, 9), (9, 9), {}),
        ("Conv", (1, 8, 5, 5), (8, 1, 3, 3), {"group": 8}),
        ("Conv", (1, 64, 20, 20), (64, 64, 3, 3), {}),
    ],
)
def test_only_products_may_take_denormal_weights_for_zero(op, x, w, attributes):
    tiny = np.float32(1e-40)
    nodes = [
        helper.make_node(op, ["x", "w"], ["product"], **attributes),
        helper.make_node("Mul", ["x", "tiny"], ["scaled"]),
    ]
    inputs = {"x": np.full(x, 8, np.float32), "w": Constant(np.full(w, tiny)), "tiny": tiny}
    product, scaled = run("cpu", graph(nodes, inputs, ["product", "scaled"]))
    assert (product == 0).all() or np.allclose(product, 8 * tiny * np.prod(w[1:]), 1e-2, 0)
    assert (scaled == 8 * tiny).all()


# In the next two, the scratch memory for the broadcast input would be just over 2^64 bytes.


def test_a_vast_broadcast_filter_is_refused():
    nodes = [
        helper.make_node("Expand", ["x", "shape"], ["picture"]),
        helper.make_node("Expand", ["w", "shape"], ["filter"]),
        helper.make_node("Conv", ["picture", "filter"], ["y"]),
    ]
    shape = Constant(ints(1, 1, 500137983, 512268189))
    inputs = {"x": floats(1, 1, 1, 1), "w": floats(1, 1, 1, 1), "shape": shape}
    with pytest.raises(ferrite.FerriteError, match=r"more than 2\^40 elements"):
        run("cpu", graph(nodes, inputs, ["y"]))


def test_vast_broadcast_keys_are_refused():
    nodes = [
        helper.make_node("Expand", ["k", "shape"], ["keys"]),
        helper.make_node("Attention", ["q", "keys", "keys"], ["y"]),
    ]
    shape = ints(1, 1, (2**64 // 68 // 16 + 1) * 16, 1)
    inputs = {"q": floats(1, 1, 16, 1), "k": floats(1, 1, 1, 1), "shape": shape}
    with pytest.raises(ferrite.FerriteError, match=r"more than 2\^40 elements"):
        run("cpu", graph(nodes, inputs, ["y"]))


def test_scratch_memory_for_a_broadcast_operand_is_bounded_by_the_budget():
    nodes = [
        helper.make_node("Expand", ["k", "shape"], ["keys"]),
        helper.make_node("Attention", ["q", "keys", "keys"], ["y"]),
    ]
    inputs = {"q": floats(1, 1, 16, 1), "k": floats(1, 1, 1, 1), "shape": ints(1, 1, 2**27, 1)}
    with pytest.raises(ferrite.FerriteError, match="scratch memory, and memory_budget is"):
        run("cpu", graph(nodes, inputs, ["y"]), memory_budget="1M", threads=1)
