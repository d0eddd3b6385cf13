"""Configures and builds a CMake preset, after installing what it needs."""

from tools import install, prefix
from tools.host import ROOT, SANITIZED_PRESETS, prepare, say


def configure(preset: str = "release") -> None:
    install.system_packages(install.BUILD_PACKAGES)
    if preset in SANITIZED_PRESETS:
        install.system_packages(install.SANITIZER_PACKAGES)
    install.python_environment()
    prefix.ensure("Windows" if preset == "windows" else "Linux")
    if not (ROOT / "build" / preset / "build.ninja").exists():
        say(f"configuring build/{preset}")
        prepare("cmake", "--preset", preset)


def build(preset: str = "release", *targets: str) -> None:
    """Build the targets, or everything."""
    configure(preset)
    say(f"building {', '.join(targets) or 'everything'} in build/{preset}")
    prepare("cmake", "--build", "--preset", preset, "--target", *(targets or ["all"]))


def product() -> None:
    """Build the library, the providers and onnx-run, but not the tests."""
    build("release", "ferrite_product")
