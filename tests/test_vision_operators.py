"""Seeded cases for the operators that sample pictures, unfold windows and choose boxes."""

import itertools

import numpy as np
import pytest

from ferrite import FerriteError
from tests.harness import (
    Constant,
    check,
    every_target,
    every_target_if_full,
    floats,
    ints,
    one_node,
    onnx_runtime,
    reference,
    run,
)

PICTURES = floats(2, 3, 7, 9)
PADDINGS = ["zeros", "border", "reflection"]


@every_target_if_full
@pytest.mark.parametrize(
    ("mode", "padding", "aligned"),
    list(itertools.product(["nearest", "linear", "cubic"], PADDINGS, [0, 1])),
)
def test_grid_sample_in_every_mode(target, mode, padding, aligned):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    inputs = [floats(2, 2, 3, 5), floats(2, 3, 3, 2) * 2]
    case = one_node("GridSample", inputs, opset=20, symbolic=True, **attributes)
    # onnx.reference moves a cubic sample to the border, so that the result jumps half a pixel
    # outside. ONNX Runtime and PyTorch repeat the border's pixels instead.
    oracle = onnx_runtime if (mode, padding) == ("cubic", "border") else reference
    check(target, [case, case.fed(floats(3, 2, 4, 2), floats(3, 2, 5, 2))], oracle)


@every_target_if_full
@pytest.mark.parametrize(("rank", "mode"), [(1, "cubic"), (3, "linear"), (3, "cubic")])
def test_grid_sample_in_other_ranks(target, rank, mode):
    inputs = [floats(1, 2, *[5, 3, 4][:rank]), floats(1, *[3, 2, 2][:rank], rank) * 0.7]
    check(target, one_node("GridSample", inputs, mode=mode))


@every_target
def test_grid_sample_keeps_integers_and_survives_wild_positions(target):
    x = (ints(1, 2, 3) + 2**53).reshape(1, 1, 3)
    grid = np.float32([-1, 0, 1, np.inf, -1e30]).reshape(1, 5, 1)
    nearest = one_node("GridSample", [x, grid], mode="nearest", padding_mode="border")
    check(target, nearest, [x[..., [0, 1, 2, 2, 0]]])
    inputs = [np.float32([[[np.inf, 2, 4]]]), np.float32([[[np.inf], [-1e30], [np.nan], [0.5]]])]
    expected = np.float32([[[0, 0, np.nan, 3]]])
    check(target, one_node("GridSample", inputs, align_corners=1), [expected])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_had_other_names_for_its_modes(mode):
    check("cpu", one_node("GridSample", [PICTURES[:1], floats(1, 2, 3, 2)], opset=16, mode=mode))


@every_target_if_full
def test_deform_conv_with_groups_and_a_mask(target):
    def inputs(batch, height, rows):
        offsets, mask = floats(batch, 24, rows, 4) * 2, floats(batch, 12, rows, 4)
        return floats(batch, 4, height, 5), floats(6, 2, 3, 2), offsets, floats(6), mask

    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    case = one_node(
        "DeformConv", inputs(2, 5, 3), group=2, offset_group=2, opset=22, symbolic=True, **window
    )
    check(target, [case, case.fed(*inputs(3, 8, 4))], onnx_runtime)


@every_target_if_full
def test_deform_conv_of_a_volume_with_whole_offsets_is_a_shifted_convolution(target):
    x, w = floats(1, 2, 4, 3, 5), floats(3, 2, 2, 2, 2)
    offsets = np.zeros((1, 8, 3, 3, 2, 4), np.float32)
    offsets[:, :, 2] = 1
    shifted = np.pad(x[..., 1:], [(0, 0)] * 4 + [(0, 1)])
    case = one_node("DeformConv", [x, w, offsets.reshape(1, 24, 3, 2, 4)])
    check(target, case, reference(one_node("Conv", [shifted, w])))


REGIONS = np.float32(
    [[1.3, 2.2, 15.1, 9.7], [-30.3, -41.1, 50.9, 33.3], [4.1, 4.1, 4.1, 4.1], [40, 40, 50.3, 45.1]]
)


