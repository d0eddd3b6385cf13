"""A family adds one operator or one pattern to a graph, starting from a value that it is given."""

from collections.abc import Callable, Mapping

from tests.random_graphs.bounds import Unfit
from tests.random_graphs.builder import Builder
from tests.random_graphs.graph import Value

Family = Callable[[Builder, Value], Value]
Families = Mapping[Family, float]  # With how often each is tried.


def extend(b: Builder, x: Value, families: Families) -> Value:
    """Add the first of some random families that fits, and return its result, or else `x`."""
    for family in b.random.choices(list(families), list(families.values()), k=8):
        before = len(b.sources), len(b.nodes), list(b.visible)
        try:
            return family(b, x)
        except Unfit:
            del b.sources[before[0] :], b.nodes[before[1] :]
            b.visible = before[2]
    return x
