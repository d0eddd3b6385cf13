"""Every DirectML, oneDNN and MKL-DNN operator has passing numerical cases on every provider."""

import dataclasses

import pytest

from tests.compatibility import convolutions, memory, rows, variants
from tests.compatibility.rows import Need, Row
from tests.harness import every_target, every_target_if_full
from tests.onnx_run import run_folders

OPERATOR_ROWS = [row for row in rows.read() if row.is_operator]


def test_each_row_names_cases_that_use_what_it_promises():
    assert not {row.name: unmet for row in OPERATOR_ROWS if (unmet := row.unmet_needs())}


def test_each_variant_serves_a_row():
    named = {case for row in OPERATOR_ROWS for case in row.cases.split()}
    assert {example.name for example in variants.examples()} <= named


@every_target_if_full
def test_the_cases_of_each_row_pass(target):
    named = sorted({case for row in OPERATOR_ROWS for case in row.cases.split()})
    examples = rows.examples()
    errors = run_folders([rows.node_case_folders()[c] for c in named if c not in examples], target)
    for name in filter(examples.__contains__, named):
        try:
            examples[name].check(target)
        except Exception as error:
            errors[name] = str(error)
    failed = [row.name for row in OPERATOR_ROWS if errors.keys() & row.cases.split()]
    assert not failed, "\n".join(f"{name}: {error}" for name, error in errors.items())


@every_target
@pytest.mark.parametrize(
    "row", [row for row in rows.read() if not row.is_operator], ids=lambda row: row.name
)
def test_each_row_that_is_not_an_operator_passes(target, row):
    if row.reached_as in memory.CHECKS:
        memory.CHECKS[row.reached_as](target)
    else:
        op = "ConvTranspose" if "deconvolution" in row.name else "Conv"
        convolutions.CHECKS[row.reached_as](target, op)


def test_a_note_adds_operators_and_settings():
    note = "axis=-1, mode=a or b; also Relu, and ai.ferrite.Eltwise with alpha=1/6; beta=Max"
    assert list(Row("", "", "Softmax", note, "").needs()) == [
        Need("Softmax"),
        Need("Relu"),
        Need("ai.ferrite.Eltwise"),
        Need("Softmax", (("axis", "-1"), ("mode", "a"))),
        Need("Softmax", (("axis", "-1"), ("mode", "b"))),
        Need("ai.ferrite.Eltwise", (("alpha", "1/6"),)),
    ]


@pytest.mark.parametrize("cases", ["", "test_relu", "test_gelu_default_1"])
def test_a_row_without_a_fitting_case_is_caught(cases):
    row = Row("", "", "Gelu", "approximate=tanh", "test_gelu_tanh_1")
    assert not row.unmet_needs()
    assert dataclasses.replace(row, cases=cases).unmet_needs()
