"""Puts the library, the providers and onnx-run into the wheel. pyproject.toml gives it to Hatch."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from cmake import CMAKE_BIN_DIR
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# pip hides the installed packages with these, which would also hide the cache's from its own pip.
ISOLATION = ("PYTHONNOUSERSITE", "PYTHONPATH")
# On Linux, Direct3D 12 needs vkd3d and Wine, which a wheel may not assume.
LEFT_OUT = "ferrite_provider_d3d12.so"


class Binaries(BuildHookInterface):  # type: ignore[type-arg]  # They vary with the version.
    """Builds the preset `wheel` with CMAKE_ARGS, unless FERRITE_BUILD names a finished build."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("an editable install is not supported; use ./x exec python")
        self.scratch = tempfile.TemporaryDirectory()
        tree = Path(self.scratch.name)
        build = os.environ.get("FERRITE_BUILD") or self.build()
        self.cmake("--install", build, "--prefix", tree, "--strip", "--component=ferrite_runtime")

        # A wheel holds no links, so the library goes by its soname alone.
        library = min(tree.glob("lib/libferrite.so.*"))
        providers = [file for file in tree.glob("lib/ferrite_*.so") if file.name != LEFT_OUT]
        for file in (library, *providers, tree / "bin" / "onnx-run"):
            build_data["force_include"][str(file)] = f"ferrite/{file.name}"
        build_data["extra_metadata"][str(tree / "share" / "licenses" / "ferrite")] = "licenses"
        build_data |= {"pure_python": False, "tag": "py3-none-linux_x86_64"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

    def build(self) -> Path:
        self.cmake("--preset=wheel", *shlex.split(os.environ.get("CMAKE_ARGS", "")))
        self.cmake("--build", "--preset=wheel")
        return Path(self.root, "build", "wheel")

    def cmake(self, *arguments: str | Path) -> None:
        env = {name: text for name, text in os.environ.items() if name not in ISOLATION}
        env.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        command = [Path(CMAKE_BIN_DIR, "cmake"), *arguments]
        subprocess.run(command, cwd=self.root, env=env, check=True)
