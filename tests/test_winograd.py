"""Winograd's method gives what a direct convolution does, and is chosen where it pays."""

import numpy as np
import pytest

from tests import layouts
from tests.compatibility.convolutions import assert_close, convolution, uses_winograd
from tests.harness import Constant, every_target, floats, one_node, reference, run, session

# The operator, the shapes of its input and its filter, and its attributes.
QUICK = [
    ("Conv", (2, 5, 7, 9), (19, 5, 3, 3), {"pads": [1, 0, 2, 1]}),
    ("ConvTranspose", (1, 4, 5, 6), (4, 3, 4, 3), {"strides": [2, 2], "pads": [1, 0, 1, 1]}),
]
OTHERS = [
    ("Conv", (1, 3, 2, 2), (4, 3, 3, 3), {"auto_pad": "SAME_UPPER"}),
    ("Conv", (1, 6, 11, 13), (4, 3, 5, 2), {"group": 2, "dilations": [2, 3], "pads": [4, 2, 3, 1]}),
    ("Conv", (2, 4, 41), (5, 4, 7), {"dilations": [3], "pads": [9, 9]}),
    ("Conv", (1, 3, 9, 10), (2, 3, 3, 3), {"strides": [2, 1]}),
    ("Conv", (1, 3, 6, 5), (2, 3, 3, 1), {"pads": [1, 2, 1, 2]}),
    ("Conv", (1, 2, 4, 5, 6), (3, 2, 3, 3, 3), {"pads": [1, 1, 1, 0, 0, 0]}),
    ("Conv", (1, 9, 6, 6), (9, 1, 3, 3), {"group": 9}),
    ("ConvTranspose", (2, 3, 5, 4), (3, 2, 3, 3), {}),
    ("ConvTranspose", (1, 4, 9), (4, 3, 16), {"strides": [8], "pads": [4, 4]}),
    (
        "ConvTranspose",
        (1, 4, 3, 4),
        (4, 1, 3, 3),
        {"group": 2, "strides": [3, 2], "dilations": [2, 1], "output_padding": [2, 1]},
    ),
]


@every_target
@pytest.mark.parametrize(
    ("op", "x", "w", "attributes"),
    [*QUICK, *(pytest.param(*other, marks=pytest.mark.full) for other in OTHERS)],
)
def test_winograd_matches_direct(target, op, x, w, attributes):
    case = convolution(op, x, w, **attributes)
    assert uses_winograd(target, case, "winograd")
    assert not uses_winograd(target, case, "direct")
    assert_close(*(run(target, case, conv_algorithm=name)[0] for name in ("winograd", "direct")))


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize(("op", "x", "w", "attributes"), OTHERS)
def test_one_session_serves_other_sizes(target, op, x, w, attributes):
    case = convolution(op, x, w, symbolic=True, **attributes)
    sessions = [session(target, case, conv_algorithm=name) for name in ("winograd", "direct")]
    for more in (0, 1, 6):
        feed = {"x0": floats(x[0] + more % 2, x[1], *(size + more for size in x[2:]))}
        assert_close(*(each.run(None, feed)[0] for each in sessions))


@pytest.mark.parametrize("target", ["cpu", "cpu-avx2"])
@pytest.mark.parametrize("seed", range(24))
def test_many_channels_and_tiles_give_one_result_on_any_threads(target, seed):
    rng = np.random.default_rng(seed)
    axes, groups = rng.integers(1, 3), int(rng.choice([1, 1, 3]))
    inputs, outputs = rng.integers(8, 150, 2)
    kernel, dilations = rng.choice([3, 3, 5], axes), rng.choice([1, 1, 2, 5], axes)
    sizes = rng.integers(1, 900 if axes == 1 else 50, axes)
    pads = (kernel // 2 * dilations).tolist() * 2
    x, w = (rng.integers(1, 3), groups * inputs, *sizes), (groups * outputs, inputs, *kernel)
    halved = (kernel == 3) & (dilations == 1) & (seed % 2 == 1)
    attributes = {"dilations": dilations.tolist(), "strides": (1 + halved).tolist(), "pads": pads}
    case = convolution("Conv", x, w, group=groups, **attributes)
    one, two = (run(target, case, conv_algorithm="winograd", threads=n)[0] for n in (1, 2))
    assert_close(one, run(target, case, conv_algorithm="direct")[0])
    np.testing.assert_array_equal(one, two)


@every_target
def test_a_filter_that_is_an_input_is_transformed_in_each_run(target):
    case = one_node("Conv", [floats(1, 3, 5, 6), floats(2, 3, 3, 3)])
    assert_close(run(target, case, conv_algorithm="winograd")[0], reference(case)[0])


@pytest.mark.parametrize(
    ("x", "w", "attributes", "chosen"),
    [
        ((1, 64, 30, 30), (64, 64, 3, 3), {}, True),
        ((1, 3, 30, 30), (64, 3, 3, 3), {}, False),
        ((1, 64, 30, 30), (64, 1, 3, 3), {"group": 64}, False),
        ((1, 64, 30, 30), (64, 64, 3, 3), {"strides": [3, 3]}, False),
        ((1, 256, 3, 3), (256, 256, 3, 3), {}, False),  # Too few tiles to pay for the filter.
    ],
)
def test_auto_takes_winograd_only_where_it_saves_time(x, w, attributes, chosen):
    assert uses_winograd("cpu", convolution("Conv", x, w, **attributes), "auto") == chosen


@every_target
@pytest.mark.parametrize(("tag", "points"), [("winograd_2x2", 16), ("winograd_4x4", 36)])
def test_packed_weights_come_back_from_a_reorder_and_serve_a_run(target, tag, points):
    x, w = floats(1, 5, 4, 4), floats(19, 5, 3, 3)
    plain, packed = layouts.named(None, w.shape), layouts.named(tag, w.shape)
    assert (packed.shape, packed.bytes) == (w.shape, points * 5 * 32 * 4)
    layouts.reorder(target, plain, plain.buffer(w), packed, memory := packed.buffer())
    layouts.reorder(target, packed, memory, plain, back := plain.buffer())
    np.testing.assert_allclose(back, plain.buffer(w), atol=1e-5)

    (expected,) = reference(one_node("Conv", [x, Constant(w)]))
    source, result = layouts.named(None, x.shape), layouts.named(None, expected.shape)
    inputs = {"x0": (source, source.buffer(x)), "x1": (packed, memory)}
    loaded = session(target, one_node("Conv", [x, w]))
    layouts.run_bound(loaded, inputs, {"y0": (result, into := result.buffer())})
    assert_close(into[result.addresses()], expected)


def test_only_filters_of_three_by_three_can_be_packed():
    with pytest.raises(RuntimeError, match=r"dims \[outputs, inputs, 3, 3\]"):
        layouts.named("winograd_4x4", (8, 8, 5, 5))
