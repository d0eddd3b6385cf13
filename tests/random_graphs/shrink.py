"""Cuts a failing graph down while it still fails in the same way, and writes it out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import numpy_helper

from tests.random_graphs.compare import Failure, compare, interpret
from tests.random_graphs.graph import Graph, Source, Value
from tests.random_graphs.worker import Worker


def giving(graph: Graph, outputs: Sequence[Value]) -> Graph:
    """Keep only what those outputs need. A source hides a node's result of the same name."""
    given = {source.value.name for source in graph.sources}
    needed, nodes = {value.name for value in outputs}, []
    for node in reversed(graph.nodes):
        if any(value.name in needed - given for value in node.outputs):
            nodes.append(node)
            needed.update(node.reads())
    sources = [source for source in graph.sources if source.value.name in needed]
    return replace(graph, sources=sources, nodes=nodes[::-1], outputs=outputs)


def without_node(graph: Graph, results: Sequence[Value], worker: Worker) -> Iterator[Graph]:
    """Feed what a node computes. That is within its bounds, so all later bounds still hold."""
    if {value.name for value in results} & {value.name for value in graph.outputs}:
        return
    runs = worker.call(interpret, giving(graph, results))
    if isinstance(runs, Failure) or any(isinstance(array, list) for array in runs[0]):
        return
    by_run = dict(zip(graph.runs, runs))
    fed = [
        Source(
            value,
            [by_run.get(run, runs[0])[k] for run in range(max(graph.runs) + 1)],
            open_sizes=value.data_decides_shape,
        )
        for k, value in enumerate(results)
    ]
    for constant in (False, True) if len(by_run) == 1 else (False,):
        sources = [replace(source, constant=constant) for source in fed]
        yield giving(replace(graph, sources=[*graph.sources, *sources]), graph.outputs)


def simpler(graph: Graph, worker: Worker) -> Iterator[Graph]:
    """Yield graphs that are each simpler in one way, the boldest first."""
    for value in (value for node in graph.nodes for value in node.outputs if value.bound):
        if [value] != list(graph.outputs):
            yield giving(graph, [value])
    for k in range(len(graph.outputs) if len(graph.outputs) > 2 else 0):
        yield giving(graph, [*graph.outputs[:k], *graph.outputs[k + 1 :]])
    for k in range(len(graph.runs) if len(graph.runs) > 1 else 0):
        yield replace(graph, runs=[*graph.runs[:k], *graph.runs[k + 1 :]])
    for node in reversed(graph.nodes):
        yield from without_node(graph, node.outputs, worker)
    if graph.column_major:
        yield replace(graph, column_major=False)
    if any(source.open_sizes and not source.value.data_decides_shape for source in graph.sources):
        closed = [replace(s, open_sizes=s.value.data_decides_shape) for s in graph.sources]
        yield replace(graph, sources=closed)


def shrink(
    graph: Graph, failure: Failure, targets: tuple[str, ...], worker: Worker
) -> tuple[Graph, Failure]:
    while True:
        for candidate in simpler(graph, worker):
            found = worker.call(compare, candidate, targets)
            if found and found.kind == failure.kind:
                graph, failure = candidate, found
                break
        else:
            return graph, failure


def write(graph: Graph, failure: Failure, folder: Path, worker: Worker) -> None:
    """Write a folder for `onnx-run test`, with the interpreter's outputs and a description."""
    model, expected = graph.model(), worker.call(interpret, graph)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for position, run in enumerate(graph.runs):
        results = [] if isinstance(expected, Failure) else expected[position]
        outputs = {value.name: array for value, array in zip(graph.outputs, results)}
        data_set = folder / f"test_data_set_{position}"
        data_set.mkdir(exist_ok=True)
        for role, arrays in ("input", graph.feed(run)), ("output", outputs):
            for k, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(numpy_helper.from_array(array, name), data_set / f"{role}_{k}.pb")
    lines = [str(failure), " ".join(f"--option {k}={v}" for k, v in graph.options.items())]
    lines += ["The inputs were column-major."] * graph.column_major
    (folder / "failure.txt").write_text("\n".join([*lines, onnx.printer.to_text(model), ""]))
