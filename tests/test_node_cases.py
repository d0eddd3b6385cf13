import functools

import pytest

from tests import node_cases
from tests.onnx_run import GPUS

REWRITE = "rewrite the file with: ./x exec python -m tests.node_cases"
failures = functools.cache(node_cases.failures)
every_run = pytest.mark.parametrize(
    ("target", "one_in"),
    [
        ("cpu", 1),
        ("cpu-avx2", 1),
        ("reference", 1),
        ("example", 1),
        ("vulkan", 7),
        ("vulkan-masked", 11),
        ("d3d12", 13),
        ("d3d12-masked", 29),
        *(pytest.param(gpu, 1, marks=pytest.mark.full) for gpu in GPUS),
        *(pytest.param(f"{gpu}-masked", 1, marks=pytest.mark.full) for gpu in GPUS),
    ],
)


@every_run
def test_every_case_passes_or_is_a_known_failure(target, one_in):
    known = node_cases.known_failures(target)
    new = [f"{name}: {why}" for name, why in failures(target, one_in).items() if name not in known]
    assert not new, "\n".join(new)


@every_run
def test_known_failures_still_fail_for_the_recorded_reason(target, one_in):
    now = {name: node_cases.reason(name, why) for name, why in failures(target, one_in).items()}
    ran = node_cases.sample(one_in)
    known = {name: why for name, why in node_cases.known_failures(target).items() if name in ran}
    assert {name: now.get(name, "passes") for name in known} == known, REWRITE


@pytest.mark.parametrize("provider", [*GPUS, "example"])
def test_a_provider_fails_no_case_that_the_cpu_passes(provider):
    assert node_cases.known_failures(provider).keys() <= node_cases.known_failures("cpu").keys()
