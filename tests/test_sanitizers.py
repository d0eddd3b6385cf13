"""The sanitizers see into a provider, and what they find counts however the process ends."""

import os
import subprocess
import sys

import onnx
import pytest

from tests.harness import floats, one_node
from tests.onnx_run import GUARDED
from tools import sanitizers
from tools.host import BUILD, PRESET

pytestmark = pytest.mark.sanitized

HOSTS = {
    "onnx-run": [BUILD / "bin" / "onnx-run", "model.onnx", *GUARDED],
    "python": [
        *(sys.executable, "-c"),
        f"import ferrite; ferrite.InferenceSession('model.onnx', providers=[{GUARDED[1]!r}])",
    ],
}
FAULTS = {
    "asan": [
        *((host, "use-after-free", "heap-use-after-free") for host in HOSTS),
        *((host, "signed-overflow", "signed integer overflow") for host in HOSTS),
        ("onnx-run", "leak", "detected memory leaks"),
    ],
    "tsan": [(host, "race", "data race") for host in HOSTS],
}


@pytest.mark.parametrize(("host", "fault", "words"), FAULTS.get(PRESET, []))
def test_a_planted_fault_is_reported(host, fault, words, tmp_path):
    onnx.save(one_node("Relu", [floats(5)]).model, tmp_path / "model.onnx")
    env = os.environ | sanitizers.reporting_to(tmp_path)
    subprocess.run(HOSTS[host], cwd=tmp_path, env=env, check=True)
    sanitizers.require_no_findings(tmp_path)

    env["FERRITE_PLANTED_FAULT"] = fault
    subprocess.run(HOSTS[host], cwd=tmp_path, env=env, check=False)
    (report,) = sanitizers.findings(tmp_path)
    assert words in report
    assert "planted_fault.cc" in report
    with pytest.raises(SystemExit):
        sanitizers.require_no_findings(tmp_path)
