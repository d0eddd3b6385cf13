import functools

import pytest

from tests import node_cases
from tests.onnx_run import GPUS

REWRITE = "rewrite the file with: ./x exec python -m tests.node_cases"
failures = functools.cache(node_cases.failures)
every_provider = pytest.mark.parametrize("provider", node_cases.PROVIDERS)
every_run = pytest.mark.parametrize(
    ("target", "one_in"),
    [
        ("cpu", 1),
        ("reference", 1),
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


@pytest.mark.parametrize("gpu", GPUS)
def test_a_gpu_fails_no_case_that_the_cpu_passes(gpu):
    assert node_cases.known_failures(gpu).keys() <= node_cases.known_failures("cpu").keys()


@every_provider
def test_known_failures_lack_only_an_operator_or_a_type(provider):
    folders = node_cases.folders()
    faults = [
        f"{name}: {reason}"
        for name, reason in node_cases.known_failures(provider).items()
        if not node_cases.may_fail(folders[name], reason)
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("name", "deferred"),
    [
        ("test_equal_string", True),
        ("test_identity_sequence", True),
        ("test_identity_opt", True),
        ("test_cast_FLOAT_to_FLOAT8E4M3FN", True),
        ("test_dequantizelinear_int4", True),
        ("test_cast_FLOAT_to_FLOAT16", False),
        ("test_add_uint8", False),
        ("test_loop11", False),
    ],
)
def test_deferred_types_are_recognised(name, deferred):
    assert node_cases.needs_deferred_types(node_cases.folders()[name]) == deferred
