"""The fuzzers' programs take their own seeds. `./x fuzz` is the real search."""

import subprocess

import pytest

from fuzz import seeds
from tools.host import BUILD


@pytest.mark.parametrize("name", seeds.SEEDS)
def test_a_fuzzer_survives_its_seeds(name, tmp_path):
    files = seeds.write(name, tmp_path)
    assert len(files) > 50
    command = [BUILD / "bin" / f"ferrite_fuzz_{name}", *files]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-300:]
