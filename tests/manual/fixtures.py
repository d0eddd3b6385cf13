"""What each page takes as given: the files that its reader would already have."""

import os
import subprocess
import sysconfig
from collections.abc import Callable
from pathlib import Path

from tests.data.fetch_published import wheel
from tools import data
from tools.host import ROOT, prepend

# The pages that need the Windows build, a package or a download, and so run only under `full`.
FULL = frozenset({"README.md", "docs/windows.md"})


def builds(folder: Path) -> None:
    """What `./x build` leaves."""
    (folder / "build").symlink_to(ROOT / "build")


def photo_and_pytorch(folder: Path) -> None:
    """A cat, and the zoo's packages, so that pip need not download PyTorch again."""
    (folder / "photo.png").write_bytes(wheel("scikit-image==0.25.2", "skimage/data/chelsea.png")())
    ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder.parent / "python")}))
    packages.mkdir(parents=True)
    # Such files are read in the order of their names.
    (packages / "first.pth").write_bytes(subprocess.check_output([data.zoo_python(), "-c", ask]))
    # Only the zoo's own interpreter knows where PyTorch's libraries are.
    libraries = data.zoo_python().parent.parent / "lib"
    os.environ["LD_LIBRARY_PATH"] = prepend("LD_LIBRARY_PATH", libraries)


# Each function adds to the page's folder, or its variables, before its first block runs.
GIVEN: dict[str, Callable[[Path], None]] = {
    "README.md": photo_and_pytorch,
    "docs/windows.md": builds,
}
