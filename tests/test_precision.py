"""precision=float16 narrows products, and leaves in float32 what float16 would spoil."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import ferrite
from bench.cases import from_folder
from tests.harness import (
    Case,
    assert_same,
    every_target,
    every_target_if_full,
    floats,
    one_node,
    reference,
    relative_error,
    run,
    session_options,
)
from tests.onnx_run import GPUS, inspect
from tools import data

# For a few roundings to 11 bits, and for a whole model, as the zoo's float16 exports have it.
SMALL_BOUND = 2e-3
MODEL_BOUND = 1e-2
X, W, V = floats(6, 16), floats(16, 16) / 4, floats(16, 16, seed=1) / 4
LOWEST = np.finfo(np.float32).min


def parse(body, feed, **constants):
    """Return a case whose `body` gives y."""
    feed = {name: np.asarray(array) for name, array in feed.items()}
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 23]> g () => (y) {{ {body} }}'
    )
    for name, array in feed.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, array.shape))
    for name, value in constants.items():
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return Case(model, feed)


def narrowed_error(target, case):
    return relative_error(run(target, case, precision="float16")[0], reference(case)[0])


def report(provider, case, folder):
    onnx.save(case.model, folder / "model.onnx")
    return inspect(provider, "--option", "precision=float16", folder / "model.onnx")


@every_target
def test_a_product_rounds_its_operands(target):
    x, w = np.round(X * 3), np.round(W * 12)
    nudged = [each * np.float32(1 + 2**-13) for each in (x, w)]
    case = parse("y = MatMul(x, w)", {"x": nudged[0]}, w=nudged[1])
    assert_same(run(target, case, precision="float16"), [x @ w], rtol=0, atol=0)
    assert relative_error(run(target, case, precision="float32")[0], nudged[0] @ nudged[1]) < 1e-6


# Each gives m from p, which is [1, 4, 4, 4].
BETWEEN = {
    "arithmetic": "a = Add(p, c)  b = Mul(a, p)  d = Div(b, two)  e = Sub(d, p)  f = Neg(e) "
    "g = Abs(f)  h = Max(g, p)  i = Min(h, two)  m = Clip(i, c, two)",
    "activations": "a = Gelu(p)  b = Elu(a)  d = LeakyRelu(b)  e = PRelu(d, c)  f = Mish(e) "
    "g = HardSwish(f)  h = Tanh(g)  i = Erf(h)  j = Relu(i)  k = Sigmoid(j)  m = HardSigmoid(k)",
    "normalisations": "a = LayerNormalization(p, four, four)  b = RMSNormalization(a, four) "
    "d = InstanceNormalization(b, four, four)  m = Softmax(d)",
    "pools": "a = MaxPool<kernel_shape=[2,2]>(p)  b = AveragePool<kernel_shape=[2,2]>(a) "
    'd = Resize(b, "", twice)  e = GlobalAveragePool(d)  m = Add(d, e)',
    "moves": "a, b = Split<axis=1, num_outputs=2>(p)  d = Concat<axis=1>(b, a) "
    "e = Transpose<perm=[0,1,3,2]>(d)  f = Pad(e, pads, c)  g = Gather<axis=1>(f, order) "
    "h = SpaceToDepth<blocksize=2>(g)  m = DepthToSpace<blocksize=2>(h)",
}


def between_convolutions(name):
    return parse(
        f"p = Conv(x, w)  {BETWEEN[name]}  y = ConvTranspose(m, w)",
        {"x": floats(1, 4, 4, 4)},
        w=floats(4, 4, 1, 1) / 2,
        c=0.25,
        two=2.0,
        four=np.float32([1, 2, 0.5, 1]),
        twice=np.float32([1, 1, 2, 2]),
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
        order=[3, 0, 2, 1],
    )


@every_target_if_full
@pytest.mark.parametrize("name", BETWEEN)
def test_the_work_between_products_is_narrowed(target, name, tmp_path):
    case = between_convolutions(name)
    assert 1e-5 < narrowed_error(target, case) < SMALL_BOUND
    assert report("reference", case, tmp_path)["operators"]["Cast"] == 2


def masked_attention(mask, fed):
    """Its second query sees no key, so it weighs all alike unless the mask becomes infinite."""
    hidden = np.triu(np.ones((6, 6), bool), 1) | (np.arange(6) == 1)[:, None]
    masks = {"mask": np.float32(hidden * mask)}
    return parse(
        "q = MatMul(x, w)  v = MatMul(x, u)  k = Transpose<perm=[0,2,1]>(v)  s = MatMul(q, k) "
        "t = Add(s, mask)  p = Softmax(t)  a = MatMul(p, v)  y = MatMul(a, w)",
        {"x": X[None] / 2} | (masks if fed else {}),
        w=W,
        u=V,
        **({} if fed else masks),
    )


@every_target
@pytest.mark.parametrize("fed", [False, True])
def test_attention_keeps_its_mask(target, fed):
    assert 1e-5 < narrowed_error(target, masked_attention(LOWEST, fed)) < SMALL_BOUND


@pytest.mark.parametrize("gpu", GPUS)
def test_a_gpu_takes_narrowed_attention_with_its_float32_mask(gpu, tmp_path):
    found = report(gpu, masked_attention(-1e9, True), tmp_path)
    assert {node["op"]: node["reason"] for node in found["nodes"]}[
        "ferrite.ScaledAttention"
    ] == "native"
    assert found["operators"]["Cast"] == 2


def after_product(body, feed=None, **constants):
    """Return a case whose `body` gives m from the product p, for a second product to read."""
    text = f"p = MatMul(x, w)  {body}  y = MatMul(m, v)"
    return parse(text, {"x": X} | (feed or {}), **({"w": W, "v": V} | constants))


VARIANCE = "s = Mul(p, p)  t = ReduceSum(s, last)  e = Add(t, tiny)  r = Sqrt(e)  m = Div(p, r)"
# Each overflows, vanishes or loses its digits if all of it is float16.
HAZARDS = {
    "large weights": after_product("m = Relu(p)", w=W * 1e6),
    "tiny weights": after_product("m = Relu(p)", w=W * 1e-8),
    "large factor": after_product("m = Mul(p, c)", c=1e5),
    "factors in a row": after_product("a = Mul(p, c)  b = Relu(a)  m = Mul(b, c)", c=500.0),
    "tiny factor": after_product("m = Mul(p, c)", c=1e-8),
    "tiny divisor": after_product("m = Div(p, c)", c=1e-6),
    "tiny channel": after_product(
        "m = Mul(p, c)", w=W * np.float32([1e-7, 1] * 8), c=np.float32([1e7, 1] * 8)
    ),
    "large offset": after_product("a = Add(p, c)  b = Relu(a)  m = Sub(b, c)", c=5000.0),
    "fed mask": after_product(
        "a = Add(p, mask)  m = Softmax(a)", {"mask": np.float32([[0], [LOWEST]] * 3)}
    ),
    "exponential": after_product("m = Exp(p)", w=W * 8),
    "power": after_product("m = Pow(p, c)", w=W * 300, c=2.0),
    "epsilon": after_product("a = Relu(p)  b = Add(a, c)  m = Log(b)", c=1e-10),
    "variance": after_product(VARIANCE, w=W * 300, last=[-1], tiny=1e-12),
    "running sum": after_product(
        "a = Abs(p)  b = Tile(a, times)  m = CumSum(b, axis)", w=W * 200, times=[200, 1], axis=0
    ),
    "long sum": parse(
        "y = MatMul(x, w)", {"x": floats(1, 40000) + 3}, w=np.ones((40000, 2), np.float32)
    ),
    "gram matrix": parse("t = Transpose(x)  y = MatMul(x, t)", {"x": floats(2, 20000) * 3}),
    "integer positions": parse(
        "a = Cast<to=1>(n)  y = MatMul(a, w)", {"n": np.int64([[70001], [3]])}, w=W[:1]
    ),
    "angles": parse(
        "a = MatMul(t, f)  b = Sin(a)  y = MatMul(b, v)",
        {"t": np.float32([[999], [2049]])},
        f=np.float32([2.0 ** -np.arange(16)]),
        v=V,
    ),
}


@every_target_if_full
@pytest.mark.parametrize("name", HAZARDS)
def test_what_float16_would_spoil_stays_in_float32(target, name):
    assert narrowed_error(target, HAZARDS[name]) < SMALL_BOUND


@pytest.mark.parametrize("name", HAZARDS)
def test_each_hazard_is_real(name):
    def halve(array):
        with np.errstate(over="ignore"):
            return np.float16(array) if array.dtype == np.float32 else array

    case, model = HAZARDS[name], onnx.ModelProto()
    model.CopyFrom(case.model)
    for each in model.graph.initializer:
        each.CopyFrom(numpy_helper.from_array(halve(numpy_helper.to_array(each)), each.name))
    for node in model.graph.node:
        if node.op_type == "Cast":
            node.attribute[0].i = onnx.TensorProto.FLOAT16
    naive = reference(Case(model, {key: halve(array) for key, array in case.feed.items()}))[0]
    assert not relative_error(np.float32(naive), reference(case)[0]) < SMALL_BOUND


def test_products_are_narrowed_again_after_a_spelled_out_normalisation(tmp_path):
    assert report("reference", HAZARDS["variance"], tmp_path)["operators"]["Cast"] == 4


@every_target_if_full
def test_boxes_keep_their_fractions_of_a_pixel(target):
    body = "p = MatMul(x, w)  s = Sigmoid(p)  c = Add(s, grid)  y = Mul(c, stride)"
    case = parse(body, {"x": X}, w=W, grid=np.arange(16, dtype=np.float32) * 20, stride=8.0)
    assert_same(run(target, case, precision="float16"), reference(case), rtol=0, atol=0.01)


def test_another_precision_is_refused():
    with pytest.raises(ferrite.FerriteError, match="expected float32 or float16, got 'half'"):
        run("cpu", one_node("Relu", [X]), precision="half")


@pytest.mark.full
@pytest.mark.parametrize("name", ["minilm", "mobilenet_v3_large", "llama_decode"])
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_a_zoo_model_stays_close_to_its_float32_outputs(name, target):
    case = from_folder(data.zoo([name]) / name)
    model = ferrite.InferenceSession(case.model, session_options(target, precision="float16"))
    outputs = zip(model.run(None, case.inputs), case.outputs, strict=True)
    assert 1e-5 < max(relative_error(*pair) for pair in outputs) < MODEL_BOUND
