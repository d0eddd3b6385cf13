"""Runs clang-tidy on the files that changed since they last passed, in any checkout."""

import functools
import hashlib
import json
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.host import BUILD, CACHE, CORES, ROOT, say
from tools.includes import included_names

STAMPS = CACHE / "tidy"


@functools.cache
def direct_headers(file: Path) -> list[Path]:
    folders = (file.parent, ROOT, ROOT / "api", BUILD / "generated")
    candidates = (folder / name for _, name in included_names(file) for folder in folders)
    return [path.resolve() for path in candidates if path.is_file()]


def with_headers(source: Path) -> list[Path]:
    """Return a file and every header of the project that it reaches."""
    files = [source]
    for file in files:
        files += [header for header in direct_headers(file) if header not in files]
    return files


def stamp(source: Path, command: str, version: str) -> Path:
    """Return the file whose presence says that exactly this input has passed."""
    digest = hashlib.sha256((version + command.replace(str(ROOT), "")).encode())
    for file in [ROOT / ".clang-tidy", *with_headers(source)]:
        digest.update(file.read_bytes())
    return STAMPS / digest.hexdigest()


def check_source(source: Path, passed: Path) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(BUILD), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        passed.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def check(files: Sequence[Path]) -> bool:
    """Check the sources among `files`, with their headers and the rest of their batches."""
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database}
    sources = [ROOT / file for file in files if file.suffix in (".c", ".cc")]
    # Only the cross compiler reads these.
    sources = [source for source in sources if not source.stem.endswith("_windows")]
    units = {source: unit for unit in commands for source in with_headers(unit)}
    unbuilt = [source for source in sources if source not in units]
    for source in unbuilt:
        print(f"{source}: no target builds this file", flush=True)

    version = (
        subprocess.check_output(["clang-tidy", "--version"], text=True).strip().splitlines()[0]
    )
    wanted = sorted({units[source] for source in sources if source in units})
    stamps = {unit: stamp(unit, commands[unit], version) for unit in wanted}
    changed = {source: passed for source, passed in stamps.items() if not passed.exists()}
    say(f"clang-tidy: {len(changed)} of {len(stamps)} batches changed since they passed")
    STAMPS.mkdir(exist_ok=True)
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(check_source, changed, changed.values()))
    return all(results) and not unbuilt
