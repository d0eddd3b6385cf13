"""ONNX's node cases and each provider's known failures among them.

As a program, rewrites the known failures:  ./x exec python -m tests.node_cases [PROVIDER...]
"""

import fnmatch
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from zlib import crc32

from tests.onnx_run import GPUS, run_folders
from tools import data

PROVIDERS = ("cpu", "reference", "example", *GPUS)
HERE = Path(__file__).parent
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


def main() -> None:
    for provider in sys.argv[1:] or PROVIDERS:
        errors = failures(provider)
        write_known_failures(provider, errors)
        print(f"{provider}: {len(folders()) - len(errors)} passed, {len(errors)} failed")


if __name__ == "__main__":
    main()
