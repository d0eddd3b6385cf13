"""A speech model and a chat model behave as they do on ONNX Runtime."""

import functools
import json

import numpy as np
import onnxruntime
import pytest

import ferrite
from tests.harness import floats, session_options
from tests.onnx_run import TARGETS
from tools import data

# The interpreter would take hours, and masking features changes nothing that node cases miss.
compiled_targets = pytest.mark.parametrize(
    "target", [name for name in TARGETS if name != "reference" and "-" not in name]
)
pytestmark = pytest.mark.full


def load(name, target):
    """Return the session, which is ONNX Runtime's for no target, and the model's data."""
    folder = data.generative([name]) / name
    if target is None:
        session = onnxruntime.InferenceSession(folder / "model.onnx")
    else:
        session = ferrite.InferenceSession(folder / "model.onnx", session_options(target))
    return session, json.loads((folder / "data.json").read_text())


@functools.cache
def speech(target):
    session, given = load("kokoro", target)
    # A seeded vector stands in for a voice.
    feed = {"style": floats(1, 256) / 8, "speed": np.float32([1])}
    return session.run(None, feed | {"input_ids": np.int64([given["tokens"]])})


@compiled_targets
def test_kokoro_gives_each_phoneme_the_same_duration(target):
    """It amplifies rounding, so correct runs differ in their samples and even in loudness."""
    (waveform, durations), (expected_waveform, expected) = speech(target), speech(None)
    np.testing.assert_array_equal(durations, expected)
    assert waveform.shape == expected_waveform.shape
    assert np.isfinite(waveform).all()


@functools.cache
def greedy_answer(target, limit=16):
    session, given = load("smollm2_int4", target)
    caches = [port for port in session.get_inputs() if port.name.startswith("past")]
    cache = {port.name: np.zeros((1, port.shape[1], 0, 64), np.float32) for port in caches}
    prompt, answer = given["tokens"], []
    while len(answer) < limit and given["end"] not in answer:
        feed = {
            "input_ids": np.int64([answer[-1:] or prompt]),
            "attention_mask": np.ones((1, len(prompt) + len(answer)), np.int64),
        }
        present = [name.replace("past_key_values", "present") for name in cache]
        logits, *rows = session.run(["logits", *present], feed | cache)
        cache = dict(zip(cache, rows, strict=True))
        answer.append(int(logits[0, -1].argmax()))
    return answer


@compiled_targets
def test_int4_smollm2_gives_the_same_greedy_answer(target):
    assert len(set(greedy_answer(None))) > 5
    assert greedy_answer(target) == greedy_answer(None)
