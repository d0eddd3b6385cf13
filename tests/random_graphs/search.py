"""Tries seeds, and leaves a small model for each that fails."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.random_graphs.compare import Failure, compare
from tests.random_graphs.generate import generate
from tests.random_graphs.graph import Graph
from tests.random_graphs.shrink import shrink, write
from tests.random_graphs.worker import Worker


@dataclass(frozen=True)
class Finding:
    seed: int
    graph: Graph
    failure: Failure
    folder: Path

    def __str__(self) -> str:
        ops = ", ".join(node.op for node in self.graph.nodes)
        return f"seed {self.seed} ({ops}): {self.failure}\n  See {self.folder}"


def try_seed(seed: int, targets: tuple[str, ...]) -> Failure | None:
    return compare(generate(seed), targets)


def search(seeds: Iterable[int], targets: tuple[str, ...], folder: Path) -> Iterator[Finding]:
    with Worker() as worker:
        for seed in seeds:
            if failure := worker.call(try_seed, seed, targets):
                graph, failure = shrink(generate(seed), failure, targets, worker)
                finding = Finding(seed, graph, failure, folder / f"seed_{seed}")
                shutil.rmtree(finding.folder, ignore_errors=True)
                write(graph, failure, finding.folder, worker)
                yield finding
