"""Turns a seed into a graph."""

from tests.random_graphs import control, elementwise, movement, products, reductions, windows
from tests.random_graphs.builder import Builder
from tests.random_graphs.family import extend
from tests.random_graphs.graph import Graph

FAMILIES = {
    family: weight
    for module in (elementwise, movement, reductions, products, windows, control)
    for family, weight in module.FAMILIES.items()
}


def generate(seed: int) -> Graph:
    b = Builder(seed)
    x = b.input()
    b.visible.append(x)
    steps = b.between(2, 9)
    while steps > 0 or not b.nodes:
        steps -= 1
        if x.data_decides_shape or b.chance(0.2):
            x = b.pick(*b.visible[-8:])
        x = extend(b, x, FAMILIES)

    # Most values stay inside, where they can be fused away.
    read = {name for node in b.nodes for name in node.reads()}
    results = [value for node in b.nodes for value in node.outputs if value.bound]
    outputs = [value for value in results if value.name not in read or b.chance(0.08)]
    options: dict[str, object] = {
        "threads": b.pick(1, 2, 3) if b.most_elements > 1000 else 1,
        "conv_algorithm": b.pick("winograd", "winograd", "auto") if b.winograd else "direct",
    }
    # A last run with the first one's sizes finds what the others have left behind.
    runs = [*range(b.runs), *[0] * b.chance(0.2)]
    sources = [source for source in b.sources if source.value.name in read]
    return Graph(sources, b.nodes, outputs, runs, options, column_major=b.chance(0.1))
