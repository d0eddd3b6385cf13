"""Builds the static libraries of deps/ into the cache. As a program, prints where they are."""

import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from tools import install, sources
from tools.host import CACHE, ROOT, locked, prepare, say


def recipe_key() -> str:
    """Return a digest of what the prefix is built from. Comments and spacing do not count."""
    recipe = "".join(file.read_text() for file in sorted((ROOT / "deps").iterdir()))
    words = re.sub(r"(?m)(^|\s)# .*$", "", recipe).split()
    return hashlib.sha256(" ".join([sources.ONNX_SHA256, *words]).encode()).hexdigest()[:12]


def ensure() -> Path:
    """Return the prefix, which exists only once it is complete."""
    prefix = CACHE / f"prefix-{recipe_key()}"
    with locked("prefix"):
        if not prefix.exists():
            build(prefix)
    return prefix


def build(prefix: Path) -> None:
    install.python_environment()  # ONNX needs its newer CMake.
    say(f"building ONNX, Protobuf, Abseil, oneTBB and AsmJit into {prefix} (once; a few minutes)")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=CACHE) as name:
        scratch = Path(name)
        sources.fetch(scratch)
        settings = [f"-DSOURCES={scratch}", f"-DCMAKE_INSTALL_PREFIX={scratch / 'prefix'}"]
        prepare("cmake", "-G", "Ninja", "-S", "deps", "-B", scratch / "build", *settings)
        prepare("cmake", "--build", scratch / "build")
        for licence in scratch.glob("*/LICENSE*"):
            folder = scratch / "prefix" / "share" / "licenses" / licence.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(licence, folder)
        (scratch / "prefix").rename(prefix)


if __name__ == "__main__":
    print(ensure())
