"""Attention is recognised in the forms that exporters write, and so stores no scores."""

import numpy as np
import pytest
from onnx import helper

from tests.harness import Constant, check, floats, graph, ints, planned_nodes

HEADS, TOKENS, SIZE = 3, 5, 4


def attention(batch, stack, *steps):
    """Each step is an operator between the two products, with its other inputs."""
    q, k, v = (floats(*stack, TOKENS, SIZE, seed=seed) for seed in range(3))
    inputs = {"q": q, "k": k.swapaxes(-1, -2), "v": v}
    nodes = [helper.make_node("MatMul", ["q", "k"], ["s0"])]
    for n, (op, *others) in enumerate(steps):
        if op == "Reshape":
            others = [Constant(ints(*others[0](batch), TOKENS, TOKENS))]
        named = {f"in{n}_{position}": other for position, other in enumerate(others)}
        operands = [*named]
        operands.insert(1 if op == "Where" else 0, f"s{n}")
        nodes.append(helper.make_node(op, operands, [f"s{n + 1}"]))
        inputs |= named
    nodes.append(helper.make_node("MatMul", [f"s{len(steps)}", "v"], ["y"]))
    return graph(nodes, inputs, ["y"])


SPLIT, MERGE = ("Reshape", lambda b: (b, HEADS)), ("Reshape", lambda b: (b * HEADS,))
SCALE, SOFTMAX = ("Mul", Constant(np.float32(0.5))), ("Softmax",)
CAUSAL = ("Where", np.tri(TOKENS, dtype=bool), Constant(np.finfo(np.float32).min))
BIAS = ("Add", Constant(floats(1, HEADS, TOKENS, TOKENS)))


def padding(batch):
    return ("Add", floats(batch, 1, 1, TOKENS))


@pytest.mark.parametrize(
    ("case", "fused"),
    [
        (attention(2, (2, HEADS), SCALE, CAUSAL, padding(2), SOFTMAX), True),
        (attention(2, (2, HEADS), BIAS, padding(2), SOFTMAX), True),
        (attention(1, (HEADS,), SPLIT, padding(1), MERGE, SOFTMAX), True),
        (attention(1, (HEADS,), SPLIT, SCALE, BIAS, SOFTMAX, MERGE), True),
        (attention(2, (2 * HEADS,), SPLIT, SCALE, CAUSAL, SOFTMAX, MERGE), True),
        # The mask would have to be repeated for each head.
        (attention(2, (2 * HEADS,), SPLIT, padding(2), MERGE, SOFTMAX), False),
        # The scale applies to the mask too.
        (attention(2, (2, HEADS), padding(2), SCALE, SOFTMAX), False),
        # The mask makes more matrices than there were.
        (attention(1, (1, HEADS), padding(2), SOFTMAX), False),
    ],
)
def test_masks_and_reshapes_between_the_products(case, fused):
    assert ("ferrite.ScaledAttention" in planned_nodes("cpu", case)) == fused
    check("cpu", case)


def test_values_that_are_a_vector_are_left_to_the_product():
    nodes = attention(1, (HEADS,), SOFTMAX, SPLIT).model.graph.node
    inputs = {
        "q": floats(HEADS, TOKENS, SIZE),
        "k": floats(HEADS, SIZE, TOKENS),
        "v": floats(TOKENS),
        "in1_0": Constant(ints(1, HEADS, TOKENS, TOKENS)),
    }
    check("cpu", graph(nodes, inputs, ["y"]))
