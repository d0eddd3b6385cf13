import functools

import pytest

from tests import node_cases

REWRITE = "rewrite the file with: ./x exec python -m tests.node_cases"
failures = functools.cache(node_cases.failures)
every_provider = pytest.mark.parametrize("provider", node_cases.PROVIDERS)


@every_provider
def test_every_case_passes_or_is_a_known_failure(provider):
    known = node_cases.known_failures(provider)
    new = [f"{name}: {error}" for name, error in failures(provider).items() if name not in known]
    assert not new, "\n".join(new)


@every_provider
def test_known_failures_still_fail_for_the_recorded_reason(provider):
    now = {name: node_cases.reason(name, error) for name, error in failures(provider).items()}
    known = node_cases.known_failures(provider)
    assert {name: now.get(name, "passes") for name in known} == known, REWRITE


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
