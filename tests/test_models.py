"""Whole models match ONNX Runtime on every data set, within the bound in their data.json."""

import pytest

from tests.onnx_run import GPUS, run_folders
from tools import data


@pytest.mark.parametrize("name", data.PUBLISHED_MODELS)
def test_published_model_matches(name):
    assert run_folders([data.published([name]) / name], "cpu") == {}


@pytest.mark.full
@pytest.mark.parametrize("name", data.FLOAT_ZOO_MODELS)
def test_zoo_model_matches(name):
    assert run_folders([data.zoo([name]) / name], "cpu") == {}


def slow_unless(name, quick):
    return pytest.param(name, marks=() if name == quick else pytest.mark.full)


@pytest.mark.parametrize("name", [slow_unless(n, "ppocr_orient") for n in data.PUBLISHED_MODELS])
@pytest.mark.parametrize("gpu", GPUS)
def test_published_model_matches_on_a_gpu(name, gpu):
    assert run_folders([data.published([name]) / name], gpu) == {}


@pytest.mark.full
@pytest.mark.parametrize("name", data.FLOAT_ZOO_MODELS)
@pytest.mark.parametrize("gpu", GPUS)
def test_zoo_model_matches_on_a_gpu(name, gpu):
    assert run_folders([data.zoo([name]) / name], gpu) == {}
