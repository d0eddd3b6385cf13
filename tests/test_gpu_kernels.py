"""The tiled kernels of every class of device, on each GPU provider, against the CPU provider."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

import ferrite
from tests.onnx_run import GPUS

# Each is a body that gives y, the shapes of its inputs, and those of its constants.
PRODUCT = ("p = MatMul(x, w)  y = Add(p, b)", {"x": [70, 300]}, {"w": [300, 52], "b": [52]})
CASES = {
    "product": PRODUCT,
    "one row": ("y = MatMul(x, w)", {"x": [1, 1030], "w": [1030, 37]}, {}),
    "convolution": (
        "c = Conv<pads=[1,1,1,1], strides=[1,2]>(x, w)  y = Relu(c)",
        {"x": [1, 8, 9, 11]},
        {"w": [20, 8, 3, 3]},
    ),
    "attention": (
        "y = Attention<is_causal=1>(q, k, v)",
        {"q": [1, 4, 3, 16], "k": [1, 2, 70, 16], "v": [1, 2, 70, 16]},
        {},
    ),
    "rows": ("y = Softmax(x)", {"x": [5, 700]}, {}),
    "recurrence": (
        "y = LSTM<hidden_size=40>(x, w, r)",
        {"x": [3, 1, 20]},
        {"w": [1, 160, 20], "r": [1, 160, 40]},
    ),
}


def run(case, options=None, dtype=np.float32, gpu="vulkan"):
    """On the CPU without options. Values are multiples of 1/16, so sums of products are exact."""
    body, inputs, constants = case
    random = np.random.default_rng(0)

    def values(shape):
        return (random.integers(-8, 9, shape) / 16).astype(dtype)

    element = "float" if dtype == np.float32 else "float16"
    signature = ", ".join(f"{element}{shape} {name}" for name, shape in inputs.items())
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 23]> g ({signature}) => (y) {{ {body} }}'
    )
    for name, shape in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(values(shape), name))
    session = ferrite.InferenceSession(
        model.SerializeToString(),
        ferrite.SessionOptions(entries=[("no_fallback", "1"), *(options or {}).items()]),
        providers=["cpu" if options is None else gpu],
    )
    return session.run(None, {name: values(shape) for name, shape in inputs.items()})[0]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "options",
    [{"device_class": "discrete"}, {"device_class": "integrated", "mask_features": "all"}],
    ids=["discrete", "weakest"],
)
@pytest.mark.parametrize("gpu", GPUS)
def test_the_kernels_for_hardware_agree_with_the_cpu(name, options, gpu):
    assert_allclose(run(CASES[name], options, gpu=gpu), run(CASES[name]), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("matrices", ["on", "off"])
def test_float16_products_sum_in_float32(matrices):
    got = run(PRODUCT, {"cooperative_matrix": matrices}, np.float16)
    assert_array_equal(got, run(PRODUCT, dtype=np.float16))


def test_tuning_stores_its_choice_and_obeys_it(tmp_path):
    file = tmp_path / "choices é.txt"
    options = {"tuning_file": str(file), "device_class": "software"}
    assert_array_equal(run(PRODUCT, options), run(PRODUCT))
    key, choice = file.read_text().split()
    edited = f"\ufeff\r\n{key} {1 - int(choice)}".encode()
    file.write_bytes(edited)
    assert_array_equal(run(PRODUCT, options), run(PRODUCT))
    assert file.read_bytes() == edited


def test_tuning_leaves_another_kind_of_file_alone(tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("buy milk\n")
    with pytest.raises(ferrite.FerriteError, match="line 1 of the tuning file"):
        run(PRODUCT, {"tuning_file": str(file)})
    assert file.read_text() == "buy milk\n"
    with pytest.raises(ferrite.FerriteError, match="cannot write the tuning file"):
        run(PRODUCT, {"tuning_file": str(tmp_path / "missing" / "choices.txt")})
    with pytest.raises(ferrite.FerriteError, match="cannot read the tuning file"):
        run(PRODUCT, {"tuning_file": str(tmp_path)})
