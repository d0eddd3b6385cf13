"""Race ONNX Runtime on start-up and on peak memory. Start-up is the load and the first run, less a
steady run, in a fresh process with a warm page cache. A ratio above 1 is in Ferrite's favour."""

import argparse
import dataclasses
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench import cases
from tools import data
from tools.host import BUILD, CORES

HEADING = (
    f"{'':22}{'start-up ms':>21}{'ratio':>13}{'peak MB':>21}{'ratio':>13}{'plan':>7}\n"
    f"{'model':22}{'    ORT   onnx   plan  onnx   plan' * 2}{'size':>7}"
)


def measure(folder: Path, scratch: Path, threads: int, rounds: int) -> str:
    """Return a row of the table. The three contestants take turns, and medians count."""
    case, plan = cases.from_folder(folder), scratch / "model.fplan"
    command: list[str | Path] = [BUILD / "bin" / "onnx-run", "compile", case.model, "-o", plan]
    subprocess.check_output([*command, "--data-set", folder / "test_data_set_0"])
    model_file, plan_file = scratch / "model.case", scratch / "plan.case"
    model_file.write_bytes(pickle.dumps(case))
    plan_file.write_bytes(pickle.dumps(dataclasses.replace(case, model=plan)))

    def start(runtime: str, case_file: Path) -> list[float]:
        worker = [sys.executable, "-m", "bench.first_run", runtime, str(threads), str(case_file)]
        return [float(word) for word in subprocess.check_output(worker).split()]

    contestants = [("onnxruntime", model_file), ("ferrite", model_file), ("ferrite", plan_file)]
    turns = [[start(*each) for each in contestants] for _ in range(1 + rounds)]
    row = f"{folder.name:22}"
    for peer, from_model, from_plan in (np.median(turns[1:], axis=0) * [1e3, 2**-20]).T:
        row += f"{peer:7.1f}{from_model:7.1f}{from_plan:7.1f}"
        row += f"{peer / from_model:6.2f}{peer / from_plan:7.2f}"
    model_bytes = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
    return f"{row}{plan.stat().st_size / model_bytes:7.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./x start-up", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        metavar="MODEL",
        help="of the zoo, or a folder like one (default: the zoo)",
    )
    add("--threads", type=int, default=CORES, help="(default: one for each processor)")
    add("--rounds", type=int, default=5, help="after one that warms the page cache (default: 5)")
    arguments = parser.parse_args()
    print(HEADING)
    for name in arguments.models or data.ZOO_MODELS:
        folder = data.zoo([name]) / name if name in data.ZOO_MODELS else Path(name)
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(folder, Path(scratch), arguments.threads, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
