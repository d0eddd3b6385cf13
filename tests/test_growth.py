"""No operator is accidentally quadratic.

Each operator's node cases are stretched along each of their axes in turn, and the interpreter
counts the work that they take. So a new operator is covered once it has a node case.
"""

import contextlib
import functools
import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from ferrite import FerriteError
from tests import node_cases
from tests.harness import Case, floats, ints, one_node, run

SHORT = 40
# Ten times the elements may take this many times the work, which allows for a sort's logarithms.
MOST_GROWTH = 25
MOST_ELEMENTS = 40_000
# Where these inputs grow together, the algorithm itself takes the product of two lengths.
PAIRWISE = {
    "Attention": {0, 1},  # Each query scores each key.
    "FlexAttention": {0, 1},
    "ConvTranspose": {1},  # Each output visits each tap of the filter, which also adds outputs.
    "GroupedMatMul": {0, 1, 2},  # Each selection of a group is a product over the whole depth.
}
# What stretching one node case cannot reach: a size in an attribute or in an input's values, and
# data whose values decide the work. Each takes the length to grow.
LENGTHS = {
    "TopK of everything": lambda n: one_node("TopK", [floats(n), ints(n)], 2),
    "TopK of half": lambda n: one_node("TopK", [floats(2, n), ints(n // 2)], 2),
    "OneHot": lambda n: one_node("OneHot", [ints(1, 2), np.array(n), floats(2)]),
    "Range": lambda n: one_node("Range", [np.array(0), np.array(n), np.array(1)]),
    "Resize down": lambda n: one_node(
        "Resize", [floats(n), None, None, ints(3)], mode="linear", antialias=1
    ),
    "ScatterElements at one index": lambda n: one_node(
        "ScatterElements", [floats(n), np.zeros(n, np.int64), floats(n)], reduction="add"
    ),
    "ScatterND": lambda n: one_node(
        "ScatterND", [floats(n, 2), np.arange(n)[:, None], floats(n, 2)], reduction="mul"
    ),
    "GroupedMatMul with a group for each row": lambda n: one_node(
        "GroupedMatMul", [floats(n, 2), floats(n, 2, 3), np.arange(n)[:, None]]
    ),
    "Compress": lambda n: one_node("Compress", [floats(n), floats(n) > 0]),
}


@functools.cache
def cases_by_operator():
    """The folders of the cases that are one node, on tensors."""
    found = defaultdict(list)
    for name, folder in node_cases.folders().items():
        if "expanded" in name:
            continue
        graph = onnx.load(folder / "model.onnx").graph
        values = [*graph.input, *graph.output]
        if len(graph.node) == 1 and all(value.type.HasField("tensor_type") for value in values):
            found[graph.node[0].op_type].append(folder)
    return found


def read(folder):
    """With the sizes of its inputs left open."""
    model, feed = onnx.load(folder / "model.onnx"), {}
    for k, value in enumerate(model.graph.input):
        tensor = onnx.load_tensor(folder / "test_data_set_0" / f"input_{k}.pb")
        feed[value.name] = numpy_helper.to_array(tensor)
        for size in value.type.tensor_type.shape.dim:
            size.Clear()
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return Case(model, feed)


def stretches(case):
    """Return the ways to grow a case. Each names at most one axis of each input."""
    axes = [
        (name, axis, size, axis - array.ndim)
        for name, array in case.feed.items()
        for axis, size in enumerate(array.shape)
        if size > 0
    ]
    ways = set()
    for name, axis, size, from_end in axes:
        alike = [other for other in axes if other[2] == size]
        for group in (
            [(name, axis)],
            alike,
            [other for other in alike if other[1] == axis],
            [other for other in alike if other[3] == from_end],
        ):
            if len({member[0] for member in group}) == len(group):
                ways.add(tuple(member[:2] for member in group))
    return sorted(ways)


def stretched(case, way, length):
    """Repeat the data. Floats vary a little, since equal values can be a quick special case."""
    feed = dict(case.feed)
    for name, axis in way:
        array = feed[name].take(np.arange(length), axis, mode="wrap")
        if array.dtype in (np.float32, np.float64):
            array = array * (1 + floats(*array.shape) / 1000)
        feed[name] = array
    return Case(case.model, feed)


@pytest.fixture
def excess(monkeypatch, capfd):
    """Gives the growth of work between two cases, scaled to ten times the elements."""
    monkeypatch.setenv("FERRITE_COUNT_WORK", "1")

    def measure(case):
        outputs = run("reference", case, threads=1)
        work = sum(map(int, re.findall(r"^work (\d+)$", capfd.readouterr().err, re.MULTILINE)))
        return work, [array.size for array in (*case.feed.values(), *outputs)]

    def compare(small, large):
        (before, few), (after, many) = measure(small), measure(large)
        elements = max([10, *(new / old for old, new in zip(few, many) if old)])
        return after / before * 10 / elements if before else 0

    return compare


def test_the_count_exposes_quadratic_work(excess):
    def case(n):
        return one_node("Attention", [floats(1, 1, n, 2)] * 3)

    assert excess(case(SHORT // 2), case(SHORT * 5)) > 2 * MOST_GROWTH


@pytest.mark.parametrize("name", LENGTHS)
def test_work_follows_a_length(excess, name):
    assert 5 < excess(LENGTHS[name](10 * SHORT), LENGTHS[name](100 * SHORT)) < MOST_GROWTH


@pytest.mark.full
def test_work_follows_each_axis_of_each_operator(excess):
    too_steep, measured = {}, set()
    for op, folders in cases_by_operator().items():
        for folder in folders[:: -(-len(folders) // 2)]:
            case = read(folder)
            for way in stretches(case):
                grown = {list(case.feed).index(name) for name, _ in way}
                if op in PAIRWISE and PAIRWISE[op] <= grown:
                    continue
                small, large = (stretched(case, way, length) for length in (SHORT, 10 * SHORT))
                if sum(array.size for array in large.feed.values()) > MOST_ELEMENTS:
                    continue
                # Most ways of stretching make sizes that do not agree.
                with contextlib.suppress(FerriteError):
                    growth = excess(small, large)
                    if growth > 0:
                        measured.add(op)
                    if growth > MOST_GROWTH:
                        too_steep[folder.name, way] = round(growth)
    assert not too_steep
    assert len(measured) > 0.8 * len(cases_by_operator())
