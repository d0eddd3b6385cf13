"""Memory descriptors, reorders, and results in the caller's memory."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrite
from tests import layouts
from tests.harness import (
    HOST_TARGETS,
    Constant,
    assert_same,
    every_target,
    floats,
    one_node,
    reference,
    session,
)
from tests.layouts import Layout, Sizes, completed, named, reorder, run_bound, view


def random_layout(random, dims, dtype):
    layout = Layout(dtype=layouts.dtype_number(dtype), rank=len(dims), dims=Sizes(*dims))
    layout.offset0, layout.block_count = random.choice([0, 0, 5]), random.integers(4)
    blocks = [
        (random.integers(len(dims)), random.choice([1, 2, 3, 4, 8]))
        for _ in range(layout.block_count)
    ]
    for k, block in enumerate(blocks):
        layout.blocks[k][:] = block
    stride = math.prod(size for _, size in blocks)
    for axis in random.permutation(len(dims)):
        block = math.prod(size for blocked, size in blocks if blocked == axis)
        layout.padded_offsets[axis] = random.choice([0, 0, 0, 1, 3])
        count = -(-(dims[axis] + layout.padded_offsets[axis]) // block) + (random.random() < 0.2)
        layout.padded_dims[axis], layout.strides[axis] = count * block, stride
        stride = stride * max(count, 1) + random.choice([0, 0, 0, 2])
    return completed(layout)


@every_target
def test_reorders_between_random_layouts_follow_the_address_formula(target):
    for seed in range(200 if target in HOST_TARGETS else 40):
        random = np.random.default_rng(seed)
        dims = random.choice([0, *[1, 2, 3, 5, 8, 17] * 5], random.integers(1, 5))
        dtype = random.choice([np.float32, np.float16, np.int8, np.int64, np.float64])
        other = dtype if seed % 4 else np.float32
        values = random.integers(1, 70, dims)
        source, to = random_layout(random, dims, dtype), random_layout(random, dims, other)
        memory = to.buffer()
        reorder(target, source, source.buffer(values), to, memory)
        assert_array_equal(memory, to.buffer(values), f"seed {seed}")


@pytest.mark.parametrize(
    ("tag", "dims", "padded", "strides", "blocks"),
    [
        ("nhwc", [2, 3, 4, 5], [2, 3, 4, 5], [60, 1, 15, 3], []),
        ("acdb", [2, 3, 4, 5], [2, 3, 4, 5], [60, 1, 15, 3], []),
        ("nChw8c", [2, 17, 4, 5], [2, 24, 4, 5], [480, 160, 40, 8], [[1, 8]]),
        (
            "OIhw4i16o4i",
            [20, 3, 1, 2],
            [32, 16, 1, 2],
            [512, 512, 512, 256],
            [[1, 4], [0, 16], [1, 4]],
        ),
        ("hwigo", [2, 3, 4, 1, 1], [2, 3, 4, 1, 1], [3, 1, 6, 24, 24], []),
        ("ntc", [2, 3, 4], [2, 3, 4], [4, 8, 1], []),
        ("ldgoi", [1, 2, 3, 4, 5], [1, 2, 3, 4, 5], [120, 60, 1, 15, 3], []),
    ],
)
def test_a_format_names_a_dense_layout(tag, dims, padded, strides, blocks):
    layout = named(tag, dims)
    assert (layout.padded_dims[: len(dims)], layout.strides[: len(dims)]) == (padded, strides)
    assert [list(block) for block in layout.blocks[: layout.block_count]] == blocks
    assert layout.bytes == 4 * math.prod(padded)


@pytest.mark.parametrize(
    "tag", ["nchc", "nChw", "nchw8c", "nChw8", "nChw0c", "nChw8q", "nhw", "", "NCHW"]
)
def test_a_wrong_format_is_refused(tag):
    with pytest.raises(ferrite.FerriteError, match=r"format|block"):
        named(tag, [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("padded_dims", Sizes(2, 20), "not whole blocks of 8"),
        ("padded_offsets", Sizes(0, 8), "does not fit its padded size 24"),
        ("strides", Sizes(-1, 8), "cannot have the stride -1"),
        ("strides", Sizes(2**62, 8), "cannot have the stride"),
        ("offset0", -1, "offset0"),
        ("rank", 17, "rank"),
        ("block_count", 2, "cannot have size 0"),
        ("compensation_mask", 1, "is for int8"),
    ],
)
def test_a_wrong_field_is_named(field, value, message):
    layout = named("aB8b", [2, 17])
    setattr(layout, field, value)
    with pytest.raises(ferrite.FerriteError, match=message):
        completed(layout)


@every_target
def test_a_scalar_is_converted(target):
    source, to = named(None, []), named("", [], np.int32)
    reorder(target, source, source.buffer(np.float32(2.5)), to, memory := to.buffer())
    assert_array_equal(memory, to.buffer(np.int32(2)))


def test_a_view_neither_cuts_a_block_nor_leaves_the_tensor():
    whole = named("nChw8c", [1, 20, 2, 2])
    for origin, size, message in [
        (4, 4, "cut a block of 8"),
        (8, 5, "cut a block"),
        (16, 8, "outside"),
    ]:
        with pytest.raises(ferrite.FerriteError, match=message):
            view(whole, [0, origin, 0, 0], [1, size, 2, 2])


def test_a_reorder_may_read_but_not_write_a_broadcast_and_may_be_in_place():
    rows, columns, repeated = named("ab", [2, 3]), named("ba", [2, 3]), named("ab", [2, 3])
    repeated.strides[0] = 0
    memory = np.arange(6, dtype=np.float32)
    reorder("cpu", rows, memory, columns, memory)
    assert memory.tolist() == [0, 3, 1, 4, 2, 5]
    reorder("cpu", repeated, memory, rows, memory)
    assert memory.tolist() == [0, 3, 1, 0, 3, 1]
    with pytest.raises(ferrite.FerriteError, match="overlap"):
        reorder("cpu", rows, memory, repeated, memory)
    with pytest.raises(ferrite.FerriteError, match="equal dims"):
        reorder("cpu", rows, memory, named("ab", [3, 2]), memory)


@every_target
def test_int8_weights_carry_their_scale_and_compensation(target):
    w = np.random.default_rng(0).integers(-128, 128, (5, 6, 3)).astype(np.int8)
    plain, packed = named("oiw", w.shape, np.int8), named("OIw8o4i", w.shape, np.int8)
    packed.scale_adjust, packed.compensation_mask = 0.5, 0b001
    memory = completed(packed).buffer()
    reorder(target, plain, plain.buffer(w), packed, memory)
    halved = np.rint(w / 2)
    assert_array_equal(memory[packed.addresses()], halved)
    sums = memory[packed.compensation_offset : packed.bytes].view(np.int32)
    assert sums.tolist() == [*(-128 * halved.sum(axis=(1, 2))), 0, 0, 0]
    wide = named("oiw", w.shape)
    reorder(target, packed, memory, wide, back := wide.buffer())
    assert_array_equal(back, wide.buffer(2 * halved))


@every_target
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_packed_recurrent_weights_come_back_from_a_reorder(target, dtype):
    w = np.random.default_rng(0).integers(-99, 99, (2, 2, 5, 4, 19)).astype(dtype)
    plain, packed = named("ldigo", w.shape, dtype), named("rnn_packed", w.shape, dtype)
    assert packed.part_count == 4
    assert 4 * sum(packed.part_bytes) == (packed.compensation_offset or packed.bytes)
    reorder(target, plain, plain.buffer(w), packed, memory := packed.buffer())
    other = named("ldgoi", w.shape, dtype)
    reorder(target, packed, memory, other, back := other.buffer())
    assert_array_equal(back, other.buffer(w))


@every_target
@pytest.mark.parametrize("overwritten", ["x0", "x1"])
@pytest.mark.parametrize("tag", ["abc", "aBc4b"])
def test_floor_mod_in_place_gives_the_ordinary_result(target, overwritten, tag):
    a, b = np.rint(floats(3, 6, 50) * 99), np.rint(floats(3, 6, 50, seed=1) * 9) + np.float32(0.5)
    layout = named(tag, a.shape)
    inputs = {"x0": (layout, layout.buffer(a)), "x1": (layout, layout.buffer(b))}
    loaded = session(target, one_node("FloorMod", [a, b], domain="ai.ferrite"))
    run_bound(loaded, inputs, {"y0": inputs[overwritten]})
    assert_array_equal(inputs[overwritten][1], layout.buffer(np.mod(a, b)))


@pytest.mark.parametrize("target", ["cpu", "vulkan", "d3d12"])
def test_a_convolution_prefers_channels_last_and_runs_in_it(target):
    case = one_node("Conv", [floats(2, 8, 5, 6), Constant(floats(16, 8, 3, 3))], pads=[1] * 4)
    loaded = session(target, case)
    source, result = layouts.preferred(loaded, "x0"), layouts.preferred(loaded, "y0")
    assert bytes(source) == bytes(named("nhwc", [2, 8, 5, 6]))
    assert bytes(result) == bytes(named("nhwc", [2, 16, 5, 6]))
    memory = result.buffer()
    run_bound(loaded, {"x0": (source, source.buffer(case.feed["x0"]))}, {"y0": (result, memory)})
    assert_same(memory[result.addresses()], reference(case)[0])


def test_one_compilation_serves_every_size_of_a_permuted_layout():
    loaded = session("cpu", one_node("Neg", [floats(2, 2)], symbolic=True))
    for shape in [(2, 3), (4, 7), (9, 5)]:
        layout, x = named("ba", shape), floats(*shape)
        memory = layout.buffer(x)
        run_bound(loaded, {"x0": (layout, memory)}, {"y0": (layout, memory)})
        assert_array_equal(memory, layout.buffer(-x))
    assert loaded.counters["graph_compilations"] == 1


@pytest.mark.parametrize(
    ("tag", "shape"), [("aB4b", [8, 4]), ("aB4b", [4, 7]), ("ba", [8, 4]), ("a", [32])]
)
def test_a_result_of_another_shape_than_its_layout_writes_nothing(tag, shape):
    loaded = session("cpu", one_node("Neg", [floats(4, 8)]))
    source, result = named(None, [4, 8]), named(tag, shape)
    memory = result.buffer()
    with pytest.raises(ferrite.FerriteError, match="y0"):
        run_bound(loaded, {"x0": (source, source.buffer(floats(4, 8)))}, {"y0": (result, memory)})
    assert_array_equal(memory, result.buffer())
