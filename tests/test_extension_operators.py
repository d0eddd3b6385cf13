import dataclasses

import ml_dtypes
import numpy as np
import pytest

import ferrite.schemas
from tests.compatibility.example import call
from tests.compatibility.extension_calls import CALLS, INF, NAN, f32
from tests.harness import check, every_target, every_target_if_full, floats, ints, run, session

PLAIN = {use.op: use for use in CALLS.values() if use.name.endswith("/plain")}
MOVERS = [
    "ChannelShuffle",
    "FillBand",
    "NotEqual",
    "ReverseSubsequences",
    "SpaceToDepthCRD",
    "SymmetricPad",
]
ARITHMETIC = ["ArgReduce", "FillSequence", "FloorMod", "SliceGrad", "SquaredDifference"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@every_target_if_full
@pytest.mark.parametrize("name", CALLS)
def test_values_match_numpy(target, name):
    CALLS[name].example().check(target)


def test_every_operator_has_a_plain_call():
    assert PLAIN.keys() == ferrite.schemas.SIGNATURES.keys()


@every_target_if_full
@pytest.mark.parametrize("op", sorted(PLAIN.keys() - {"BitCount", "PhiloxRandom"}))
def test_every_float_type(target, op):
    for dtype in (np.float16, ml_dtypes.bfloat16, np.float64):
        use = PLAIN[op].converted(np.float32, dtype)
        # Finite differences are less exact than float64 is.
        tolerance = 1e-7 if dtype is np.float64 else None
        check(target, use.case(), use.expected(), rtol=tolerance, atol=tolerance)


@every_target_if_full
@pytest.mark.parametrize("op", [*MOVERS, *ARITHMETIC, "BitCount"])
def test_every_integer_type(target, op):
    plain = PLAIN[op]
    for dtype in INTEGERS + ["bool"] * (op in MOVERS):
        inputs = [
            (v * 40).astype(np.int64).astype(dtype)
            if v is not None and (v.dtype.kind == "f" or op == "BitCount")
            else v
            for v in plain.arrays()
        ]
        use = dataclasses.replace(plain, inputs=inputs)
        check(target, use.case(), use.expected())


def with_batch(use, batch):
    """Return the call with the first `batch` items of its inputs, repeated as needed."""
    # The inputs that have the batch axis, those that list it as a size, and that axis.
    tensors, sizes, axis = {
        "AUGRU": ([0, 3, 5], [], 1),
        "AveragePoolGrad": ([0], [1], 0),
        "BatchNormalizationGrad": ([0, 1], [], 0),
        "EltwiseGrad": ([0, 1], [], 0),
        "FillBand": ([2], [], 0),
        "FillSequence": ([], [0], 0),
        "LRNGrad": ([0, 1], [], 0),
        "MaxPoolGrad": ([0, 1], [], 0),
        "PhiloxRandom": ([], [1], 0),
        "ProjectedLSTM": ([0, 5, 6], [], 1),
        "Resample": ([0], [1], 0),
        "ResampleGrad": ([0], [1], 0),
        "ReverseSubsequences": ([0, 1], [], 0),
        "RoiResample": ([1, 2], [], 0),
        "RoiResampleGrad": ([0, 2, 3], [], 0),
        "SliceGrad": ([0], [], 0),
        "SymmetricPad": ([0], [], 0),
    }.get(use.op, ([0], [], 0))
    inputs = use.arrays()
    for k in tensors:
        inputs[k] = inputs[k].take(np.arange(batch), axis, mode="wrap")
    for k in sizes:
        inputs[k] = ints(batch, *inputs[k][1:])
    if use.op == "SliceGrad":
        inputs[1:] = ints(9, 5), inputs[2], ints(1 + batch, 5)
    if use.op == "SymmetricPad":
        inputs[1] = ints(0, 8, 2, batch, 4, 0)
    return dataclasses.replace(use, inputs=inputs)


@every_target_if_full
@pytest.mark.parametrize("op", PLAIN)
def test_one_session_serves_every_batch_size(target, op):
    uses = [with_batch(PLAIN[op], batch) for batch in (2, 5, 1, 0)]
    first = uses[0].case(symbolic=True)
    cases = [first.fed(*use.case().feed.values()) for use in uses]
    expected = {id(case): use.expected() for case, use in zip(cases, uses)}
    check(target, cases, lambda case: expected[id(case)])


@every_target
@pytest.mark.parametrize("op", ["Atan2", "FloorMod"])
def test_zeros_have_the_sign_that_numpy_gives(target, op):
    use = CALLS[f"{op}/special"]
    (actual,), (expected,) = run(target, use.case()), use.expected()
    assert (
        np.signbit(actual[expected == 0]).tolist() == np.signbit(expected[expected == 0]).tolist()
    )


def test_a_float_sequence_is_rounded_once():
    use = call("FillSequence", ints(5000), np.float32(1e4), np.float32(-3.3))
    check("cpu", use.case(), use.expected(), rtol=0, atol=0)


def changed(op, *inputs, **attributes):
    """Return the plain call with other attributes, and with each input that is not `...`."""
    plain = PLAIN[op]
    padded = [*inputs, *[...] * (len(plain.inputs) - len(inputs))]
    values = [old if new is ... else new for old, new in zip(plain.inputs, padded)]
    return dataclasses.replace(plain, inputs=values, attributes=plain.attributes | attributes)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (changed("Eltwise", algorithm="relu"), "algorithm 'relu' is not one of hardswish, linear"),
        (changed("Eltwise", algorithm="soft_relu", alpha=0.0), "an alpha other than 0"),
        (changed("Eltwise", ints(1)), "input 'X' cannot be of type int64"),
        (changed("Eltwise", gamma=1.0), "unknown attribute 'gamma'"),
        (changed("Eltwise", alpha=1), "attribute 'alpha': expected type FLOAT, got INT"),
        (call("Eltwise", floats(2)), "the required attribute 'algorithm' is missing"),
        (call("Atan2", floats(2)), "expected 2 inputs, got 1"),
        (changed("EltwiseGrad", algorithm="trunc"), "algorithm 'trunc' is not one of abs"),
        (changed("EltwiseGrad", from_output=1), "'mish' is not one of clip_v2, elu"),
        (changed("EltwiseGrad", algorithm="clip", alpha=2.0), "alpha 2 above beta 1"),
        (changed("EltwiseGrad", algorithm="elu", alpha=-1.0, from_output=1), "negative alpha"),
        (changed("EltwiseGrad", floats(7)), "dY has shape [7], but should have [3,7]"),
        (changed("Atan2", ..., floats(5).astype(np.float64)), "must have the same type"),
        (changed("FloorMod", ..., floats(4)), "do not broadcast"),
        (changed("BitCount", to=6), "to must be 2 (uint8) or 12 (uint32)"),
        (changed("AxesSoftmax", axes=[1, -3]), "axis 1 is listed twice"),
        (changed("AxesSoftmax", mode="soft"), "'log_softmax' or 'hardmax', but is 'soft'"),
        (changed("ArgReduce", floats(2, 0, 3, 4)), "groups of the input [2,0,3,4] are empty"),
        (changed("ArgReduce", axes=[4]), "axis 4 is outside a tensor of rank 4"),
        (changed("ReduceLp", p=0.5), "p must be finite and at least 1"),
        (changed("ReduceLp", p=INF), "p must be finite and at least 1"),
        (changed("Normalize", ..., floats(3)), "[3] does not broadcast to [2,3,4,5]"),
        (changed("BatchNormalizationGrad", ..., ..., floats(4)), "mean has shape [3]"),
        (changed("BatchNormalizationGrad", ..., ..., *[floats(1, 2, 1)] * 3), "do not fit X"),
        (changed("SpatialLRN", size=0), "size 0 is out of range"),
        (changed("SpatialLRN", floats(2, 3)), "at least rank 3"),
        (changed("LRNGrad", floats(2, 4)), "dY has shape [2,4]"),
        (changed("AveragePoolGrad", ..., ints(2, 3, 9, 6)), "but should have [2,3,5,5]"),
        (changed("AveragePoolGrad", ..., ints(2, 3)), "at least rank 3"),
        (changed("MaxPoolGrad", strides=[1, 1]), "but should have [2,3,7,5]"),
        (changed("SliceGrad", floats(3, 3)), "dY has shape [3,3], but should have [2,3]"),
        (call("SliceGrad", floats(1), *map(ints, (3, 0, 1, 0, 0))), "the step on axis 0 is 0"),
        (changed("Resample", floats(2, 0, 6)), "cannot resample [2,0,6] to [2,14,3]"),
        (changed("Resample", ..., ints(2, -1, 3)), "must not hold a negative number"),
        (changed("Resample", scales=[1.0, 0.0, 1.0]), "scales must be positive"),
        (changed("Resample", input_offsets=[0.5]), "has 1 entries, but there are 3 axes"),
        (changed("ResampleGrad", ..., ints(2, 4)), "cannot resample [2,4] to [2,14,3]"),
        (changed("RoiResample", ..., floats(4, 5)), "rois has shape [4,5], but should have [4,4]"),
        (changed("RoiResample", floats(2, 2, 0, 4)), "there is nothing to sample"),
        (changed("RoiResample", output_width=0), "output_width 0 is out of range"),
        (changed("RoiResampleGrad", output_width=2), "but should have [4,2,2,2]"),
        (changed("FillBand", ..., ints(2, 2)), "exactly one of shape and X"),
        (changed("FillBand", ..., ..., floats(3)), "at least rank 2"),
        (changed("FillSequence", ..., floats(2)), "one element"),
        (changed("SymmetricPad", ..., ints(0, 0, 0, 0, -1, 0)), "must not hold a negative number"),
        (changed("SymmetricPad", floats(2, 0, 1)), "axis 1 of shape [2,0,1] is empty"),
        (changed("SymmetricPad", ..., ints(1, 1)), "pads has shape [2], but should have [6]"),
        (changed("SpaceToDepthCRD", blocksize=4), "blocksize 4 does not divide axis 3"),
        (changed("ChannelShuffle", group=0), "group 0 does not divide axis 1"),
        (changed("ReverseSubsequences", axis=0), "but should have [1,4,3]"),
        (changed("PhiloxRandom", np.zeros(4, np.uint32)), "but should have [6]"),
        (changed("AUGRU", ..., ..., ..., floats(4, 2)), "A has shape [4,2]"),
        (changed("ProjectedLSTM", ..., ..., ..., floats(2, 5, 2)), "but should have [2,2,5]"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_broken_rule_is_named(use, message):
    with pytest.raises(ferrite.FerriteError) as error:
        run("cpu", use.case())
    assert message in str(error.value)
    assert f"ai.ferrite.{use.op}" in str(error.value)


@every_target
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (changed("ReverseSubsequences", ..., np.full((2, 1, 3), -2)), "length -2 is negative"),
        (changed("RoiResample", ..., ..., ints(0, -1, 0, 0)), "index -1 is outside a batch of 2"),
        (changed("RoiResample", ..., f32(*[[0, 0, 1, 1]] * 3, [0, NAN, 1, 1])), "box 3 has a"),
        (changed("RoiResample", ..., f32([0, 0, 1e30, 1], *[[0] * 4] * 3)), "set max_samples"),
        (changed("RoiResampleGrad", ..., ..., ..., ints(0, 2, 0, 0)), "index 2 is outside"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_bad_data_fails_the_run_and_leaves_the_session_usable(target, use, message):
    plain = PLAIN[use.op]
    model = session(target, plain.case())
    with pytest.raises(ferrite.FerriteError, match=message):
        model.run(None, use.case().feed)
    np.testing.assert_allclose(
        model.run(None, plain.case().feed)[0], plain.expected()[0], atol=1e-5
    )
