"""Naming providers."""

import numpy as np
import pytest
from small_models import ARITHMETIC, FEED, RESULTS

import ferrite
from ferrite import _providers

CPU = "CPUExecutionProvider"


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"providers": [CPU]},
        {"providers": [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]},
        {"providers": (CPU,), "provider_options": [{}]},
    ],
)
def test_the_cpu_is_named_in_any_of_the_usual_ways(ort, arguments):
    assert ort.InferenceSession(ARITHMETIC, **arguments).get_providers() == [CPU]


def test_an_absent_provider_costs_a_warning(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            ARITHMETIC, providers=[("CUDAExecutionProvider", {"device_id": 0}), CPU]
        )
    assert session.get_providers() == [CPU]


def test_all_that_is_available_may_be_asked_for(ort):
    available = ort.get_available_providers()
    assert CPU in available
    assert set(available) <= set(ort.get_all_providers())
    session = ort.InferenceSession(ARITHMETIC, providers=available)
    np.testing.assert_array_equal(session.run(None, FEED), RESULTS)


@pytest.mark.parametrize(
    ("kind", "available", "device", "automatic"),
    [
        ("software", [CPU, "cpu", "d3d12", "reference"], "CPU", "cpu"),
        ("gpu", ["DmlExecutionProvider", "d3d12", CPU, "cpu", "reference"], "CPU-D3D12", "d3d12"),
    ],
)
def test_only_a_hardware_gpu_precedes_the_cpu(monkeypatch, kind, available, device, automatic):
    kinds = {"cpu": ["cpu"], "d3d12": [kind], "reference": ["software"], "vulkan": []}
    monkeypatch.setattr(_providers, "_device_kinds", lambda: kinds)
    assert (ferrite.get_available_providers(), ferrite.get_device()) == (available, device)
    assert ferrite.InferenceSession(ARITHMETIC, providers=["auto"]).get_providers()[0] == automatic


def test_the_built_providers_are_available():
    assert {"cpu", "reference"} <= set(ferrite.get_available_providers())


def test_the_fallback_is_listed_unless_it_is_disabled():
    assert ferrite.InferenceSession(ARITHMETIC, None, ["reference"]).get_providers()[1] == CPU
    options = ferrite.SessionOptions(entries=[("session.disable_cpu_ep_fallback", "1")])
    assert ferrite.InferenceSession(ARITHMETIC, options, ["reference"]).get_providers() == [
        "reference"
    ]
    options.add_session_config_entry("exclude.reference", "Add")
    with pytest.raises(ferrite.FerriteError, match="Add"):
        ferrite.InferenceSession(ARITHMETIC, options, ["reference"]).run(None, FEED)


@pytest.mark.parametrize(
    ("providers", "options", "error", "message"),
    [
        (["cpuu"], None, ferrite.FerriteError, "cpuu"),
        ([(CPU, {"device_id": 3})], None, ferrite.FerriteError, "device 3"),
        (["cpu"], [{"max_iso": "avx2"}], ferrite.FerriteError, "did you mean 'max_isa'"),
        (CPU, None, TypeError, "expected a list"),
        ([(CPU, "fast")], None, TypeError, r"\(name, options\)"),
        ([CPU], [{}, {}], ValueError, "1 providers and 2 provider_options"),
        ([(CPU, {})], [{"a": 1}], ValueError, "both"),
    ],
)
def test_a_wrong_request_names_the_cause(providers, options, error, message):
    with pytest.raises(error, match=message):
        ferrite.InferenceSession(ARITHMETIC, None, providers, options)


def test_a_session_moves_to_other_providers():
    session = ferrite.InferenceSession(ARITHMETIC)
    session.set_providers(["reference"], [{"optimise": False}])
    with pytest.raises(ferrite.FerriteError, match="absent"):
        session.set_providers(["absent"])
    np.testing.assert_array_equal(session.run(None, FEED), RESULTS)
    assert session.transferred_bytes[0] > 0
    assert session.get_provider_options() == {"reference": {"optimise": "0"}, CPU: {}}
