"""Fourier transforms against numpy, and mel filters against onnx.reference."""

import numpy as np
import pytest

from ferrite import FerriteError
from tests.harness import (
    Constant,
    assert_same,
    check,
    every_target,
    every_target_if_full,
    floats,
    one_node,
    run,
    session,
)


def scalar(value):
    return Constant(np.array(value, np.int64))


def joined(parts):
    return parts.astype(np.float64) @ np.array([1, 1j])[: parts.shape[-1]]


def split(numbers, dtype=np.float32):
    return np.stack([numbers.real, numbers.imag], -1).astype(dtype)


@every_target_if_full
@pytest.mark.parametrize("length", [1, 2, 3, 8, 11, 13, 35, 60])
def test_dft_of_every_kind_of_length(target, length):
    x = floats(3, length, 2)
    check(target, one_node("DFT", [x]), [split(np.fft.fft(joined(x)))])


@pytest.mark.parametrize("length", [6, 10, 60, 400])
def test_the_middle_bin_of_a_real_signal_is_exactly_real(length):
    (y,) = run("cpu", one_node("DFT", [floats(3, length, 1)]))
    assert y[:, length // 2, 1].tolist() == [0, 0, 0]


@pytest.mark.parametrize("length", [400, 2**16, 3**9, 100_003])
def test_long_transforms_stay_accurate(length):
    x = floats(1, length, 2)
    (y,) = run("cpu", one_node("DFT", [x]))
    expected = np.fft.fft(joined(x))
    assert np.linalg.norm(joined(y) - expected) < 1e-6 * np.linalg.norm(expected)


@every_target_if_full
@pytest.mark.parametrize("length", [None, 4, 11, 15])
@pytest.mark.parametrize(
    ("transform", "parts", "attributes"),
    [
        (np.fft.ifft, 2, {"inverse": 1}),
        (np.fft.rfft, 1, {"onesided": 1}),
        (np.fft.irfft, 2, {"inverse": 1, "onesided": 1}),
    ],
)
def test_dft_pads_or_cuts_an_inner_axis(target, transform, parts, attributes, length):
    x = floats(2, 7, 3, parts)
    numbers = transform(joined(x) if parts == 2 else x[..., 0], length, axis=1)
    expected = split(numbers)[..., : 1 if transform is np.fft.irfft else 2]
    check(
        target,
        one_node("DFT", [x, length and scalar(length), scalar(-3)], **attributes),
        [expected],
    )


@every_target_if_full
def test_dft_of_doubles_and_of_nothing(target):
    x = floats(2, 11, 2).astype(np.float64)
    case = one_node("DFT", [x], symbolic=True)
    check(target, [case, case.fed(x[:0])])


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_the_default_axis_of_dft_changed(opset, axis):
    x = floats(2, 3, 5, 1)
    check("cpu", one_node("DFT", [x], opset=opset), [split(np.fft.fft(joined(x), axis=axis))])


@every_target
@pytest.mark.parametrize("parts", [(), (2,)])
def test_stft_takes_complex_signals_and_those_with_no_last_axis(target, parts):
    window = abs(floats(20))

    def expected(case):
        x = case.feed["x0"]
        frames = np.lib.stride_tricks.sliding_window_view(joined(x) if parts else x, 20, 1)[:, ::7]
        return [split(np.fft.fft(frames * window)[..., : 20 if parts else 11])]

    inputs = [floats(2, 50, *parts), scalar(7), Constant(window)]
    case = one_node("STFT", inputs, onesided=int(not parts), symbolic=True)
    check(target, [case, case.fed(floats(3, 61, *parts))], expected)


@every_target_if_full
def test_the_faint_bins_of_a_short_constant_frame_keep_their_size(target):
    """If both parts rounded to zero, a vocoder's atan(imaginary / real) would be NaN."""
    window, levels = np.hanning(21)[:20].astype(np.float32), floats(9, 1)
    case = one_node("STFT", [levels.repeat(20, 1), scalar(5), Constant(window)])
    exact = np.fft.rfft(levels.astype(np.float64) * window)
    assert_same(abs(joined(run(target, case)[0][:, 0])).astype(np.float64), abs(exact), 1e-3, 1e-14)


def test_a_longer_signal_costs_no_compilation():
    case = one_node("STFT", [floats(2, 999, 1), scalar(160), None, scalar(400)], symbolic=True)
    loaded = session("cpu", case)
    loaded.run(None, case.feed)
    compiled = loaded.compile_count
    assert loaded.run(None, {"x0": floats(2, 16_000, 1)})[0].shape == (2, 98, 201, 2)
    assert loaded.compile_count == compiled


@every_target_if_full
@pytest.mark.parametrize(
    ("bands", "length", "rate", "lowest", "highest"),
    [(80, 400, 16_000, 0, 8000), (13, 63, 22_050, 125.5, 7600), (0, 8, 100, 0, 50)],
)
def test_mel_filters(target, bands, length, rate, lowest, highest):
    inputs = [*np.int32([bands, length, rate]), *np.float32([lowest, highest])]
    check(target, one_node("MelWeightMatrix", inputs))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [floats(2, 4, 3)], "must have size 1 or 2"),
        ("DFT", [floats(2, 4, 1), scalar(0)], "length is 0"),
        ("DFT", [floats(2, 4, 1), None, scalar(-1)], "parts of complex numbers"),
        ("STFT", [floats(1, 9, 1), scalar(0), floats(4)], "frame_step 0 is not positive"),
        ("STFT", [floats(1, 3, 1), scalar(1), floats(4)], "shorter than a frame of 4"),
        ("STFT", [floats(1, 9, 1), scalar(1), floats(4), scalar(5)], "window has 4 elements"),
        ("MelWeightMatrix", [*np.int32([4, 8, 100]), *np.float32([30, 20])], "must rise"),
    ],
)
def test_errors_name_the_cause(op, inputs, message):
    with pytest.raises(FerriteError, match=message):
        run("cpu", one_node(op, inputs))
