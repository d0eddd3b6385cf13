"""Writes the inputs from which each fuzzer starts."""

import contextlib
import io
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import ferrite
from tests import schema_walk
from tests.compatibility import rows
from tests.harness import Case
from tests.random_graphs.generate import generate

LARGEST_BYTES = 4096
RANDOM_GRAPHS = 100


def with_constants(case: Case) -> onnx.ModelProto:
    """Make every array but the first an initializer, so that shapes and axes can be mutated."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port in list(model.graph.input)[1:]:
        if isinstance(value := case.feed.get(port.name), np.ndarray):
            model.graph.initializer.append(numpy_helper.from_array(value, port.name))
            model.graph.input.remove(port)
    return model


def cases() -> Iterator[Case]:
    """Yield each of ONNX's operators in two of its types, and the examples of the others."""
    yield from (example.case for example in rows.examples().values())
    by_operator: dict[str, list[schema_walk.Choice]] = {}
    for choice in schema_walk.choices():
        by_operator.setdefault(choice.op, []).append(choice)
    for choices in by_operator.values():
        usual = next((each for each in choices if each.allowed == "tensor(float)"), choices[-1])
        yield from map(schema_walk.make_case, (usual, choices[0]))


def models() -> Iterator[bytes]:
    for case in cases():
        yield with_constants(case).SerializeToString()
    for seed in range(RANDOM_GRAPHS):
        yield generate(seed).model().SerializeToString()


def plans() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "seed.fplan"
        for model in models():
            if len(model) > LARGEST_BYTES:
                continue
            with contextlib.suppress(ferrite.FerriteError):
                ferrite.InferenceSession(model, providers=["reference"]).save(path)
                yield path.read_bytes()


def arrays() -> Iterator[bytes]:
    values = np.arange(6).reshape(2, 3)
    for dtype in ("<f4", ">f8", "<f2", "|i1", ">u2", "<i8", "?", "<U3", "S2"):
        for array in (values.astype(dtype), values.astype(dtype).T, values.astype(dtype)[0, 0]):
            for save in (np.save, np.savez, np.savez_compressed):
                save(file := io.BytesIO(), array)
                yield file.getvalue()


def replies() -> Iterator[bytes]:
    draw = random.Random(1)
    for _ in range(200):
        yield bytes(draw.choice((0,) * 12 + (1, 1, 1, 2, 3, 4, 24)) for _ in range(120))


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "model": models,
    "plan": plans,
    "arrays": arrays,
    "replies": replies,
}


def write(fuzzer: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    small = (seed for seed in SEEDS[fuzzer]() if len(seed) <= 2 * LARGEST_BYTES)
    paths = []
    for number, seed in enumerate(small):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths
