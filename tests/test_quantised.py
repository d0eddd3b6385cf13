"""ONNX's quantised operators."""

import json
import math

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import ferrite
from tests.harness import (
    Constant,
    check,
    every_target,
    every_target_if_full,
    floats,
    graph,
    one_node,
    onnx_runtime,
    reference,
    run,
)
from tests.onnx_run import inspect
from tests.quantised import codes, scales

INTEGERS = ["int8", "uint8", "int16", "uint16", "int4", "uint4", "int2", "uint2"]
FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
TYPES = [*INTEGERS, *FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
# The shapes of the input and of its scale, and the attributes.
GRANULARITIES = [
    ((), (), {}),
    ((3, 0, 2), (1,), {}),
    ((19,), (19,), {"axis": 0}),
    ((2, 5, 13), (5,), {}),
    ((2, 5, 13), (13,), {"axis": -1}),
    ((7, 11), (3, 11), {"axis": 0, "block_size": 3}),
    ((3, 37), (3, 3), {"block_size": 16}),
    ((2, 3, 32), (2, 3, 2), {"axis": -1, "block_size": 16}),
]


def pairings(target):
    """Each type meets each granularity on the CPU, and elsewhere one of them."""
    for t, dtype in enumerate(TYPES):
        for g, (shape, scale_shape, attributes) in enumerate(GRANULARITIES):
            if target == "cpu" or g == (t + 3) % len(GRANULARITIES):
                zero = (
                    codes(dtype, *scale_shape)
                    if dtype in INTEGERS
                    else np.zeros(scale_shape, dtype)
                )
                yield (
                    dtype,
                    shape,
                    [scales(*scale_shape), zero],
                    {"symbolic": (t + g) % 2 == 1, **attributes},
                )


@every_target_if_full
def test_quantize(target):
    for _, shape, parameters, attributes in pairings(target):
        x = np.asarray(floats(*shape) * 10 ** floats(*shape, seed=1))
        check(target, one_node("QuantizeLinear", [x, *parameters], **attributes))


@every_target_if_full
def test_dequantize(target):
    for dtype, shape, parameters, attributes in pairings(target):
        case = one_node("DequantizeLinear", [codes(dtype, *shape), *parameters], **attributes)
        check(target, case, rtol=0, atol=0)


@every_target
def test_the_division_is_correctly_rounded(target):
    """Each quotient is so near a tie that one unit in its last place decides the result."""
    scale = scales(512)
    ties = (np.arange(512, dtype=np.float32) * 37 - 9000.5) * scale
    x = np.stack([np.nextafter(ties, -1e9), ties, np.nextafter(ties, 1e9)])
    expected = np.rint(x / scale).astype(np.int16)
    assert (np.rint(x * (1 / scale)) != expected).any()
    check(
        target,
        one_node("QuantizeLinear", [x, Constant(scale), np.zeros(512, np.int16)]),
        [expected],
    )


@every_target_if_full
def test_huge_values_saturate(target):
    """onnx.reference overflows int32 on these."""
    x = np.float32([np.inf, -np.inf, 3e38, -3e38, 2**31])
    case = one_node("QuantizeLinear", [x, np.float32(0.5), np.int8(-3)])
    check(target, case, [np.int8([127, -128, 127, -128, 127])])


@every_target_if_full
def test_the_scale_or_an_attribute_gives_the_precision(target):
    """onnx.reference divides in the wider of the two types, whatever the scale's is."""
    x, zero = np.float32([2049]), np.int16(0)
    check(target, one_node("QuantizeLinear", [x, np.float16(1), zero]), [np.int16([2048])])
    precise = one_node("QuantizeLinear", [x, np.float16(1), zero], precision=onnx.TensorProto.FLOAT)
    check(target, precise, [np.int16([2049])])


@pytest.mark.parametrize("opset", [10, 13, 19, 21])
def test_a_round_trip_at_older_opsets(opset):
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale"], ["y"]),
    ]
    inputs = {"x": floats(3, 9), "scale": Constant(scales())}
    check("cpu", graph(nodes, inputs, ["y"], opsets={"": opset}), onnx_runtime)


