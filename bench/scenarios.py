"""Cases that use a zoo model in other ways than its first data set does.

Their expected outputs come from ONNX Runtime with its optimisations off.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench import cases
from bench.runtimes import PAST, Feed, Run
from bench.worker import Case

# Below the vocabulary of every text model.
TOKEN_IDS = 8000


def oracle(case: Case) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(case.model), options)
    return lambda feed: session.run(None, feed)


def solved(case: Case) -> Case:
    return dataclasses.replace(case, outputs=case.play(oracle(case)))


def token_ids(batch: int, length: int) -> np.ndarray:
    return np.random.default_rng([batch, length]).integers(TOKEN_IDS, size=(batch, length))


def decoder_feed(ids: np.ndarray, past: int) -> dict[str, np.ndarray]:
    total = past + ids.shape[1]
    return {
        "input_ids": ids,
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(past, total)[None],
    }


def prompt(folder: Path, length: int) -> Case:
    """Return a prompt for a decoder, from an empty cache."""
    case = cases.from_folder(folder)
    empty = {name: past[:, :, :0] for name, past in case.inputs.items() if name.startswith(PAST)}
    feed = decoder_feed(token_ids(1, length), 0) | empty
    return solved(dataclasses.replace(case, inputs=feed))


def decode_loop(folder: Path, past: int, count: int) -> Case:
    """Return the tokens after such a prompt, which are given, so that all take one path."""
    first = prompt(folder, past)
    names = [name for name in first.inputs if name.startswith(PAST)]
    ids = token_ids(1, count)
    start, *later = (decoder_feed(ids[:, [k]], past + k) for k in range(count))
    inputs = start | dict(zip(names, first.outputs[1:]))
    return solved(dataclasses.replace(first, inputs=inputs, later=later, carried=names))


def sentences(folder: Path, shapes: Sequence[tuple[int, int]]) -> Case:
    """Return a run of a BERT encoder for each batch size and length."""
    first, *later = (sentence_feed(token_ids(*shape)) for shape in shapes)
    return solved(dataclasses.replace(cases.from_folder(folder), inputs=first, later=later))


def sentence_feed(ids: np.ndarray) -> Feed:
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
