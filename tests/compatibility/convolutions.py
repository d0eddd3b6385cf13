"""A numerical check for each row of operators.tsv that names a convolution algorithm."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tests.harness import Case, Constant, floats, one_node, planned_nodes, reference, run


def convolution(op: str, x: Sequence[int], w: Sequence[int], **attributes: Any) -> Case:
    outputs = w[0] if op == "Conv" else w[1] * attributes.get("group", 1)
    return one_node(op, [floats(*x), Constant(floats(*w)), Constant(floats(outputs))], **attributes)


def uses_winograd(target: str, case: Case, algorithm: str) -> bool:
    return any("Winograd" in op for op in planned_nodes(target, case, conv_algorithm=algorithm))


def assert_close(actual: np.ndarray, expected: np.ndarray) -> None:
    """A tile shares its rounding errors, so they follow the size of the results as a whole."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def check(algorithm: str, target: str, op: str) -> None:
    case = convolution(op, (1, 16, 10, 10), (16, 16, 3, 3), pads=[1] * 4)
    assert algorithm == "auto" or uses_winograd(target, case, algorithm)
    assert_close(run(target, case, conv_algorithm=algorithm)[0], reference(case)[0])


CHECKS: dict[str, Callable[[str, str], None]] = {
    "runtime:winograd": functools.partial(check, "winograd"),
    "runtime:conv-auto": functools.partial(check, "auto"),
}
"""Each takes the target and the operator."""
