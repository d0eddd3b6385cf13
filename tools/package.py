"""Writes the archives and the wheel."""

import re
import shutil
import tempfile
from pathlib import Path

from tools import build
from tools.host import BUILD, ROOT, environment, prepare, run, say

DIST = ROOT / "dist"


def version() -> str:
    (found,) = re.findall(r"project\(ferrite VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    return str(found)


def archive(preset: str, platform: str, form: str, folder: Path) -> Path:
    """Pack the stripped tree, in a folder that is named like the archive."""
    build.build(preset, "ferrite_product")
    name = f"ferrite-{version()}-{platform}"
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, name)
        prepare("cmake", "--install", ROOT / "build" / preset, "--prefix", prefix, "--strip")
        packed = shutil.make_archive(
            str(folder / name), form, scratch, name, owner="root", group="root"
        )
    return Path(packed)


def linux_archive(folder: Path) -> Path:
    return archive("release", "linux-x86_64", "gztar", folder)


def windows_archive(folder: Path) -> Path:
    return archive("windows", "windows-x86_64", "zip", folder)


def wheel(folder: Path) -> Path:
    """auditwheel reads which system libraries the binaries need, and tags the wheel to match."""
    build.product()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        env = environment() | {"FERRITE_BUILD": str(BUILD)}
        run("hatchling", "build", "--target=wheel", "--directory", scratch, env=env)
        prepare("auditwheel", "repair", "--wheel-dir", scratch / "tagged", *scratch.glob("*.whl"))
        (tagged,) = (scratch / "tagged").iterdir()
        return Path(shutil.copy(tagged, folder))


def write_all() -> None:
    """Write the three packages to dist/, in place of those of any earlier version."""
    DIST.mkdir(exist_ok=True)
    files = [write(DIST) for write in (linux_archive, wheel, windows_archive)]
    for pattern in ("ferrite-*.tar.gz", "ferrite-*.whl", "ferrite-*.zip"):
        for stale in set(DIST.glob(pattern)) - set(files):
            stale.unlink()
    for file in files:
        say(f"wrote {file.relative_to(ROOT)}, {file.stat().st_size / 1e6:.1f} MB")
