"""`y[mask] = f(x[mask])` becomes a select where that is equivalent, and nowhere else."""

import json

import numpy as np
import onnx.parser
import pytest

import ferrite
from tests.harness import Constant, check, every_target_if_full, floats, graph, ints, run
from tests.onnx_run import inspect

CONSTANTS = {
    "zero": Constant(np.float32(0)),
    "nought": Constant(np.float32(0)),
    "two": Constant(np.float32(2)),
    "i0": Constant(np.int64(0)),
    "first": Constant(ints(0)),
    "last": Constant(ints(-1)),
}
X = floats(4, 4, 4)
ROWS = X[..., 0] > 0


def positions(name, mask):
    return f"{name}_n = NonZero({mask}) {name}_p = Transpose <perm = [1, 0]> ({name}_n) "


def gather(y, data, mask):
    return positions(y, mask) + f"{y} = GatherND({data}, {y}_p) "


def scatter(y, base, mask, update, attributes=""):
    return positions(y, mask) + f"{y} = ScatterND {attributes} ({base}, {y}_p, {update}) "


def masked_scatter(y, base, mask, update):
    """The form that PyTorch's TorchScript exporter writes."""
    return f"""
        {y}_s = Shape({base}) {y}_e = Expand({mask}, {y}_s) {positions(y, f"{y}_e")}
        {y}_d = Shape({y}_p) {y}_c = Gather({y}_d, i0) {y}_u = Unsqueeze({y}_c, first)
        {y}_f = Reshape({update}, last) {y}_v = Slice({y}_f, first, {y}_u, first)
        {y} = ScatterND({base}, {y}_p, {y}_v) """


def model(text, outputs=("y",), **inputs):
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    return graph(nodes, CONSTANTS | {"x": X} | inputs, outputs, symbolic=True)


def assigned(base, mask, update):
    result = base.copy()
    result[mask] = update
    return result


ONE = np.arange(4) == 2
SELECTS = {
    "elements": (
        model(
            "m = Greater(x, zero) "
            + gather("g", "x", "m")
            + "l = Log(g) u = Mul(l, two) "
            + masked_scatter("y", "x", "m", "u")
        ),
        assigned(X, X > 0, np.log(X[X > 0]) * 2),
    ),
    "rows": (
        model(
            gather("g", "x", "m")
            + "u = Mul(g, w) a = Unsqueeze(m, last) "
            + masked_scatter("y", "x", "a", "u"),
            m=ROWS,
            w=floats(4),
        ),
        assigned(X, ROWS, X[ROWS] * floats(4)),
    ),
    "two gathers": (
        model(
            gather("g", "x", "m")
            + gather("h", "z", "m")
            + "u = Div(g, h) "
            + scatter("y", "z", "m", "u"),
            m=ROWS,
            z=X + 9,
        ),
        assigned(X + 9, ROWS, X[ROWS] / (X + 9)[ROWS]),
    ),
    "both sides of a mask that is computed twice": (
        model(
            "m = Greater(x, zero) again = Greater(x, nought) n1 = Not(m) n2 = Not(again) "
            + gather("g", "x", "m")
            + "u = Sqrt(g) "
            + masked_scatter("t", "x", "again", "u")
            + gather("h", "t", "n1")
            + "v = Neg(h) "
            + masked_scatter("y", "t", "n2", "v")
        ),
        np.where(X > 0, np.sqrt(abs(X)), -X),
    ),
}
OTHERS = {
    "a scan": (
        model(gather("g", "x", "m") + "u = CumSum(g, i0) " + scatter("y", "x", "m", "u"), m=ROWS),
        assigned(X, ROWS, X[ROWS].cumsum(0)),
    ),
    "an operand with a value for each row": (
        model(
            gather("g", "x", "m") + "u = Add(g, w) " + masked_scatter("y", "x", "m", "u"),
            x=X[0],
            m=np.eye(4, dtype=bool)[::-1].copy(),
            w=floats(4),
        ),
        assigned(X[0], np.eye(4, dtype=bool)[::-1], X[0][:, ::-1].diagonal() + floats(4)),
    ),
    "another mask": (
        model(gather("g", "x", "m") + scatter("y", "x", "n", "g"), m=ROWS, n=ROWS[::-1].copy()),
        assigned(X, ROWS[::-1], X[ROWS]),
    ),
    "another threshold": (
        model(
            "m = Greater(s, zero) n = Greater(s, two) "
            + gather("g", "x", "m")
            + masked_scatter("y", "z", "n", "g"),
            x=floats(3),
            s=np.float32([1, -1, 3]),
            z=np.zeros(3, np.float32),
        ),
        np.float32([0, 0, floats(3)[0]]),
    ),
    "a mask that spreads along other axes": (
        model(gather("g", "x", "m") + masked_scatter("y", "x", "m", "g"), x=X[0], m=ONE),
        assigned(X[0], (slice(None), 2), X[0][2]),
    ),
    "a smaller mask": (
        model(gather("g", "x", "m") + "u = Neg(g) " + scatter("y", "x", "m", "u"), m=ONE[:3]),
        assigned(X, 2, -X[2]),
    ),
    "a mask of numbers": (
        model(
            gather("g", "x", "m") + "u = Neg(g) " + scatter("y", "x", "m", "u"), m=ints(0, 0, 5, 0)
        ),
        assigned(X, 2, -X[2]),
    ),
    "a formula that uses the count": (
        model(
            gather("g", "x", "m") + "u = Add(g, y_c) " + masked_scatter("y", "x", "m", "u"),
            x=ints(5, 6, 7, 8),
            m=ONE,
        ),
        ints(5, 6, 8, 8),
    ),
    "axes from a node that omits an output": (
        model(
            gather("g", "x", "m")
            + 'values, "", axes = Unique(first) u = Neg(g) '
            + masked_scatter("y", "x", "m", "u").replace("(y_c, first)", "(y_c, axes)"),
            x=ints(5, 6, 7, 8),
            m=ONE,
        ),
        ints(5, 6, -7, 8),
    ),
    "a sum": (
        model(gather("g", "x", "m") + scatter("y", "x", "m", "g", '<reduction = "add">'), m=ROWS),
        assigned(X, ROWS, 2 * X[ROWS]),
    ),
}


