"""A graph with the data for several runs, in a form that is easy to cut down."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.random_graphs.bounds import Bound, DType

OPSETS = {"": 23, "com.microsoft": 1}
Size = tuple[int, ...]  # An axis's length in each run.
Shape = tuple[Size, ...]


def each(function: Callable[..., int], *sizes: Size) -> Size:
    return tuple(map(function, *sizes))


def varies(size: Size) -> bool:
    return min(size) != max(size)


def most_elements(shape: Sequence[Size]) -> int:
    """Empty axes count as 1, so that the others stay short too."""
    return math.prod(max(*size, 1) for size in shape)


@dataclass(frozen=True)
class Value:
    name: str
    dtype: DType
    shape: Shape
    bound: Bound | None  # None inside a pattern, whose parts are never compared.
    data_decides_shape: bool = False  # Then `shape` gives only the rank.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def known(self) -> Bound:
        assert self.bound is not None
        return self.bound


@dataclass(frozen=True)
class Node:
    op: str  # With its domain, if it has one.
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    attributes: dict[str, Any]

    def reads(self) -> Iterator[str]:
        """Include what its bodies read."""
        yield from (value.name for value in self.inputs if value)
        for body in self.attributes.values():
            if isinstance(body, Body):
                yield from (name for node in body.nodes for name in node.reads())

    def proto(self) -> onnx.NodeProto:
        domain, _, op = self.op.rpartition(".")
        inputs = [value.name if value else "" for value in self.inputs]
        attributes: dict[str, Any] = {
            key: value.proto() if isinstance(value, Body) else value
            for key, value in self.attributes.items()
        }
        outputs = [value.name for value in self.outputs]
        return helper.make_node(op, inputs, outputs, domain=domain or None, **attributes)


def declared(value: Value, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
    shape = [None] * value.rank if shape is None else shape
    return helper.make_tensor_value_info(value.name, element_type, shape)


@dataclass(frozen=True)
class Body:
    inputs: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Value]

    def proto(self) -> onnx.GraphProto:
        inputs, outputs = ([declared(x) for x in values] for values in (self.inputs, self.outputs))
        return helper.make_graph([node.proto() for node in self.nodes], "body", inputs, outputs)


@dataclass(frozen=True)
class Source:
    """An input with an array for each run, or a constant with one."""

    value: Value
    arrays: Sequence[np.ndarray]
    constant: bool = False
    open_sizes: bool = False  # Whether even the sizes that never change are left undeclared.


@dataclass(frozen=True)
class Graph:
    sources: Sequence[Source]
    nodes: Sequence[Node]
    outputs: Sequence[Value]
    runs: Sequence[int]  # Which entry of each size and each source is used, in order.
    options: dict[str, object] = field(default_factory=dict)  # Of the session under test.
    column_major: bool = False  # How the inputs lie in memory.

    def feed(self, run: int) -> dict[str, np.ndarray]:
        fed = (source for source in self.sources if not source.constant)
        return {
            source.value.name: np.array(source.arrays[run], order="F" if self.column_major else "C")
            for source in fed
        }

    def model(self) -> onnx.ModelProto:
        def dimension(size: Size) -> int | str:
            used = tuple(size[run] for run in self.runs)
            return "n" + "_".join(map(str, used)) if varies(used) else used[0]

        inputs, constants = [], []
        for source in self.sources:
            value = source.value
            if source.constant:
                constants.append(numpy_helper.from_array(source.arrays[0], value.name))
            else:
                shape = None if source.open_sizes else [dimension(size) for size in value.shape]
                inputs.append(declared(value, shape))
        nodes = [node.proto() for node in self.nodes]
        outputs = [declared(value) for value in self.outputs]
        return helper.make_model(
            helper.make_graph(nodes, "random", inputs, outputs, constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
            ir_version=10,
        )
