"""The results of races, and their text form."""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

# From Python, this times the binding.
OUT_OF_THE_MEAN = ("tiny_mlp",)


@dataclass
class Peer:
    median_ms: float
    ratio: float
    """Above 1 when the subject is faster."""


@dataclass
class Result:
    """One model at one thread count. Without `median_ms`, the subject failed."""

    model: str
    threads: int
    median_ms: float | None = None
    rounds: int = 0
    peers: dict[str, Peer] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


@dataclass
class Mean:
    peer: str
    threads: int
    models: int
    ratio: float


def fastest(result: Result) -> Peer:
    return min(result.peers.values(), key=lambda peer: peer.ratio)


def with_fastest(results: Sequence[Result]) -> list[Result]:
    """Return the results with one more peer: for each model, the fastest of the others."""
    return [
        dataclasses.replace(result, peers=result.peers | {"the faster peer": fastest(result)})
        for result in results
        if result.peers
    ]


def geometric_means(results: Sequence[Result]) -> list[Mean]:
    """Return the mean against each peer at each thread count, over the models that both ran."""
    ratios: dict[tuple[str, int], list[float]] = {}
    for result in results:
        if result.model not in OUT_OF_THE_MEAN:
            for name, peer in result.peers.items():
                ratios.setdefault((name, result.threads), []).append(peer.ratio)
    return [
        Mean(peer, threads, len(values), statistics.geometric_mean(values))
        for (peer, threads), values in ratios.items()
    ]


def heading(subject: str, peers: Sequence[str]) -> str:
    columns = "".join(f"{f'{peer} ms':>17}{'ratio':>7}" for peer in peers)
    return f"{'model':<22}{'threads':>7}{f'{subject} ms':>17}{columns}"


def row(result: Result, peers: Sequence[str]) -> str:
    line = f"{result.model:<22}{result.threads:>7}"
    line += f"{'failed':>17}" if result.median_ms is None else f"{result.median_ms:>17.3f}"
    for name in peers:
        peer = result.peers.get(name)
        line += f"{peer.median_ms:>17.3f}{peer.ratio:>7.2f}" if peer else f"{'-':>17}{'-':>7}"
    return "\n".join([line, *(f"  {name}: {error}" for name, error in result.errors.items())])


def limit_row(result: Result) -> str:
    ratios = "".join(
        f"   {peer.ratio:.3f} times as fast as {name}" for name, peer in result.peers.items()
    )
    first, *errors = row(result, []).splitlines()
    return "\n".join([first + ratios, *errors])


def summary(mean: Mean) -> str:
    return (
        f"geometric mean of {mean.models} model(s) on {mean.threads} thread(s): "
        f"{mean.ratio:.3f} times as fast as {mean.peer}"
    )
