"""Race Ferrite against other runtimes. A ratio above 1 means that the subject is faster."""

import argparse
import dataclasses
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from bench import cases, chart, entrants, report, scenarios
from bench.entrants import CORES
from bench.limits import LIMITS, zoo_folder
from bench.runtimes import RUNTIMES
from bench.worker import Case
from tools import data

SCENARIOS: dict[str, Callable[[], Case]] = {
    "prompt_512": lambda: scenarios.prompt(zoo_folder("llama_decode"), 512),
    "decode_64": lambda: scenarios.decode_loop(zoo_folder("llama_decode"), 512, 64),
    "prompt_512_int4": lambda: scenarios.prompt(zoo_folder("llama_decode_int4"), 512),
    "decode_64_int4": lambda: scenarios.decode_loop(zoo_folder("llama_decode_int4"), 512, 64),
}
SETS: dict[str, Sequence[str]] = {
    "float": [name for name in data.FLOAT_ZOO_MODELS if name not in report.OUT_OF_THE_MEAN],
    "quantised": [name for name in data.ZOO_MODELS if name not in data.FLOAT_ZOO_MODELS],
    "published": data.PUBLISHED_MODELS,
    "generation": list(SCENARIOS),
    "wider": data.WIDER_ZOO_MODELS,
    "limits": list(LIMITS),
}


def measure(
    name: str, case: Case, threads: int, runtimes: Sequence[str], seconds: float
) -> report.Result:
    with tempfile.TemporaryDirectory() as scratch:
        field = [entrants.python(runtime, case, Path(scratch), threads) for runtime in runtimes]
        return entrants.measure(name, field, threads, seconds)


def measure_limit(name: str, threads: int, seconds: float) -> report.Result:
    with tempfile.TemporaryDirectory() as scratch:
        return entrants.measure(name, LIMITS[name](Path(scratch), threads), threads, seconds)


def model_folder(name: str) -> Path:
    if Path(name, "model.onnx").exists():
        return Path(name)
    return (data.published if name in data.PUBLISHED_MODELS else data.zoo)([name]) / name


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./x bench", description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        default=list(SETS),
        metavar="MODEL",
        help=f"sets ({', '.join(SETS)}), their members, or test-data folders (default: every set)",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2][: len(CORES)], metavar="N")
    parser.add_argument("--subject", choices=RUNTIMES, default="ferrite")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--peers", nargs="*", choices=RUNTIMES, default=["onnxruntime", "openvino"])
    peers.add_argument("--self", action="store_true", help="race the subject against itself")
    parser.add_argument("--seconds", type=float, default=6, help="length of each race (default: 6)")
    parser.add_argument("--json", action="store_true", help="print JSON; the table goes to stderr")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios, as SVG")
    arguments = parser.parse_args()
    if not all(1 <= threads <= len(CORES) for threads in arguments.threads):
        parser.error(f"--threads must be from 1 to {len(CORES)}, the number of cores")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    subject: str = arguments.subject
    peers: list[str] = [subject] if arguments.self else arguments.peers
    names = [name for given in arguments.models for name in SETS.get(given, [given])]

    def show(text: str) -> None:
        print(text, file=sys.stderr if arguments.json else sys.stdout, flush=True)

    show(report.heading(subject, peers))
    results, limits = [], []
    for name in (name for name in names if name not in LIMITS):
        case = SCENARIOS[name]() if name in SCENARIOS else cases.from_folder(model_folder(name))
        for threads in arguments.threads:
            results.append(
                measure(Path(name).name, case, threads, [subject, *peers], arguments.seconds)
            )
            show(report.row(results[-1], peers))
    for name in (name for name in names if name in LIMITS):
        for threads in arguments.threads:
            limits.append(measure_limit(name, threads, arguments.seconds))
            show(report.limit_row(limits[-1]))

    sets = {title: [r for r in results if r.model in members] for title, members in SETS.items()}
    means = {title: report.geometric_means(report.with_fastest(rs)) for title, rs in sets.items()}
    for title, found in means.items():
        for mean in found:
            show(f"{title}: {report.summary(mean)}")
    if arguments.chart:
        arguments.chart.write_text(chart.draw({title: rs for title, rs in sets.items() if rs}))
    if arguments.json:
        document = {"subject": subject, "results": results, "means": means, "limits": limits}
        print(json.dumps(document, indent=2, default=dataclasses.asdict))
    return 0 if all(result.median_ms is not None for result in results + limits) else 1


if __name__ == "__main__":
    sys.exit(main())
