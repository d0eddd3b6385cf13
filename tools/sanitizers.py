"""Runs the tests on the builds that have sanitizers. See docs/testing.md."""

import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tools import build, d3d12, data, install, runners, vulkan, wine
from tools.host import BUILD, ROOT, SANITIZERS, VENV, environment, run

# Ferrite handles memory that is refused. A finding must not look like an error that a test expects.
COMMON = "allocator_may_return_null=1:abort_on_error=1"
OPTIONS = {
    "ASAN_OPTIONS": f"{COMMON}:malloc_context_size=10",
    "LSAN_OPTIONS": f"print_suppressions=0:suppressions='{ROOT / 'tools' / 'foreign_leaks.txt'}'",
    "UBSAN_OPTIONS": f"{COMMON}:print_stacktrace=1",
    "TSAN_OPTIONS": f"{COMMON}:halt_on_error=1",
}
PYTHON_MAIN = """
extern "C" int Py_BytesMain(int, char**);
extern "C" int __lsan_is_turned_off() { return 1; }  // Python frees little at its exit.
int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
"""


def python_for(preset: str) -> Path:
    """Return an interpreter that holds the sanitizers' runtime, which a library cannot bring."""
    program = VENV / "bin" / f"python-{preset}"
    command = ["clang++", f"-fsanitize={SANITIZERS[preset]}", "-rdynamic", "-xc++", "-"]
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


def test(preset: str, selection: Sequence[str] = ()) -> None:
    """Run CTest and pytest, or else only pytest, with the arguments `selection`."""
    install.system_packages(install.TEST_PACKAGES)
    build.build(preset)
    data.node_cases()
    data.published()
    wine.environment()
    env = environment(preset) | vulkan.find_tools() | d3d12.find_compiler()
    env |= vulkan.CHECKS | OPTIONS | keep_libraries_loaded(preset)
    try:
        if not selection:
            run(*runners.ctest(preset), env=env)
    finally:
        marks = ("-m", "not full and not unsanitized")
        run(
            python_for(preset), "-m", "pytest", *runners.PYTEST_WORKERS, *marks, *selection, env=env
        )
