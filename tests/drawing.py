"""Seeded choices of sizes, values and attributes, for random cases."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from tests.harness import Case, Constant, Input, one_node

T = TypeVar("T")
SIZES = (1, 1, 2, 3, 4, 5, 7, 9, 17, 33)
MOST_ELEMENTS = 600


class Draw:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def pick(self, *choices: T) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high, endpoint=True))

    def flag(self) -> int:
        return self.between(0, 1)

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def shape(self, low_rank: int = 1, high_rank: int = 4, *, empty: bool = True) -> list[int]:
        """With `empty`, one shape in six has no elements."""
        shape = [self.pick(*SIZES) for _ in range(self.between(low_rank, high_rank))]
        while np.prod(shape) > MOST_ELEMENTS:
            shape[np.argmax(shape)] //= 3
        if empty and shape and self.between(0, 5) == 0:
            shape[self.between(0, len(shape) - 1)] = 0
        return shape

    def broadcasting(self, shape: Sequence[int]) -> list[int]:
        """Return a shape that broadcasts to `shape`."""
        return [self.pick(size, size, 1) for size in shape[self.between(0, len(shape)) :]]

    def axis(self, rank: int) -> int:
        return self.between(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        """Return at least one distinct axis, in any order, counted from either end."""
        chosen = self.random.permutation(rank)[: self.between(1, rank)]
        return [int(axis) - rank * self.flag() for axis in chosen]

    def indices(self, shape: Sequence[int], size: int) -> np.ndarray:
        return self.random.integers(-size, size, shape, np.int64)

    def values(self, shape: Sequence[int], dtype: Any = np.float32, *, odd: bool = False) -> Any:
        """Floats are multiples of 1/8, so ties occur. `odd` adds NaN, infinities or huge int64."""
        whole = np.asarray(self.random.integers(-24, 25, shape))
        kind = np.dtype(dtype).kind
        if kind == "b":
            return np.asarray(whole > 0)
        array = np.asarray(
            whole / 8 if kind == "f" else abs(whole) if kind == "u" else whole, dtype
        )
        if odd and (kind == "f" or dtype == np.int64):
            extremes = [np.nan, np.inf, -np.inf] if kind == "f" else [2**53 + 1, -(2**53) - 3]
            for _ in range(min(array.size, self.between(0, 3))):
                array.flat[self.between(0, array.size - 1)] = self.pick(*extremes)
        return array

    def anything(self, shape: Sequence[int]) -> np.ndarray:
        """Return values of any type, for an operator that only moves them."""
        dtype = self.pick(
            np.float32, np.float16, np.float64, np.int64, np.int8, np.uint16, np.bool_
        )
        return np.asarray(self.values(shape, dtype, odd=True))

    def given(self, values: Any, dtype: Any = None) -> Input:
        """Return an input that is either an initializer or fed."""
        array = np.asarray(values, dtype)
        choices: tuple[Input, Input] = Constant(array), array
        return self.pick(*choices)

    def node(self, op: str, inputs: Sequence[Input], outputs: int = 1, **attributes: Any) -> Case:
        """Half of the models leave their sizes open."""
        return one_node(op, inputs, outputs, opset=23, symbolic=bool(self.flag()), **attributes)
