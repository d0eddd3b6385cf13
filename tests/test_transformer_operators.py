"""What ONNX's node cases leave out of its transformer operators: open sizes and bad indices."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ferrite
from tests.harness import check, every_target_if_full, floats, graph, ints, one_node, run


@every_target_if_full
def test_linear_attention_takes_any_number_of_steps(target):
    def case(steps):
        query, key, value = (floats(2, steps, n, seed=n) / 3 for n in (4 * 5, 2 * 5, 2 * 19))
        gates = [-abs(floats(2, steps, 2 * 5)), abs(floats(2, steps, 2)) / 2]
        inputs = [query, key, value, floats(2, 2, 5, 19), *gates]
        return one_node("LinearAttention", inputs, 3, q_num_heads=4, kv_num_heads=2, symbolic=True)

    check(target, [case(7), case(1), case(3)])


@every_target_if_full
def test_causal_convolution_takes_chunks_shorter_than_its_history(target):
    def case(length):
        inputs = [floats(2, 9, length), floats(9, 1, 3), floats(9), floats(2, 9, 4)]
        return one_node(
            "CausalConvWithState", inputs, 2, dilation=2, activation="silu", symbolic=True
        )

    check(target, [case(11), case(2), case(1)])


@every_target_if_full
def test_circular_scatter_wraps_any_index(target):
    past, rows = floats(3, 2, 5, 3), floats(3, 2, 4, 3)
    starts, expected = ints(3, 2**40 + 1, 0), past.copy()
    for entry, start in enumerate(starts):
        expected[entry][:, (start + np.arange(4)) % 5] = rows[entry]
    case = one_node("TensorScatter", [past, rows, starts], mode="circular", symbolic=True)
    check(target, case, [expected])


@every_target_if_full
def test_indices_out_of_range_are_errors(target):
    with pytest.raises(ferrite.FerriteError, match="write index 4 is not from 0 to 3"):
        run(target, one_node("TensorScatter", [floats(2, 5, 3), floats(2, 2, 3), ints(3, 4)]))
    groups = np.int64([[0], [-1]])
    with pytest.raises(ferrite.FerriteError, match="group -1 is not among 4"):
        run(target, one_node("GroupedMatMul", [floats(2, 3), floats(4, 3, 5), groups]))


@every_target_if_full
def test_a_score_modifier_reads_the_enclosing_graph(target):
    scores, biased = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "sb")
    add = helper.make_graph(
        [helper.make_node("Add", ["s", "bias"], ["b"])], "m", [scores], [biased]
    )
    node = helper.make_node(
        "FlexAttention", [*"qkv"], ["y"], domain="ai.onnx.preview", score_mod=add
    )
    q, k, v, bias = floats(2, 4, 3, 4), floats(2, 2, 5, 4), floats(2, 2, 5, 6), floats(4, 3, 5)
    weights = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / 2 + bias)
    expected = weights / weights.sum(3, keepdims=True) @ v.repeat(2, 1)
    case = graph([node], {"q": q, "k": k, "v": v, "bias": bias}, ["y"], symbolic=True)
    check(target, case, [expected])
