"""Views, and operators that move elements without changing them."""

import math
import operator
from collections.abc import Sequence

import numpy as np
from onnx import numpy_helper

from tests.random_graphs.bounds import BOOL, FLOATS, I32, I64, Bound, DType, need
from tests.random_graphs.builder import Builder
from tests.random_graphs.elementwise import compare
from tests.random_graphs.family import Families
from tests.random_graphs.graph import Shape, Size, Value, each, most_elements, varies

FAR = 2**63 - 1


def resized(shape: Shape, axis: int, *sizes: Size) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def product(b: Builder, sizes: Sequence[Size]) -> Size:
    return each(lambda *lengths: math.prod(lengths), b.one, *sizes)


def shape_of(b: Builder, x: Value, start: int = 0, end: int | None = None) -> Value:
    sizes = x.shape[start:end]
    bound = Bound(max((max(size) for size in sizes), default=0) + 1, 1)
    return b.node("Shape", [x], bound, b.fixed_shape(len(sizes)), I64, start=start, end=end)


def transpose(b: Builder, x: Value) -> Value:
    need(x.rank > 1)
    return b.transpose(x, *b.random.sample(range(x.rank), x.rank))


def reshape(b: Builder, x: Value) -> Value:
    """Merge up to three neighbouring axes, and split them again in another way."""
    start = b.axis(x)
    end = b.between(start + 1, min(start + 3, x.rank))
    merged = product(b, x.shape[start:end])
    factor = b.pick(*(n for n in range(1, 9) if math.gcd(*merged) % n == 0))
    middle = [b.fixed(factor), each(lambda n: n // factor, merged)][factor == 1 and b.chance() :]
    b.random.shuffle(middle)
    shape = (*x.shape[:start], *middle, *x.shape[end:])
    if min(product(b, shape)) > 0 and b.chance(0.8):  # As an exporter computes the target.
        inferred = b.constant([-1 if varies(size) else size[0] for size in middle])
        parts = [shape_of(b, x, 0, start), inferred, shape_of(b, x, end)]
        target = b.node("Concat", parts, None, b.fixed_shape(len(shape)), axis=0)
        return b.node("Reshape", [x, target], x.known, shape)
    return b.node("Reshape", [x, b.lengths(shape)], x.known, shape, allowzero=1)


def change_rank(b: Builder, x: Value) -> Value:
    axis = b.between(0, x.rank)
    if b.chance(0.3):
        shape: Shape = (product(b, x.shape[:axis]), product(b, x.shape[axis:]))
        return b.node("Flatten", [x], x.known, shape, axis=axis)
    if b.one in x.shape:
        axis = x.shape.index(b.one)
        axes = b.given([b.spelled(axis, x.rank)])
        return b.node("Squeeze", [x, axes], x.known, resized(x.shape, axis))
    shape = (*x.shape[:axis], b.one, *x.shape[axis:])
    return b.node("Unsqueeze", [x, b.given([b.spelled(axis, x.rank + 1)])], x.known, shape)


def cut(b: Builder, x: Value) -> Value:
    need(x.rank)
    axes, shape = b.random.sample(range(x.rank), b.between(1, min(x.rank, 2))), x.shape
    slices = []
    for axis in axes:
        step = b.pick(1, 1, 1, 2, 3, -1, -2)
        forward = b.pick(0, 0, 1, 2, -2, -3), b.pick(FAR, FAR, FAR, -1, 3, 8)
        start, end = forward if step > 0 else (b.pick(-1, FAR, 2), b.pick(-FAR, -FAR, 0))
        slices.append((start, end, b.spelled(axis, x.rank), step))
        shape = resized(shape, axis, tuple(len(range(n)[start:end:step]) for n in shape[axis]))
    need(max(product(b, shape)) > 0 or b.chance(0.1))
    return b.node("Slice", [x, *map(b.given, zip(*slices))], x.known, shape)


def split(b: Builder, x: Value) -> Value:
    axis = b.axis(x)
    first = each(lambda n: n // 2, x.shape[axis]) if b.chance() else b.fixed(min(*x.shape[axis], 2))
    sizes = [first, each(operator.sub, x.shape[axis], first)]
    need(min(map(max, sizes)) > 0 or b.chance(0.1))
    outputs = [(x.dtype, resized(x.shape, axis, size), x.known) for size in sizes]
    return b.pick(*b.results("Split", [x, b.lengths(sizes)], outputs, axis=axis))


def concat(b: Builder, x: Value) -> Value:
    axis, parts, bound = b.axis(x), [x], x.known
    old = [
        y
        for y in b.visible
        if (y.dtype, y.rank, resized(y.shape, axis)) == (x.dtype, x.rank, resized(x.shape, axis))
    ]
    for _ in range(b.pick(1, 1, 2, 3)):
        if old and b.chance(0.7):
            parts.append(b.pick(*old))
        else:
            parts.append(b.data(resized(x.shape, axis, b.size(9)), x.dtype, constant=b.chance()))
        bound |= parts[-1].known
    b.random.shuffle(parts)
    total = each(lambda *lengths: sum(lengths), *(part.shape[axis] for part in parts))
    shape = resized(x.shape, axis, total)
    return b.node("Concat", parts, bound, shape, axis=b.spelled(axis, x.rank))


def repeat(b: Builder, x: Value) -> Value:
    need(x.rank)
    if b.chance():
        counts = [b.pick(1, 1, 2, 3) for _ in x.shape]
        shape = [tuple(n * count for n in size) for size, count in zip(x.shape, counts)]
        return b.node("Tile", [x, b.given(counts)], x.known, shape)
    target = [b.size(5) if size == b.one else b.pick(size, b.one) for size in (b.one, *x.shape)]
    wanted = tuple(target[b.between(0, 1) :])
    return b.node("Expand", [x, b.lengths(wanted)], x.known, b.broadcast(x.shape, wanted))


def pad(b: Builder, x: Value, first_axis: int = 0) -> Value:
    need(x.rank)
    mode, pads, shape = b.pick("constant", "constant", "edge", "reflect", "wrap"), [], []
    for axis, size in enumerate(x.shape):
        room = 2 if mode == "constant" else max(min(min(size) - 1, 2), 0)
        crop = -1 if mode == "constant" and min(size) > 1 and b.chance(0.2) else 0
        padded = axis >= first_axis and b.chance(0.6)
        pads.append((b.between(crop, room), b.between(0, room)) if padded else (0, 0))
        shape.append(tuple(n + sum(pads[-1]) for n in size))
    amounts = b.given([pair[side] for side in (0, 1) for pair in pads])
    fill = b.pick(None, None, b.constant(1, x.dtype)) if mode == "constant" else None
    bound = x.known | Bound(bool(fill), 1)
    return b.node("Pad", [x, amounts, fill], bound, shape, mode=mode)


def indices(b: Builder, shape: Shape, size: Size, dtype: DType = I64) -> Value:
    need(min(size) > 0)
    constant = b.chance()

    def fill(lengths: list[int], run: int) -> np.ndarray:
        limit = min(size) if constant else size[run]
        return np.asarray(b.arrays.integers(-limit, limit, lengths, dtype))

    return b.source(shape, None, fill, constant=constant)


def gather(b: Builder, x: Value) -> Value:
    op, axis = b.pick("Gather", "Gather", "GatherElements", "GatherND"), b.axis(x)
    outer = tuple(b.size(9) for _ in range(b.pick(0, 1, 1, 2)))
    if op == "GatherND":
        positions = indices(b, (*outer, b.fixed(axis + 1)), each(min, *x.shape[: axis + 1] * 2))
        return b.node(op, [x, positions], x.known, (*outer, *x.shape[axis + 1 :]))
    shape = resized(x.shape, axis, *(outer if op == "Gather" else [b.size(9)]))
    positions = indices(b, outer if op == "Gather" else shape, x.shape[axis], b.pick(I32, I64))
    return b.node(op, [x, positions], x.known, shape, axis=b.spelled(axis, x.rank))


def scatter(b: Builder, x: Value) -> Value:
    """Where positions can repeat, the order of the updates does not matter."""
    need(x.known.finite and x.dtype != BOOL)
    axis, reduction = b.axis(x), b.pick("none", "add", "max", "min")
    count = b.one if reduction == "none" else b.size(5)
    shape = resized(x.shape, axis, count)
    updates = b.multiples(shape, x.dtype, 4)
    bound = x.known | updates.known
    if reduction == "add":
        bound = (x.known + updates.known.summed(max(count))).stored(x.dtype, max(*count, 1))
    if axis == 0 and b.chance():
        operands = [x, indices(b, (count, b.one), x.shape[0]), updates]
        return b.node("ScatterND", operands, bound, reduction=reduction)
    operands = [x, indices(b, shape, x.shape[axis]), updates]
    return b.node("ScatterElements", operands, bound, axis=axis, reduction=reduction)


def rearrange(b: Builder, x: Value) -> Value:
    need(x.rank > 1)
    if x.rank == 4 and math.gcd(*x.shape[1]) % 4 == 0:
        shape = [x.shape[0], each(lambda n: n // 4, x.shape[1])]
        shape += [each(lambda n: 2 * n, size) for size in x.shape[2:]]
        return b.node("DepthToSpace", [x], x.known, shape, blocksize=2, mode=b.pick("DCR", "CRD"))
    return b.node("Trilu", [x, b.constant(b.between(-2, 2))], x.known, upper=b.between(0, 1))


def resize(b: Builder, x: Value) -> Value:
    x = b.modest(x, (3, 4))
    need(min(product(b, x.shape)) > 0)
    scales = [1, 1, *(b.pick(1, 2, 2, 4, 0.5 if min(size) > 1 else 2) for size in x.shape[2:])]
    shape = [tuple(int(n * scale) for n in size) for size, scale in zip(x.shape, scales)]
    mode = b.pick("nearest", "linear")
    bound = x.known if mode == "nearest" else (x.known * Bound(1)).stored(x.dtype, 3, terms=8)
    operands = [x, None, b.constant(scales, np.dtype(np.float32))]
    transform = b.pick("half_pixel", "asymmetric")
    return b.node(
        "Resize", operands, bound, shape, mode=mode, coordinate_transformation_mode=transform
    )


def from_sizes(b: Builder, x: Value) -> Value:
    """Combine `x` with a tensor that is made from its shape alone."""
    need(x.rank and x.dtype != BOOL)
    if b.chance(0.3):
        two = numpy_helper.from_array(np.array([2], x.dtype))
        y = b.node("ConstantOfShape", [shape_of(b, x)], Bound(2, 1), x.shape, x.dtype, value=two)
        return b.arithmetic("Mul", x, y)
    sizes = shape_of(b, x)
    y = b.node("Gather", [sizes, b.constant(-1)], sizes.known, ())
    if b.chance():
        y = b.node("Range", [b.constant(0), y, b.constant(1)], y.known, x.shape[-1:])
    for op in b.random.sample(["Sub", "Mul", "Div", "Mod", "Min"], 2):
        operand = b.constant(b.pick(2, 3, -2))
        y = b.node(op, [y, operand], y.known * operand.known + operand.known)
    return b.arithmetic("Add", x, b.cast(y, x.dtype))


def by_mask(b: Builder, x: Value) -> Value:
    """Shapes that depend on data."""
    need(x.rank and x.known.exact)
    mask, style = compare(b, x), b.between(0, 3)
    if style == 0:
        flat = b.node("Reshape", [mask, b.constant([-1])], None, [product(b, x.shape)])
        return b.sized_by_data(b.node("Compress", [x, flat], x.known, [b.one]))
    if style == 1:
        return b.sized_by_data(b.node("Unique", [x], x.known, [b.one]))
    bound = Bound(most_elements(x.shape), 1)
    found = b.sized_by_data(b.node("NonZero", [mask], bound, [b.one, b.one], I64))
    if style == 2:
        return found
    need(x.dtype in FLOATS)
    positions = b.sized_by_data(b.transpose(found, 1, 0))
    chosen = b.sized_by_data(b.node("GatherND", [x, positions], x.known, [b.one]))
    changed = b.sized_by_data(b.node("Neg", [chosen], x.known))
    return b.node("ScatterND", [x, positions, changed], x.known)


def through_a_sequence(b: Builder, x: Value) -> Value:
    y = b.partner(x)
    sequence = b.node("SequenceConstruct", [y, x], None)
    position = b.lengths([b.pick(b.one, b.fixed(-1))])
    scalar = b.node("Squeeze", [position], None, ())
    return b.node("SequenceAt", [sequence, scalar], x.known, x.shape)


FAMILIES: Families = {
    transpose: 5,
    reshape: 4,
    change_rank: 2,
    cut: 3,
    split: 1.5,
    concat: 4,
    repeat: 1.5,
    pad: 2,
    gather: 2.5,
    scatter: 1.5,
    rearrange: 1,
    resize: 0.7,
    from_sizes: 1.5,
    by_mask: 1,
    through_a_sequence: 0.3,
}
