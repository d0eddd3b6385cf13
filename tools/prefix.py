"""Builds the static libraries of deps/ into the cache. As a program, prints where they are."""

import hashlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tools import install, sources
from tools.host import CACHE, ROOT, locked, prepare, say

MINGW_TOOLCHAIN = ROOT / "cmake" / "mingw" / "toolchain.cmake"


def recipe_key(windows: bool) -> str:
    """Return a digest of what the prefix is built from. Comments and spacing do not count."""
    files = [*sorted((ROOT / "deps").iterdir()), *([MINGW_TOOLCHAIN] if windows else [])]
    recipe = "".join(file.read_text() for file in files)
    words = re.sub(r"(?m)(^|\s)# .*$", "", recipe).split()
    return hashlib.sha256(" ".join([sources.ONNX_SHA256, *words]).encode()).hexdigest()[:12]


def ensure(windows: bool = False) -> Path:
    """Return the prefix, which exists only once it is complete."""
    name = "mingw-prefix" if windows else "prefix"
    prefix = CACHE / f"{name}-{recipe_key(windows)}"
    with locked(name):
        if not prefix.exists():
            build(prefix, windows)
    return prefix.resolve()


def build(prefix: Path, windows: bool) -> None:
    install.newer_cmake()
    say(f"building ONNX and the other static libraries into {prefix} (once; a few minutes)")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=CACHE) as name:
        scratch = Path(name)
        sources.fetch(scratch)
        settings = [f"-DSOURCES={scratch}", f"-DCMAKE_INSTALL_PREFIX={scratch / 'prefix'}"]
        if windows:
            settings.append(f"--toolchain={MINGW_TOOLCHAIN}")
        prepare("cmake", "-G", "Ninja", "-S", "deps", "-B", scratch / "build", *settings)
        prepare("cmake", "--build", scratch / "build")
        copy_licences(scratch, scratch / "prefix")
        (scratch / "prefix").rename(prefix)


def copy_licences(libraries: Path, prefix: Path) -> None:
    """Debian's file names the parts of a library that are under other terms than the rest."""
    for licence in [*libraries.glob("*/LICENSE*"), *libraries.glob("*/debian/copyright")]:
        folder = prefix / "share" / "licenses" / licence.relative_to(libraries).parts[0]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(licence, folder)


if __name__ == "__main__":
    print(ensure(windows=sys.argv[1:] == ["Windows"]))