@every_target_if_full
@pytest.mark.parametrize(
    ("mode", "ratio", "mapping"),
    list(itertools.product(["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"])),
)
def test_roi_align_in_every_mode(target, mode, ratio, mapping):
    attributes = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": mapping}
    attributes |= {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    case = one_node("RoiAlign", [PICTURES, REGIONS, ints(1, 0, 1, 0)], symbolic=True, **attributes)
    check(target, [case, case.fed(PICTURES, REGIONS[:0], ints())])


@every_target
def test_roi_align_of_a_vast_region_visits_only_the_picture(target):
    inputs = [np.ones((1, 1, 4, 4), np.float32), np.float32([[0, 0, 2**30, 2**30]]), ints(0)]
    # Samples lie on the pixels, and one more row and column is near enough to count.
    check(target, one_node("RoiAlign", inputs), [np.float32([[[[25 / 2**60]]]])], atol=0)


def test_roi_align_did_not_shift_by_half_a_pixel_before_opset_16():
    inputs = [PICTURES, REGIONS, ints(1, 0, 1, 0)]
    unshifted = one_node("RoiAlign", inputs, coordinate_transformation_mode="output_half_pixel")
    check("cpu", one_node("RoiAlign", inputs, opset=10), reference(unshifted))


@every_target
def test_max_roi_pool_rounds_corners_and_gives_zero_for_empty_bins(target):
    regions = np.hstack([np.float32([[1], [0], [1], [0]]), REGIONS])
    regions = np.vstack([regions, np.float32([[1, -3, 1, 5, 13]])])
    attributes = {"pooled_shape": [2, 4], "spatial_scale": 0.5}
    check(target, one_node("MaxRoiPool", [PICTURES, regions], opset=7, **attributes), onnx_runtime)


@every_target_if_full
def test_col2im_adds_overlapping_blocks(target):
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    inputs = [floats(2, 12, 12), ints(5, 5), Constant(ints(3, 2))]
    case = one_node("Col2Im", inputs, opset=18, symbolic=True, **window)
    others = [(floats(3, 6, 30), ints(8, 7)), (floats(0, 6, 30), ints(8, 7))]
    check(target, [case, case.fed(*others[0])], onnx_runtime)
    check(target, case.fed(*others[1]), [floats(0, 1, 8, 7)])


@every_target_if_full
def test_max_unpool_keeps_the_last_of_values_that_meet(target):
    x = floats(2, 3, 3, 2)
    indices = np.random.default_rng(0).integers(0, 60, x.shape)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    check(target, one_node("MaxUnpool", [x, indices], symbolic=True, **window))
    check(target, one_node("MaxUnpool", [x, indices, ints(2, 3, 6, 5)], **window))


def detections(pictures, classes, count, centred):
    rng = np.random.default_rng(count)
    boxes = rng.random((pictures, count, 4), np.float32) * (0.5 if centred else 1)
    return boxes, (rng.integers(0, 12, (pictures, classes, count)) / 12).astype(np.float32)


@every_target_if_full
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_takes_tied_boxes_in_order(target, centred):
    limits = [(9, 0.3, 0.4), (2**62, 0.5, -1), (1, 0, 0), (0, 0.5, 0), (5, 0.5, 2), (5, 0.5, 0)]
    sizes = [(2, 3, 37), (3, 2, 20), (2, 2, 5), (2, 2, 5), (2, 2, 5), (2, 2, 0)]
    runs = [
        (*detections(*size, centred), ints(most), np.float32([overlap]), np.float32([score]))
        for size, (most, overlap, score) in zip(sizes, limits)
    ]
    case = one_node("NonMaxSuppression", runs[0], center_point_box=centred, symbolic=True)
    check(target, [case.fed(*arrays) for arrays in runs])


@every_target
def test_suppression_with_inputs_omitted(target):
    boxes, scores = detections(1, 2, 15, centred=False)
    check(target, one_node("NonMaxSuppression", [boxes, scores, Constant(ints(4))]))
    check(target, one_node("NonMaxSuppression", [boxes, scores]))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GridSample", [PICTURES, floats(2, 2, 2, 3)], {}, r"should have \[2,2,2,2\]"),
        ("GridSample", [PICTURES, floats(2, 2, 2, 2)], {"mode": "area"}, "but is 'area'"),
        ("RoiAlign", [PICTURES, REGIONS, ints(0, 2, 0, 0)], {}, "index 2 is outside axis 0"),
        ("MaxRoiPool", [PICTURES, floats(1, 5)], {"pooled_shape": [0, 1]}, "two sizes from 1"),
        ("Col2Im", [floats(1, 4, 5), ints(3, 3), ints(2, 2)], {}, r"\[2,2\] blocks of \[2,2\]"),
        ("MaxUnpool", [floats(1, 1, 1), ints(9)[None, None]], {"kernel_shape": [2]}, "index 9"),
        ("DeformConv", [PICTURES, floats(1, 3, 1, 1), PICTURES], {}, "offset has shape"),
        ("NonMaxSuppression", [floats(1, 3, 4), floats(1, 2, 5)], {}, r"should have \[1,5,4\]"),
    ],
)
def test_errors_name_the_cause(op, inputs, attributes, message):
    with pytest.raises(FerriteError, match=message):
        run("cpu", one_node(op, inputs, **attributes))
