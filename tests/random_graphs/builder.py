"""Seeded choices, and the graph that they have made so far."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import onnx

from tests.random_graphs.bounds import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    I64,
    INTEGERS,
    TRUTH,
    Bound,
    DType,
    need,
    number,
    whole_range,
)
from tests.random_graphs.graph import OPSETS, Node, Shape, Size, Source, Value
from tests.random_graphs.graph import most_elements as count
from tests.random_graphs.graph import varies as is_dynamic

T = TypeVar("T")
# Around the widths of vectors, and of the tiles of products.
LENGTHS = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 64, 65, 130)
USUAL_FLOATS = (F32,) * 9 + (F16, F16, F64, BF16)


@functools.cache
def takes(op: str, position: int, dtype: DType) -> bool:
    """Return whether ONNX's schema allows that type of input."""
    if "." in op or (op, position) == ("SequenceAt", 0):
        return True
    schema = onnx.defs.get_schema(op, OPSETS[""])
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()
    return f"tensor({name})" in schema.inputs[min(position, len(schema.inputs) - 1)].types


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.runs = self.pick(1, 2, 3, 3)
        # A few graphs are large enough to be cut into tiles, and shared between threads.
        self.most_elements = 12000 if self.chance(0.03) else 500
        self.winograd = self.chance(0.2)  # Whether convolutions may use that method.
        self.sources: list[Source] = []
        self.nodes: list[Node] = []
        self.visible: list[Value] = []  # What a node may be given.
        self.names = (f"v{k}" for k in itertools.count())
        self.one = self.fixed(1)

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def axis(self, x: Value) -> int:
        need(x.rank)
        return self.between(0, x.rank - 1)

    def spelled(self, axis: int, rank: int) -> int:
        """Count an axis from either end."""
        return self.pick(axis, axis - rank)

    def fixed(self, length: int) -> Size:
        return (length,) * self.runs

    def fixed_shape(self, *lengths: int) -> Shape:
        return tuple(map(self.fixed, lengths))

    def size(self, high: int, low: int = 0, *, fixed: bool = False) -> Size:
        lengths = [n for n in LENGTHS if low <= n <= high] or [max(low, 1)]
        if fixed or self.chance(0.6):
            return self.fixed(0 if low == 0 and self.chance(0.015) else self.pick(*lengths))
        empty = low == 0 and self.chance(0.3)
        return tuple(
            0 if empty and self.chance(0.4) else self.pick(*lengths) for _ in range(self.runs)
        )

    def shape(self, rank: int, *, fixed: Sequence[int] = (), low: int = 0) -> Shape:
        sizes = [self.one] * rank
        for done, axis in enumerate(self.random.sample(range(rank), rank)):
            room = self.most_elements // count(sizes) // 2 ** (rank - done - 1)
            sizes[axis] = self.size(room, max(low, axis in fixed), fixed=axis in fixed)
        return tuple(sizes)

    def source(
        self,
        shape: Shape,
        bound: Bound | None,
        fill: Callable[[list[int], int], np.ndarray],
        *,
        constant: bool = False,
    ) -> Value:
        """`fill` gets the lengths and the number of a run. Only a fixed shape can be constant."""
        need(count(shape) <= 16 * self.most_elements)
        constant = constant and not any(map(is_dynamic, shape))
        runs = range(1 if constant else self.runs)
        arrays = [np.asarray(fill([size[run] for size in shape], run)) for run in runs]
        value = Value(next(self.names), arrays[0].dtype, shape, bound)
        self.sources.append(Source(value, arrays, constant, not constant and self.chance(0.1)))
        return value

    def multiples(
        self, shape: Shape, dtype: DType, steps: int, grain: float = 1, *, constant: bool = False
    ) -> Value:
        """Return a source of up to `steps` grains either side of zero, as far as the type goes."""
        grain = grain if dtype in FLOATS else 1
        low, high = (0, 1) if dtype == BOOL else (0 if dtype.kind == "u" else -steps, steps)

        def fill(lengths: list[int], _: int) -> np.ndarray:
            return np.asarray(self.arrays.integers(low, high + 1, lengths) * grain).astype(dtype)

        return self.source(shape, Bound(high * grain, grain), fill, constant=constant)

    def data(self, shape: Shape, dtype: DType, *, constant: bool = False) -> Value:
        """Return a source of mostly small, round numbers, whose sums and products are exact."""
        style = self.random.random()

        def fill(lengths: list[int], _: int) -> np.ndarray:
            if dtype not in FLOATS:
                limits = np.iinfo(dtype)
                return np.asarray(
                    self.arrays.integers(limits.min, limits.max, lengths, dtype, True)
                )
            if style < 0.04:
                odd = [math.nan, math.inf, -math.inf, -0.0, 0, 1, -1, 2.5, -0.75]
                return np.asarray(self.arrays.choice(odd, lengths)).astype(dtype)
            return np.asarray(self.arrays.uniform(-2, 2, lengths)).astype(dtype)

        if style >= 0.15 or dtype == BOOL:
            steps = self.pick(2, 3, 4) if dtype in (F16, BF16) else self.pick(3, 4, 8, 12)
            return self.multiples(shape, dtype, steps, self.pick(1, 0.5, 0.25), constant=constant)
        bound = Bound(math.inf if style < 0.04 else 2) if dtype in FLOATS else whole_range(dtype)
        return self.source(shape, bound, fill, constant=constant)

    def weights(self, dtype: DType, *lengths: int, grain: float = 0.25) -> Value:
        shape = self.fixed_shape(*lengths)
        return self.multiples(shape, dtype, self.pick(1, 2, 4), grain, constant=self.chance(0.85))

    def constant(self, values: Any, dtype: DType = I64) -> Value:
        array = np.asarray(values).astype(dtype)
        numbers = array.astype(F64).ravel().tolist()
        bound = functools.reduce(Bound.__or__, map(number, numbers), Bound(0, 1))
        return self.source(self.fixed_shape(*array.shape), bound, lambda *_: array, constant=True)

    def given(self, values: Sequence[int]) -> Value:
        """Return integers that decide structure, and are sometimes known only at run time."""
        return self.lengths([self.fixed(value) for value in values])

    def lengths(self, sizes: Sequence[Size]) -> Value:
        constant = not any(map(is_dynamic, sizes)) and self.chance(0.9)

        def fill(_: list[int], run: int) -> np.ndarray:
            return np.array([size[run] for size in sizes], I64)

        return self.source(self.fixed_shape(len(sizes)), None, fill, constant=constant)

    def input(self) -> Value:
        choices: Sequence[DType] = USUAL_FLOATS if self.chance(0.75) else (*INTEGERS, BOOL)
        dtype = self.pick(*choices)
        return self.data(self.shape(self.pick(0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5)), dtype)

    def partner(self, x: Value, dtype: DType | None = None) -> Value:
        """Return an old or a new value that broadcasts to the shape of `x`."""
        dtype = dtype or x.dtype
        old = [
            y
            for y in self.visible
            if y.dtype == dtype
            and y.rank <= x.rank
            and all(a in (b, self.one) for a, b in zip(y.shape[::-1], x.shape[::-1]))
        ]
        if old and self.chance(0.4):
            return self.pick(*old)
        shape = x.shape[self.pick(0, self.between(0, x.rank)) :]
        if self.chance():
            shape = tuple(self.one if is_dynamic(n) or self.chance() else n for n in shape)
            return self.data(shape, dtype, constant=True)
        if self.chance(0.1):  # Whether it is broadcast changes from run to run.
            return self.data(tuple(tuple(self.pick(n, 1) for n in size) for size in shape), dtype)
        return self.data(tuple(self.pick(size, size, self.one) for size in shape), dtype)

    def modest(self, x: Value, ranks: Sequence[int], fixed: Sequence[int] = ()) -> Value:
        """Return small floats of such a rank, with those axes fixed: from `x`, if it has them."""
        if (
            x.rank not in ranks
            or not x.known.finite
            or any(is_dynamic(x.shape[axis]) or x.shape[axis][0] == 0 for axis in fixed)
        ):
            rank = self.pick(*ranks)
            shape = self.shape(rank, fixed=[axis % rank for axis in fixed], low=self.pick(0, 2, 2))
            x = self.multiples(shape, self.pick(*USUAL_FLOATS), 4, self.pick(1, 0.5, 0.25))
        if x.dtype not in FLOATS:
            x = self.cast(x, F32)
        return self.clip(x, 4) if x.known.most > 16 else x

    def results(
        self,
        op: str,
        inputs: Sequence[Value | None],
        outputs: Sequence[tuple[DType, Shape, Bound | None]],
        **attributes: Any,
    ) -> list[Value]:
        need(all(takes(op, k, x.dtype) for k, x in enumerate(inputs) if x))
        need(all(count(shape) <= 4 * self.most_elements for _, shape, _ in outputs))
        need(all(len(shape) <= 6 for _, shape, _ in outputs))
        values = [Value(next(self.names), *output) for output in outputs]
        self.nodes.append(Node(op, inputs, values, attributes))
        self.visible += [value for value in values if value.bound]
        return values

    def node(
        self,
        op: str,
        inputs: Sequence[Value | None],
        bound: Bound | None,
        new_shape: Sequence[Size] | None = None,
        dtype: DType | None = None,
        **attributes: Any,
    ) -> Value:
        """By default the result has the type and the shape of the first input."""
        first = inputs[0]
        assert first is not None
        shape = first.shape if new_shape is None else tuple(new_shape)
        return self.results(op, inputs, [(dtype or first.dtype, shape, bound)], **attributes)[0]

    def sized_by_data(self, value: Value) -> Value:
        """Mark the last node's only result, which is then not offered to other nodes."""
        value = replace(value, data_decides_shape=True)
        self.nodes[-1] = replace(self.nodes[-1], outputs=[value])
        self.visible = [old for old in self.visible if old.name != value.name]
        return value

    def broadcast(self, *shapes: Shape) -> Shape:
        axes = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=self.one)
        return tuple(
            tuple(next((n for n in lengths if n != 1), 1) for lengths in zip(*sizes))
            for sizes in axes
        )[::-1]

    def arithmetic(self, op: str, x: Value, y: Value) -> Value:
        """`op` is Add, Sub or Mul."""
        bound = x.known * y.known if op == "Mul" else x.known + y.known
        if op == "Sub" and x.dtype.kind == "u":
            bound = whole_range(x.dtype)
        return self.node(op, [x, y], bound.stored(x.dtype), self.broadcast(x.shape, y.shape))

    def clip(self, x: Value, most: int) -> Value:
        low = 0 if x.dtype.kind == "u" else self.pick(0, -most, -most)
        limits = [self.constant(limit, x.dtype) for limit in (low, most)]
        return self.node("Clip", [x, *limits], x.known.limited(most) | Bound(0, 1))

    def cast(self, x: Value, dtype: DType) -> Value:
        bound = x.known
        if dtype == BOOL:
            need(bound.exact)
            bound = TRUTH
        elif dtype in FLOATS:
            widens = x.dtype in FLOATS and dtype.itemsize > x.dtype.itemsize
            bound = bound if widens else bound.stored(dtype)
        elif x.dtype in FLOATS:
            bound = bound.whole()
            need(dtype.kind == "i" and bound.most < whole_range(dtype).most)
        else:
            wraps = dtype.kind == "u" and x.dtype.kind == "i"
            bound = whole_range(dtype) if wraps else bound.stored(dtype)
        to = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        return self.node("Cast", [x], bound, dtype=dtype, to=to)

    def transpose(self, x: Value, *order: int) -> Value:
        return self.node("Transpose", [x], x.bound, [x.shape[k] for k in order], perm=order)

    @contextmanager
    def scope(self, *inputs: Value) -> Iterator[list[Node]]:
        """Collect the nodes of a body, which may read all that is visible outside."""
        outside = self.nodes, self.visible
        self.nodes, self.visible = [], [*self.visible, *inputs]
        try:
            yield self.nodes
        finally:
            self.nodes, self.visible = outside
