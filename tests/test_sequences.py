"""Sequences, optionals, maps, and the initializers that a run may replace."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrite
from tests import confined
from tests.harness import Case, assert_same, check, every_target, floats, ints, run, session
from tests.text_models import parsed

BUILD = """
    g (float[n] x, int64 count) => (float[?, ?] y, int64 length) {
        empty = SequenceEmpty()
        full = Loop(count, , empty) <body = b (i, c, s) => (d, t) {
            d = Identity(c)
            f = Cast<to = 1>(i)
            item = Mul(x, f)
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = AXIS, new_axis = 1>(full)
        length = SequenceLength(full)
    }"""


@every_target
@pytest.mark.parametrize("axis", [0, -1])
def test_a_loop_appends_to_a_sequence(target, axis):
    x = floats(5)
    case = parsed(BUILD.replace("AXIS", str(axis)), x=x, count=np.int64(7))
    check(target, case, [np.stack([x * k for k in range(7)], axis), np.int64(7)])


def test_appending_copies_no_list(tmp_path):
    x, count = floats(1), 200_000
    case = parsed(BUILD.replace("AXIS", "0"), x=x, count=np.int64(count))
    # Copying the list at each step would move twenty billion handles, and so pass this limit.
    path = confined.saved(case.model, tmp_path)
    assert confined.onnx_run(path, "x=1", f"count={count}", seconds=20).returncode == 0
    y, length = run("cpu", case)
    assert length == count
    assert_same(y, x * np.arange(count, dtype=np.float32)[:, None])


def test_a_sequence_stays_on_the_gpu():
    case = parsed(BUILD.replace("AXIS", "0"), x=floats(1000), count=np.int64(9))
    model = session("vulkan", case)
    (y,) = model.run_on_device(["y"], case.feed)
    assert y.provider == "vulkan"
    assert model.transferred_bytes[1] == 0


@every_target
def test_two_sequences_made_from_one_are_independent(target):
    text = """g (seq(float) s, float[1] a, float[1] b) => (p, q, r) {
        base = SequenceInsert(s, a)
        p = SequenceInsert(base, a)
        q = SequenceInsert(base, b)
        shorter = SequenceErase(p)
        r = SequenceInsert(shorter, b)
    }"""
    x, a, b = floats(2), floats(1, seed=1), floats(1, seed=2)
    check(target, parsed(text, s=[x], a=a, b=b), [[x, a, a], [x, a, b], [x, a, b]])


@every_target
@pytest.mark.parametrize("dtype", ["float16", "int8", "int64", "bool", "string"])
def test_splitting_and_joining_follow_numpy(target, dtype):
    random = np.random.default_rng(1)
    for axis in (0, -2, 2):
        text = f"""g ({dtype}[a, b, c] x, int64[n] sizes) => (parts, y) {{
            t = Transpose(x)
            parts = SplitToSequence<axis = {axis}>(t, sizes)
            y = ConcatFromSequence<axis = {axis}>(parts)
        }}"""
        model = session(target, parsed(text))
        for _ in range(3):
            x = random.integers(0, 3, random.integers(2, 6, 3))
            x = x.astype(str).astype(object) if dtype == "string" else x.astype(dtype)
            cuts = np.sort(random.integers(0, x.T.shape[axis] + 1, random.integers(0, 4)))
            sizes = np.diff([0, *cuts, x.T.shape[axis]])
            results = model.run(None, {"x": x, "sizes": sizes})
            assert_same(results, [np.split(x.T, cuts, axis), x.T])


@every_target
@pytest.mark.parametrize("size", ["5", "n"])
def test_a_split_by_one_size_leaves_a_short_last_part(target, size):
    text = f"""g (float[3, {size}] x) => (pairs, columns) <int64 two = {{2}}> {{
        y = Neg(x)
        pairs = SplitToSequence<axis = 1>(y, two)
        columns = SplitToSequence<axis = 1, keepdims = 0>(y)
    }}"""
    x = floats(3, 5)
    check(target, parsed(text, x=x), [np.split(-x, [2, 4], 1), list(-x.T)])


def test_a_sequence_of_known_length_leaves_no_trace():
    text = """g (float[n, 6] x) => (float[?, ?, ?] y) <int64 two = {2}, int64 last = {-1}> {
        parts = SplitToSequence<axis = 1>(x, two)
        a = SequenceAt(parts, last)
        b = Neg(a)
        rest = SequenceErase(parts, last)
        all = SequenceInsert(rest, b, last)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
    }"""
    x = floats(4, 6)
    case = parsed(text, x=x)
    model = session("cpu", case)
    assert_same(model.run(None, case.feed), [np.stack([x[:, :2], -x[:, 4:], x[:, 2:4]])])
    assert model.counters["graph_compilations"] == 1


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = SequenceAt(s, two)", "position 2 is outside a sequence of length 2"),
        ("y = SequenceInsert(s, two)", r"a sequence<float32> cannot hold int64\[\]"),
        ("y = ConcatFromSequence<axis = 0>(s)", "cannot be joined on axis 0"),
        ("y = Relu(s)", "input 0 must be a tensor, and is a sequence"),
        ("n = SequenceLength(s)\ny = SequenceLength(n)", "must be a sequence, and is int64"),
        ("e = SequenceEmpty()\ny = SequenceErase(e)", "outside a sequence of length 0"),
        ("e = Optional<type = float>()\ny = OptionalGetElement(e)", "the optional is empty"),
    ],
)
def test_a_misused_container_is_an_error(node, message):
    text = f"g (seq(float) s) => (y) <int64 two = {{2}}> {{ {node} }}"
    with pytest.raises(ferrite.FerriteError, match=message):
        run("cpu", parsed(text, s=[floats(1, 2), floats(1, 3)]))


def test_an_input_of_the_wrong_kind_is_refused():
    model = session("cpu", parsed("g (seq(float) s) => (seq(float) y) { y = Identity(s) }"))
    with pytest.raises(ferrite.FerriteError, match=r"expected sequence<float32\[\]>, got float32"):
        model.run(None, {"s": floats(2)})
    with pytest.raises(ferrite.FerriteError, match="got sequence<int64>"):
        model.run(None, {"s": [ints(1)]})
    assert model.run(None, {"s": []}) == [[]]


def test_a_sequence_that_is_returned_shares_no_memory_with_its_input():
    x = floats(2)
    ((y,),) = run("cpu", parsed("g (seq(float) s) => (seq(float) y) { y = Identity(s) }", s=[x]))
    assert not np.shares_memory(x, y)


@every_target
def test_an_optional_input_may_be_given_or_none_or_left_out(target):
    text = """g (optional(float[2]) o, float[2] x) => (float[2] y, optional(float[2]) same) {
        has = OptionalHasElement(o)
        y = If(has) <
            then_branch = a () => (float[2] sum) { e = OptionalGetElement(o)
                                                   sum = Add(e, x) },
            else_branch = b () => (float[2] minus) { minus = Neg(x) }>
        same = Identity(o)
    }"""
    model, x = session(target, parsed(text)), floats(2)
    assert_same(model.run(None, {"o": x, "x": x}), [2 * x, x])
    assert_same(model.run(None, {"o": None, "x": x}), [-x, None])
    assert_same(model.run(None, {"x": x}), [-x, None])
    assert model.get_inputs()[0] == ferrite.NodeArg("o", "optional(tensor(float))", [2])


@every_target
@pytest.mark.parametrize(
    ("attribute", "labels"),
    [('classlabels_strings = ["b", "a"]', ["b", "a"]), ("classlabels_int64s = [7, -1]", [7, -1])],
)
def test_zip_map_gives_a_dict_for_each_row(target, attribute, labels):
    text = f"g (float[n, 2] x) => (y) {{ p = Neg(x)\ny = ai.onnx.ml.ZipMap<{attribute}>(p) }}"
    x = floats(3, 2)
    assert run(target, parsed(text, x=x)) == [[dict(zip(labels, row)) for row in (-x).tolist()]]


@pytest.mark.parametrize(
    ("types", "node", "given", "expected"),
    [
        (
            "string, float",
            'DictVectorizer<string_vocabulary = ["a", "c", "b", "z"]>',
            {"c": 8, "a": 4, "other": 1},
            np.float32([[4, 8, 0, 0]]),
        ),
        ("string, double", 'DictVectorizer<string_vocabulary = ["a"]>', {}, np.float64([[0]])),
        (
            "int64, string",
            "DictVectorizer<int64_vocabulary = [5, 1]>",
            {1: "x"},
            np.array([["", "x"]], object),
        ),
        ("int64, float", "CastMap", {9: 1.5, -1: 2.5}, np.float32([[2.5, 1.5]])),
        ("int64, string", 'CastMap<cast_to = "TO_INT64">', {2: "7", 1: "-3"}, ints(-3, 7)[None]),
        (
            "int64, float",
            'CastMap<map_form = "SPARSE", max_map = 4>',
            {3: 1.5, 1: 2.5},
            np.float32([[0, 2.5, 0, 1.5]]),
        ),
    ],
)
def test_a_map_becomes_a_row(types, node, given, expected):
    text = f"g (map({types}) x) => (y) {{ y = ai.onnx.ml.{node}(x) }}"
    check("cpu", parsed(text, x=given), [expected])


@every_target
def test_an_input_replaces_an_initializer_in_inner_graphs_too(target):
    text = """g (float[2] x, bool c, float[2] w = {1, 2}, float[2] v = {3, 4}) => (y, z) {
        p = Mul(w, v)
        y = Add(x, p)
        z = If(c) <then_branch = a () => (float[2] t) { t = Neg(w) },
                   else_branch = b () => (float[2] e) { e = Neg(x) }>
    }"""
    model = session(target, parsed(text))
    assert [port.name for port in model.get_inputs()] == ["x", "c"]
    assert [port.name for port in model.get_overridable_initializers()] == ["w", "v"]
    x, other = floats(2), floats(2, seed=1)
    for given in ({}, {"w": other}, {"v": other}, {"v": other, "w": x}, {}):
        w, v = given.get("w", np.float32([1, 2])), given.get("v", np.float32([3, 4]))
        assert_same(model.run(None, {"x": x, "c": np.array(True), **given}), [x + w * v, -w])
    with pytest.raises(ferrite.FerriteError, match=r"input 'w': expected float32\[2\]"):
        model.run(None, {"x": x, "c": np.array(True), "w": floats(3)})


@pytest.mark.parametrize("indices", [ints(1, 5), np.int64([[0, 1], [1, 2]])])
@pytest.mark.parametrize(
    ("values", "zero"), [(np.float32([7, 8]), 0), (np.array(["a", "b"], object), "")]
)
def test_sparse_initializers_and_constants_are_filled_in(indices, values, zero):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(indices), [2, 3]
    )
    nodes = [
        helper.make_node("Transpose", ["w"], ["y"]),
        helper.make_node("Constant", [], ["z"], sparse_value=sparse),
    ]
    outputs = [helper.make_tensor_value_info(name, TensorProto.UNDEFINED, None) for name in "yz"]
    graph = helper.make_graph(nodes, "g", [], outputs, sparse_initializer=[sparse])
    dense = np.array([[zero, values[0], zero], [zero, zero, values[1]]], values.dtype)
    check("cpu", Case(helper.make_model(graph)), [dense.T, dense])
