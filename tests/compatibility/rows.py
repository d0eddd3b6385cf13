"""The rows of operators.tsv, what each one promises, and the cases that it names as proof."""

import csv
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import onnx

from tests import node_cases
from tests.compatibility import variants
from tests.compatibility.example import Example
from tests.compatibility.extension_calls import CALLS

TABLE = Path(__file__).with_name("operators.tsv")
# `name=value`, where the value is a literal. A capitalised word is a name in the other library.
VALUE = r"(?:\[[\d,]+\]|-?\d[\d./]*|(?!alpha|beta)[a-z_][a-z_\d]*|[A-Z]+)(?![\w+])"
SETTING = rf"\b[a-z_A-B]+={VALUE}"
SETTINGS = re.compile(rf"(?:([\w.]*[A-Z]\w*) with )?({SETTING}(?:, {SETTING})*)(?: or ({VALUE}))?")


@dataclass(frozen=True)
class Need:
    """A node of this operator, with at least these attributes."""

    op: str
    attributes: tuple[tuple[str, str], ...] = ()

    def is_met_by(self, node: onnx.NodeProto) -> bool:
        actual = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        return full_name(node.domain, node.op_type) == self.op and all(
            name in actual and spells(text, actual[name]) for name, text in self.attributes
        )


def full_name(domain: str, op: str) -> str:
    return f"{domain}.{op}" if domain else op


def spells(text: str, value: Any) -> bool:
    if isinstance(value, float):
        return abs(Fraction(text) - value) < 1e-6
    return text == (value.decode() if isinstance(value, bytes) else str(value).replace(" ", ""))


@dataclass(frozen=True)
class Row:
    source: str
    name: str
    reached_as: str
    note: str
    cases: str  # Separated by spaces: ONNX's node cases, and examples.

    @property
    def is_operator(self) -> bool:
        return not self.reached_as.startswith("runtime:")

    def needs(self) -> Iterator[Need]:
        """Yield the row's operator, and each operator and setting that its note names."""
        yield Need(self.reached_as)
        for word in re.findall(r"(?<![=\w.])(?:ai\.ferrite\.)?[A-Z]\w*", self.note):
            if "." in word or onnx.defs.has(word):
                yield Need(word)
        for op, settings, alternative in SETTINGS.findall(self.note):
            pairs = re.findall(r"(\w+)=(\S+?)(?:, |$)", settings)
            yield Need(op or self.reached_as, tuple(pairs))
            if alternative:
                yield Need(op or self.reached_as, (*pairs[:-1], (pairs[-1][0], alternative)))

    def unmet_needs(self) -> list[Need]:
        used = [node for case in self.cases.split() for node in nodes(case)]
        return [need for need in self.needs() if not any(map(need.is_met_by, used))]


def read() -> list[Row]:
    with TABLE.open(newline="") as file:
        return [Row(**fields) for fields in csv.DictReader(file, delimiter="\t", restval="")]


@functools.cache
def examples() -> dict[str, Example]:
    found = (*(use.example() for use in CALLS.values()), *variants.examples())
    return {example.name: example for example in found}


node_case_folders = functools.cache(node_cases.folders)


@functools.cache
def nodes(case: str) -> list[onnx.NodeProto]:
    if case in examples():
        return list(examples()[case].case.model.graph.node)
    return list(onnx.load(node_case_folders()[case] / "model.onnx").graph.node)
