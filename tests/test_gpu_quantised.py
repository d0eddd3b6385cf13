"""The GPU providers' own quantised products, with the kernels of each class of device."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.harness import Constant, assert_same, floats, graph, one_node, reference, run
from tests.onnx_run import GPUS, inspect
from tests.quantised import codes, scales

every_gpu = pytest.mark.parametrize("gpu", GPUS)
every_class = pytest.mark.parametrize(
    "options",
    [{"device_class": "discrete"}, {"device_class": "integrated", "mask_features": "all"}],
    ids=["discrete", "weakest"],
)


def assert_native(gpu, case, op, folder):
    onnx.save(case.model, folder / "model.onnx")
    nodes = inspect(gpu, "--no-fallback", folder / "model.onnx")["nodes"]
    assert [node["reason"] for node in nodes if node["op"] == op] == ["native"]


@every_gpu
@every_class
@pytest.mark.parametrize("rows", [1, 37])
def test_a_matrix_product_is_exact_beyond_the_reach_of_floats(gpu, options, rows):
    a, b = codes("uint8", rows, 1500) | 128, codes("int8", 1500, 22) | -128
    a_zero, b_zero = np.uint8(3), codes("int8", 22) & 15 | 112
    expected = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    assert np.abs(expected).min() > 2**24
    case = one_node("MatMulInteger", [a, Constant(b), a_zero, Constant(b_zero)])
    assert_same(run(gpu, case, **options), [expected])


@every_gpu
@every_class
@pytest.mark.parametrize("groups", [1, 8])
def test_a_convolution_pads_with_its_zero_point(gpu, options, groups):
    x, w = codes("int8", 1, 8, 5, 6), codes("uint8", 8 if groups > 1 else 10, 8 // groups, 3, 3)
    x_zero, w_zero = np.int8(-7), codes("uint8", len(w))
    attributes = {"pads": [1, 0, 2, 1], "group": groups}
    centred = [x.astype(np.float64) - x_zero, (w.T.astype(np.float64) - w_zero).T]
    expected = reference(one_node("Conv", centred, **attributes))[0].astype(np.int32)
    case = one_node("ConvInteger", [x, Constant(w), x_zero, Constant(w_zero)], **attributes)
    assert_same(run(gpu, case, **options), [expected])


def four_bit_product(a, symbolic=True, columns=21, block=32):
    """Return the case, and its weights as floats. Sizes that vary get the kernels for many rows."""
    depth = a.shape[-1]
    blocks = depth // block
    b, zero = codes("uint8", columns, blocks, block // 2), codes("uint8", columns, blocks // 2)
    scale = scales(columns, blocks).astype(a.dtype)
    inputs = [a, Constant(b), Constant(scale), Constant(zero)]
    attributes = {"K": depth, "N": columns, "block_size": block}
    case = one_node("MatMulNBits", inputs, domain="com.microsoft", symbolic=symbolic, **attributes)
    b, zero = (np.stack([v & 15, v >> 4], -1).reshape(columns, blocks, -1) for v in (b, zero))
    return case, ((np.float32(b) - zero) * scale[..., None]).reshape(columns, depth).T


@every_gpu
@every_class
@pytest.mark.parametrize("rows", [(), (7,), (2, 20)], ids=str)
def test_four_bit_weights_expand_as_they_are_read(gpu, options, rows):
    a = floats(*rows, 320)
    case, weights = four_bit_product(a, symbolic=rows != ())
    assert_same(run(gpu, case, **options), [a @ weights])


@pytest.mark.parametrize("matrices", ["on", "off"])
def test_four_bit_weights_multiply_float16(matrices):
    a = np.float16(floats(7, 64) / 4)
    case, weights = four_bit_product(a)
    assert_same(run("vulkan", case, cooperative_matrix=matrices), [np.float16(a @ weights)])


@every_gpu
def test_four_bit_weights_have_their_own_kernel(gpu, tmp_path):
    case, _ = four_bit_product(floats(1, 64), symbolic=False)
    assert_native(gpu, case, "com.microsoft.MatMulNBits", tmp_path)


@every_gpu
def test_a_convolution_of_dequantised_tensors_is_an_integer_one(gpu, tmp_path):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "w_scale"], ["b"], axis=0),
        helper.make_node("Conv", ["a", "b", "bias"], ["y"], pads=[1] * 4),
    ]
    inputs = {
        "x": codes("uint8", 1, 4, 5, 5),
        "x_scale": Constant(np.float32(0.001)),
        "x_zero": Constant(np.uint8(100)),
        "w": Constant(codes("int8", 6, 4, 3, 3)),
        "w_scale": Constant(scales(6)),
        "bias": Constant(floats(6)),
    }
    case = graph(nodes, inputs, ["y"])
    assert_native(gpu, case, "ConvInteger", tmp_path)
    assert_same(run(gpu, case), reference(case))
