"""What is known of a value before it is computed, and so how far two results may differ."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]
F16, BF16 = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
I8, U8, I32, I64 = np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.int64)
BOOL = np.dtype(np.bool_)
FLOATS = (F16, BF16, F32, F64)
INTEGERS: tuple[DType, ...] = tuple(
    np.dtype(name)
    for name in ["int8", "uint8", "int32", "int64", "int16", "uint16", "uint32", "uint64"]
)

FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}
LARGEST = {F16: 2.0**14, BF16: 2.0**24, F32: 2.0**24, F64: 2.0**24}
# No value is used whose error could exceed this share of its magnitude.
LOOSEST = {F16: 2e-2, BF16: 5e-2, F32: 5e-4, F64: 1e-9}


class Unfit(Exception):
    """The operator does not suit its operands, or its result could not be compared closely."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


def ulp(dtype: DType) -> float:
    return 2.0 ** -FRACTION_BITS[dtype]


def sum_ulp(dtype: DType) -> float:
    """Sums of 16-bit floats are kept in float32."""
    return min(ulp(dtype), ulp(F32))


@dataclass(frozen=True)
class Bound:
    """Describes the result of arithmetic on real numbers, for every element in every run."""

    most: float  # Of its magnitude. Infinite where there may be infinities or NaNs.
    grain: float = 0  # A power of two of which it is a multiple, or 0.
    error: float = 0  # Of a computed result.

    @property
    def exact(self) -> bool:
        return self.error == 0

    @property
    def finite(self) -> bool:
        return math.isfinite(self.most)

    def __add__(self, other: "Bound") -> "Bound":
        return Bound(self.most + other.most, min(self.grain, other.grain), self.error + other.error)

    def __mul__(self, other: "Bound") -> "Bound":
        error = self.error * (other.most + other.error) + other.error * self.most
        return Bound(self.most * other.most, self.grain * other.grain, error)

    def __or__(self, other: "Bound") -> "Bound":
        """Describe a value that is taken from either."""
        most, error = max(self.most, other.most), max(self.error, other.error)
        return Bound(most, min(self.grain, other.grain), error)

    def summed(self, terms: int) -> "Bound":
        return self * Bound(max(terms, 1), 1)

    def stored(self, dtype: DType, roundings: int = 1, terms: int = 0) -> "Bound":
        """Add the error of so many roundings, and of adding up so many terms in any order.

        There is none if `dtype` holds every multiple of the grain up to the magnitude, since
        every partial result is one of those.
        """
        if dtype == BOOL:
            return TRUTH
        if dtype not in FLOATS:  # Integers wrap.
            return Bound(min(self.most, whole_range(dtype).most), 1)
        need(self.most <= LARGEST[dtype])
        if self.exact and self.grain >= 2.0**-14 and self.most * ulp(dtype) <= 2 * self.grain:
            return self
        rounding = roundings * ulp(dtype) + terms * sum_ulp(dtype)
        return approximate(dtype, self.most, self.error + rounding * self.most)

    def whole(self) -> "Bound":
        """Describe the value after rounding to an integer."""
        need(self.exact and self.finite)
        return Bound(math.ceil(self.most), 1)

    def limited(self, most: float) -> "Bound":
        need(self.finite)
        return replace(self, most=min(self.most, most), grain=min(self.grain, 1))


TRUTH = Bound(1, 1)


def approximate(dtype: DType, most: float, error: float) -> Bound:
    # A large bound is usually far above the real magnitudes, which 16 bits leave no room for.
    need(dtype in FLOATS and most <= (16 if dtype.itemsize == 2 else LARGEST[dtype]))
    error += ulp(dtype) * 2.0**-14  # The spacing of float16's denormals.
    need(error <= LOOSEST[dtype] * most)
    return Bound(most, 0, error)


def number(value: float) -> Bound:
    return Bound(abs(value), 1 / float(value).as_integer_ratio()[1])


@functools.cache
def whole_range(dtype: DType) -> Bound:
    limits = np.iinfo(dtype)
    return Bound(float(max(limits.max, -limits.min)), 1)
