"""Runs the tests on the builds that have sanitizers. See docs/testing.md."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tools import d3d12, runners, vulkan
from tools.host import BUILD, ROOT, VENV, environment, run, say

# Ferrite handles memory that is refused. A finding must not look like an error that a test expects.
COMMON = "allocator_may_return_null=1:abort_on_error=1"
OPTIONS = {
    "ASAN_OPTIONS": f"{COMMON}:malloc_context_size=10",
    "LSAN_OPTIONS": f"print_suppressions=0:suppressions='{ROOT / 'tools' / 'foreign_leaks.txt'}'",
    "UBSAN_OPTIONS": f"{COMMON}:print_stacktrace=1",
    "TSAN_OPTIONS": f"{COMMON}:halt_on_error=1:atexit_sleep_ms=0:die_after_fork=0"
    f":suppressions='{ROOT / 'tools' / 'foreign_races.txt'}'",
}
PYTHON_MAIN = """
extern "C" int Py_BytesMain(int, char**);
extern "C" int __lsan_is_turned_off() { return 1; }  // Python frees little at its exit.
int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
"""


def reporting_to(folder: Path) -> dict[str, str]:
    """Return the options for tests. Those that plant a stray access expect a plain SIGSEGV."""
    more = f"handle_segv=0:log_path='{folder / 'report'}'"
    return {name: f"{value}:{more}" for name, value in OPTIONS.items()}


def findings(folder: Path) -> list[str]:
    """Return the reports in a folder. The other files there only warn, as of refused memory."""
    texts = (file.read_text(errors="replace") for file in sorted(folder.glob("report.*")))
    return [text for text in texts if re.search("SUMMARY: |CHECK failed|FATAL: ", text)]


def python_for(preset: str) -> Path:
    """Return an interpreter that holds the sanitizers' runtime, which a library cannot bring."""
    program = VENV / "bin" / f"python-{preset}"
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    (variables,) = (each["cacheVariables"] for each in presets if each["name"] == preset)
    command = ["clang++", f"-fsanitize={variables['FERRITE_SANITIZE']}", "-rdynamic", "-xc++", "-"]
    folder, library = sysconfig.get_config_vars("LIBDIR", "INSTSONAME")
    command += [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l:{library}", "-o", str(program)]
    subprocess.run(command, input=PYTHON_MAIN, text=True, check=True)
    return program


def keep_libraries_loaded(preset: str) -> dict[str, str]:
    """What a driver's static variables hold would look leaked once it was unloaded."""
    library = BUILD.with_name(preset) / "keep_loaded.so"
    command = ["clang", "-shared", "-fPIC", "-xc", "-", "-o", str(library)]
    subprocess.run(command, input="int dlclose(void* _) { return 0; }", text=True, check=True)
    return {"LD_PRELOAD": str(library)}


def test_environment(preset: str, reports: Path) -> dict[str, str]:
    env = environment(preset) | vulkan.find_tools() | d3d12.find_compiler() | vulkan.CHECKS
    env["OPENBLAS_NUM_THREADS"] = "1"  # ThreadSanitizer cannot see how NumPy's threads take turns.
    return env | reporting_to(reports) | keep_libraries_loaded(preset)


def require_no_findings(folder: Path) -> None:
    """A test may ignore how a process ended, so the reports decide."""
    if found := findings(folder):
        print(*found, sep="\n", file=sys.stderr)
        sys.exit(f"x: {len(found)} findings, which are also in {folder}")
    say("the sanitizers found nothing")


def test(preset: str, selection: Sequence[str] = ()) -> None:
    """Run CTest and pytest, or else only pytest, with the arguments `selection`."""
    runners.prepare(preset)
    reports = BUILD.with_name(preset) / "reports"
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir()
    env = test_environment(preset, reports)
    pytest = ("-m", "pytest", *runners.PYTEST_WORKERS, "-m", "not full and not unsanitized")
    unlayered = env | {"FERRITE_VULKAN_VALIDATE": "0"}  # It is slow, and its locks hide races.
    runners.run_all(
        *(() if selection else [lambda: run(*runners.ctest(preset), env=env)]),
        lambda: run(python_for(preset), *pytest, *selection, env=unlayered),
        lambda: require_no_findings(reports),
    )
