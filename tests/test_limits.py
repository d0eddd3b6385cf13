"""Each limit is refused within a second of processor time, 1 GB of data and a stack of 1 MB."""

import itertools
import re
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests import confined
from tests.harness import assert_same, ints
from tests.onnx_run import GUARDED
from tools.host import ROOT

MAX_RANK = 16
MAX_NESTING = 64
HUGE = 2**62
OPSETS = '["" : 21, "local" : 1]'


def parsed(graph, *functions):
    texts = [f'<domain: "local", opset_import: {OPSETS}> {text}' for text in functions]
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: {OPSETS}> {graph} {' '.join(texts)}"
    )


def with_nodes(nodes, x="float[2, 3]", **constants):
    model = parsed(f"g ({x} x) => (y) {{ {nodes} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


@pytest.fixture
def refusal(tmp_path):
    def message(model, *flags):
        result = confined.onnx_run(confined.saved(model, tmp_path), *flags)
        assert result.returncode == 1
        return result.stderr

    return message


@pytest.fixture
def result(tmp_path):
    def output(model, x, seconds=1):
        np.save(tmp_path / "x.npy", x)
        flags = ("-i", f"x={tmp_path / 'x.npy'}", "-o", tmp_path)
        outcome = confined.onnx_run(confined.saved(model, tmp_path), *flags, seconds=seconds)
        assert outcome.returncode == 0, outcome.stderr
        return np.load(tmp_path / "output_0.npy")

    return output


def test_a_process_that_passes_its_time_is_noticed(tmp_path):
    endless = with_nodes("y = Loop(, , x) <body = b (i, c, s) => (c, t) { t = Sin(s) }>")
    with pytest.raises(AssertionError, match="died of signal"):
        confined.onnx_run(confined.saved(endless, tmp_path))


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        ([-1], "negative size"),
        ([-2, -2], "negative size"),
        ([2**32, 2**32], "too large for any memory"),
        ([0, HUGE, HUGE], "too large for any memory"),
        ([2**40], "its shape needs"),
        ([1] * (MAX_RANK + 1), f"limit of {MAX_RANK}"),
    ],
)
@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.STRING, TensorProto.INT4])
def test_a_tensor_of_impossible_sizes_is_refused(refusal, dims, cause, dtype):
    model = with_nodes("y = Identity(w)")
    model.graph.initializer.add(name="w", data_type=dtype, dims=dims)
    assert re.search(f"initializer 'w'.*{cause}", refusal(model))


def sparse(*sizes):
    model = with_nodes("y = Identity(x)")
    for k, size in enumerate(sizes):
        one = numpy_helper.from_array(np.float32([1]), f"w{k}")
        tensor = helper.make_sparse_tensor(one, numpy_helper.from_array(ints(0)), [size])
        model.graph.sparse_initializer.append(tensor)
    return model


def test_sparse_tensors_count_against_the_budget(refusal):
    assert f"memory_budget is {confined.DATA_BYTES}" in refusal(sparse(2**32))
    assert "too large for any memory" in refusal(sparse(HUGE))
    assert "memory_budget" in refusal(sparse(*[2**18] * 20), "--option=memory_budget=10M")


def test_a_providers_copy_of_a_weight_counts_against_the_budget(refusal, monkeypatch):
    model = with_nodes("y = MatMul(x, w)", "float[6, 40]", w=np.ones((40, 64), "f"))
    monkeypatch.setenv("FERRITE_PLANTED_FAULT", "vast-packing")
    assert f"needs {2**40} bytes, and {BUDGET}" in refusal(model, *GUARDED)


