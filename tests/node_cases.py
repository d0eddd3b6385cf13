"""ONNX's node cases and each provider's known failures among them.

As a program, rewrites the known failures:  ./x exec python -m tests.node_cases [PROVIDER...]
"""

import fnmatch
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from zlib import crc32

import onnx

from tests.onnx_run import CRASH, GPUS, run_folders
from tools import data

PROVIDERS = ("cpu", "reference", *GPUS)
HERE = Path(__file__).parent
DEFERRED_TYPES = re.compile(r"STRING|FLOAT[468].*|U?INT[24]")
HEADER = """\
# Node cases that fail on this provider, each with its reason.
# Rewrite with: ./x exec python -m tests.node_cases
"""


def entries(file: Path) -> list[str]:
    return [line for line in file.read_text().splitlines() if line and not line.startswith("#")]


def folders() -> dict[str, Path]:
    """Return every case that is not excused, by name."""
    excused = entries(HERE / "data" / "excused.txt")
    return {
        folder.name: folder
        for folder in sorted(data.node_cases().iterdir())
        if not any(fnmatch.fnmatchcase(folder.name, pattern) for pattern in excused)
    }


def sample(one_in: int) -> dict[str, Path]:
    """Return a share of the cases. Whether one belongs to it depends only on its name."""
    return {name: path for name, path in folders().items() if crc32(name.encode()) % one_in == 0}


def failures(target: str, one_in: int = 1) -> dict[str, str]:
    """Run the cases, and return the error of each that failed."""
    return run_folders(list(sample(one_in).values()), target)


def known_failures_file(target: str) -> Path:
    """A provider's variants share its file."""
    return HERE / "known_failures" / f"{target.partition('-')[0]}.txt"


def known_failures(target: str) -> dict[str, str]:
    lines = (line.partition(" ") for line in entries(known_failures_file(target)))
    return {name: reason.strip() for name, _, reason in lines}


def reason(name: str, error: str) -> str:
    """Return an error on one line, without the location of this machine's cache."""
    folder = re.escape(str(data.node_cases() / name))
    return " ".join(re.sub(rf"{folder}\S*", "", error).split())


def write_known_failures(provider: str, errors: Mapping[str, str]) -> None:
    lines = (f"{name} {reason(name, error)}\n" for name, error in sorted(errors.items()))
    known_failures_file(provider).write_text(HEADER + "".join(lines))


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def needs_deferred_types(folder: Path) -> bool:
    """Tell whether a case has strings, sequences, optionals, float8 or sub-byte types."""
    model = onnx.shape_inference.infer_shapes(onnx.load(folder / "model.onnx"))
    for graph in graphs(model.graph):
        types = [value.type for value in (*graph.input, *graph.output, *graph.value_info)]
        if any(t.HasField("sequence_type") or t.HasField("optional_type") for t in types):
            return True
        elements = {t.tensor_type.elem_type for t in types}
        elements |= {tensor.data_type for tensor in graph.initializer}
        if any(DEFERRED_TYPES.fullmatch(onnx.TensorProto.DataType.Name(e)) for e in elements):
            return True
    return False


def may_fail(folder: Path, error: str) -> bool:
    """Tell whether an error is the orderly refusal of something that is not implemented."""
    return CRASH not in error and ("unsupported operator" in error or needs_deferred_types(folder))


def main() -> None:
    cases = folders()
    for provider in sys.argv[1:] or PROVIDERS:
        errors = failures(provider)
        write_known_failures(provider, errors)
        for name, error in errors.items():
            if not may_fail(cases[name], error):
                print(f"must be fixed on {provider}: {name}: {reason(name, error)}")
        print(f"{provider}: {len(cases) - len(errors)} passed, {len(errors)} failed")


if __name__ == "__main__":
    main()
