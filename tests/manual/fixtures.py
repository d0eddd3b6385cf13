"""What each page takes as given: the files that its reader would already have."""

from collections.abc import Callable
from pathlib import Path

from tools.host import ROOT

# The pages that need the Windows build, a package or a download, and so run only under `full`.
FULL = frozenset({"docs/windows.md"})


def builds(folder: Path) -> None:
    """What `./x build` leaves."""
    (folder / "build").symlink_to(ROOT / "build")


# Each function adds to the page's folder before its first block runs.
GIVEN: dict[str, Callable[[Path], None]] = {
    "docs/windows.md": builds,
}
