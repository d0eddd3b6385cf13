"""What was built or saved with one release works with every later one."""

import re
import subprocess

import numpy as np
import pytest

import ferrite
from tests import interface
from tests.data import make_plan
from tests.test_library import exports

PLANS = sorted(make_plan.FOLDER.glob("*.fplan"))


def test_nothing_recorded_has_changed():
    declared = set(interface.declared())
    assert [line for line in interface.recorded() if line not in declared] == []


def test_everything_is_recorded():
    recorded = set(interface.recorded())
    assert [line for line in interface.declared() if line not in recorded] == []


@pytest.mark.parametrize("header", interface.HEADERS, ids=lambda header: header.name)
def test_each_header_is_c99_by_itself(header):
    strict = ("-std=c99", "-pedantic-errors", "-Wall", "-Werror")
    subprocess.run(["gcc", *strict, "-fsyntax-only", "-xc", header], check=True)


def test_the_library_exports_the_recorded_functions():
    prototypes = (re.fullmatch(r"[^:]*\b(ferrite_\w+) \(.*", line) for line in interface.recorded())
    names = {found[1] for found in prototypes if found}
    assert exports("libferrite.so") == names - {"ferrite_provider_entry"}


def test_there_is_a_plan_of_each_format_version():
    newest, _ = make_plan.present_plan()
    assert {plan.stem for plan in PLANS} == {f"version-{k + 1}" for k in range(newest)}


@pytest.mark.parametrize("provider", ["cpu", "reference"])
@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.stem)
def test_a_plan_of_each_version_opens_whole(plan, provider):
    session = ferrite.InferenceSession(plan, providers=[provider])
    x = np.float32(np.arange(3 * 32).reshape(3, 32) % 5 - 2)
    product = x @ make_plan.WEIGHTS
    for replaced, factor in (({}, 8), ({"step": np.float32([-1])}, -1)):
        y, words, table = session.run(None, {"x": x, "trips": np.int64(3)} | replaced)
        expected = np.maximum(product, product / 2) * factor
        np.testing.assert_array_equal(y, expected)
        assert words.tolist() == ["hoch" if first > 0 else "tief" for first in expected[:, 0]]
        assert table == [{7: (first - 1) * 2} for first in expected[:, 0]]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.custom_metadata_map) == ("make_plan", {"colour": "rust"})
    assert session.get_inputs()[0].shape == ["n", 32]
