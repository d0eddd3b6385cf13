"""Builds small models, runs them on every target, and compares the results with an oracle.

    @every_target
    def test_relu_drops_negative_numbers(target):
        check(target, one_node("Relu", [floats(2, 3)]))  # Against onnx.reference.
        check(target, one_node("Relu", [np.float32([-1, 2])]), [np.float32([0, 2])])

`pytest -k "[cpu"` picks one target.
"""

import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import ferrite
from tests.onnx_run import FLAGS, TARGETS, inspect

HOST_TARGETS = ("cpu", "cpu-avx2", "reference")
NEWEST_OPSETS = {
    "": onnx.defs.onnx_opset_version(),
    "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
}
# Relative and absolute, by the name of the element type. Other types must match exactly.
TOLERANCES = {
    "float64": (1e-9, 1e-11),
    "float32": (1e-4, 2e-5),
    "float16": (2e-3, 2e-3),
    "bfloat16": (2e-2, 2e-2),
}


def _targets(quick: Callable[[str], bool]) -> pytest.MarkDecorator:
    marked = [pytest.param(name, marks=() if quick(name) else pytest.mark.full) for name in TARGETS]
    return pytest.mark.parametrize("target", marked)


# Each gives a test the argument `target`. All targets run under --full; software GPUs compile so
# slowly that a test of many models leaves them to that.
every_target = _targets(lambda name: "-" not in name)
every_target_if_full = _targets(lambda name: name in HOST_TARGETS and "-" not in name)


@dataclass(frozen=True)
class Constant:
    """An input that is an initializer."""

    array: np.ndarray


@dataclass
class Case:
    model: onnx.ModelProto
    feed: dict[str, Any] = field(default_factory=dict)

    def fed(self, *arrays: np.ndarray) -> "Case":
        """Return the same model with other values for its inputs."""
        return Case(self.model, dict(zip(self.feed, arrays, strict=True)))


Oracle = Callable[[Case], Sequence[Any]]
Input = np.ndarray | np.generic | Constant | None


def floats(*shape: int, seed: int = 0) -> np.ndarray:
    """Return normal float32 values that depend only on the arguments."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def graph(
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Input],
    outputs: Sequence[str],
    *,
    opsets: Mapping[str, int] | None = None,
    symbolic: bool = False,
) -> Case:
    """Arrays are fed. With `symbolic`, their sizes are left open. Opsets default to the newest."""
    feed, declared, constants = {}, [], []
    for name, value in inputs.items():
        if isinstance(value, Constant):
            constants.append(numpy_helper.from_array(np.asarray(value.array), name))
        elif value is not None:
            array = feed[name] = np.asarray(value)
            shape = [f"{name}_{axis}" for axis in range(array.ndim)] if symbolic else array.shape
            element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            declared.append(helper.make_tensor_value_info(name, element_type, shape))
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    domains = {"", *(node.domain for node in nodes)}
    versions = {domain: NEWEST_OPSETS.get(domain, 1) for domain in domains} | dict(opsets or {})
    model = helper.make_model(
        helper.make_graph(nodes, "case", declared, results, constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in sorted(versions.items())],
        ir_version=10,
    )
    return Case(onnx.shape_inference.infer_shapes(model), feed)


def one_node(
    op: str,
    inputs: Sequence[Input],
    outputs: int = 1,
    *,
    domain: str = "",
    opset: int | None = None,
    symbolic: bool = False,
    **attributes: Any,
) -> Case:
    """None omits an input. `opset` is the version of `domain`."""
    names = ["" if value is None else f"x{k}" for k, value in enumerate(inputs)]
    results = [f"y{k}" for k in range(outputs)]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    opsets = {} if opset is None else {domain: opset}
    return graph([node], dict(zip(names, inputs)), results, opsets=opsets, symbolic=symbolic)


def session_options(target: str, **options: object) -> ferrite.SessionOptions:
    """Return what the target's flags mean to `onnx-run`, with further session `options`."""
    settings, flags = ferrite.SessionOptions(), iter(FLAGS[target])
    for flag in flags:
        if flag == "--no-fallback":
            settings.add_session_config_entry("no_fallback", "1")
        else:
            pair = f"provider={next(flags)}" if flag == "-p" else next(flags)
            settings.add_session_config_entry(*pair.split("=", 1))
    for key, value in options.items():
        settings.add_session_config_entry(key, str(value))
    return settings


def session(target: str, case: Case, **options: object) -> ferrite.InferenceSession:
    settings = session_options(target, **options)
    return ferrite.InferenceSession(case.model.SerializeToString(), settings)


def run(target: str, case: Case, **options: object) -> list[Any]:
    return session(target, case, **options).run(None, case.feed)


def planned_nodes(target: str, case: Case, **options: object) -> dict[str, str]:
    """Return each operator that is left after optimising, with the reason for its placement."""
    flags = [f"--option={key}={value}" for key, value in options.items()]
    flags += [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in case.feed.items()]
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(case.model, file.name)
        report = inspect(TARGETS[target][1], *TARGETS[target][2:], *flags, file.name)
    return {node["op"]: node["reason"] for node in report["nodes"]}


def reference(case: Case) -> Sequence[Any]:
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(case.model).run(None, case.feed))


def onnx_runtime(case: Case) -> Sequence[Any]:
    """The second oracle. Give the case an opset that ONNX Runtime knows."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
    return list(peer.run(None, case.feed))


def assert_same(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None, what: str = ""
) -> None:
    """Types and shapes must be equal, and NaN matches NaN. Lists are compared item by item."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected), f"{what}: {len(actual)} values, not {len(expected)}"
        for k, pair in enumerate(zip(actual, expected)):
            assert_same(pair[0], pair[1], rtol, atol, f"{what}[{k}]")
        return
    if expected is None or isinstance(expected, dict):
        assert actual == pytest.approx(expected), what
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OUT":
        assert actual.tolist() == expected.tolist(), what
        return
    assert actual.dtype == expected.dtype, f"{what}: type {actual.dtype}, not {expected.dtype}"
    if expected.dtype.kind in "iub" and rtol is None and atol is None:
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    usual = TOLERANCES.get(expected.dtype.name, (0, 0))
    np.testing.assert_allclose(
        actual.astype(np.float64),
        expected.astype(np.float64),
        rtol=usual[0] if rtol is None else rtol,
        atol=usual[1] if atol is None else atol,
        err_msg=what,
    )


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """In the L2 norm. Types and shapes must be equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))


def check(
    target: str,
    cases: Case | Sequence[Case],
    expected: Sequence[Any] | Oracle = reference,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Compare with a list of outputs or an oracle, with optimisations on and then off.

    Several cases must have one model (see `Case.fed`), and share a session.
    """
    runs = [cases] if isinstance(cases, Case) else cases
    wanted = [list(expected(case) if callable(expected) else expected) for case in runs]
    for optimise in (1, 0):
        compute = functools.partial(session(target, runs[0], optimise=optimise).run, None)
        for k, case in enumerate(runs):
            what = f"{target}, optimise={optimise}, run {k}, output"
            assert_same(compute(case.feed), wanted[k], rtol, atol, what)
