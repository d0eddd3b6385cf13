"""Graphs that are valid, but far wider, deeper or longer than an exporter would write."""

import functools
import itertools

import numpy as np
import onnx.parser
import pytest

import ferrite
from bench.large_graphs import KINDS, X
from tests import confined
from tests.harness import (
    Case,
    Constant,
    assert_same,
    check,
    every_target,
    every_target_if_full,
    floats,
    graph,
    ints,
    one_node,
    run,
    session,
    session_options,
)


def parsed(nodes, outputs=("y",), symbolic=False, **inputs):
    listed = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}").node
    return graph(listed, inputs, outputs, symbolic=symbolic)


def chained(link, count, **inputs):
    """`link` makes `b` from `a`. Other names that end in # are its own. Sizes are left open."""
    links = (link.replace("#", str(k)).format(a=f"v{k}", b=f"v{k + 1}") for k in range(count))
    nodes = onnx.parser.parse_graph(f"g () => () {{ v0 = Identity(x) {' '.join(links)} }}").node
    case = graph([], inputs, [f"v{count}"], symbolic=True)
    case.model.graph.node.extend(nodes)
    return case


def run_confined(case, folder, seconds=20):
    """Return the first output, computed on a small stack."""
    flags = ["-o", folder]
    for name, array in case.feed.items():
        np.save(folder / f"{name}.npy", array)
        flags += ["-i", f"{name}={folder / name}.npy"]
    outcome = confined.onnx_run(confined.saved(case.model, folder), *flags, seconds=seconds)
    assert outcome.returncode == 0, outcome.stderr
    return np.load(folder / "output_0.npy")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nodes", [3000, pytest.param(30_000, marks=pytest.mark.full)])
def test_a_large_graph_runs_on_a_small_stack(tmp_path, kind, nodes):
    model, expected = KINDS[kind].make(nodes)
    assert_same(run_confined(Case(model, {"x": X}), tmp_path), expected[0])


@every_target
@pytest.mark.parametrize("kind", ["diamonds", "maximum", "dynamic-skips", "counts"])
def test_a_graph_of_hundreds_of_nodes_runs_anywhere(target, kind):
    model, expected = KINDS[kind].make(800 if kind == "counts" else 300)
    assert_same(run(target, Case(model, {"x": X})), expected)


def test_thousands_of_live_tensors_keep_apart_at_other_sizes():
    model, _ = KINDS["dynamic-skips"].make(3000)
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
    compiled = session("cpu", Case(model))
    for rows in (2, 300, 9):
        down = list(itertools.accumulate(weights, initial=floats(rows, X.shape[1])))
        expected = functools.reduce(lambda y, skip: skip - y, reversed(down))
        assert_same(compiled.run(None, {"x": down[0]}), [expected])


def test_a_plan_holds_a_graph_of_many_stages(tmp_path):
    model, expected = KINDS["counts"].make(1000)
    first = session("cpu", Case(model))
    first.run(None, {"x": X})
    first.save(tmp_path / "model.fplan")
    second = ferrite.InferenceSession(
        tmp_path / "model.fplan", session_options("cpu", trust_plan=1)
    )
    assert_same(second.run(None, {"x": X}), expected)
    assert second.counters["graph_compilations"] == 0


