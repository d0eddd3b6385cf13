import pytest

import ferrite.schemas
from tests import operator_docs

DOCS = operator_docs.ROOT / "docs"


@pytest.mark.parametrize("page", operator_docs.PAGES)
def test_the_generated_page_is_up_to_date(page):
    expected = operator_docs.PAGES[page]()
    assert (DOCS / page).read_text() == expected, f"rewrite it with: {operator_docs.COMMAND}"


def test_support_is_the_librarys_answer():
    assert operator_docs.is_supported("", "Relu", 14)
    assert not operator_docs.is_supported("ai.ferrite", "Levitate", 1)


@pytest.mark.parametrize("op", ferrite.schemas.SIGNATURES)
def test_each_extension_operator_is_defined_with_its_names(op):
    text = (DOCS / "extension-operators.md").read_text()
    entries = " ".join(ferrite.schemas.SIGNATURES[op]).split()
    names = [op, *(entry.partition(":")[0].rstrip("?") for entry in entries)]
    assert not [name for name in names if f"`{name}" not in text]