def test_folding_does_not_dequantise_a_weight(tmp_path):
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "scale"], ["real"], name="dequantise"),
        helper.make_node("MatMul", ["x", "real"], ["y"]),
    ]
    inputs = {"x": floats(3, 8), "w": Constant(codes("int8", 8, 5)), "scale": Constant(scales(5))}
    case = graph(nodes, inputs, ["y"])
    check("cpu", case)
    onnx.save(case.model, tmp_path / "model.onnx")
    steps = inspect("cpu", tmp_path / "model.onnx")["steps"]
    assert "DequantizeLinear" in json.dumps(steps)


@every_target_if_full
def test_dynamic_quantize(target):
    x = floats(3, 5, 7)
    case = one_node("DynamicQuantizeLinear", [x], 3, symbolic=True)
    others = [np.abs(x) + 1, -np.abs(x), x * 0, floats(2, 2, 40_001)]
    check(target, [case, *map(case.fed, others)])


@every_target
def test_integer_sums_are_exact_beyond_float32(target):
    a, b = codes("uint8", 3, 4099) | 0xC1, codes("uint8", 4099, 17) | 0xC1
    check(target, one_node("MatMulInteger", [a, Constant(b)]), [a.astype(np.int32) @ b])


@every_target_if_full
@pytest.mark.parametrize(
    ("left", "right", "left_zero", "right_zero"),
    [
        ((5, 33), (33, 19), (), ()),
        ((5, 33), (33, 19), (5,), (19,)),
        ((2, 1, 3, 7), (4, 7, 9), (2, 1, 3, 1), (4, 1, 9)),
        ((7,), (2, 7, 9), (1,), (9,)),
        ((4, 7), (7,), (), ()),
        ((4, 0), (0, 3), (), ()),
    ],
)
def test_matmul_integer(target, left, right, left_zero, right_zero):
    """onnx.reference does not apply a vector of zero points to the rows."""
    inputs = [
        codes("uint8", *left),
        codes("int8", *right),
        codes("uint8", *left_zero),
        codes("int8", *right_zero),
    ]
    a, b, a_zero, b_zero = (x.astype(np.int32) for x in inputs)
    expected = (a - (a_zero[:, None] if a_zero.size > 1 and a_zero.ndim == 1 else a_zero)) @ (
        b - b_zero
    )
    check(target, one_node("MatMulInteger", inputs, symbolic=True), [expected])


