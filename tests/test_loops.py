"""Loops that only count, and Scan."""

import itertools

import numpy as np
import pytest

import ferrite
from tests.harness import (
    assert_same,
    check,
    every_target,
    every_target_if_full,
    floats,
    ints,
    run,
    session,
)
from tests.text_models import parsed

# As TensorFlow exports a recurrence: two int32 counters, each compared with its own limit.
RECURRENCE = """
    g (float[t, 1, 8] x, float[1, 8] h0, float[8, 8] w, int32 limit) => (last, all, time)
        <int32 zero = {0}, int32 one = {1}, int32 most = {100000},
         int64 trips = {9223372036854775807}> {
        go = Less(zero, limit)
        count, time, last, all = Loop(trips, go, zero, zero, h0) <body = b (i, c, n, now, h)
            => (more, n1, next, h1, float[1, 8] out) {
            n1 = Add(n, one)
            next = Add(now, one)
            below_most = Less(n1, most)
            below_limit = Less(next, limit)
            more = And(below_most, below_limit)
            row = Gather(x, now)
            mixed = MatMul(h, w)
            sum = Add(mixed, row)
            h1 = Tanh(sum)
            out = Identity(h1)
        }>
    }"""
RUNNING_SUM = """
    g (float[t, 3] x, float[3] start) => (last, all) {
        last, all = Scan(start, x) <num_scan_inputs = 1, body = b (s, row) => (next, out) {
            next = Add(s, row)
            out = Neg(next)
        }>
    }"""


def recurrence(length):
    x, h, w = floats(max(length, 2), 1, 8), floats(1, 8), floats(8, 8) / 4
    case = parsed(RECURRENCE, x=x, h0=h, w=w, limit=np.int32(length))
    states = np.zeros((length, 1, 8), np.float32)
    for k in range(length):
        states[k] = h = np.tanh(h @ w + x[k])
    return case, [h, states, np.int32(length)]


def running_sum(length):
    x, start = np.round(4 * floats(length, 3)), np.round(floats(3))
    sums = start + x.cumsum(0)
    return parsed(RUNNING_SUM, x=x, start=start), [sums[-1] if length else start, -sums]


@every_target
@pytest.mark.parametrize("make", [recurrence, running_sum])
def test_a_counting_loop_runs_for_any_length(target, make):
    model = session(target, make(0)[0])
    for length in (5, 0, 1, 2, 9):
        case, expected = make(length)
        assert_same(model.run(None, case.feed), expected)


@pytest.mark.parametrize("make", [recurrence, running_sum])
def test_a_counting_loop_makes_no_round_trip_for_each_step(make):
    model = session("vulkan", make(0)[0])
    costs = []
    for length in (4, 5, 200):
        before = model.counters
        model.run_on_device(None, make(length)[0].feed)
        names = ("device_waits", "downloaded_bytes", "graph_compilations")
        costs.append([model.counters[name] - before[name] for name in names])
    assert costs[1] == costs[2]
    assert costs[2][2] == 0


@every_target_if_full
def test_a_loop_longer_than_one_submission_is_joined(target):
    check(target, *running_sum(2 * 4096 + 1))


@every_target
def test_states_may_swap_or_stay_and_outputs_may_repeat(target):
    text = """g (float[2] a, float[2] b, int64 n) => (p, q, r, k, numbers, same, fixed) {
        p, q, r, k, numbers, same, fixed = Loop(n, , a, b, a, a)
            <body = b (i, c, x, y, z, unused) => (c, y, x, z, ones, i, x, ones)
                <float[2] ones = {1, 1}> {}>
    }"""
    a, b, ones = floats(2), floats(2, seed=1), np.ones(2, np.float32)
    expected = [b, a, a, ones, ints(0, 1, 2), np.stack([a, b, a]), np.stack([ones] * 3)]
    check(target, parsed(text, a=a, b=b, n=np.int64(3)), expected)


