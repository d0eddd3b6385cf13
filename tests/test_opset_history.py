"""An operator means what its model's opset says.

Expected values follow the text of each old schema, because onnx.reference gives several old
operators their newest meaning.
"""

import collections
import functools
import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.harness import Constant, check, every_target_if_full, floats, ints, one_node

f32 = functools.partial(np.array, dtype=np.float32)
X, IMAGE = floats(2, 3, 4), floats(2, 4, 3, 2)
RAMP = f32([[[[0, 10, 20, 30, 40]]]])
LARGEST = np.finfo(np.float32).max
NO_ROI = Constant(f32([]))

# By operator and the opset that changed it. Each gives pairs of a model in the form before that
# opset, and its outputs.
CHANGES = {}


def before(op, opset):
    def register(examples):
        def node(inputs, outputs=1, *, at=opset - 1, **attributes):
            return one_node(op, inputs, outputs, opset=at, **attributes)

        CHANGES[op, opset] = lambda: examples(node)
        return examples

    return register


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@before("BatchNormalization", 9)
def statistics_could_be_per_activation(node):
    scale, bias, mean, variance = (abs(floats(3, 4, seed=seed)) for seed in range(4))
    inputs = [X, scale, bias, mean, variance]
    yield node(inputs, spatial=0), [(X - mean) / np.sqrt(variance + 1e-5) * scale + bias]
    running = [(mean + X.mean(0)) / 2, (variance + X.var(0)) / 2]
    expected = [normalised(X, 0) * scale + bias, *running, X.mean(0), X.var(0)]
    yield node(inputs, 5, spatial=0, momentum=0.5), expected


@before("BatchNormalization", 14)
def more_outputs_meant_training(node):
    mean, variance, axes = floats(3), abs(floats(3, seed=1)), (0, 2)
    running = [mean * 0.9 + X.mean(axes) * 0.1, variance * 0.9 + X.var(axes) * 0.1]
    case = node([X, f32([1, 1, 1]), f32([0, 0, 0]), mean, variance], 5)
    yield case, [normalised(X, axes), *running, X.mean(axes), X.var(axes)]


@before("Cast", 24)
def infinity_did_not_saturate_to_a_type_without_it(node):
    fnuz = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FNUZ)
    x = f32([np.inf, -np.inf, 1e9])
    yield node([x], to=TensorProto.FLOAT8E4M3FNUZ), [f32([np.nan, np.nan, 240]).astype(fnuz)]
    yield node([x], to=TensorProto.FLOAT8E4M3FNUZ, at=24), [f32([240, -240, 240]).astype(fnuz)]


@before("CastLike", 24)
def infinity_did_not_saturate_to_the_like_type(node):
    like = f32([np.nan, 57344]).astype(helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E5M2FNUZ))
    yield node([f32([np.inf, 1e9]), like]), [like]


@before("Clip", 11)
def bounds_were_attributes_with_finite_defaults(node):
    yield node([f32([-np.inf, 0.5, np.inf])], min=-1.0), [f32([-1, 0.5, LARGEST])]
    yield node([X.astype(np.float64)], max=0.5), [np.minimum(X.astype(np.float64), 0.5)]


@before("DFT", 20)
def the_axis_was_an_attribute_and_the_first_by_default(node):
    for axis, attributes in ((1, {}), (2, {"axis": 2})):
        spectrum = np.fft.fft(X, axis=axis)
        yield node([X[..., None]], **attributes), [f32(np.stack([spectrum.real, spectrum.imag], 3))]


@before("Dropout", 10)
def the_mask_had_the_type_of_the_input(node):
    yield node([X], 2), [X, np.ones_like(X)]


@before("Dropout", 12)
def the_ratio_was_an_attribute(node):
    yield node([X], 2, ratio=0.9), [X, np.ones(X.shape, bool)]


