"""The commands of ./x."""

import functools
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import build, d3d12, data, gpu, install, lint, package, runners, sanitizers, vulkan
from tools.host import BUILD, SANITIZED_PRESETS, run, say


def demo() -> None:
    build.product()
    run("python", "examples/demo/read_digits.py")


def test(full: bool) -> None:
    runners.prepare("release")
    if full:
        data.zoo()
        build.build("windows")
    slow = (*runners.PYTEST_FULL, "--override-ini=faulthandler_timeout=3600") if full else ()
    with vulkan.test_environment(full) as env:
        env |= d3d12.find_compiler()
        runners.run_all(
            lambda: run(*runners.ctest("release"), env=env),
            lambda: run("pytest", *runners.PYTEST_WORKERS, *slow, env=env),
        )


def test_everything() -> None:
    sanitized = (functools.partial(sanitizers.test, preset) for preset in SANITIZED_PRESETS)
    runners.run_all(lambda: test(full=True), *sanitized)


def execute(command: Sequence[str]) -> None:
    if (BUILD / "build.ninja").exists():
        install.python_environment()
    else:
        build.build()
    os.execvpe(command[0], list(command), vulkan.interactive_environment() | d3d12.find_compiler())


def bench(module: str, arguments: Sequence[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        install.python_environment()
    else:
        build.build("release", "ferrite_product", "ferrite_contestants")
    run("python", "-m", f"bench.{module}", *arguments)


def fuzz(arguments: Sequence[str]) -> None:
    build.product()
    if not {"-h", "--help"} & set(arguments):
        data.node_cases()
        build.build("asan", "ferrite_fuzzers")
    run("python", "-m", "fuzz.run", *arguments)


def main(usage: str, arguments: Sequence[str]) -> int:
    """Return the exit status: 1 when a command fails, and 2 for a wrong command line."""
    try:
        match arguments:
            case ["demo"]:
                demo()
            case ["test"]:
                test(full=False)
            case ["test", "--full"]:
                test_everything()
            case ["sanitize", preset, *selection] if preset in SANITIZED_PRESETS:
                sanitizers.test(preset, selection)
            case ["build", *presets] if len(presets) <= 1:
                build.build(*presets)
            case ["configure"]:
                build.configure()
            case ["package"]:
                package.write_all()
            case ["exec", *command] if command:
                execute(command)
            case ["lint", *paths]:
                return 0 if lint.check([Path(path) for path in paths]) else 1
            case ["fuzz", *rest]:
                fuzz(rest)
            case ["bench", *rest]:
                bench("race", rest)
            case ["bench-operators", *rest]:
                bench("operators", rest)
            case ["start-up", *rest]:
                bench("start_up", rest)
            case ["gpu-race", *rest]:
                gpu.race(rest)
            case ["gpu-bundle", archive]:
                gpu.bundle(Path(archive))
            case ["help" | "-h" | "--help"]:
                print(usage)
            case _:
                print(usage, file=sys.stderr)
                return 2
    except subprocess.CalledProcessError as error:
        say(f"failed with status {error.returncode}: {shlex.join(map(str, error.cmd))}")
        return 1
    except OSError as error:
        say(str(error))
        return 1
    return 0
