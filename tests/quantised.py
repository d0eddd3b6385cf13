"""Seeded quantised tensors."""

import ml_dtypes
import numpy as np


def codes(dtype: str, *shape: int, seed: int = 0) -> np.ndarray:
    """Return values from the whole range of an integer type, or finite ones of a small float."""
    random = np.random.default_rng([seed, *shape])
    if "int" in dtype:
        info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        return np.asarray(random.integers(info.min, info.max, shape, endpoint=True)).astype(dtype)
    bits = ml_dtypes.finfo(dtype).bits  # type: ignore[no-untyped-call]
    values = np.arange(1 << bits, dtype=np.uint8).view(dtype)
    return np.asarray(random.choice(values[np.isfinite(values.astype(np.float32))], shape))


def scales(*shape: int, seed: int = 0) -> np.ndarray:
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 0.05, shape), np.float32)