BUDGET = f"memory_budget is {confined.DATA_BYTES}"
ANY_MEMORY = "too large for any memory"
SIZES = {
    "input": (with_nodes("y = Neg(x)", f"float[{HUGE}, 4]"), ANY_MEMORY),
    "rank of an input": (with_nodes("y = Neg(x)", f"float{[1] * 17}"), "limit of 16"),
    "rank of a result": (with_nodes("y = Reshape(x, s)", s=ints(6, *[1] * 16)), "rank 17"),
    "vast rank": (with_nodes("y = Reshape(x, s)", s=ints(6, *[1] * 10**6)), "rank is 16"),
    "vast unsqueezing": (with_nodes("y = Unsqueeze(x, s)", s=np.arange(10**6)), "rank is 16"),
    "vast expansion": (with_nodes("y = Expand(x, s)", s=np.ones(10**6, np.int64)), "rank"),
    "negative shape": (with_nodes("y = ConstantOfShape(s)", s=ints(2, -3)), "-3"),
    "overflowing shape": (with_nodes("y = ConstantOfShape(s)", s=ints(2**32, 2**32)), ANY_MEMORY),
    "wrapping reshape": (with_nodes("y = Reshape(x, s)", s=ints(2**63 - 3, -2)), "Reshape"),
    "reshape that wraps to fit": (
        with_nodes("y = Reshape(x, s)", s=ints(6, 3, -(2**64 // -3))),
        "Reshape",
    ),
    "large constant": (with_nodes("y = ConstantOfShape(s)", s=ints(2**30)), BUDGET),
    "large range": (
        with_nodes("y = Range(a, b, c)", a=np.array(0), b=np.array(2**40), c=np.array(1)),
        BUDGET,
    ),
    "tile": (with_nodes("y = Tile(x, s)", s=ints(2**20, 2**20)), BUDGET),
    "overflowing tile": (with_nodes("y = Tile(x, s)", s=ints(HUGE, 1)), ANY_MEMORY),
    "overflowing pad": (with_nodes("y = Pad(x, s)", s=ints(2**63 - 1, 0, 2**63 - 1, 0)), "Pad"),
    "scale": (with_nodes("y = Resize(x, , s)", s=np.float32([1e30, 1])), "Resize"),
    "outer product of constants": (
        with_nodes("y = MatMul(a, b)", a=np.ones((10**5, 1), "f"), b=np.ones((1, 10**5), "f")),
        BUDGET,
    ),
    "doubling constant": (
        with_nodes(
            " ".join(f"n{k} = Neg(c{k}) c{k + 1} = Concat<axis=0>(c{k}, n{k})" for k in range(40))
            + " y = Neg(c40)",
            c0=np.float32([1]),
        ),
        BUDGET,
    ),
    "factors of an Einsum": (
        with_nodes(f'y = Einsum<equation="{",".join(["ij"] * 2000)}">({",".join(["x"] * 2000)})'),
        "limit of 1024",
    ),
    "growing loop": (
        with_nodes(
            "y = Loop(, , x) <body = b (i, c, s) => (c, t) { t = Tile(s, k) }>", k=ints(64, 1)
        ),
        BUDGET,
    ),
}


@pytest.mark.parametrize("name", SIZES)
def test_a_size_beyond_a_limit_is_refused(refusal, name):
    model, cause = SIZES[name]
    message = refusal(model)
    assert cause in message
    assert len(message) < 1000


def test_the_highest_rank_works(result):
    x = np.arange(2**MAX_RANK, dtype=np.float32).reshape([2] * MAX_RANK)
    assert_same(result(with_nodes("y = Transpose(x)", f"float{list(x.shape)}"), x), x.T)


@pytest.mark.parametrize(
    "loop",
    [
        "y = Loop(, ) <body = b (i, c) => (c, t) { t = Neg(x) }>",
        """empty = SequenceEmpty()
           y = Loop(, , empty)
               <body = b (i, c, s) => (c, t) { n = Neg(x)  t = SequenceInsert(s, n) }>""",
    ],
)
def test_what_an_endless_loop_collects_counts_against_the_budget(refusal, loop):
    assert "memory_budget" in refusal(
        with_nodes(loop, "float[10000]"), "--option=memory_budget=20M"
    )


def test_constants_that_would_fill_memory_if_all_were_kept_are_left_for_the_run(result):
    nodes = " ".join(f"c{k + 1} = Add(c{k}, c0)" for k in range(400)) + " y = Mul(c400, x)"
    model = with_nodes(nodes, "float", c0=np.ones(10**6, np.float32))
    assert_same(result(model, np.float32(2), seconds=5), np.full(10**6, 802, np.float32))


def test_a_vast_constant_that_is_hardly_read_costs_nothing(result):
    nodes = "all = Expand(one, s)  twice = Add(all, all)  y = Gather(twice, x)"
    model = with_nodes(nodes, "int64[2]", one=np.float32([1]), s=ints(2**40))
    assert_same(result(model, ints(0, 2**39)), np.float32([2, 2]))


def test_folding_does_no_long_computation(tmp_path):
    nodes = "y = MaxPool<kernel_shape=[1000000000], pads=[500000000, 500000000]>(c)"
    path = confined.saved(with_nodes(nodes, c=np.ones((1, 1, 4), np.float32)), tmp_path)
    assert confined.onnx_run("inspect", path).returncode == 0


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Neg(y)",
        "a = Add(x, y)  y = Neg(a)",
        "y = Neg(x)  a = Neg(b)  b = Neg(a)",
        "y = If(x) <then_branch = t () => (r) { r = Not(y) }, else_branch = e () => (x) {}>",
        " ".join(f"v{k} = Not(v{(k + 1) % 50_000})" for k in range(50_000)) + " y = Not(v0)",
    ],
    ids=["itself", "pair", "unused", "through a branch", "long"],
)
def test_a_cycle_is_refused(refusal, nodes):
    assert "has a cycle" in refusal(with_nodes(nodes, "bool"))


CALLER = "g (bool x) => (y) { y = local.F0(x) }"
BRANCHING = "q = If(p) <then_branch: graph = @g, else_branch: graph = @g>"


def calls(levels, times, last="q = Not(p)"):
    """Each function calls the next `times` times."""
    names = ["p", *(f"v{k}" for k in range(times - 1)), "q"]
    bodies = [
        " ".join(f"{b} = local.F{level + 1}({a})" for a, b in itertools.pairwise(names))
        for level in range(levels - 1)
    ]
    return parsed(CALLER, *(f"F{k} (p) => (q) {{ {b} }}" for k, b in enumerate([*bodies, last])))


@pytest.mark.parametrize(
    "functions",
    [
        ["F0 (p) => (q) { q = local.F0(p) }"],
        ["F0 (p) => (q) { q = local.F1(p) }", "F1 (p) => (q) { q = local.F0(p) }"],
        [
            """F0 (p) => (q) { q = If(p) <then_branch = t () => (r) { r = local.F0(p) },
                                          else_branch = e () => (p) {}> }"""
        ],
        [f"F0 <g: graph = d () => (r) {{ r = local.F0(p) }}> (p) => (q) {{ {BRANCHING} }}"],
    ],
    ids=["itself", "pair", "through a branch", "through a default"],
)
def test_a_recursive_function_is_refused(refusal, functions):
    assert "function 'F0' is recursive" in refusal(parsed(CALLER, *functions))


@pytest.mark.parametrize(("levels", "times"), [(23, 2), (MAX_NESTING, 2), (8, 1000)])
def test_functions_that_expand_too_far_are_refused(refusal, levels, times):
    assert "limit of 4000000 nodes" in refusal(calls(levels, times))


def test_a_graph_that_functions_copy_too_often_is_refused(refusal):
    graph = "b () => (x) {}"
    for k in range(25):
        graph = f"b () => (r{k}) {{ r{k} = local.Twice<g = {graph}>(x) }}"
    model = parsed(
        f"g (bool x) => (y) {{ y = local.Twice<g = {graph}>(x) }}",
        f"Twice <g> (p) => (q) {{ {BRANCHING} }}",
    )
    assert "limit of 4000000 nodes" in refusal(model)


@pytest.mark.parametrize(
    "last",
    [
        f"q = Max({', '.join(['p'] * 10**5)})",
        f"q = Constant<value_ints = {[1] * 10**5}>()",
        f"{'n' * 10**6} = Not(p)  q = Not(p)",
        f"q = Not<__{'n' * 10**6} = 1>(p)",
        f"q = If(p) <then_branch = t () => (bool[{'n' * 10**6}] p) {{}}, "
        "else_branch = e () => (p) {}>",
    ],
    ids=["operands", "attribute", "name", "attribute's name", "declared type"],
)
def test_large_nodes_that_functions_copy_too_often_are_refused(refusal, last):
    assert "limit of 2 GB" in refusal(calls(16, 2, last))


def test_many_imports_are_not_searched_for_each_node(refusal):
    model = with_nodes("y = Not(x)", "bool")
    model.opset_import.extend(helper.make_opsetid(f"d{k}", 1) for k in range(50_000))
    model.graph.node.extend([helper.make_node("Absent", [], [], domain="unlisted")] * 50_000)
    assert "unsupported operator Absent" in refusal(model)


def test_a_long_sequence_is_not_copied_for_each_change_while_compiling(tmp_path):
    nodes = f"s0 = SequenceConstruct({', '.join(['x'] * 10_000)}) "
    nodes += " ".join(f"s{k + 1} = SequenceErase(s{k})" for k in range(9_000))
    path = confined.saved(with_nodes(nodes + " y = SequenceLength(s9000)"), tmp_path)
    assert confined.onnx_run("inspect", path, seconds=5).returncode == 0


def test_functions_nest_up_to_the_limit(refusal, result):
    assert not result(calls(MAX_NESTING, 1), np.array(True))
    for levels in (MAX_NESTING + 1, 10_000):
        assert f"deeper than the limit of {MAX_NESTING}" in refusal(calls(levels, 1))


def field(number, content):
    """Protobuf's own writer recurses, and so refuses deep messages."""
    header, rest = bytearray([number << 3 | 2]), len(content)
    while rest >= 128:
        header.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*header, rest]) + content


