"""Checks the direction of includes between modules."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.host import ROOT

PUBLIC_HEADERS = ("api/ferrite.h", "api/ferrite.hpp")
# Applications fill in these structs, and providers read them.
INTEROP_HEADERS = ("api/ferrite_d3d12.h", "api/ferrite_vulkan.h")
TOOLCHAIN_HEADERS = "cmake/mingw/include"
USERS_OF_THE_PUBLIC_API = ("apps/", "examples")
# It runs bare kernels, which the public API cannot. The rest of the tool sees one header of it.
CONFORM = "apps/onnx-run/conform"
OPEN_TO_PROVIDERS = (
    "api/abi",
    "core/base",
    "core/shape",
    "core/tensor",
    "core/kernel",
    "providers/sdk",
    "providers/gpu",
)


def module_order() -> list[str]:
    """Return the modules as the top-level CMakeLists.txt lists them."""
    text = (ROOT / "CMakeLists.txt").read_text()
    return text.partition("set(modules")[2].partition(")")[0].split()


def module_of(path: str, modules: Sequence[str]) -> str | None:
    return max((name for name in modules if path.startswith(f"{name}/")), key=len, default=None)


def included_names(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the line number and the name of each #include."""
    for number, line in enumerate((ROOT / file).read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*["<]([^">]+)', line):
            yield number, match[1]


def objection(file: str, header: str, modules: Sequence[str]) -> str | None:
    """Return why `file` may not include `header`, if there is a reason."""
    user, used = module_of(file, modules), module_of(header, modules)
    if user is None:
        return "the file is in no module"
    if ".." in header.split("/"):
        return "includes start at the repository root"
    if header.startswith(("onnx/", "google/protobuf/")) and user != "core/import":
        return "only core/import sees ONNX and Protobuf"
    if used is None or used == user or header in INTEROP_HEADERS:
        return None
    if modules.index(used) > modules.index(user):
        return f"{used} comes after {user}"
    if user == CONFORM or header == f"{CONFORM}/conform.h":
        return None
    if user.startswith(USERS_OF_THE_PUBLIC_API) and header not in PUBLIC_HEADERS:
        return f"{user} uses only the public API"
    is_provider = user.startswith("providers/") and "/tests/" not in file
    if is_provider and used not in OPEN_TO_PROVIDERS:
        return f"providers use only {', '.join(OPEN_TO_PROVIDERS)}"
    if used.startswith("providers/") and user == "api":
        return "providers are reached only through the ABI"
    return None


def check(files: Sequence[Path]) -> bool:
    modules = module_order()
    problems = [
        f"{file}:{line}: may not include {header}: {reason}"
        for file in files
        if not file.is_relative_to(TOOLCHAIN_HEADERS)
        for line, header in included_names(file)
        if (reason := objection(file.as_posix(), header, modules))
    ]
    for problem in problems:
        print(problem, flush=True)
    return not problems