@before("GridSample", 20)
def modes_began_with_bi(node):
    grid = f32([[[[-0.75, 0], [0, 0]]]])
    yield node([RAMP, grid], align_corners=1, mode="bilinear"), [f32([[[[5, 20]]]])]
    # Half way between pixels the cubic's weights are -3, 19, 19 and -3 in 32.
    yield node([RAMP, grid], align_corners=1, mode="bicubic"), [f32([[[[130 / 32, 20]]]])]


@before("GroupNormalization", 21)
def the_scale_and_bias_were_per_group(node):
    scale, bias = f32([2, 3]), f32([-1, 1])
    groups = normalised(IMAGE.reshape(2, 2, -1), 2) * scale[:, None] + bias[:, None]
    yield node([IMAGE, scale, bias], num_groups=2), [groups.reshape(IMAGE.shape)]


def softmax(rows):
    return np.exp(rows) / np.exp(rows).sum(1, keepdims=True)


def trailing_axes_were_one(formula, node):
    yield node([X]), [formula(X.reshape(2, 12)).reshape(X.shape)]
    yield node([X], axis=0, at=7), [formula(X.reshape(1, 24)).reshape(X.shape)]
    yield node([X], axis=2, symbolic=True), [formula(X.reshape(6, 4)).reshape(X.shape)]


for name, formula in {
    "Softmax": softmax,
    "LogSoftmax": lambda rows: np.log(softmax(rows)),
    "Hardmax": lambda rows: f32(rows == rows.max(1, keepdims=True)),
}.items():
    before(name, 13)(functools.partial(trailing_axes_were_one, formula))


@before("OneHot", 11)
def a_negative_index_selected_nothing(node):
    inputs = [ints(-1, 1), Constant(ints(2)), f32([5, 7])]
    yield node(inputs), [f32([[5, 5], [5, 7]])]
    yield node(inputs, at=11), [f32([[5, 7], [5, 7]])]


@before("Pad", 11)
def pads_and_value_were_attributes(node):
    expected = np.pad(X, [(0, 1), (2, 0), (0, 0)], constant_values=1.5)
    yield node([X], pads=[0, 2, 0, 1, 0, 0], value=1.5), [expected]


def axes_were_an_attribute(formula, node):
    x = abs(X) + 1
    yield node([x], axes=[0, -1], keepdims=0), [formula(x, (0, 2))]
    yield node([x], at=7), [formula(x, None).reshape(1, 1, 1)]