CONVOLUTIONS = [
    ((2, 3, 9, 8), (11, 3, 3, 2), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
    ((1, 6, 7, 7), (9, 2, 3, 3), {"group": 3, "dilations": [2, 1], "pads": [2, 1, 2, 1]}),
    ((1, 10, 6, 5), (10, 1, 3, 3), {"group": 10, "auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    ((2, 4, 11), (5, 4, 3), {"auto_pad": "SAME_UPPER"}),
    ((1, 2, 4, 3, 5), (3, 2, 2, 1, 2), {}),
]


@every_target_if_full
@pytest.mark.parametrize(("image", "filters", "attributes"), CONVOLUTIONS)
def test_conv_integer(target, image, filters, attributes):
    """The oracle is ONNX Runtime's float Conv, which is exact at these sizes."""
    x, w, w_zero = codes("uint8", *image), codes("int8", *filters), codes("int8", filters[0])
    centred = [x - np.float32(7), (w.T - w_zero.astype(np.float32)).T]
    (expected,) = onnx_runtime(one_node("Conv", centred, opset=21, **attributes))
    case = one_node(
        "ConvInteger", [x, Constant(w), np.uint8(7), w_zero], symbolic=True, **attributes
    )
    check(target, case, [expected.astype(np.int32)])


@every_target_if_full
@pytest.mark.parametrize(("image", "filters", "attributes"), CONVOLUTIONS)
def test_qlinear_conv(target, image, filters, attributes):
    """Seven-bit activations keep ONNX Runtime's 16-bit partial sums from saturating."""
    count = filters[0]
    x = [codes("uint8", *image) >> 1, scales(), np.uint8(60)]
    w = [codes("int8", *filters), scales(count), np.zeros(count, np.int8)]
    bias = codes("int16", count).astype(np.int32) >> 3
    inputs = [*x, *map(Constant, w), np.float32(0.2), np.uint8(131), Constant(bias)]
    check(target, one_node("QLinearConv", inputs, opset=21, **attributes), onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize("dtype", ["uint8", "int8", "float8_e4m3fn"])
def test_qlinear_matmul_by_rows_and_columns(target, dtype):
    """The scales are powers of two, so that the formula is exact."""
    a, b = (np.asarray(codes("uint4", *s), np.float32) for s in [(2, 5, 9), (9, 11)])
    a_scale, b_scale = (2 ** codes("int2", n).astype(np.float32) for n in (5, 11))
    zero, three = np.zeros((), dtype), np.float32(3).astype(dtype)
    real = (a * a_scale[:, None]) @ (b * b_scale) / 64
    expected = ((np.rint(real) if "int" in dtype else real) + 3).astype(dtype)
    inputs = [a.astype(dtype), a_scale, zero, b.astype(dtype), b_scale, zero, np.float32(64), three]
    check(target, one_node("QLinearMatMul", inputs), [expected])


@every_target_if_full
@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
def test_pack_and_unpack(target, word):
    forms = [{"bits": bits} for bits in (1, 3, 4, 7, 8)]
    forms += [
        {"radix": r, "group_size": g}
        for r, g in [(3, 5), (5, 3), (16, 8), (3, 39), (255, 7), (2, 62)]
    ]
    for k, form in enumerate(forms):
        shape, axis = [((3, 131), -1), ((67, 2), 0), ((2, 1, 3), 1)][k % 3]
        x = (codes("uint16", *shape) % form.get("radix", 1 << form.get("bits", 0))).astype(np.uint8)
        pack = one_node("Pack", [x], axis=axis, output_type=word, symbolic=k % 2 == 0, **form)
        check(target, pack)
        inputs = [*reference(pack), np.int64(shape[axis])]
        check(target, one_node("Unpack", inputs, axis=axis, symbolic=k % 2 == 1, **form), [x])


@every_target_if_full
@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_dequantize_packed(target, name):
    """Random bytes include infinite and NaN scales."""
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    shape = [12, 2 * elements]
    x = codes("uint8", math.prod(shape) // elements * size)
    check(
        target, one_node("DequantizePacked", [x], format=name, shape=shape), rtol=1e-6, atol=1e-30
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [floats(2, 3), scales(2)], {}, r"scale has shape \[2\].* needs \[3\]"),
        (
            "DequantizeLinear",
            [codes("int8", 2, 5), scales(2, 2)],
            {"block_size": 2},
            r"needs \[2,3\]",
        ),
        (
            "QuantizeLinear",
            [floats(2), scales(), np.int8(0)],
            {"output_dtype": 2},
            "zero point is int8",
        ),
        ("MatMulInteger", [codes("int8", 2, 3), codes("int8", 4, 2)], {}, "inner sizes differ"),
        ("Pack", [codes("uint8", 4)], {}, "either bits, or both"),
        ("Pack", [codes("uint8", 4)], {"radix": 3, "group_size": 40}, "exceeds int64"),
        ("Unpack", [codes("uint8", 2), np.int64(9)], {"bits": 3}, "9 codes take 4 words"),
        (
            "DequantizePacked",
            [codes("uint8", 17)],
            {"format": "gguf:q4_0", "shape": [32]},
            "takes 18 bytes",
        ),
        (
            "DequantizePacked",
            [codes("uint8", 18)],
            {"format": "q4", "shape": [32]},
            "unknown format 'q4'",
        ),
    ],
)
def test_mistakes_are_named(op, inputs, attributes, message):
    with pytest.raises(ferrite.FerriteError, match=message):
        run("cpu", one_node(op, inputs, **attributes))
