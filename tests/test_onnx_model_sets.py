"""The `simple` and `light` models that ship in ONNX's package."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.harness import Case, assert_same, every_target, session
from tests.onnx_run import TARGETS, run_folders

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
LIGHT = sorted(path.stem.removeprefix("light_") for path in (DATA / "light").glob("*.onnx"))


def light_runs():
    for name in LIGHT:
        for target in TARGETS:
            # The interpreter takes minutes for one of these, and a software GPU many seconds.
            if target == "cpu" or (target != "reference" and name == "squeezenet"):
                quick = target == "cpu" and name in ("squeezenet", "shufflenet")
                yield pytest.param(name, target, marks=() if quick else pytest.mark.full)


@every_target
def test_the_simple_models_match(target):
    folders = [path for path in sorted((DATA / "simple").iterdir()) if "gradient" not in path.name]
    assert len(folders) > 20
    assert run_folders(folders, target) == {}


@pytest.mark.parametrize(("name", "target"), list(light_runs()))
def test_a_light_model_matches(name, target):
    model = session(target, Case(onnx.load(DATA / "light" / f"light_{name}.onnx")))
    (port,) = model.get_inputs()
    count = np.prod(port.shape)
    ramp = (np.arange(count).reshape(port.shape) / count).astype(np.float32)
    expected = numpy_helper.to_array(onnx.load_tensor(DATA / "light" / f"light_{name}_output_0.pb"))
    bounds = json.loads((DATA / "real" / f"test_{name}" / "data.json").read_text())
    assert_same(model.run(None, {port.name: ramp}), [expected], bounds["rtol"], bounds["atol"])
