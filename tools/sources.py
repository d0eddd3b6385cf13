"""Downloads the source code of the libraries in the static prefix."""

import hashlib
import html
import os
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

from tools import install
from tools.host import VENV, prepare

DEBIAN_SOURCES = ("abseil", "asmjit", "onetbb", "protobuf", "re2")
ONNX_ARCHIVE = "onnx-1.24.0.tar.gz"
ONNX_SHA256 = "71c1e22aaca5228f64475bdc6b0ae95b71156967fcc0a0792df23ec186d46350"


def fetch(folder: Path) -> None:
    """Give `folder` one subfolder per library."""
    fetch_debian_sources(folder)
    fetch_onnx(folder)
    write_re2_tables(folder / "re2")


def fetch_debian_sources(folder: Path) -> None:
    """Run `apt-get source` on a private copy of the sources list, leaving the system's alone."""
    parts, lists = folder / "apt" / "parts", folder / "apt" / "lists"
    parts.mkdir(parents=True)
    (lists / "partial").mkdir(parents=True)
    etc = Path("/etc/apt")
    for file in [*etc.glob("sources.list"), *etc.glob("sources.list.d/*")]:
        if file.suffix in (".list", ".sources"):
            text = re.sub(r"(?m)^(Types: *)?deb(?=\s)", r"\1deb-src", file.read_text())
            (parts / file.name).write_text(text)
    settings = {
        "APT::Sandbox::User": "",
        "Dir::Cache": folder / "apt",
        "Dir::Etc::SourceList": "/dev/null",
        "Dir::Etc::SourceParts": parts,
        "Dir::State::Lists": lists,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    prepare(*apt, "update")
    prepare(*apt, "source", "--download-only", *DEBIAN_SOURCES, cwd=folder)
    for name in DEBIAN_SOURCES:
        (description,) = folder.glob(f"{name}_*.dsc")
        prepare("dpkg-source", "-q", "--extract", description, name, cwd=folder)


def write_re2_tables(source: Path) -> None:
    """Debian strips RE2's generated files, and makes them again from its own Unicode data."""
    install.system_packages(["make", "unicode-data"])
    script = source / "re2" / "unicode.py"
    script.write_text(script.read_text().replace("from six.moves import", "import"))
    tables = ["re2/perl_groups.cc", "re2/unicode_casefold.cc", "re2/unicode_groups.cc"]
    prepare("make", "--silent", "REBUILD_TABLES=1", *tables, cwd=source)


def pip_index() -> str:
    """Return the index that pip is configured with; the environment overrides its files."""
    pip = VENV / "bin" / "pip"
    listing = subprocess.check_output([pip, "config", "list"], text=True)
    configured = dict(re.findall(r"(?m)^(.+)\.index-url='(.*)'$", listing))
    wide = os.environ | {"COLUMNS": "1000"}
    usage = subprocess.check_output([pip, "download", "--help"], text=True, env=wide)
    (default,) = re.findall(r"Package Index \(default (\S+)\)", usage)
    return str(configured.get(":env:") or configured.get("global") or default)


def fetch_onnx(folder: Path) -> None:
    """Take the archive from the index's file list, because `pip download` would start a build."""
    page = f"{pip_index().rstrip('/')}/onnx/"
    with urllib.request.urlopen(page) as response:
        link = re.search(rf'href="([^"]*{re.escape(ONNX_ARCHIVE)})', response.read().decode())
    if not link:
        sys.exit(f"x: {page} does not list {ONNX_ARCHIVE}")
    archive = folder / ONNX_ARCHIVE
    urllib.request.urlretrieve(urllib.parse.urljoin(page, html.unescape(link[1])), archive)
    if hashlib.sha256(archive.read_bytes()).hexdigest() != ONNX_SHA256:
        sys.exit(f"x: {ONNX_ARCHIVE} does not have the SHA-256 {ONNX_SHA256}")
    (folder / "onnx").mkdir()
    prepare("tar", "--extract", "--strip-components=1", "--file", archive, cwd=folder / "onnx")
