"""Sets up lavapipe, the validation layers and spirv-val, so that Vulkan runs without a GPU."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import install
from tools.host import BUILD, BUNDLED, CACHE, CORES, environment, locked, prepare, prepend, say

PREFIX = CACHE / "vulkan-env"
CONDA_PACKAGES = ("mesa-lavapipe=26.2", "vulkan-validation-layers=1.4.341", "spirv-tools")
DEBIAN_PACKAGES = ("mesa-vulkan-drivers", "spirv-tools", "vulkan-validationlayers")
LAYER_MANIFEST = Path("share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
# Holds only conda-forge's C++ runtime. Its layer cannot load beside the system's older one.
RUNTIME = PREFIX / "runtime"
# Any finding of Ferrite's command checker or of the validation layers fails the call.
CHECKS = {"FERRITE_GPU_CHECK": "1", "FERRITE_VULKAN_VALIDATE": "1"}


def has_gpu() -> bool:
    return any(Path("/dev").glob("dri/renderD*")) or Path("/dev/nvidiactl").exists()


def install_from_conda() -> None:
    wanted, installed = " ".join(CONDA_PACKAGES), PREFIX / "packages.txt"
    with locked("Vulkan tools"):
        if installed.exists() and installed.read_text() == wanted:
            return
        say(f"installing lavapipe, the validation layers and spirv-val into {PREFIX}")
        shutil.rmtree(PREFIX, ignore_errors=True)
        create = ["create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"]
        prepare("micromamba", *create, "--prefix", PREFIX, *CONDA_PACKAGES)
        RUNTIME.mkdir()
        (RUNTIME / "libstdc++.so.6").symlink_to("../lib/libstdc++.so.6")
        (RUNTIME / "libgcc_s.so.1").symlink_to("../lib/libgcc_s.so.1")
        locate_layer(PREFIX / LAYER_MANIFEST)
        installed.write_text(wanted)


def locate_layer(manifest: Path) -> None:
    """Give the manifest a path from itself, since the prefix is not on the library search path."""
    content = json.loads(manifest.read_text())
    content["layer"]["library_path"] = f"../../../lib/{content['layer']['library_path']}"
    manifest.unlink()  # It is a hard link into micromamba's own cache.
    manifest.write_text(json.dumps(content))


def find_tools() -> dict[str, str]:
    """Install the tools if need be, and return the variables that find them."""
    if BUNDLED or shutil.which("micromamba"):
        if not BUNDLED:
            install_from_conda()
        prefix, found = PREFIX, {"LD_LIBRARY_PATH": prepend("LD_LIBRARY_PATH", RUNTIME)}
    else:
        install.system_packages(DEBIAN_PACKAGES)
        prefix, found = Path("/usr"), {"FERRITE_OLD_VULKAN_TOOLS": "1"}
    found["VK_ADD_LAYER_PATH"] = str((prefix / LAYER_MANIFEST).parent)
    found["FERRITE_SPIRV_VAL"] = str(prefix / "bin" / "spirv-val")
    drivers = sorted(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))
    if drivers and not has_gpu() and "VK_DRIVER_FILES" not in os.environ:
        found["VK_DRIVER_FILES"] = os.pathsep.join(map(str, drivers))
    return found


def interactive_environment() -> dict[str, str]:
    """Return the environment of ./x exec. Checks would spoil timings, so a GPU goes without."""
    return ({} if has_gpu() else CHECKS) | environment() | find_tools()


@contextlib.contextmanager
def test_environment(full: bool) -> Iterator[dict[str, str]]:
    """Give an environment with every check on, and afterwards validate each shader made in it."""
    folder = BUILD / "shaders"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    variables = environment() | find_tools() | CHECKS | {"FERRITE_SPIRV_DIR": str(folder)}
    if full:
        variables["FERRITE_FULL_TESTS"] = "1"
    try:
        yield variables
    finally:
        rejected = invalid_modules(folder, variables["FERRITE_SPIRV_VAL"])
    if rejected:
        sys.exit(f"x: spirv-val rejects {', '.join(map(str, rejected))}")


def invalid_modules(folder: Path, spirv_val: str) -> list[Path]:
    def is_valid(module: Path) -> bool:
        command = [spirv_val, "--target-env", "vulkan1.1", str(module)]
        return subprocess.run(command, check=False).returncode == 0

    modules = sorted(folder.glob("*.spv"))
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(is_valid, modules))
    say(f"spirv-val accepts {sum(results)} of the {len(modules)} shaders that the tests created")
    return [module for module, valid in zip(modules, results) if not valid]
