"""Races of Ferrite against what the machine can do, against itself, and through the C APIs."""

import importlib.util
from collections.abc import Callable
from pathlib import Path

from bench import cases, scenarios
from bench.entrants import Entrant, program, python
from tools import data

SUBJECT = "ferrite"
LENGTH = 128
NEW_LENGTHS = range(LENGTH - 7, LENGTH + 8)
BATCH = 10
TOKENS = 16

Limit = Callable[[Path, int], list[Entrant]]
"""From a scratch folder and a thread count to Ferrite, followed by what it is measured against."""


def zoo_folder(name: str) -> Path:
    return data.zoo([name]) / name


def matmul(scratch: Path, threads: int) -> list[Entrant]:
    subject = python(SUBJECT, cases.matmul(scratch), scratch, threads)
    return [subject, program("the FMA peak", "fma_peak", cases.MATMUL_OPERATIONS, threads)]


def bandwidth(scratch: Path, threads: int) -> list[Entrant]:
    """One token reads each weight once, and the past."""
    case = scenarios.decode_loop(zoo_folder("llama_decode"), LENGTH, TOKENS)
    size = cases.weight_bytes(case.model) + sum(array.nbytes for array in case.inputs.values())
    subject = python(SUBJECT, case, scratch, threads)
    return [subject, program("only reading", "read_peak", size, TOKENS, threads)]


def c_api(scratch: Path, threads: int) -> list[Entrant]:
    case = cases.from_folder(zoo_folder("tiny_mlp"))
    ((name, row),) = case.inputs.items()
    row.tofile(scratch / "input")
    case.outputs[0].tofile(scratch / "output")
    job = (case.model, name, scratch / "input", "logits", scratch / "output", threads)
    package = importlib.util.find_spec("onnxruntime")
    assert package and package.origin
    (library,) = Path(package.origin).parent.glob("capi/libonnxruntime.so*")
    return [program(SUBJECT, "c_api_run", *job), program("onnxruntime", "c_api_run", *job, library)]


def against_itself(label: str, ours: list[tuple[int, int]], theirs: list[tuple[int, int]]) -> Limit:
    def entrants(scratch: Path, threads: int) -> list[Entrant]:
        both = (scenarios.sentences(zoo_folder("minilm"), shapes) for shapes in (ours, theirs))
        subject, peer = (python(SUBJECT, case, scratch, threads) for case in both)
        return [subject, Entrant(label, peer.command)]

    return entrants


LIMITS: dict[str, Limit] = {
    "matmul": matmul,
    "bandwidth": bandwidth,
    "c_api": c_api,
    "new_lengths": against_itself(
        "one length", [(1, length) for length in NEW_LENGTHS], [(1, LENGTH)] * len(NEW_LENGTHS)
    ),
    "batch": against_itself("single runs", [(BATCH, LENGTH)], [(1, LENGTH)] * BATCH),
}
