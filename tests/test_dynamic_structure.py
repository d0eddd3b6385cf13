"""Guards, sizes read back from data, and control flow."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal

import ferrite
from tests.onnx_run import GPUS


@pytest.fixture(params=["cpu", "reference", *GPUS])
def load(request):
    def make(text):
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
        return ferrite.InferenceSession(model.SerializeToString(), providers=[request.param])

    return make


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_dimensions_with_one_name_need_not_agree(load):
    session = load("g (float[n] a, float[n] b) => (float[?] y) { y = Concat<axis=0>(a, b) }")
    for sizes in ((3, 3), (4, 7), (1, 5), (0, 2), (6, 6)):
        a, b = map(floats, sizes)
        assert_array_equal(session.run(None, {"a": a, "b": b})[0], np.concatenate([a, b]))


def test_a_dimension_may_broadcast_in_one_run_and_be_wrong_in_another(load):
    session = load("g (float[m] a, float[n] b) => (float[?] y) { y = Add(a, b) }")
    for sizes in ((4, 4), (1, 4), (5, 1)):
        a, b = map(floats, sizes)
        assert_array_equal(session.run(None, {"a": a, "b": b})[0], a + b)
    with pytest.raises(ferrite.FerriteError, match=r"Add.*\[4\].*\[5\]"):
        session.run(None, {"a": floats(4), "b": floats(5)})
    assert_array_equal(session.run(None, {"a": floats(3), "b": floats(3)})[0], [0, 2, 4])


def test_many_broadcast_patterns_end_in_one_general_variant(load):
    session = load("""g (float[a,b,c] x, float[a,b,c] y, float[c] z) => (float[] r) {
        sum = Add(x, y)
        scaled = Mul(sum, z)
        r = Sub(scaled, x)
    }""")
    counts = []
    for pattern in itertools.product((False, True), repeat=7):
        sizes = np.where(pattern, 1, (2, 3, 11, 2, 3, 11, 11))
        x, y, z = floats(*sizes[:3]), floats(*sizes[3:6]), floats(sizes[6])
        (r,) = session.run(None, {"x": x, "y": y, "z": z})
        assert_array_equal(r, (x + y) * z - x, strict=True)
        counts.append(session.compile_count)
    assert counts[-1] == counts[16]
    with pytest.raises(ferrite.FerriteError, match="do not broadcast"):
        session.run(None, {"x": floats(2, 3, 4), "y": floats(2, 2, 4), "z": floats(4)})


def test_a_size_read_from_data_is_a_symbol(load):
    session = load("""g (float[n] x) => (float[?] y) {
        at = NonZero(x)
        flat = Constant<value_ints=[-1]>()
        positions = Reshape(at, flat)
        kept = Gather(x, positions)
        y = Mul(kept, kept)
    }""")
    counts = []
    for nonzero in (0, 1, 2, *range(3, 40)):
        x = np.zeros(50, np.float32)
        x[5 : 5 + nonzero] = floats(nonzero) + 1
        assert_array_equal(session.run(None, {"x": x})[0], x[x != 0] ** 2)
        counts.append(session.compile_count)
    assert counts[-1] == counts[3]


def test_axes_given_at_run_time_may_change_the_rank(load):
    session = load("""g (float[2,3,4] x, int64[k] axes) => (float[] y) {
        sum = ReduceSum<keepdims=0>(x, axes)
        y = Neg(sum)
    }""")
    x = floats(2, 3, 4)
    for axes in ([0], [2], [-1, 1], [0], [0, 1, 2], [-2]):
        (y,) = session.run(None, {"x": x, "axes": np.array(axes)})
        assert_array_equal(y, -x.sum(tuple(axes)), strict=True)


def test_branches_may_differ_in_rank_and_fail_only_if_they_run(load):
    session = load("""g (bool c, float[n] x) => (float[] y) {
        picked = If(c) <
            then_branch = t () => (float[] a) {
                pairs = Constant<value_ints=[-1, 2]>()
                a = Reshape(x, pairs)
            },
            else_branch = e () => (float[] b) { b = Neg(x) }>
        y = Add(picked, picked)
    }""")

    def run(condition, size):
        return session.run(None, {"c": np.array(condition), "x": floats(size)})[0]

    assert_array_equal(run(True, 6), 2 * floats(3, 2), strict=True)
    assert_array_equal(run(False, 5), -2 * floats(5), strict=True)
    with pytest.raises(ferrite.FerriteError, match="Reshape"):
        run(True, 5)
    assert_array_equal(run(True, 8), 2 * floats(4, 2), strict=True)


def test_an_if_on_a_size_is_a_guard(load):
    session = load("""g (float[n] x) => (float[n] y) {
        size = Size(x)
        four = Constant<value_int=4>()
        short = Less(size, four)
        y = If(short) <
            then_branch = t () => (float[] a) { a = Neg(x) },
            else_branch = e () => (float[] b) { b = Add(x, x) }>
    }""")
    for size in (2, 9, 3, 4):
        x = floats(size)
        assert_array_equal(session.run(None, {"x": x})[0], -x if size < 4 else 2 * x)


GROWING_LOOP = """g (int64 trips, float[1] x) => (float[?] all, float[?,1] sums) {
    all, sums = Loop(trips, "", x) <body = b (int64 i, bool go, float[?] so_far)
                                          => (bool again, float[?] longer, float[1] sum) {
        again = Identity(go)
        sum = ReduceSum(so_far)
        longer = Concat<axis=0>(so_far, x)
    }>
}"""


def test_a_loop_whose_state_grows_compiles_nothing_after_its_first_iterations(load):
    session = load(GROWING_LOOP)
    counts = []
    for trips in (0, 4, 60):
        state, sums = session.run(None, {"trips": np.array(trips), "x": np.float32([2])})
        assert_array_equal(state, np.full(trips + 1, 2, np.float32), strict=True)
        assert_array_equal(sums, 2 * floats(trips, 1) + 2, strict=True)
        counts.append(session.compile_count)
    assert counts[2] == counts[1]


def test_outputs_share_no_memory(load):
    session = load("""g (float[n] x) => (float[n] same, float[n] a, float[n] b) {
        same = Identity(x)
        a = Neg(x)
        b = Identity(a)
    }""")
    x = floats(5)
    same, a, b = session.run(None, {"x": x})
    session.run(None, {"x": x + 1})
    assert_array_equal([same, a, b], [x, -x, -x])
    assert not np.shares_memory(same, x)
    assert not np.shares_memory(a, b)


def test_runs_of_different_sizes_may_overlap(load):
    session = load(GROWING_LOOP)

    def total(trips):
        return session.run(None, {"trips": np.array(trips), "x": np.float32([1])})[0].sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(40))) == list(range(1, 41))


def test_a_bad_index_names_the_node_and_leaves_the_session_usable(load):
    session = load("g (float[n,2] t, int64[k] i) => (float[k,2] y) { [lookup] y = Gather(t, i) }")
    with pytest.raises(ferrite.FerriteError, match=r"lookup.*index 7 is outside axis 0 of size 7"):
        session.run(None, {"t": floats(7, 2), "i": np.array([1, 7, 2])})
    (y,) = session.run(None, {"t": floats(7, 2), "i": np.array([1, -1, 2])})
    assert_array_equal(y, floats(7, 2)[[1, -1, 2]])
