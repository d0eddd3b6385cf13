"""The quantised operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

import ferrite
from tests.harness import (
    Constant,
    check,
    every_target,
    every_target_if_full,
    floats,
    ints,
    one_node,
    onnx_runtime,
    run,
)
from tests.quantised import codes, scales

both_signs = pytest.mark.parametrize("dtype", ["uint8", "int8"])


def node(op, inputs, outputs=1, **attributes):
    case = one_node(op, inputs, outputs, domain="com.microsoft", **attributes)
    for opset in case.model.opset_import:
        opset.version = 1 if opset.domain else 21
    return case


def parameters(dtype, *shape, seed=0):
    zero = codes(dtype, *shape, seed=seed) // 4 + (96 if dtype == "uint8" else 0)
    return [Constant(scales(*shape, seed=seed)), Constant(np.asarray(zero, dtype))]


def quantised(dtype, *shape, seed=0):
    return [codes(dtype, *shape, seed=seed), *parameters(dtype, seed=seed)]


def weights(*shape):
    """Seven bits keep ONNX Runtime's 16-bit partial sums from saturating."""
    return Constant(codes("int8", *shape) >> 1)


@every_target_if_full
@both_signs
def test_qlinear_family(target, dtype):
    x, other, out = (
        quantised(dtype, 2, 5, 7, 6),
        quantised(dtype, 7, 1, seed=1),
        parameters(dtype, seed=2),
    )
    fine = [Constant(np.float32(1 / 256)), Constant(np.array(np.iinfo(dtype).min, dtype))]
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    cases = [
        node("QLinearAdd", [*x, *other, *out]),
        node("QLinearMul", [*x, *other, *out]),
        node("QLinearSigmoid", [*x, *fine]),
        node("QLinearLeakyRelu", [*x, *out], alpha=0.2),
        node("QLinearAveragePool", [*x, *out], **pool),
        node("QLinearAveragePool", [*x, *out], **pool, count_include_pad=1, channels_last=1),
        node("QLinearGlobalAveragePool", [*x, *out]),
        node("QLinearGlobalAveragePool", [*x, *out], channels_last=1),
        node("QLinearConcat", [*out, *x, *quantised(dtype, 2, 5, 3, 6, seed=3)], axis=-2),
        node("QLinearWhere", [floats(6) > 0, *x, *other, *out]),
    ]
    for case in cases:
        check(target, case, onnx_runtime)
    for opset in (11, 13):
        case = node("QLinearSoftmax", [*x, *fine], axis=2)
        case.model.graph.node[0].attribute.add(name="opset", i=opset, type="INT")
        # ONNX Runtime takes its exponentials from a table.
        check(target, case, onnx_runtime, rtol=0, atol=1)


@every_target_if_full
@both_signs
def test_an_absent_zero_point_is_zero(target, dtype):
    """The schema lets them be absent, but ONNX Runtime then cannot infer the types."""
    a, b = quantised(dtype, 5, 6)[:2], quantised(dtype, 6, seed=1)[:2]
    scale, zero = Constant(scales(seed=2)), Constant(np.zeros((), dtype))
    expected = onnx_runtime(node("QLinearAdd", [*a, zero, *b, zero, scale, zero]))
    check(target, node("QLinearAdd", [*a, None, *b, None, scale]), expected)


@every_target_if_full
def test_qlinear_reduce_mean(target):
    """ONNX Runtime has the schema, but no kernel."""
    x = [np.uint8([[10, 20, 36], [0, 2, 4]]), np.float32(0.5), np.uint8(4)]
    case = node("QLinearReduceMean", [*x, np.float32(0.25), np.uint8(7)], axes=[1], keepdims=0)
    check(target, case, [np.uint8([43, 3])])


@every_target_if_full
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int4"])
def test_quantize_and_dequantize(target, dtype):
    given = [Constant(scales(5)), Constant(codes(dtype, 5))]
    x = floats(5, 9)
    expected = onnx_runtime(
        node("DequantizeLinear", [Constant(codes(dtype, 5, 9)), *given], axis=0)
    )
    check(target, node("DequantizeLinear", [codes(dtype, 5, 9), *given], axis=0), expected)
    check(target, node("QuantizeLinear", [expected[0], *given], axis=0), [codes(dtype, *x.shape)])


