"""What ONNX's node cases miss: symbolic sizes, long axes, ties and rare attributes."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import ferrite
from tests.harness import ints


@pytest.fixture(params=["reference", "cpu"])
def provider(request):
    return request.param


def floats(*shape):
    return np.random.default_rng([1, *shape]).standard_normal(shape).astype(np.float32)


def one_node(op, inputs, outputs=1, **attributes):
    """An array is a constant, None is omitted, and a list of sizes or (type, sizes) is fed."""
    names = ["" if value is None else f"x{k}" for k, value in enumerate(inputs)]
    fed, constants = [], []
    for name, value in zip(names, inputs, strict=True):
        if isinstance(value, np.ndarray):
            constants.append(numpy_helper.from_array(value, name))
        elif value is not None:
            dtype, shape = value if isinstance(value, tuple) else (np.float32, value)
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            fed.append(helper.make_tensor_value_info(name, element_type, shape))
    results = [f"y{k}" for k in range(outputs)]
    node = helper.make_node(op, names, results, **attributes)
    untyped = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], op, fed, untyped, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    return onnx.shape_inference.infer_shapes(model)


def runner(model, session):
    names = [value.name for value in model.graph.input]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def load(model, provider="cpu"):
    return runner(model, ferrite.InferenceSession(model.SerializeToString(), providers=[provider]))


def onnx_runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_agrees(model, provider, runs, oracle=onnx_runtime):
    """One session serves all the runs, each of which is an array or a tuple of them."""
    ours, theirs = load(model, provider), runner(model, oracle(model))
    for run in runs:
        arrays = run if isinstance(run, tuple) else (run,)
        for actual, expected in zip(ours(*arrays), theirs(*arrays), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, strict=True)


PICTURE = ["n", 4, "h", "w"]
PICTURES = [floats(2, 4, 7, 10), floats(3, 4, 12, 5), floats(1, 4, 6, 9)]
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
PICTURE_OPERATORS = [
    ("ReduceSum", [ints(0, 2)], {"keepdims": 0}),
    ("ReduceMean", [ints(2, 3)], {}),
    ("ReduceMax", [], {}),
    ("ReduceLogSumExp", [ints(-1, 1)], {"keepdims": 0}),
    ("ArgMin", [], {"axis": 2}),
    ("Softmax", [], {"axis": 2}),
    ("LogSoftmax", [], {}),
    ("Hardmax", [], {}),
    ("LpNormalization", [], {"axis": 1}),
    ("InstanceNormalization", [floats(4), floats(4) + 1], {}),
    ("GroupNormalization", [floats(4), floats(4) + 1], {"num_groups": 2}),
    ("BatchNormalization", [floats(4), floats(4) + 1, floats(4) - 1, floats(4) ** 2], {}),
    ("LRN", [], {"size": 3, "alpha": 0.5}),
    ("LRN", [], {"size": 5, "alpha": 0.5, "beta": 0.6}),
    ("CumSum", [np.array(2)], {"reverse": 1, "exclusive": 1}),
    ("TopK", [ints(3)], {"outputs": 2, "axis": 2}),
    ("TopK", [ints(1)], {"outputs": 2}),
    ("GlobalAveragePool", [], {}),
    ("GlobalMaxPool", [], {}),
    ("MaxPool", [], {**WINDOW, "pads": [1, 1, 1, 1]}),
    ("MaxPool", [], {**WINDOW, "ceil_mode": 1, "outputs": 2}),
    ("MaxPool", [], {**WINDOW, "pads": [1, 0, 2, 1], "outputs": 2, "storage_order": 1}),
    ("MaxPool", [], {**WINDOW, "pads": [1, 1, 1, 1], "dilations": [2, 2]}),
    ("MaxPool", [], {"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]}),
    ("AveragePool", [], {**WINDOW, "auto_pad": "SAME_LOWER"}),
    ("AveragePool", [], {**WINDOW, "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ("LpPool", [], {**WINDOW, "p": 3}),
    ("Conv", [floats(6, 2, 3, 2), floats(6)], {"group": 2, "dilations": [2, 1]}),
    ("Conv", [floats(5, 4, 3, 4)], {"auto_pad": "SAME_UPPER", "strides": [2, 3]}),
    ("Conv", [floats(5, 4, 2, 4)], {"auto_pad": "SAME_LOWER"}),
    ("ConvTranspose", [floats(4, 3, 3, 3), floats(6)], {**WINDOW, "group": 2}),
    ("ConvTranspose", [floats(4, 3, 3, 3)], {**WINDOW, "auto_pad": "SAME_UPPER"}),
    ("ConvTranspose", [floats(4, 3, 3, 3)], {**WINDOW, "pads": [1] * 4, "output_padding": [1, 0]}),
]


@pytest.mark.parametrize(
    ("op", "constants", "attributes"), PICTURE_OPERATORS, ids=[row[0] for row in PICTURE_OPERATORS]
)
def test_one_session_serves_pictures_of_every_size(provider, op, constants, attributes):
    assert_agrees(one_node(op, [PICTURE, *constants], **attributes), provider, PICTURES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel", "asymmetric", "align_corners"])
def test_resize_follows_the_size_of_its_input(provider, mode, mapping):
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping}
    for factors in ([None, np.float32([1, 1, 2, 0.75])], [None, None, ints(9, 4)]):
        axes = {"axes": [2, 3]} if len(factors) == 3 else {}
        model = one_node("Resize", [PICTURE, *factors], **attributes, **axes)
        assert_agrees(model, provider, PICTURES, ReferenceEvaluator)


def test_resize_reads_a_rounded_scale_as_the_ratio_that_was_meant(provider):
    run = load(one_node("Resize", [["n"], None, np.float32([0.7])]), provider)
    assert [len(run(floats(size))[0]) for size in (10, 11, 30)] == [7, 7, 21]


def test_matmul_takes_vectors_and_broadcasts_batches(provider):
    for a, b in [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 1, 3, 5), (4, 5, 2))]:
        (product,) = load(one_node("MatMul", [list(a), list(b)]), provider)(floats(*a), floats(*b))
        np.testing.assert_allclose(product, floats(*a) @ floats(*b), atol=1e-5, strict=True)


def test_ten_million_floats_sum_accurately():
    run = load(one_node("ReduceSum", [["n"]], keepdims=0))
    for size in (7, 10_000_019, 40_960, 0):
        x = np.full(size, 0.1, np.float32)
        np.testing.assert_allclose(run(x)[0], x.sum(dtype=np.float64), rtol=2e-5)


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
def test_blocked_sums_take_every_element_once(provider, axes):
    run = load(one_node("ReduceSum", [(np.int64, ["a", "b"]), ints(*axes)], keepdims=0), provider)
    for shape in [(20_001, 2), (3, 18_432), (150, 150)]:
        x = np.random.default_rng(0).integers(-(2**40), 2**40, shape)
        np.testing.assert_array_equal(run(x)[0], x.sum(axes))


@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product([0, 1], repeat=2)))
def test_long_running_sums_carry_across_blocks(provider, exclusive, reverse):
    inputs = [(np.int32, [2, "n"]), np.array(1)]
    run = load(one_node("CumSum", inputs, exclusive=exclusive, reverse=reverse), provider)
    order = -1 if reverse else 1
    for size in (20_001, 18_432, 5, 0):
        x = np.random.default_rng(0).integers(-9, 9, (2, size), np.int32)
        np.testing.assert_array_equal(
            run(x)[0], x[:, ::order].cumsum(1)[:, ::order] - exclusive * x
        )


def test_variance_survives_a_large_mean(provider):
    x = floats(3, 64) + np.float32(1e4)
    (y,) = load(one_node("LayerNormalization", [[3, 64], np.ones(64, np.float32)]), provider)(x)
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    np.testing.assert_allclose(y, expected, atol=1e-2)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_keeps_ties_in_order(provider, largest):
    run = load(one_node("TopK", [[2, "n"], (np.int64, [1])], 2, largest=largest), provider)
    big = 50_000 if provider == "cpu" else 700
    for size, k in [(big, big), (big, 37), (513, 1), (2, 2), (1, 1), (9, 0)]:
        x = np.random.default_rng(size).integers(0, 20, (2, size)).astype(np.float32)
        order = np.argsort(-x if largest else x, kind="stable")[:, :k]
        values, indices = run(x, ints(k))
        np.testing.assert_array_equal(indices, order)
        np.testing.assert_array_equal(values, np.take_along_axis(x, order, 1))


def test_nan_is_the_largest_value(provider):
    x = np.float32([1, np.nan, np.inf, np.nan, -2])
    assert load(one_node("TopK", [[5], ints(4)], 2), provider)(x)[1].tolist() == [1, 3, 2, 0]
    assert load(one_node("ArgMax", [[5]]), provider)(x)[0].tolist() == [1]


def test_nonzero_finds_any_number_of_elements(provider):
    run = load(one_node("NonZero", [["a", "b"]]), provider)
    for shape, share in [((4, 5), 0.5), ((4, 5), 0), ((4, 5), 1), ((170, 101), 0.1), ((0, 3), 1)]:
        x = (np.random.default_rng(0).random(shape) < share).astype(np.float32)
        np.testing.assert_array_equal(run(x)[0], np.array(np.nonzero(x)), strict=True)


def test_compress_keeps_any_number_of_rows(provider):
    run = load(one_node("Compress", [["n", 2], (np.bool_, ["m"])], axis=0), provider)
    for condition in ([1, 0, 1, 1], [0, 0, 0, 0], [0, 1]):
        (kept,) = run(floats(4, 2), np.array(condition, bool))
        np.testing.assert_array_equal(kept, np.compress(condition, floats(4, 2), 0), strict=True)


def recurrence(op, direction, **attributes):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    count, units = (2 if direction == "bidirectional" else 1), 5
    rows = gates * units
    weights = [floats(count, rows, 3), floats(count, rows, units) / 2, floats(count, 2 * rows)]
    inputs = [["t", "n", 3], *weights, (np.int32, ["n"]), [count, "n", units]]
    if op == "LSTM":
        inputs += [None, floats(count, 3 * units)]
    outputs = 3 if op == "LSTM" else 2
    model = one_node(op, inputs, outputs, direction=direction, hidden_size=units, **attributes)
    runs = [
        (floats(steps, len(lengths), 3), np.int32(lengths), floats(count, len(lengths), units))
        for steps, lengths in [(5, [5, 2, 3]), (4, [1, 4]), (1, [1])]
    ]
    return model, runs


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.5}),
    ],
)
def test_recurrences_stop_at_each_sequence_length(provider, op, attributes, direction):
    model, runs = recurrence(op, direction, **attributes)
    assert_agrees(model, provider, runs)


def test_activations_take_their_parameters_in_order(provider):
    model, runs = recurrence(
        "LSTM",
        "forward",
        activations=["HardSigmoid", "Softsign", "ScaledTanh"],
        activation_alpha=[0.3, 1.5],
        activation_beta=[0.4, 0.8],
    )
    assert_agrees(model, provider, runs)


def test_a_sequence_length_beyond_the_input_is_refused(provider):
    model, _ = recurrence("GRU", "reverse")
    with pytest.raises(ferrite.FerriteError, match="sequence length 9 is not from 0 to 4"):
        load(model, provider)(floats(4, 2, 3), np.int32([2, 9]), floats(1, 2, 5))


def test_causal_attention_follows_a_growing_cache(provider):
    new, past = ["b", "s", 8], ["b", 2, "p", 4]
    inputs = [["b", "s", 16], new, new, None, past, past]
    model = one_node("Attention", inputs, 3, is_causal=1, q_num_heads=4, kv_num_heads=2)
    runs = [
        (
            floats(b, s, 16),
            floats(b, s, 8),
            -floats(b, s, 8),
            floats(b, 2, p, 4),
            floats(b, 2, p, 4),
        )
        for b, s, p in [(2, 5, 0), (2, 1, 5), (3, 2, 6)]
    ]
    assert_agrees(model, provider, runs, ReferenceEvaluator)


def test_average_pool_leaves_the_ceil_mode_overhang_out_of_the_divisor(provider):
    rounding = {"ceil_mode": 1, "count_include_pad": 1}
    model = one_node(
        "AveragePool", [[1, 1, 4]], kernel_shape=[3], strides=[2], pads=[1, 1], **rounding
    )
    (y,) = load(model, provider)(np.float32([[[3, 6, 9, 12]]]))
    assert y.tolist() == [[[(0 + 3 + 6) / 3, (6 + 9 + 12) / 3, (12 + 0) / 2]]]

    window = {"kernel_shape": [5] * 3, "strides": [3] * 3, "dilations": [2] * 3}
    model = one_node("AveragePool", [[1, 1, 32, 32, 32]], **window, **rounding)
    assert_agrees(model, provider, [floats(1, 1, 32, 32, 32)])


@pytest.mark.parametrize(
    ("op", "constants", "attributes", "message"),
    [
        ("Conv", [floats(2, 3, 1, 1)], {}, r"\[2,4,7,10\] has 4 channels.* need 3"),
        ("MaxPool", [], {"kernel_shape": [8, 8]}, r"\[2,4,7,10\] is too small for a window of 8"),
        ("MatMul", [floats(9, 2)], {}, r"cannot multiply \[2,4,7,10\] by \[9,2\]"),
        ("TopK", [ints(11)], {"outputs": 2}, "k is 11, .* has 10 elements"),
    ],
)
def test_errors_give_the_actual_sizes(op, constants, attributes, message):
    with pytest.raises(ferrite.FerriteError, match=message):
        load(one_node(op, [PICTURE, *constants], **attributes))(PICTURES[0])
