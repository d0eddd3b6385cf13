"""A small model with expected values from outside Ferrite."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx.parser

from tests import harness
from tests.compatibility import oracles
from tests.harness import Case, Constant, Input, Oracle


@dataclass(frozen=True)
class Example:
    name: str  # "Operator/variant"
    case: Case
    expected: Sequence[Any] | Oracle
    tolerance: float | None = None

    def check(self, target: str) -> None:
        harness.check(target, self.case, self.expected, rtol=self.tolerance, atol=self.tolerance)


def is_float(value: Any) -> bool:
    return value is not None and "float" in value.dtype.name


@dataclass(frozen=True)
class Call:
    """One ai.ferrite node. Without `results`, the oracle of the same name gives its outputs."""

    name: str
    inputs: Sequence[Input]
    attributes: dict[str, Any]
    outputs: int = 1
    results: Sequence[Any] | None = None

    @property
    def op(self) -> str:
        return self.name.partition("/")[0]

    def arrays(self) -> list[Any]:
        return [value.array if isinstance(value, Constant) else value for value in self.inputs]

    def giving(self, *results: Any) -> "Call":
        return replace(self, results=results, outputs=len(results))

    def converted(self, source: Any, dtype: Any) -> "Call":
        """Return the call with `dtype` for each input of type `source`."""
        inputs = [
            v.astype(dtype) if v is not None and v.dtype == source else v for v in self.arrays()
        ]
        return replace(self, inputs=inputs)

    def expected(self) -> Sequence[Any]:
        if self.results is not None:
            return self.results
        arrays = self.arrays()
        dtype = next((array.dtype for array in arrays if is_float(array)), None)
        wide = (array.astype(np.float64) if is_float(array) else array for array in arrays)
        with np.errstate(all="ignore"):
            results = getattr(oracles, self.op)(*wide, **self.attributes)
            results = results[: self.outputs] if isinstance(results, tuple) else [results]
            return [result.astype(dtype) if is_float(result) else result for result in results]

    def case(self, symbolic: bool = False) -> Case:
        return harness.one_node(
            self.op,
            self.inputs,
            self.outputs,
            domain="ai.ferrite",
            symbolic=symbolic,
            **self.attributes,
        )

    def example(self) -> Example:
        return Example(self.name, self.case(), lambda _: self.expected())


def call(name: str, *inputs: Input, **attributes: Any) -> Call:
    """The attribute `outputs` is their number, which is 1 by default."""
    outputs = attributes.pop("outputs", 1)
    return Call(name, inputs, attributes, outputs)


def composed(
    name: str,
    nodes: str,
    expected: Sequence[Any] | Oracle = harness.reference,
    tolerance: float | None = None,
    **inputs: Input,
) -> Example:
    """`nodes` is in ONNX's text form. The last node's outputs are the model's."""
    parsed = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}").node
    return Example(name, harness.graph(parsed, inputs, parsed[-1].output), expected, tolerance)