@every_target_if_full
def test_integer_products(target):
    a, out = quantised("uint8", 5, 33), [np.float32(0.3), np.uint8(120)]
    by_column = [Constant(scales(19)), Constant(np.zeros(19, np.int8))]
    bias = codes("int16", 19).astype(np.int32)
    b = weights(33, 19)
    cases = [
        node("QGemm", [*a, b, *by_column, bias, *out], alpha=0.5),
        node(
            "QGemm",
            [*quantised("uint8", 33, 5), weights(19, 33), *parameters("int8")],
            transA=1,
            transB=1,
        ),
        node("MatMulIntegerToFloat", [a[0], b, a[1], by_column[0], a[2], by_column[1], floats(19)]),
        node("MatMulIntegerToFloat", [codes("uint8", 2, 5, 33), b, scales(1), scales()]),
        node("DynamicQuantizeMatMul", [floats(2, 5, 33), b, *parameters("int8", 19), floats(19)]),
        node(
            "QLinearConv",
            [*quantised("uint8", 2, 7, 6, 3), weights(19, 3, 3, 3), *by_column, *out, bias],
            channels_last=1,
            pads=[1, 1, 1, 1],
        ),
    ]
    for case in cases:
        check(target, case, onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize("per_column", [False, True])
def test_dynamic_quantize_lstm(target, per_column):
    hidden, shape = 5, (2, 20) if per_column else (2,)
    x, w, r, bias = floats(4, 3, 7), weights(2, 7, 20), weights(2, hidden, 20), floats(2, 40)
    scale, zero = scales(*shape) / 4, np.zeros(shape, np.int8)
    attributes = {"hidden_size": hidden, "direction": "bidirectional"}
    inputs = [x, w, r, bias, None, None, None, None, *map(Constant, [scale, zero, scale, zero])]
    case = node("DynamicQuantizeLSTM", inputs, 3, **attributes)
    real = [(each.array * scale.reshape(2, 1, -1)).transpose(0, 2, 1) for each in (w, r)]
    check(target, case, onnx_runtime(one_node("LSTM", [x, *real, bias], 3, opset=21, **attributes)))
    # ONNX Runtime also rounds X and the state to eight bits.
    check(target, case, onnx_runtime, atol=0.03)


def nbits(a, bits=4, block=32, zero=None, groups=False, bias=False, columns=19):
    depth = a.shape[-1]
    blocks = -(-depth // block)
    zero_points = {
        None: None,
        "packed": Constant(codes("uint8", columns * -(-blocks * bits // 8))),
        "real": Constant(floats(columns, blocks) + 8),
    }
    inputs = [
        a,
        Constant(codes("uint8", columns, blocks, block * bits // 8)),
        Constant(scales(columns, blocks).astype(a.dtype)),
        zero_points[zero],
        Constant(codes("uint8", depth).astype(np.int32) % blocks) if groups else None,
        Constant(floats(columns)) if bias else None,
    ]
    return node(
        "MatMulNBits", inputs, K=depth, N=columns, bits=bits, block_size=block, symbolic=True
    )


@every_target
def test_matmul_nbits_for_few_rows_and_many(target):
    case = nbits(floats(1, 1, 96), zero="packed", bias=True)
    check(target, [case, case.fed(floats(1, 3, 96)), case.fed(floats(2, 9, 96))], onnx_runtime)


@every_target_if_full
@pytest.mark.parametrize(
    ("depth", "options"),
    [
        (50, {"block": 16}),
        (200, {"block": 128, "zero": "real"}),
        (80, {"bits": 2, "block": 16, "zero": "packed"}),
        (70, {"bits": 8, "zero": "packed"}),
        (64, {"bits": 8}),
        (64, {"block": 16, "groups": True, "zero": "real"}),
    ],
)
def test_matmul_nbits_forms(target, depth, options):
    case = nbits(floats(2, depth), **options)
    check(target, [case, case.fed(floats(11, depth))], onnx_runtime, atol=1e-4)


@every_target_if_full
def test_matmul_nbits_groups_choose_among_packed_zero_points(target):
    """ONNX Runtime disagrees here, though it follows this formula when they are floats."""
    a = floats(2, 64)
    case = nbits(a, block=16, groups=True, zero="packed")
    b, scale, zero, group = map(numpy_helper.to_array, case.model.graph.initializer)
    b, zero = (np.float32(np.stack([v & 15, v >> 4], -1)).reshape(19, -1) for v in (b, zero))
    check(target, case, [a @ ((b - zero[:, group]) * scale[:, group]).T])


@every_target_if_full
def test_matmul_nbits_in_float16(target):
    case = nbits(floats(2, 64).astype(np.float16))
    check(target, [case, case.fed(floats(9, 64).astype(np.float16))], onnx_runtime)


def test_matmul_nbits_names_weights_of_the_wrong_size():
    inputs = [floats(1, 64), codes("uint8", 3, 2, 8), scales(3, 2)]
    with pytest.raises(ferrite.FerriteError, match=r"B has shape \[3,2,8\].* \[3,2,16\]"):
        run("cpu", node("MatMulNBits", inputs, K=64, N=3, block_size=32))


@every_target_if_full
@pytest.mark.parametrize("with_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits"), [("int4", 4), ("uint4", 4), ("uint8", 2), ("uint8", 4), ("uint8", 8)]
)
def test_gather_block_quantized(target, dtype, bits, with_zero_points):
    per_element = 8 // bits if dtype == "uint8" else 1
    zero = Constant(codes(dtype, 9, -(-3 // per_element))) if with_zero_points else None
    inputs = [
        Constant(codes(dtype, 9, 48 // per_element)),
        ints(3, -1, 0, 8).reshape(2, 2),
        Constant(scales(9, 3)),
        zero,
    ]
    check(target, node("GatherBlockQuantized", inputs, bits=bits, block_size=16), onnx_runtime)


@every_target_if_full
def test_gather_block_quantized_on_other_axes_and_outside_the_table(target):
    data, scale = codes("int4", 20, 5, 3), scales(2, 5, 3)
    inputs = [Constant(data), ints(4, 5, -6), Constant(scale)]
    case = node("GatherBlockQuantized", inputs, block_size=16, quantize_axis=0, gather_axis=1)
    expected = np.zeros((20, 3, 3), np.float32)
    expected[:, 0] = (data.astype(np.float32) * scale.repeat(16, 0)[:20])[:, 4]
    check(target, case, [expected])
