"""libferrite.so, as an application that embeds it sees it."""

import subprocess

import pytest

from tests import interface
from tools.host import BUILD, ROOT


def exports(library):
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / "lib" / library]
    return set(subprocess.check_output(command, text=True).split())


def test_the_library_exports_what_its_header_declares_and_nothing_else():
    assert exports("libferrite.so") == interface.exported_names()


@pytest.mark.parametrize("provider", ["cpu", "reference"])
def test_a_plugin_exports_one_function(provider):
    assert exports(f"ferrite_provider_{provider}.so") == {"ferrite_provider_entry"}


def test_the_c_example_is_under_forty_lines_and_reads_its_drawing():
    assert len((ROOT / "examples" / "c" / "run_model.c").read_text().splitlines()) < 40
    command = [BUILD / "bin" / "run_model", ROOT / "examples" / "demo" / "digits.onnx"]
    assert subprocess.check_output(command, text=True) == "It is a 7.\n"
