"""A cache whose past and present are bound to one buffer gets only its new rows written."""

import numpy as np
import pytest
from onnx import helper

import ferrite
from tests.harness import assert_same, every_target, floats, graph, reference, session
from tests.test_microsoft_attention import KEY_HEADS, SIZE, grouped

CAPACITY = 700
# Less than any present below takes, so a run that made one would fail.
SMALL_BUDGET = "16K"


def growing(*between, batch=2):
    """The total shows that later nodes see the whole present."""
    nodes = [
        helper.make_node("Neg", ["new"], ["rows"]),
        *(helper.make_node(op, ["past"], ["changed"]) for op in between),
        helper.make_node(
            "Concat", ["changed" if between else "past", "rows"], ["present"], axis=-2
        ),
        helper.make_node("ReduceMax", ["present", "axes"], ["most"]),
    ]
    inputs = {"past": floats(batch, 3, 5, 8), "new": floats(batch, 3, 1, 8), "axes": np.int64([2])}
    return graph(nodes, inputs, ["most", "present"], symbolic=True)


def decode(loaded, case, steps, first=600):
    batch = len(case.feed["past"])
    buffer = floats(batch, 3, CAPACITY, 8)
    length = first
    for count in steps:
        feed = case.feed | {"past": buffer[:, :, :length], "new": floats(batch, 3, count, 8)}
        most, present = reference(case.fed(*feed.values()))
        expected = np.concatenate([present, buffer[:, :, length + count :]], 2)
        length += count
        loaded.run_into(
            {"most": (got := np.empty_like(most)), "present": buffer[:, :, :length]}, feed
        )
        assert_same([got, buffer], [most, expected], rtol=0, atol=0)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_concat_appends_without_a_copy_or_more_compiling(batch):
    case = growing(batch=batch)
    loaded = session("cpu", case, memory_budget=SMALL_BUDGET)
    decode(loaded, case, [1, 3])
    compiled = loaded.compile_count
    decode(loaded, case, [1, 1, 4, 2], first=650)
    assert loaded.compile_count == compiled
    with pytest.raises(ferrite.FerriteError, match="memory_budget"):
        loaded.run(None, case.feed | {"past": floats(batch, 3, 600, 8)})


@every_target
@pytest.mark.parametrize("between", [(), ("Abs",)])
@pytest.mark.parametrize("optimise", [0, 1])
def test_any_present_may_share_its_buffer_with_the_past(target, between, optimise):
    case = growing(*between)
    decode(session(target, case, optimise=optimise), case, [2, 2], first=0)


def test_new_rows_may_come_from_the_same_buffer():
    case, buffer = growing(), floats(2, 3, 9, 8)
    feed = case.feed | {"past": buffer[:, :, :4], "new": buffer[:, :, 3:6]}
    expected = reference(case.fed(*feed.values()))[1]
    session("cpu", case).run_into({"present": buffer[:, :, :7]}, feed)
    np.testing.assert_array_equal(buffer[:, :, :7], expected)


def test_a_present_of_the_wrong_length_is_refused_before_anything_is_written():
    case, buffer = growing(), floats(2, 3, 9, 8)
    feed = case.feed | {"past": buffer[:, :, :4], "new": floats(2, 3, 5, 8)}
    with pytest.raises(ferrite.FerriteError, match=r"float32\[2,3,9,8\].*float32\[2,3,6,8\]"):
        session("cpu", case).run_into({"present": buffer[:, :, :6]}, feed)
    np.testing.assert_array_equal(buffer, floats(2, 3, 9, 8))


def test_an_output_that_cannot_be_written_is_refused():
    case, locked = growing(), floats(2, 3, 6, 8)
    locked.flags.writeable = False
    with pytest.raises(ValueError, match="'present' must be writable"):
        session("cpu", case).run_into({"present": locked}, case.feed)


@pytest.mark.parametrize(("past", "present"), [(CAPACITY, CAPACITY), (299, 300)])
def test_group_query_attention_appends_inside_its_buffers(past, present):
    totals = [300, 290]
    case = grouped(1, totals, past)
    expected = session("cpu", case).run(None, case.feed)
    buffers = np.full((2, 2, KEY_HEADS, CAPACITY, SIZE), np.nan, np.float32)
    feed, outputs = dict(case.feed), {"y0": np.empty_like(expected[0])}
    for k, buffer in enumerate(buffers):
        for entry, total in enumerate(totals):
            buffer[entry, :, : total - 1] = feed[f"x{3 + k}"][entry, :, : total - 1]
        feed[f"x{3 + k}"], outputs[f"y{1 + k}"] = buffer[:, :, :past], buffer[:, :, :present]
    session("cpu", case, memory_budget="64K").run_into(outputs, feed)
    assert_same(outputs["y0"], expected[0])
    assert_same(list(buffers[..., :300, :]), [cache[:, :, :300] for cache in expected[1:]])
    assert np.isnan(buffers[..., 300:, :]).all()
