"""Sets up lavapipe, the validation layers and spirv-val, so that Vulkan runs without a GPU."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import install
from tools.host import CACHE, CORES, locked, prepare, say

PREFIX = CACHE / "vulkan-env"
CONDA_PACKAGES = ("mesa-lavapipe=26.2", "vulkan-validation-layers=1.4.341", "spirv-tools")
DEBIAN_PACKAGES = ("mesa-vulkan-drivers", "spirv-tools", "vulkan-validationlayers")

# The first message ends the process, so no test can pass over one.
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
}


def has_gpu() -> bool:
    return any(Path("/dev").glob("dri/renderD*")) or Path("/dev/nvidiactl").exists()


def install_tools() -> Path:
    """Return the prefix that holds them. Debian's are older: see docs/building.md."""
    if not shutil.which("micromamba"):
        install.system_packages(DEBIAN_PACKAGES)
        return Path("/usr")
    wanted, installed = " ".join(CONDA_PACKAGES), PREFIX / "packages.txt"
    with locked("Vulkan tools"):
        if not installed.exists() or installed.read_text() != wanted:
            say(f"installing lavapipe, the validation layers and spirv-val into {PREFIX}")
            shutil.rmtree(PREFIX, ignore_errors=True)
            create = ["create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"]
            prepare("micromamba", *create, "--prefix", PREFIX, *CONDA_PACKAGES)
            installed.write_text(wanted)
        locate_layer()
    return PREFIX


def locate_layer() -> None:
    """Give the layer's manifest a full path, since the prefix is not on the library search path."""
    manifest = PREFIX / "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
    content = json.loads(manifest.read_text())
    library = Path(content["layer"]["library_path"])
    if not library.is_absolute():
        content["layer"]["library_path"] = str(PREFIX / "lib" / library)
        manifest.unlink()  # It is a hard link into micromamba's own cache.
        manifest.write_text(json.dumps(content))


def settings() -> dict[str, str]:
    """Return the variables that find the tools, and that select lavapipe where there is no GPU."""
    prefix = install_tools()
    share = prefix / "share" / "vulkan"
    found = {
        "VK_ADD_LAYER_PATH": str(share / "explicit_layer.d"),
        "FERRITE_SPIRV_VAL": str(prefix / "bin" / "spirv-val"),
    }
    if not has_gpu() and (drivers := sorted(share.glob("icd.d/lvp_icd*.json"))):
        found["VK_DRIVER_FILES"] = os.pathsep.join(map(str, drivers))
    return {name: os.environ.get(name, value) for name, value in found.items()}


def validate_modules(folder: Path, spirv_val: str) -> bool:
    """Tell whether spirv-val accepts every module in `folder`."""

    def is_valid(module: Path) -> bool:
        command = [spirv_val, "--target-env", "vulkan1.1", str(module)]
        valid = subprocess.run(command, check=False).returncode == 0
        if not valid:
            say(f"spirv-val rejects {module}")
        return valid

    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(is_valid, sorted(folder.glob("*.spv"))))
    say(f"spirv-val accepts {sum(results)} of the {len(results)} modules that the tests created")
    return all(results)
