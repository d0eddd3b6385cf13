"""The native recurrent cells of every class of device, on the Vulkan device."""

import numpy as np
import pytest

from tests.harness import Constant, assert_same, floats, one_node, onnx_runtime, reference, session

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# The hidden size decides whether R stays in registers.
CASES = [
    ("LSTM", 8, "discrete", {"direction": "bidirectional", "clip": 0.5}),
    ("LSTM", 132, "discrete", {"direction": "bidirectional"}),
    ("LSTM", 37, "weakest", {"direction": "reverse", "input_forget": 1}),
    ("GRU", 6, "weakest", {}),
    ("GRU", 36, "weakest", {"direction": "bidirectional"}),
    ("GRU", 20, "software", {"linear_before_reset": 1}),
    ("RNN", 5, "software", {"direction": "bidirectional", "activations": ["Relu", "Relu"]}),
]
DEVICES = {
    "discrete": {"device_class": "discrete"},
    "weakest": {"device_class": "integrated", "mask_features": "all"},
    "software": {"device_class": "software"},
}


def recurrence(op, units, steps, batch, dtype=np.float32, **attributes):
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, first = GATES[op] * units, attributes.get("layout")

    def values(*shape, seed=0):
        return (np.round(floats(*shape, seed=seed) * 8) / 64).astype(dtype)

    state = (batch, count, units) if first else (count, batch, units)
    weights = [values(count, rows, 12), values(count, rows, units), values(count, 2 * rows)]
    x = values(*((batch, steps) if first else (steps, batch)), 12)
    inputs = [x, *map(Constant, weights), None, values(*state)]
    if op == "LSTM":
        inputs += [values(*state, seed=1), Constant(values(count, 3 * units))]
    outputs = 3 if op == "LSTM" else 2
    return one_node(op, inputs, outputs, opset=14, symbolic=True, hidden_size=units, **attributes)


@pytest.mark.parametrize(("op", "units", "device", "attributes"), CASES)
def test_one_session_serves_every_length_and_batch(op, units, device, attributes):
    cases = [recurrence(op, units, *sizes, **attributes) for sizes in [(5, 3), (4, 6), (1, 1)]]
    loaded = session("vulkan", cases[0], **DEVICES[device])
    for case in cases:
        assert_same(loaded.run(None, case.feed), onnx_runtime(case))


@pytest.mark.parametrize("units", [4, 36])
def test_the_batch_axis_may_come_first(units):
    case = recurrence("LSTM", units, 3, 2, layout=1)
    plain = recurrence("LSTM", units, 3, 2)
    y, *states = reference(plain.fed(*(array.swapaxes(0, 1) for array in case.feed.values())))
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_same(session("vulkan", case).run(None, case.feed), expected)


@pytest.mark.parametrize(("units", "steps"), [(4, 1100), (36, 9)])
def test_float16_keeps_its_state_in_float32(units, steps):
    case = recurrence("LSTM", units, steps, 2, np.float16)
    wide = onnx_runtime(recurrence("LSTM", units, steps, 2))
    got = session("vulkan", case).run(None, case.feed)
    assert_same(got, [array.astype(np.float16) for array in wide], rtol=2**-10, atol=1e-6)


@pytest.mark.parametrize("units", [4, 36])
def test_no_steps_leave_the_initial_state(units):
    case = recurrence("GRU", units, 0, 2)
    y, hidden = session("vulkan", case).run(None, case.feed)
    assert y.shape == (0, 1, 2, units)
    assert_same(hidden, case.feed["x5"])
