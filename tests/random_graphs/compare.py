"""Runs a graph on the unoptimised interpreter and on a target, and compares the outputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import ferrite
from tests import harness
from tests.random_graphs.bounds import F64, FLOATS
from tests.random_graphs.graph import Graph, Value


@dataclass(frozen=True)
class Failure:
    kind: str  # Shrinking keeps this the same.
    details: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.details}"


def outputs_of(
    graph: Graph, model: bytes, target: str, **options: object
) -> list[list[np.ndarray]]:
    """Return the outputs of each run, all from one session."""
    session = ferrite.InferenceSession(model, harness.session_options(target, **options))
    return [session.run(None, graph.feed(run)) for run in graph.runs]


def interpret(graph: Graph, model: bytes | None = None) -> list[list[np.ndarray]]:
    model = model or graph.model().SerializeToString()
    return outputs_of(graph, model, "reference", optimise=0, threads=1, no_fallback=1)


def surprise(value: Value, run: int, array: np.ndarray) -> str | None:
    """Check the interpreter against what the generator foresaw, on which the comparison rests."""
    shape = tuple(size[run] for size in value.shape)
    if array.dtype != value.dtype or not (value.data_decides_shape or array.shape == shape):
        return f"{array.dtype}{list(array.shape)}, not {value.dtype}{list(shape)}"
    bound, numbers = value.known, array.astype(F64)
    if bound.finite and not (np.abs(numbers) <= bound.most + bound.error).all():
        return f"a magnitude of {np.abs(numbers).max()}, outside {bound}"
    if bound.exact and bound.grain and bound.finite and (numbers % bound.grain).any():
        return f"an element that is no multiple of {bound.grain}"
    return None


def difference(value: Value, actual: np.ndarray, expected: np.ndarray) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    allowed = 2 * value.known.error  # The two may err in opposite directions.
    if value.dtype in FLOATS:
        actual, expected = actual.astype(F64), expected.astype(F64)
        wrong = ~np.isclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{wrong.sum()} of {wrong.size} elements differ by more than {allowed:.3g}; "
        f"at {list(first)} is {actual[first]}, not {expected[first]}"
    )


def failures(graph: Graph, targets: tuple[str, ...]) -> Iterator[Failure]:
    model = graph.model().SerializeToString()
    try:
        expected = interpret(graph, model)
    except ferrite.FerriteError as error:
        yield Failure("the interpreter failed", str(error))
        return
    for run, arrays in zip(graph.runs, expected):
        for value, array in zip(graph.outputs, arrays, strict=True):
            if problem := surprise(value, run, array):
                yield Failure("the interpreter is not as foreseen", f"{value.name}: {problem}")
    for target in targets:
        try:
            actual = outputs_of(graph, model, target, **graph.options)
        except ferrite.FerriteError as error:
            yield Failure(f"{target} failed", str(error))
            continue
        for position, pair in enumerate(zip(actual, expected)):
            for value, got, wanted in zip(graph.outputs, *pair, strict=True):
                if problem := difference(value, got, wanted):
                    yield Failure(f"{target} differs", f"run {position}, {value.name}: {problem}")


def compare(graph: Graph, targets: tuple[str, ...]) -> Failure | None:
    return next(failures(graph, targets), None)