N = 3000
ROW = np.arange(N + 5, dtype=np.float32)
ONE, TRUE = Constant(ints(1)), np.array(True)
CHAINS = {
    "identities": (chained("{b} = Identity({a})", 20 * N, x=ROW), ROW),
    "views": (chained("{b} = Transpose({a})", N, x=X), X),
    "slices": (
        chained("{b} = Slice({a}, one, end)", N, x=ROW, one=ONE, end=Constant(ints(9999))),
        ROW[N:],
    ),
    "slices by sizes": (
        chained(
            "n# = Shape({a})  end# = Sub(n#, one)  {b} = Slice({a}, zero, end#)",
            N // 3,
            x=ROW,
            one=ONE,
            zero=Constant(ints(0)),
        ),
        ROW[: -N // 3],
    ),
    "halving and doubling": (
        chained(
            """half# = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>({a})
               {b} = Concat<axis=2>(half#, half#)""",
            200,
            x=np.ones((1, 1, 7), np.float32),
        ),
        np.ones((1, 1, 8), np.float32),
    ),
    "growing concats": (
        chained("{b} = Concat<axis=0>({a}, x)", N // 3, x=ROW[:2]),
        np.tile(ROW[:2], N // 3 + 1),
    ),
    "branches": (
        chained(
            """i# = If(c) <then_branch = t () => (r) {{ r = Neg({a}) }},
                           else_branch = e () => ({a}) {{}}>
               {b} = Neg(i#)""",
            N,
            x=X,
            c=TRUE,
        ),
        X,
    ),
    "sequences": (
        chained("s# = SplitToSequence({a})  {b} = ConcatFromSequence<axis=0>(s#)", N, x=X),
        X,
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain_runs_on_a_small_stack(tmp_path, name):
    case, expected = CHAINS[name]
    assert_same(run_confined(case, tmp_path), expected)


@pytest.mark.parametrize(
    ("link", "formula"),
    [
        ("p# = Mul({a}, {a})  q# = Add(p#, {a})  {b} = Mod(q#, m)", lambda n: (n * n + n) % 1009),
        ("p# = Add({a}, {a})  q# = Div({a}, m)  {b} = Sub(p#, {a})", lambda n: n),
        ("p# = Div({a}, two)  q# = Add(p#, m)  {b} = Max(q#, p#)", lambda n: n // 2 + 1009),
        ("{b} = Mul({a}, {a})", lambda n: (n * n + 2**63) % 2**64 - 2**63),
    ],
)
def test_a_formula_of_sizes_may_double_with_each_node(tmp_path, link, formula):
    case = chained(link, 500, x=ROW[:7], m=Constant(ints(1009)), two=Constant(ints(2)))
    case.model.graph.node[0].op_type = "Shape"
    expected = functools.reduce(lambda n, _: formula(n), range(500), 7)
    assert_same(run_confined(case, tmp_path), ints(expected))


def test_every_axis_of_the_highest_rank_may_be_padded(tmp_path):
    x, pads = np.ones([2] * 9 + [1] * 7, np.float32), ints(*[1] * 9, *[0] * 23)
    case = parsed(
        "p = Pad(x, pads)  q = Pad(p, pads)  y = Flatten(q)",
        symbolic=True,
        x=x,
        pads=Constant(pads),
    )
    expected = np.pad(x, [(2, 0)] * 9 + [(0, 0)] * 7).reshape(4, -1)
    assert_same(run_confined(case, tmp_path), expected)


@every_target_if_full
@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_an_operator_takes_hundreds_of_operands_that_broadcast(target, op):
    shapes = itertools.cycle([(3, 1), (5,), (), (2, 3, 5), (1, 1, 1)])
    operands = [floats(*next(shapes), seed=k) for k in range(300)]
    expected = getattr(np, op.lower())(np.broadcast_arrays(*operands), axis=0)
    check(target, one_node(op, operands, symbolic=True), [expected])


@every_target
def test_a_mean_of_hundreds_of_halves_does_not_overflow(target):
    operands = [np.float16([1000, k]) for k in range(201)]
    check(target, one_node("Mean", operands), [np.float16([1000, 100])])


@every_target_if_full
def test_hundreds_of_parts_of_any_length_are_joined_and_split(target):
    parts = [floats(k % 7, 2, seed=k) for k in range(300)]
    whole = np.concatenate(parts)
    check(target, one_node("Concat", parts, axis=0, symbolic=True), [whole])
    check(target, one_node("Split", [whole, ints(*map(len, parts))], len(parts)), parts)


@every_target_if_full
def test_an_einsum_takes_a_hundred_operands(target):
    operands = [1 + floats(2, 3, seed=k) / 10 for k in range(100)]
    case = one_node("Einsum", operands, equation=",".join(["ij"] * 100) + "->i")
    check(target, case, [np.prod(operands, axis=0).sum(1)])


def test_hundreds_of_broadcast_patterns_share_a_few_variants():
    random = np.random.default_rng(0)
    case = one_node("Sum", [floats(2, 3, 4, 5)] * 20, symbolic=True)
    compiled = session("cpu", case)
    for _ in range(300):
        shapes = np.where(random.random((20, 4)) < 0.8, 1, random.integers(2, 6, 4))
        operands = [floats(*shape, seed=k) for k, shape in enumerate(shapes)]
        assert_same(compiled.run(None, case.fed(*operands).feed), [sum(operands)])
    assert compiled.counters["graph_compilations"] < 12


@every_target
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "Softmax"])
def test_a_long_sum_keeps_its_small_terms(target, op):
    """Added one by one, float32 tenths are wrong by a hundredth after a million."""
    length = 2**20
    x = np.full(length, 0.1, np.float32)
    expected = {"ReduceMean": [0.1], "Softmax": np.full(length, 1 / length)}.get(op, [length * 0.1])
    assert_same(run(target, one_node(op, [x])), [np.float32(expected)], rtol=1e-3, atol=0)


@every_target
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (5, 3)])
def test_a_deep_product_keeps_its_small_terms(target, rows, columns):
    depth = 2**20 + 7
    a, b = np.full((rows, depth), 0.1, np.float32), np.ones((depth, columns), np.float32)
    expected = np.full((rows, columns), depth * 0.1, np.float32)
    assert_same(run(target, one_node("MatMul", [a, b])), [expected], rtol=1e-3, atol=0)


@every_target
def test_a_product_may_be_a_million_deep(target):
    a, b = np.sign(floats(2, 10**6)), np.sign(floats(10**6, 2))
    assert_same(run(target, one_node("MatMul", [a, b])), [a @ b], rtol=0, atol=0)


@every_target_if_full
@pytest.mark.parametrize("condition", ["more = Identity(c)", "more = Less(t, limit)"])
def test_a_loop_runs_past_sixteen_bits(target, condition):
    trips = 70_000 if target == "cpu" or "Identity" in condition else 700
    case = parsed(
        f"""y, all = Loop(n, , x)
            <body = b (i, c, s) => (more, t, i) {{ t = Add(s, one)  {condition} }}>""",
        ("y", "all"),
        n=np.array(trips),
        x=np.float32(0),
        one=Constant(np.float32(1)),
        limit=np.float32(1e9),
    )
    assert_same(run(target, case), [np.float32(trips), np.arange(trips)])


SPELLED_OUT = """kt = Transpose<perm=[0, 1, 3, 2]>(k)  scores = MatMul(q, kt)
    masked = Add(scores, mask)  p = Softmax<axis=-1>(masked)  y = MatMul(p, v)"""


@every_target
@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("form", ["bool", "infinite", "lowest", "spelled out"])
def test_attention_rows_may_begin_fully_masked(target, queries, form):
    """As with left padding. A running maximum then starts at minus infinity."""
    keys = 700
    q, k, v = floats(1, 2, queries, 16), floats(1, 2, keys, 16), floats(1, 2, keys, 16, seed=1)
    visible = np.arange(keys) >= np.linspace(keys - 1, 0, queries).astype(int)[:, None]
    hidden = np.finfo(np.float32).min if form == "lowest" else -np.inf
    mask = visible if form == "bool" else np.where(visible, 0, hidden).astype(np.float32)
    text = SPELLED_OUT if form == "spelled out" else "y = Attention<scale=1.0>(q, k, v, mask)"
    weights = np.where(visible, np.exp(q.astype(float) @ k.swapaxes(2, 3)), 0)
    expected = weights / weights.sum(-1, keepdims=True) @ v
    assert_same(run(target, parsed(text, q=q, k=k, v=v, mask=mask)), [np.float32(expected)])


FAR = 2**32
SEVEN = np.arange(7, dtype=np.float32)
TILED = "vast = Tile(x, times)"
SPREAD = "spread = Expand(x, shape)  vast = Reshape(spread, flat)"
REFOLDED = "spread = Expand(x, shape)  vast = Reshape(spread, rows)"
LISTS = {
    "times": ints(FAR),
    "shape": ints(2**16, 2**16, 7),
    "flat": ints(-1),
    "rows": ints(-1, 32),
    "zero": ints(0),
}


@every_target
@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    ("nodes", "places"),
    [
        (f"{TILED}  y = Slice(vast, start, stop, zero, step)", range(FAR + 3, FAR + 40)),
        (f"{TILED}  y = Slice(vast, start, stop, zero, step)", range(0, 7 * FAR, 2**30)),
        (f"{TILED}  y = Gather(vast, places)", range(FAR, FAR + 20)),
        (f"{SPREAD}  y = Slice(vast, start, stop, zero, step)", range(FAR + 3, FAR + 40)),
        (f"{REFOLDED}  y = Gather(vast, places)", range(2**28, 2**28 + 20)),
    ],
    ids=["far slice", "long steps", "gather", "flattened", "short axes"],
)
def test_a_few_elements_of_a_tensor_of_billions_that_is_never_stored(target, nodes, places, fed):
    lists = LISTS | {name: ints(getattr(places, name)) for name in ("start", "stop", "step")}
    inputs = {name: value if fed else Constant(value) for name, value in lists.items()}
    inputs = {name: value for name, value in inputs.items() if name in nodes}
    case = parsed(nodes, symbolic=fed, x=SEVEN, places=ints(*places), **inputs)
    flat = ints(*places)[:, None] * 32 + np.arange(32) if REFOLDED in nodes else ints(*places)
    if target.startswith("d3d12") or target.endswith("masked"):  # These have no 64-bit integers.
        with pytest.raises(ferrite.FerriteError, match="64-bit"):
            run(target, case)
    else:
        assert_same(run(target, case), [SEVEN[flat % 7]])
