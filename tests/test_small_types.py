"""The floats of eight bits or fewer and the integers of fewer, against ml_dtypes."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ferrite
from tests.harness import (
    Constant,
    check,
    every_target,
    every_target_if_full,
    graph,
    ints,
    one_node,
    run,
)
from tools.host import BUILD

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = [*FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
POWERS = "float8_e8m0fnu"
ALL = [*FLOATS, POWERS, *INTEGERS]
# ONNX allows the six-bit floats only in casts, quantisation and optionals.
MOVABLE = [name for name in ALL if not name.startswith("float6")]


def number(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


def every_value(name):
    info = ml_dtypes.iinfo(name) if name in INTEGERS else ml_dtypes.finfo(name)
    return np.arange(1 << info.bits, dtype=np.uint8).view(name)


def boundaries(name, dtype=np.float32):
    """Every value, every tie between two, and the numbers on both sides of those."""
    exact = every_value(name).astype(dtype)
    exact = np.unique(exact[np.isfinite(exact)])
    beyond = 2 * exact[-1] - exact[-2]
    exact = np.concatenate([[-beyond], exact, [beyond]])
    points = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2])
    special = np.array([-0.0, np.inf, -np.inf, 3e38, -3e38, 1e-40, -1e-30], dtype)
    return np.concatenate([points, np.nextafter(points, 1e9), np.nextafter(points, -1e9), special])


def assert_same_numbers(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


def casts(arrays, names, **attributes):
    """One model for them all, since a software GPU takes long to open."""
    nodes = [
        helper.make_node("Cast", [f"x{k}"], [f"y{k}"], to=number(name), **attributes)
        for k, name in enumerate(names)
    ]
    return graph(nodes, {f"x{k}": x for k, x in enumerate(arrays)}, [n.output[0] for n in nodes])


@every_target
def test_every_code_decodes(target):
    codes = [every_value(name) for name in ALL]
    for x, y in zip(codes, run(target, casts(codes, ["float32"] * len(ALL))), strict=True):
        assert_same_numbers(y, x.astype(np.float32))


@every_target
@pytest.mark.parametrize("saturate", [0, 1])
def test_floats_round_to_nearest_even(target, saturate):
    inputs = [
        np.append(boundaries(name), np.float32([np.nan] * (name in FLOAT8))) for name in FLOATS
    ]
    results = run(target, casts(inputs, FLOATS, saturate=saturate))
    for name, x, y in zip(FLOATS, inputs, results, strict=True):
        limit = float(ml_dtypes.finfo(name).max) if saturate else np.inf
        assert_same_numbers(y, np.clip(x, -limit, limit).astype(name))


@every_target_if_full
def test_float64_rounds_once(target):
    x = np.array([1.0625 + 1e-12, 1.0625, 1.1875 - 1e-12, 1e300, -1e-300])
    (y,) = run(target, casts([x], ["float8_e4m3fn"]))
    assert_same_numbers(y, np.float32([1.125, 1, 1.125, 448, -0.0]).astype(y.dtype))


@every_target_if_full
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two_round_as_asked(target, mode):
    x = np.outer(2.0 ** np.arange(-127, 127), [1, 1.0001, 1.4999, 1.5, 1.9999]).astype(np.float32)
    expected = numpy_helper.to_float8e8m0(x, round_mode=mode)
    check(target, casts([x], [POWERS], round_mode=mode), [expected])


@every_target_if_full
def test_powers_of_two_out_of_range_follow_the_specification(target):
    """onnx.reference gives NaN for a saturated infinity, and 2^-127 for an unsaturated 0."""
    x = np.float32([0, 2.0**-130, 3e38, np.inf, np.nan])
    saturated = np.uint8([0, 0, 254, 254, 255]).view(POWERS)
    check(target, casts([x], [POWERS]), [saturated])
    unsaturated = casts([x], [POWERS], saturate=0, round_mode="nearest")
    check(target, unsaturated, [np.full(5, 255, np.uint8).view(POWERS)])


@every_target
def test_small_integers_wrap(target):
    x = np.append(np.arange(-20, 20), [2**40 + 3, -(2**62) - 1])
    check(target, casts([x] * 4, INTEGERS), [x.astype(name) for name in INTEGERS])


@every_target_if_full
def test_a_fused_cast_still_rounds(target):
    nodes = [
        helper.make_node("CastLike", ["x", "like"], ["narrow"], saturate=0),
        helper.make_node("Cast", ["narrow"], ["y"], to=number("float32")),
    ]
    like = Constant(every_value("float8_e5m2"))
    case = graph(nodes, {"x": np.float32([1.1, 1.2, 1e6]), "like": like}, ["y"])
    check(target, case, [np.float32([1, 1.25, np.inf])])


@every_target_if_full
@pytest.mark.parametrize(("wide", "narrow"), [("float64", "float32"), ("float32", "float16")])
def test_a_cast_there_and_back_rounds(target, wide, narrow):
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], to=number(narrow)),
        helper.make_node("Cast", ["narrow"], ["y"], to=number(wide)),
    ]
    x = np.array([0.1, -1 / 3], wide)
    check(target, graph(nodes, {"x": x}, ["y"]), [x.astype(narrow).astype(wide)], rtol=0, atol=0)


@every_target
def test_moving_elements_keeps_their_bits(target):
    arrays = {name: np.resize(every_value(name), (3, 87)) for name in MOVABLE}
    nodes = [helper.make_node("Transpose", [name], [f"{name} moved"]) for name in MOVABLE]
    results = run(target, graph(nodes, arrays, [node.output[0] for node in nodes]))
    for x, y in zip(arrays.values(), results, strict=True):
        assert y.dtype == x.dtype
        np.testing.assert_array_equal(y.view(np.uint8), x.T.view(np.uint8))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("raw", [True, False])
def test_initializers_are_unpacked_and_fold(name, raw):
    x = np.resize(every_value(name), 70_001 if raw else 67)
    x = x[np.isfinite(x.astype(np.float32))]
    case = one_node("Cast", [Constant(x)], to=number("float32"))
    if not raw:
        case.model.graph.initializer[0].CopyFrom(helper.make_tensor("x0", number(name), x.shape, x))
    check("cpu", case, [x.astype(np.float32)], rtol=0, atol=0)


@pytest.mark.parametrize("name", MOVABLE)
def test_a_constant_scalar_pads(name):
    x = every_value(name)[:3]
    case = one_node("Pad", [x, Constant(ints(1, 0)), Constant(x[1:2].reshape(()))])
    check("cpu", case, [x[[1, 0, 1, 2]]])


def test_bits_above_a_small_integer_are_ignored():
    x = np.uint8([0xF9, 0x17]).view("int4")
    check("cpu", casts([x], ["int32"]), [np.int32([-7, 7])])


def test_packed_data_of_the_wrong_length_is_refused():
    case = one_node("Identity", [Constant(every_value("int4")[:5])])
    case.model.graph.initializer[0].raw_data = bytes(5)
    with pytest.raises(ferrite.FerriteError, match="needs 3 bytes of data, but it has 5"):
        run("cpu", case)


@pytest.mark.parametrize("name", ["int4", "uint2", "float6_e3m2fn", "float8_e4m3fn"])
def test_the_tool_reads_and_writes_them(tmp_path, name):
    x = np.resize(every_value(name), 61)
    onnx.save(casts([x], [name]).model, tmp_path / "model.onnx")
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "x.pb")
    command = [BUILD / "bin" / "onnx-run", "model.onnx", "-i", "x0=x.pb", "-o", "out", "--format"]
    for form in ("pb", "npy"):
        subprocess.run([*command, form], cwd=tmp_path, check=True, capture_output=True)
    assert_same_numbers(numpy_helper.to_array(onnx.load_tensor(tmp_path / "out/output_0.pb")), x)
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_0.npy"), x.astype(np.float32))
