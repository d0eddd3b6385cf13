"""Whole models match ONNX Runtime on every data set, within the bound in their data.json."""

import pytest

from tests.onnx_run import GPUS, run_folders
from tools import data

every_cpu = pytest.mark.parametrize("cpu", ["cpu", "cpu-avx2"])


def published_models(quick):
    names = [
        pytest.param(name, marks=() if name in quick else pytest.mark.full)
        for name in data.PUBLISHED_MODELS
    ]
    return pytest.mark.parametrize("name", names)


@published_models(quick=data.QUICK_PUBLISHED_MODELS)
@every_cpu
def test_published_model_matches(name, cpu):
    assert run_folders([data.published([name]) / name], cpu) == {}


@pytest.mark.full
@pytest.mark.parametrize("name", data.ZOO_MODELS + data.WIDER_ZOO_MODELS)
@every_cpu
def test_zoo_model_matches(name, cpu):
    assert run_folders([data.zoo([name]) / name], cpu) == {}


@published_models(quick=["ppocr_orient"])
@pytest.mark.parametrize("gpu", GPUS)
def test_published_model_matches_on_a_gpu(name, gpu):
    assert run_folders([data.published([name]) / name], gpu) == {}


@pytest.mark.full
@pytest.mark.parametrize("name", data.ZOO_MODELS)
@pytest.mark.parametrize("gpu", GPUS)
def test_zoo_model_matches_on_a_gpu(name, gpu):
    assert run_folders([data.zoo([name]) / name], gpu) == {}