def nested(depth, text):
    """The last node of `text` holds an empty graph, in which the same nodes go."""
    model = with_nodes(text, "bool", once=np.array(1), row=np.float32([1]))
    node = model.graph.node.pop()
    attribute = node.attribute.pop()
    others = b"".join(field(1, other.SerializeToString()) for other in model.graph.node)
    model.graph.ClearField("node")
    nodes = field(1, helper.make_node("Not", ["x"], ["y"]).SerializeToString())
    for _ in range(depth):
        holder = attribute.SerializeToString() + field(6, nodes)
        nodes = others + field(1, node.SerializeToString() + field(5, holder))
    return model.SerializeToString() + field(7, nodes)


@pytest.mark.parametrize(
    "text",
    [
        "y = If(x) <else_branch = e () => (x) {}, then_branch = t () => (y) {}>",
        "y = Loop(once, , x) <body = b (i, c, s) => (c, y) {}>",
        "y = Scan(x, row) <num_scan_inputs = 1, body = b (s, r) => (y) {}>",
    ],
    ids=["If", "Loop", "Scan"],
)
def test_subgraphs_nest_up_to_the_limit(refusal, result, text):
    assert not result(nested(MAX_NESTING, text), np.array(True))
    for depth in (MAX_NESTING + 1, 100, 5000):
        assert f"deeper than the limit of {MAX_NESTING}" in refusal(nested(depth, text))


