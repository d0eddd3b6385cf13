"""Compares providers with the interpreter on random graphs. See docs/testing.md."""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tests.onnx_run import FLAGS
from tests.random_graphs.search import search
from tools.host import BUILD

SECONDS_BETWEEN_REPORTS = 30


def seed_range(text: str) -> range:
    first, end = map(int, text.split(":"))
    if not 0 <= first < end:
        raise ValueError
    return range(first, end)


def main() -> int:
    parser = argparse.ArgumentParser("python -m tests.random_graphs", description=__doc__)
    parser.add_argument("seeds", type=seed_range, metavar="FIRST:END", help="END is left out")
    parser.add_argument("targets", nargs="+", choices=FLAGS, metavar="TARGET", help="%(choices)s")
    parser.add_argument(
        "--failures",
        type=Path,
        default=BUILD / "random_graphs",
        metavar="FOLDER",
        help="where the shrunk models go (default: %(default)s)",
    )
    arguments = parser.parse_args()
    failed = 0

    def reported(seeds: range) -> Iterator[int]:
        last_report = time.monotonic()
        for done, seed in enumerate(seeds, 1):
            yield seed
            if time.monotonic() > last_report + SECONDS_BETWEEN_REPORTS or done == len(seeds):
                last_report = time.monotonic()
                print(
                    f"{seeds.start}:{seed + 1}: {done - failed} agreed, {failed} failed", flush=True
                )

    for finding in search(reported(arguments.seeds), tuple(arguments.targets), arguments.failures):
        failed += 1
        print(finding, flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
