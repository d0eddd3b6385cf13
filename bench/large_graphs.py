"""Graphs of any number of nodes, each with the values that it should compute.

They differ in what a compiler could be slow at: depth, width, many weights, many live tensors, and
sizes that are symbols.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

WIDTH = 8
X = np.linspace(-1, 1, 2 * WIDTH, dtype=np.float32).reshape(2, WIDTH)


@dataclass(frozen=True)
class Value:
    name: str
    array: NDArray[Any]


class Builder:
    """Makes a graph whose one input is `x`, and computes it with numpy as it goes."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="large")
        self.x = Value("x", X)
        self.random = np.random.default_rng(0)

    def constant(self, array: NDArray[Any]) -> Value:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return Value(name, array)

    def weight(self, *shape: int) -> Value:
        return self.constant(self.random.uniform(-0.5, 0.5, shape).astype(np.float32))

    def node(self, op: str, inputs: list[Value], result: NDArray[Any], **attributes: Any) -> Value:
        name = f"v{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, [v.name for v in inputs], [name], **attributes))
        return Value(name, result)

    def apply(self, op: str, *inputs: Value) -> Value:
        return self.node(op, list(inputs), FORMULAS[op](*(value.array for value in inputs)))

    def model(self, outputs: list[Value], symbolic: bool) -> onnx.ModelProto:
        shape: list[str | int] = ["rows" if symbolic else len(X), WIDTH]
        self.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape))
        self.graph.output.extend(helper.make_empty_tensor_value_info(v.name) for v in outputs)
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 21)])


FORMULAS: dict[str, Callable[..., NDArray[Any]]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Compress": lambda x, keep: x[keep],
    "Greater": np.greater,
    "MatMul": np.matmul,
    "Max": lambda *terms: np.max(terms, axis=0),
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": np.reshape,
    "Shape": lambda x: np.array(x.shape),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sub": np.subtract,
    "Tile": np.tile,
}


def chain(graph: Builder, nodes: int) -> list[Value]:
    y = graph.x
    for _ in range(nodes // 2):
        y = graph.apply("Add", graph.apply("Softsign", y), graph.x)
    return [y]


def diamonds(graph: Builder, nodes: int) -> list[Value]:
    """There are 2^(nodes/3) paths from the input to the output."""
    y = graph.x
    for _ in range(nodes // 3):
        y = graph.apply("Min", graph.apply("Neg", y), graph.apply("Abs", y))
    return [y]


def initializers(graph: Builder, nodes: int) -> list[Value]:
    y = graph.x
    for _ in range(nodes):
        y = graph.apply("Add", y, graph.weight(WIDTH))
    return [y]


def layers(graph: Builder, nodes: int) -> list[Value]:
    y = graph.x
    for _ in range(nodes // 3):
        y = graph.apply("MatMul", y, graph.weight(WIDTH, WIDTH))
        y = graph.apply("Softsign", graph.apply("Add", y, graph.weight(WIDTH)))
    return [y]


def branches(graph: Builder, nodes: int) -> list[Value]:
    """Each branch is an output."""
    return [graph.apply("Mul", graph.x, graph.weight(WIDTH)) for _ in range(nodes)]


def maximum(graph: Builder, nodes: int) -> list[Value]:
    return [graph.apply("Max", *branches(graph, nodes - 1))]


def concat(graph: Builder, nodes: int) -> list[Value]:
    parts = branches(graph, nodes - 1)
    return [graph.node("Concat", parts, np.concatenate([v.array for v in parts]), axis=0)]


def skips(graph: Builder, nodes: int) -> list[Value]:
    """As in a U-Net, all that is made on the way down is live until the way up."""
    down = [graph.x]
    for _ in range(nodes // 2):
        down.append(graph.apply("Add", down[-1], graph.weight(WIDTH)))
    y = down.pop()
    for skip in reversed(down):
        y = graph.apply("Sub", skip, y)
    return [y]


def reshapes(graph: Builder, nodes: int) -> list[Value]:
    y = graph.x
    flat = graph.constant(np.array([-1]))
    for _ in range(nodes // 5):
        shape = graph.apply("Shape", y)
        y = graph.apply("Softsign", graph.apply("Reshape", y, flat))
        y = graph.apply("Add", graph.apply("Reshape", y, shape), graph.x)
    return [y]


def folds(graph: Builder, nodes: int) -> list[Value]:
    y, step = graph.weight(WIDTH), graph.weight(WIDTH)
    for _ in range(nodes - 1):
        y = graph.apply("Add", y, step)
    return [graph.apply("Mul", graph.x, y)]


def pieces(graph: Builder, nodes: int) -> list[Value]:
    """One Split has an output for every node."""
    tiled = graph.apply("Tile", graph.x, graph.constant(np.array([nodes, 1])))
    names = [f"piece{k}" for k in range(nodes)]
    graph.graph.node.append(helper.make_node("Split", [tiled.name], names, num_outputs=nodes))
    return [graph.apply("Neg", Value(name, X)) for name in names]


def counts(graph: Builder, nodes: int) -> list[Value]:
    """Every tenth node makes a size from data, so the next ones wait for it."""
    y, floor = graph.apply("Abs", graph.x), graph.constant(np.array(-1, np.float32))
    flat, shape = graph.constant(np.array([-1])), graph.constant(np.array(X.shape))
    for _ in range(nodes // 10):
        y = graph.apply("Reshape", y, flat)
        y = graph.apply(
            "Reshape", graph.apply("Compress", y, graph.apply("Greater", y, floor)), shape
        )
        for _ in range(3):
            y = graph.apply("Abs", graph.apply("Sub", graph.x, y))
    return [y]


@dataclass(frozen=True)
class Kind:
    build: Callable[[Builder, int], list[Value]]
    symbolic: bool = False

    def make(self, nodes: int) -> tuple[onnx.ModelProto, list[NDArray[Any]]]:
        """Return a model of about `nodes` nodes, and its outputs for `X`."""
        graph = Builder()
        outputs = self.build(graph, nodes)
        return graph.model(outputs, self.symbolic), [value.array for value in outputs]


KINDS = {
    "chain": Kind(chain),
    "diamonds": Kind(diamonds),
    "initializers": Kind(initializers),
    "layers": Kind(layers),
    "folds": Kind(folds),
    "outputs": Kind(branches),
    "maximum": Kind(maximum),
    "concat": Kind(concat),
    "pieces": Kind(pieces),
    "skips": Kind(skips),
    "counts": Kind(counts),
    "dynamic-chain": Kind(chain, symbolic=True),
    "dynamic-layers": Kind(layers, symbolic=True),
    "dynamic-reshapes": Kind(reshapes, symbolic=True),
    "dynamic-concat": Kind(concat, symbolic=True),
    "dynamic-skips": Kind(skips, symbolic=True),
}