@pytest.mark.full
def test_the_deepest_subgraphs_may_each_wait_for_data_often(result):
    branch = "If({0}) <else_branch = e () => (x) {{}}, then_branch = t () => ({1}) {{}}>"
    stages = "".join(
        f"v{k} = {branch.format(f'w{k}', 'x')} w{k + 1} = Or(v{k}, x) " for k in range(90)
    )
    text = f"w0 = Or(x, x) {stages} y = {branch.format('w90', 'y')}"
    assert not result(nested(MAX_NESTING, text), np.array(True), seconds=60)


@pytest.mark.full
def test_a_model_that_is_within_the_limits_but_beyond_memory_gets_a_message(tmp_path):
    outcome = confined.onnx_run(confined.saved(calls(21, 2), tmp_path), seconds=60)
    assert "out of memory" in outcome.stderr


def test_a_deeply_nested_type_is_refused(refusal):
    kind = b""
    for _ in range(5000):
        kind = field(4, field(1, kind))
    port = field(1, b"z") + field(2, kind)
    model = with_nodes("y = Neg(x)").SerializeToString() + field(7, field(11, port))
    assert "corrupt" in refusal(model)


def referring(location, offset=0, size=4, count=1):
    model = with_nodes("y = Identity(w0)")
    for k in range(count):
        tensor = model.graph.initializer.add(name=f"w{k}", data_type=TensorProto.UINT8, dims=[size])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=str(location))
        tensor.external_data.add(key="offset", value=str(offset))
    return model


def test_external_data_outside_the_folder_is_refused(tmp_path):
    folder, sibling = tmp_path / "model", tmp_path / "model-private"
    (folder / "inner").mkdir(parents=True)
    sibling.mkdir()
    (sibling / "data").write_bytes(b"1234")
    (folder / "file-link").symlink_to(sibling / "data")
    (folder / "folder-link").symlink_to(sibling)
    (folder / "inner" / "link-link").symlink_to("../file-link")
    for location in (
        sibling / "data",
        "../model-private/data",
        "../model-private/absent",
        "inner/../../model-private/data",
        "file-link",
        "folder-link/data",
        "folder-link/../model-private/data",
        "inner/link-link",
    ):
        outcome = confined.onnx_run(confined.saved(referring(location), folder))
        assert outcome.returncode == 1
        assert f"'{location}' lies outside the model's folder" in outcome.stderr


def test_external_data_beyond_its_file_is_refused(refusal, tmp_path):
    (tmp_path / "data").write_bytes(bytes(2**20))
    assert "truncated" in refusal(referring("data", offset=2**64 - 2))
    assert "truncated" in refusal(referring("data", size=2**40))
    assert "invalid offset" in refusal(referring("data", offset=-1))
    assert "no valid location" in refusal(referring("data\0"))
    assert "limit of 16 times" in refusal(referring("data", size=2**20, count=10_000))


@pytest.mark.parametrize("one_in", [pytest.param(1, marks=pytest.mark.full), 40])
def test_no_extreme_number_in_an_operator_crashes_or_hangs(one_in):
    command = [sys.executable, "-m", "tests.extreme_numbers", str(one_in)]
    *faults, count = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert not faults
    assert int(count) > 10_000 / one_in