for name, formula in {
    "ReduceL1": np.sum,
    "ReduceL2": lambda x, axes: np.sqrt(np.sum(x * x, axes)),
    "ReduceLogSum": lambda x, axes: np.log(np.sum(x, axes)),
    "ReduceLogSumExp": lambda x, axes: np.log(np.sum(np.exp(x), axes)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, axes: np.sum(x * x, axes),
}.items():
    before(name, 13 if name == "ReduceSum" else 18)(
        functools.partial(axes_were_an_attribute, formula)
    )


def widened(*values):
    return [f32([[[values]]])]


@before("Resize", 11)
def coordinates_were_asymmetric(node):
    doubling = Constant(f32([1, 1, 1, 2]))
    yield node([RAMP, doubling], mode="linear"), widened(0, 5, 10, 15, 20, 25, 30, 35, 40, 40)
    yield node([RAMP, f32([1, 1, 1, 1.5])]), widened(0, 0, 10, 20, 20, 30, 40)
    yield node([RAMP, Constant(f32([1, 1, 1, 0.625]))]), widened(0, 20, 40)


@before("Resize", 13)
def inputs_were_empty_when_unused_and_there_was_a_mode_for_tensorflow(node):
    inputs = [RAMP, NO_ROI, NO_ROI, Constant(ints(1, 1, 1, 2))]
    yield node(inputs, mode="linear"), widened(7.5, 32.5)
    mode = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    yield node(inputs, **mode), widened(10, 40)
    inputs = [RAMP, NO_ROI, Constant(f32([1, 1, 1, 2]))]
    yield node(inputs, **mode), widened(0, 10, 10, 20, 20, 30, 30, 40, 40, 40)


@before("RoiAlign", 16)
def coordinates_were_not_shifted_by_half_a_pixel(node):
    inputs = [RAMP.repeat(3, 2), f32([[1, 0, 3, 2]]), ints(0)]
    yield node(inputs, sampling_ratio=1), widened(20)
    yield node(inputs, sampling_ratio=1, at=16), widened(15)


@before("Scan", 9)
def there_was_a_batch_axis(node):
    def values(*names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in names]

    steps = [helper.make_node("Add", ["s", "x"], ["t"]), helper.make_node("Neg", ["t"], ["y"])]
    body = helper.make_graph(steps, "body", values("s", "x"), values("t", "y"))
    start = floats(2, 4)
    sums = start[:, None] + X[:, ::-1].cumsum(1)
    case = node([None, start, X], 2, body=body, num_scan_inputs=1, directions=[1])
    yield case, [sums[:, -1], -sums]


@before("Scatter", 11)
def scatter_elements_had_this_name(node):
    yield node([f32([1, 2, 3]), ints(2, 0), f32([7, 8])]), [f32([8, 2, 7])]


@before("Slice", 10)
def bounds_were_attributes(node):
    yield node([X], starts=[-3, 1], ends=[100, 2], axes=[2, 0]), [X[1:2, :, -3:]]
    yield node([X], starts=[1], ends=[2]), [X[1:2]]


@before("Split", 13)
def sizes_were_an_attribute(node):
    yield node([X], 2, axis=2, split=[1, 3]), [X[..., :1], X[..., 1:]]


@before("Split", 18)
def equal_parts_needed_no_count(node):
    yield node([X], 3, axis=1), np.split(X, 3, 1)


@before("Squeeze", 13)
def squeezed_axes_were_an_attribute(node):
    yield node([RAMP], axes=[0, -2]), [RAMP[0, :, 0]]
    yield node([RAMP], at=7), [RAMP.ravel()]


@before("TopK", 10)
def k_was_an_attribute(node):
    yield node([f32([3, 9, 5])], 2, k=2), [f32([9, 5]), ints(1, 2)]


@before("Unsqueeze", 13)
def new_axes_were_an_attribute(node):
    yield node([X], axes=[-1, 1]), [X[:, None, ..., None]]


@before("Upsample", 9)
def scales_were_an_attribute(node):
    yield node([IMAGE], scales=[1.0, 1.0, 2.0, 3.0]), [IMAGE.repeat(2, 2).repeat(3, 3)]


@before("Upsample", 10)
def resize_had_this_name(node):
    case = node([RAMP[..., :2], f32([1, 1, 1, 2.5])], mode="linear")
    yield case, widened(0, 4, 8, 10, 10)


@every_target_if_full
@pytest.mark.parametrize("change", CHANGES, ids=lambda change: f"{change[0]}-{change[1]}")
def test_the_old_form_keeps_its_meaning(target, change):
    for case, expected in CHANGES[change]():
        check(target, case, expected)


def is_compatible(old, new):
    """Whether the signatures alone let a node of the old schema stay as it is."""
    kept = all(
        name in new.attributes and new.attributes[name].default_value == attribute.default_value
        for name, attribute in old.attributes.items()
    )
    fits = new.min_input <= old.min_input and old.max_output <= new.max_output
    return kept and fits and old.deprecated >= new.deprecated


def test_every_change_of_a_signature_since_opset_7_has_an_example():
    history = collections.defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            history[schema.name].append(schema)
    changed = {
        (new.name, new.since_version)
        for schemas in history.values()
        for old, new in itertools.pairwise(sorted(schemas, key=lambda s: s.since_version))
        if new.since_version > 7 and not is_compatible(old, new)
    }
    assert ("Softmax", 13) in changed
    assert changed - set(CHANGES) == set()
