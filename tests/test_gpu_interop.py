"""examples/vulkan, built against the installed package. api/tests/interop has the finer cases."""

import pytest

from tests import installed

pytestmark = pytest.mark.unsanitized

# The layer writes its findings to standard output.
VALIDATED = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
}
EXPECTED = """\
Drew a 7, and read a 7.
Drew a 1, and read a 1.
The runs moved 0 bytes through the host.
"""


def with_cmake(source, folder):
    return installed.build_with_cmake(source, folder) / "shared_buffers"


def with_pkg_config(source, folder):
    flags = installed.run("pkg-config", "--cflags", "--libs", "ferrite", "vulkan").split()
    program = folder / "shared_buffers"
    strict = ("-std=c99", "-pedantic-errors", "-Wall", "-Werror")
    installed.run("cc", *strict, *source.glob("*.c"), *flags, "-o", program)
    return program


def run_validated(program):
    model = installed.examples() / "demo" / "digits.onnx"
    return installed.run(program, model, env=installed.environment() | VALIDATED)


@pytest.mark.parametrize("build", [with_cmake, with_pkg_config])
def test_the_example_reads_what_it_draws_and_the_validation_layer_is_silent(build, tmp_path):
    assert run_validated(build(installed.examples() / "vulkan", tmp_path)) == EXPECTED


def test_the_validation_layer_would_report_a_missing_barrier(tmp_path):
    for file in (installed.examples() / "vulkan").glob("*.[ch]"):
        text = file.read_text().replace("  gpu_barrier(commands);\n  for", "  for")
        (tmp_path / file.name).write_text(text)
    assert "WRITE-AFTER-WRITE" in run_validated(with_pkg_config(tmp_path, tmp_path))
