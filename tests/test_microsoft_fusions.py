"""The operators that ONNX Runtime's optimiser writes agree with ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

import ferrite
from tests.harness import (
    Constant,
    check,
    every_target_if_full,
    floats,
    one_node,
    onnx_runtime,
    run,
)


def microsoft(op, inputs, outputs=1, **attributes):
    return one_node(op, inputs, outputs, domain="com.microsoft", opset=1, **attributes)


def int32(values):
    return np.array(values, np.int32)


def known_to_peer(case):
    """ONNX Runtime may be older than the newest opset, and cannot type a fourth output."""
    for entry in case.model.opset_import:
        if not entry.domain:
            entry.version = min(entry.version, 21)
    if len(case.model.graph.output) == 4:
        case.model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    return onnx_runtime(case)


X, SKIP, ROW = floats(2, 5, 11), floats(2, 5, 11, seed=1), floats(11)
GAMMA, BETA = floats(11, seed=1), floats(11, seed=2)
IMAGE, FILTERS = floats(2, 4, 7, 6), Constant(floats(6, 2, 3, 3))
IDS, SEGMENTS = int32([[3, 0, 8], [1, 1, 6]]), int32([[0, 0, 1], [1, 0, 1]])
TABLES = [Constant(floats(rows, 11)) for rows in (9, 5, 2)]


def fused_conv(activation, *extra, **attributes):
    inputs = [IMAGE, FILTERS, Constant(floats(6)), *extra]
    return microsoft("FusedConv", inputs, activation=activation, group=2, **attributes)


CASES = {
    "gelu": lambda: microsoft("Gelu", [3 * X]),
    "bias_gelu": lambda: microsoft("BiasGelu", [X, ROW]),
    "fast_gelu": lambda: microsoft("FastGelu", [3 * X]),
    "fast_gelu_with_bias": lambda: microsoft("FastGelu", [X, ROW], symbolic=True),
    "quick_gelu": lambda: microsoft("QuickGelu", [3 * X]),
    "quick_gelu_with_alpha": lambda: microsoft("QuickGelu", [X], alpha=0.7),
    "matmul_scaled": lambda: microsoft("FusedMatMul", [X, floats(2, 3, 11)], transB=1, alpha=0.3),
    "matmul_of_vector": lambda: microsoft("FusedMatMul", [ROW, floats(11, 3)], transA=1),
    "matmul_batch_moved": lambda: microsoft(
        "FusedMatMul",
        [floats(7, 2, 3, 5), floats(7, 2, 3, 4)],
        transA=1,
        transBatchA=1,
        transBatchB=1,
    ),
    "gemm_leaky": lambda: microsoft(
        "FusedGemm",
        [X[0], Constant(floats(3, 11)), floats(3)],
        transB=1,
        beta=0.5,
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    "gemm_selu": lambda: microsoft(
        "FusedGemm",
        [X[0], floats(11, 3)],
        activation="Selu",
        activation_alpha=1.5,
        activation_gamma=0.7,
    ),
    "conv_relu": lambda: fused_conv("Relu", pads=[1, 0, 1, 2], strides=[2, 1]),
    "conv_clip": lambda: fused_conv("Clip", activation_params=[-0.5, 2.0], auto_pad="SAME_UPPER"),
    "conv_residual": lambda: fused_conv(
        "HardSigmoid", floats(2, 6, 5, 4), activation_params=[0.1, 0.4]
    ),
    "skip_norm": lambda: microsoft("SkipLayerNormalization", [X, SKIP[0], GAMMA]),
    "skip_norm_with_sum": lambda: microsoft(
        "SkipLayerNormalization", [X, SKIP, GAMMA, BETA, ROW], 4, epsilon=0.1, symbolic=True
    ),
    "skip_rms_norm": lambda: microsoft("SkipSimplifiedLayerNormalization", [X[0], SKIP[0], GAMMA]),
    "skip_rms_norm_with_sum": lambda: microsoft(
        "SkipSimplifiedLayerNormalization", [X, SKIP, GAMMA, ROW], 4, epsilon=0.1
    ),
    "simplified_norm": lambda: one_node(
        "SimplifiedLayerNormalization", [X, SKIP[0]], 2, opset=14, axis=1, epsilon=0.1
    ),
    "early_layer_norm": lambda: one_node("LayerNormalization", [X, GAMMA, BETA], 3, opset=11),
    "embedding": lambda: microsoft(
        "EmbedLayerNormalization",
        [IDS, SEGMENTS, *TABLES, Constant(GAMMA), Constant(BETA), int32([[1, 1, 1], [1, 0, 0]])],
        3,
        symbolic=True,
    ),
    "embedding_at_positions": lambda: microsoft(
        "EmbedLayerNormalization",
        [IDS, None, *TABLES[:2], None, GAMMA, BETA, None, int32([[4, 2, 0]])],
        2,
    ),
}


@every_target_if_full
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(target, name):
    check(target, CASES[name](), known_to_peer)


# ONNX Runtime has the next operators only on GPUs, so their formulas are here.


@every_target_if_full
@pytest.mark.parametrize("channels_last", [0, 1])
def test_group_norm_normalises_groups_of_channels(target, channels_last):
    gamma, beta, skip, bias = floats(4), floats(4, seed=1), floats(2, 4), floats(4, seed=2)

    def normalised(x):
        groups = x.reshape(2, 2, -1)
        groups = (groups - groups.mean(2, keepdims=True)) / np.sqrt(
            groups.var(2, keepdims=True) + 1e-5
        )
        return groups.reshape(x.shape) * gamma[:, None, None] + beta[:, None, None]

    def laid_out(x):
        return np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if channels_last else x

    shared = {"groups": 2, "channels_last": channels_last}
    y = normalised(IMAGE)
    case = microsoft("GroupNorm", [laid_out(IMAGE), gamma, beta], activation=1, **shared)
    check(target, case, [laid_out(y / (1 + np.exp(-y)))])

    total = IMAGE + (skip + bias)[..., None, None]
    inputs = [laid_out(IMAGE), gamma, beta, skip, bias]
    case = microsoft("SkipGroupNorm", inputs, 2, activation=0, **shared)
    check(target, case, [laid_out(normalised(total)), laid_out(total)])


@every_target_if_full
def test_bias_operators_of_diffusion_models(target):
    check(target, microsoft("BiasAdd", [X, ROW, SKIP]), [X + ROW + SKIP])
    x, bias = floats(2, 3, 8), floats(8)
    left, right = np.split(x + bias, 2, axis=-1)
    gate = known_to_peer(microsoft("Gelu", [np.ascontiguousarray(right)]))[0]
    check(target, microsoft("BiasSplitGelu", [x, bias]), [left * gate])


def test_an_unknown_activation_is_named():
    with pytest.raises(ferrite.FerriteError, match="activation 'Reshape'"):
        run("cpu", fused_conv("Reshape"))
