"""Builds the static libraries of deps/ into the cache. As a program, prints where they are."""

import hashlib
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tools import install, sources
from tools.host import CACHE, ROOT, locked, prepare, say


class Recipe(NamedTuple):
    folder: str
    toolchain: Path | None = None
    target: str = "all"


# By CMake's name for the system, or by the sanitizer.
RECIPES = {
    "Linux": Recipe("prefix"),
    "Windows": Recipe("mingw-prefix", ROOT / "cmake" / "mingw" / "toolchain.cmake"),
    "thread": Recipe("tsan-prefix", ROOT / "cmake" / "thread_sanitizer.cmake", "onetbb"),
}


def recipe_key(recipe: Recipe) -> str:
    """Return a digest of what the prefix is built from. Comments and spacing do not count."""
    files = [*sorted((ROOT / "deps").iterdir()), *filter(None, [recipe.toolchain])]
    text = "".join(file.read_text() for file in files)
    words = re.sub(r"(?m)(^|\s)# .*$", "", text).split()
    return hashlib.sha256(" ".join([sources.ONNX_SHA256, *words]).encode()).hexdigest()[:12]


def ensure(kind: str) -> Path:
    """Return the prefix, which exists only once it is complete."""
    recipe = RECIPES[kind]
    prefix = CACHE / f"{recipe.folder}-{recipe_key(recipe)}"
    with locked(recipe.folder):
        if not prefix.exists():
            build(prefix, recipe)
    return prefix.resolve()


def build(prefix: Path, recipe: Recipe) -> None:
    install.newer_cmake()
    say(f"building the static libraries into {prefix} (once; a few minutes)")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=CACHE) as name:
        scratch = Path(name)
        sources.fetch(scratch)
        settings = [f"-DSOURCES={scratch}", f"-DCMAKE_INSTALL_PREFIX={scratch / 'prefix'}"]
        if recipe.toolchain:
            settings.append(f"--toolchain={recipe.toolchain}")
        prepare("cmake", "-G", "Ninja", "-S", "deps", "-B", scratch / "build", *settings)
        prepare("cmake", "--build", scratch / "build", "--target", recipe.target)
        copy_licences(scratch, scratch / "prefix")
        (scratch / "prefix").rename(prefix)


def copy_licences(libraries: Path, prefix: Path) -> None:
    """Debian's file names the parts of a library that are under other terms than the rest."""
    for licence in [*libraries.glob("*/LICENSE*"), *libraries.glob("*/debian/copyright")]:
        folder = prefix / "share" / "licenses" / licence.relative_to(libraries).parts[0]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(licence, folder)


if __name__ == "__main__":
    print(ensure(sys.argv[1]))
