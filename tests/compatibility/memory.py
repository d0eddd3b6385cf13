"""A numerical check for each memory row of operators.tsv."""

from collections.abc import Callable

import numpy as np
from numpy.testing import assert_array_equal

from tests import layouts
from tests.harness import floats, one_node, session

SHAPE = (2, 19, 3, 5)


def blocked_operands(target: str) -> None:
    """The padding of the result stays zero, though the function of zero is not."""
    x, one = floats(*SHAPE), np.ones(1, np.float32)
    source, result = layouts.named("nChw8c", SHAPE), layouts.named("NChw2n16c", SHAPE)
    memory = result.buffer()
    loaded = session(target, one_node("Add", [x, one]))
    inputs = {"x0": (source, source.buffer(x)), "x1": (layouts.named("x", [1]), one)}
    layouts.run_bound(loaded, inputs, {"y0": (result, memory)})
    assert_array_equal(memory, result.buffer(x + 1))


def window_as_input(target: str) -> None:
    x = floats(*SHAPE)
    whole, part = layouts.named("nChw8c", SHAPE), x[1:, 8:, :, 1:4]
    window, result = layouts.view(whole, (1, 8, 0, 1), part.shape), layouts.named(None, part.shape)
    memory = result.buffer()
    loaded = session(target, one_node("Neg", [part]))
    layouts.run_bound(loaded, {"x0": (window, whole.buffer(x))}, {"y0": (result, memory)})
    assert_array_equal(memory, result.buffer(-part))


def weights_to_int8(target: str) -> None:
    w = floats(*SHAPE) * 100
    source, result = layouts.named("hwio", SHAPE), layouts.named("OIhw4i16o4i", SHAPE, np.int8)
    memory = result.buffer()
    layouts.reorder(target, source, source.buffer(w), result, memory)
    assert_array_equal(memory, result.buffer(np.rint(w).clip(-128, 127)))


def results_into_windows(target: str) -> None:
    x = floats(*SHAPE)
    for tag in ("nchw", "nhwc", "nChw8c"):
        whole = layouts.named(tag, SHAPE)
        memory = whole.buffer()
        for first, part in ((16, x[:, 16:]), (0, x[:, :16])):
            source = layouts.named(None, part.shape)
            window = layouts.view(whole, (0, first, 0, 0), part.shape)
            loaded = session(target, one_node("Abs", [part]))
            layouts.run_bound(
                loaded, {"x0": (source, source.buffer(part))}, {"y0": (window, memory)}
            )
        assert_array_equal(memory, whole.buffer(abs(x)))


CHECKS: dict[str, Callable[[str], None]] = {
    "runtime:memory": blocked_operands,
    "runtime:view": window_as_input,
    "runtime:reorder": weights_to_int8,
    "runtime:concat-in-place": results_into_windows,
}
