"""A new sequence length costs no compilation."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import ferrite
from tests.onnx_run import GPUS

WIDTH, HEADS, VOCABULARY, MAX_LENGTH = 32, 4, 50, 128
WEIGHT_SHAPES = {
    "words": (VOCABULARY, WIDTH),
    "places": (MAX_LENGTH, WIDTH),
    "wq": (WIDTH, WIDTH),
    "wk": (WIDTH, WIDTH),
    "wv": (WIDTH, WIDTH),
    "gain": (WIDTH,),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
}
# One encoder layer, with its shapes worked out in the graph as exporters write them.
ENCODER = f"""
<ir_version: 10, opset_import: ["" : 21]>
encoder (int64[batch, length] tokens) => (float[batch, length, {WIDTH}] y)
<int64 zero = {{0}}, int64 one = {{1}}, int64[2] per_head = {{{HEADS}, -1}}, float scale = {{0.25}}>
{{
    sizes = Shape(tokens)
    length = Gather(sizes, one)
    positions = Range(zero, length, one)
    word = Gather(words, tokens)
    place = Gather(places, positions)
    x = Add(word, place)
    split = Concat<axis = 0>(sizes, per_head)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
    products = MatMul(q, k)
    scores = Mul(products, scale)
    attention = Softmax(scores)
    heads = MatMul(attention, v)
    beside = Transpose<perm = [0, 2, 1, 3]>(heads)
    merged = Shape(x)
    attended = Reshape(beside, merged)
    residual = Add(x, attended)
    normal = LayerNormalization(residual, gain)
    wide = MatMul(normal, up)
    active = Relu(wide)
    narrow = MatMul(active, down)
    y = Add(normal, narrow)
}}"""


def encode(w, tokens):
    """The same layer in NumPy, in float64."""
    x = w["words"].astype(np.float64)[tokens] + w["places"][: tokens.shape[1]]
    q, k, v = ((x @ w[name]).reshape(*tokens.shape, HEADS, -1) for name in ("wq", "wk", "wv"))
    attention = np.exp(0.25 * np.einsum("bihd,bjhd->bhij", q, k))
    attention /= attention.sum(-1, keepdims=True)
    x += np.einsum("bhij,bjhd->bihd", attention, v).reshape(x.shape)
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w["gain"]
    return x + np.maximum(x @ w["up"], 0) @ w["down"]


@pytest.mark.parametrize("provider", ["cpu", *GPUS])
@pytest.mark.parametrize("lengths", [range(1, 101), range(101, 1, -1)], ids=["up", "down"])
def test_a_hundred_lengths_compile_nothing_after_the_first_few(lengths, provider):
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(0, 0.4, shape).astype(np.float32)
        for name, shape in WEIGHT_SHAPES.items()
    }
    model = onnx.parser.parse_model(ENCODER)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    session = ferrite.InferenceSession(model.SerializeToString(), providers=[provider])

    counts = []
    for length in lengths:
        tokens = random.integers(VOCABULARY, size=(1, length))
        (y,) = session.run(None, {"tokens": tokens})
        np.testing.assert_allclose(y, encode(weights, tokens), rtol=1e-4, atol=1e-4)
        counts.append(session.compile_count)
    assert counts[0] > 0
    assert counts[3:] == [counts[2]] * 97
