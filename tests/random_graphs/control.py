"""Branches and loops, whose bodies are random too."""

from dataclasses import replace

import numpy as np

from tests.random_graphs import elementwise, reductions
from tests.random_graphs.bounds import BOOL, FLOATS, I64, TRUTH, Bound, need
from tests.random_graphs.builder import Builder
from tests.random_graphs.family import Families, extend
from tests.random_graphs.graph import Body, Value
from tests.random_graphs.movement import resized, shape_of

STATE = Bound(6, 1)  # What a loop's state keeps to, so that one bound serves every iteration.


def of_the_same_type(b: Builder, x: Value) -> Value:
    """Add a few nodes, and return a new value with the type and the shape of `x`."""
    y = x
    for _ in range(b.between(0, 3)):
        y = extend(b, y, IN_BODIES)
    need(y.shape == x.shape)
    return b.node("Identity", [y], y.known) if y.dtype == x.dtype else b.cast(y, x.dtype)


def as_state(b: Builder, x: Value) -> Value:
    y = b.clip(x, int(STATE.most))
    return b.node("Floor", [y], y.known.whole()) if x.dtype in FLOATS else y


def branch(b: Builder, x: Value) -> Value:
    if x.rank and b.chance():
        operands = [shape_of(b, x, -1), b.constant(b.pick(*x.shape[-1]))]
        condition = b.node(b.pick("Less", "Equal"), operands, TRUTH, dtype=BOOL)
    else:
        condition = b.data((), BOOL, constant=b.chance(0.2))
    bodies = []
    for _ in range(2):
        with b.scope() as nodes:
            bodies.append(Body([], nodes, [of_the_same_type(b, x)]))
    bound = bodies[0].outputs[0].known | bodies[1].outputs[0].known
    return b.node(
        "If", [condition], bound, x.shape, x.dtype, then_branch=bodies[0], else_branch=bodies[1]
    )


def loop(b: Builder, x: Value) -> Value:
    start, trips = as_state(b, x), b.size(3)
    count = b.source((), None, lambda _, run: np.array(trips[run], I64))
    counter = Value(next(b.names), I64, (), Bound(3, 1))
    going = Value(next(b.names), BOOL, (), TRUTH)
    state = replace(start, name=next(b.names), bound=STATE)
    outputs = [(x.dtype, x.shape, STATE)]
    with b.scope(counter, state) as nodes:
        y = of_the_same_type(b, b.arithmetic("Add", state, b.cast(counter, x.dtype)))
        results = [b.node("Identity", [going], TRUTH), as_state(b, y)]
        if min(trips) > 0:
            results.append(y)
            outputs.append((x.dtype, (trips, *x.shape), y.known))
    body = Body([counter, going, state], nodes, results)
    return b.pick(*b.results("Loop", [count, b.constant(True, BOOL), start], outputs, body=body))


def scan(b: Builder, x: Value) -> Value:
    axis = b.axis(x)
    need(0 < min(x.shape[axis]) <= max(x.shape[axis]) <= 9)
    shape = resized(x.shape, axis)
    state, piece = (Value(next(b.names), x.dtype, shape, bound) for bound in (STATE, x.known))
    with b.scope(state, piece) as nodes:
        y = of_the_same_type(b, b.arithmetic("Add", state, piece))
        body = Body([state, piece], nodes, [as_state(b, y), y])
    results = b.results(
        "Scan",
        [b.multiples(shape, x.dtype, 3), x],
        [(x.dtype, shape, STATE), (x.dtype, x.shape, y.known)],
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=[axis],
        scan_input_directions=[b.between(0, 1)],
    )
    return b.pick(*results)


FAMILIES: Families = {branch: 1.2, loop: 1, scan: 0.7}
IN_BODIES: Families = {**elementwise.FAMILIES, **FAMILIES, reductions.running_sum: 2}