@every_target
def test_a_bad_index_in_a_repeated_body_names_its_node(target):
    text = """g (float[9] long, float[3] short, int64 n) => (y, z) {
        y, z = Loop(n, ) <body = b (i, c) => (c, first, second) {
            [fine] first = Gather(long, i)
            [faulty] second = Gather(short, i)
        }>
    }"""
    with pytest.raises(
        ferrite.FerriteError, match=r"'faulty'.*index 3 is outside axis 0 of size 3"
    ):
        run(target, parsed(text, long=floats(9), short=floats(3), n=np.int64(4)))


@every_target
def test_a_condition_on_data_still_stops_the_loop(target):
    text = """g (float x) => (last, all) <float limit = {100}, bool yes = {1}> {
        last, all = Loop(, yes, x) <body = b (i, c, v) => (more, twice, twice) {
            twice = Add(v, v)
            more = Less(twice, limit)
        }>
    }"""
    check(target, parsed(text, x=np.float32(7)), [np.float32(112), np.float32([14, 28, 56, 112])])


def test_slicing_by_the_iteration_reads_nothing_back():
    text = """g (float[t, 2] x, int64 n) => (y) <int64[1] zero = {0}, int64[1] one = {1}> {
        y = Loop(n, ) <body = b (i, c) => (c, out) {
            start = Unsqueeze(i, zero)
            end = Add(start, one)
            row = Slice(x, start, end)
            out = Neg(row)
        }>
    }"""
    case = parsed(text, x=floats(6, 2), n=np.int64(6))
    model = session("vulkan", case)
    (y,) = model.run_on_device(None, case.feed)
    assert model.transferred_bytes[1] == 0
    assert_same(y.numpy(), -case.feed["x"][:, None])


def test_a_loop_stacks_strings():
    text = """g (string[3] x, int64 n) => (y) {
        y = Loop(n, ) <body = b (i, c) => (c, twice) {
            word = Gather(x, i)
            twice = StringConcat(word, word)
        }>
    }"""
    x = np.array(["a", "", "bc"], object)
    check("cpu", parsed(text, x=x, n=np.int64(3)), [x + x])


@every_target_if_full
def test_scan_follows_its_axes_and_directions(target):
    x = floats(2, 3, 4)
    for axis, backwards, out_axis, prepends in itertools.product((1, -1), (0, 1), (0, -2), (0, 1)):
        text = f"""g (float[2, 3, 4] x, float[?, ?] start) => (last, all) {{
            last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
                scan_input_directions = [{backwards}], scan_output_axes = [{out_axis}],
                scan_output_directions = [{prepends}],
                body = b (s, row) => (next, next) {{ next = Add(s, row) }}>
        }}"""
        sums = np.moveaxis(x, axis, 0)[:: -1 if backwards else 1].cumsum(0)
        stacked = np.moveaxis(sums[:: -1 if prepends else 1], 0, out_axis)
        assert_same(run(target, parsed(text, x=x, start=0 * sums[0])), [sums[-1], stacked])


@every_target
def test_opset_8_scan_stops_each_row_at_its_length(target):
    text = """g (int64[3] lengths, float[3, 2] start, float[3, 4, 2] x) => (last, all) {
        last, all = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = b (s, row) => (next, next) { next = Add(s, row) }>
    }"""
    lengths, start, x = ints(4, 0, 2), floats(3, 2), floats(3, 4, 2)
    last, stacked = start.copy(), np.zeros_like(x)
    for row, length in enumerate(lengths):
        for step in range(length):
            stacked[row, step] = last[row] = last[row] + x[row, length - 1 - step]
    check(target, parsed(text, 8, lengths=lengths, start=start, x=x), [last, stacked])


def test_scanned_inputs_must_have_one_length():
    text = """g (float[3] a, float[4] b) => (y) {
        y = Scan(a, b) <num_scan_inputs = 2, body = b (p, q) => (sum) { sum = Add(p, q) }>
    }"""
    with pytest.raises(ferrite.FerriteError, match="input 1 has 4 slices, but input 0 has 3"):
        session("cpu", parsed(text))