@every_target_if_full
@pytest.mark.parametrize("name", SELECTS | OTHERS)
def test_the_result_is_numpys(target, name):
    case, expected = (SELECTS | OTHERS)[name]
    check(target, case, [expected])


@pytest.mark.parametrize("name", SELECTS | OTHERS)
def test_only_an_equivalent_form_loses_its_count(name, tmp_path):
    case, _ = (SELECTS | OTHERS)[name]
    onnx.save(case.model, tmp_path / "model.onnx")
    shapes = [f"--shape={key}={'x'.join(map(str, v.shape))}" for key, v in case.feed.items()]
    report = inspect("cpu", tmp_path / "model.onnx", *shapes)
    assert ("NonZero" in json.dumps(report["steps"])) == (name in OTHERS)


@every_target_if_full
def test_a_select_serves_other_sizes_and_empty_masks(target):
    case, _ = SELECTS["elements"]
    cases = [case.fed(x) for x in (X, floats(2, 5, 3), -abs(X), floats(1, 1, 7), floats(2, 0, 3))]
    with np.errstate(invalid="ignore"):
        check(
            target,
            cases,
            lambda c: [np.where(c.feed["x"] > 0, np.log(c.feed["x"]) * 2, c.feed["x"])],
        )


def test_the_gathered_rows_may_have_other_readers():
    text = (
        gather("g", "x", "m")
        + "mean = ReduceMean(g) u = Sub(g, mean) "
        + scatter("y", "x", "m", "u")
    )
    expected = assigned(X, ROWS, X[ROWS] - X[ROWS].mean())
    check("cpu", model(text, ("y", "g"), m=ROWS), [expected, X[ROWS]])


def test_a_mask_that_is_too_long_still_fails():
    case = model(gather("g", "x", "m") + scatter("y", "x", "m", "g"), m=np.ones(5, bool))
    with pytest.raises(ferrite.FerriteError, match=r"GatherND.*index 4 is outside axis 0"):
        run("cpu", case)
