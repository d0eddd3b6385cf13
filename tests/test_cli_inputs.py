"""onnx-run with inputs as people have them: arrays, archives, JSON and typed values."""

import io
import json
import random
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

from tests.cli import PROGRAM, echo, failure, onnx_run, received

IDS = np.int64([[101, 7592, 2**40]])
MASK = np.float32([[1, 0.1, 0]])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check_tokens(*arguments):
    echo(ids="int64[batch, n]", mask="float[batch, n]")
    ids, mask = received(*arguments)
    assert_array_equal(ids, IDS, strict=True)
    assert_array_equal(mask, MASK, strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f8"])
def test_an_array_of_any_type_and_order_is_converted_when_nothing_is_lost(order, code):
    echo(x="float[2, 3, 4]")
    array = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(order + code))
    np.save("a=b.npy", array)
    assert_array_equal(received("a=b.npy")[0], array.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("kind", "array", "cause"),
    [
        ("float", np.float64([1, 0.1]), "float32 cannot hold the value 0.1 at [1] exactly"),
        ("float", np.int32([2**24 + 1]), "float32 cannot hold the value 16777217"),
        ("double", np.int64([2**63 - 1]), "float64 cannot hold the value 9223372036854775807"),
        ("int64", np.float64([2**63]), "int64 cannot hold the value 9223372036854775808"),
        ("int64", np.uint64([2**64 - 1]), "int64 cannot hold the value 18446744073709551615"),
        ("uint64", np.int8([-1]), "uint64 cannot hold the value -1"),
        ("int32", np.float32([1.5]), "int32 cannot hold the value 1.5"),
        ("int32", np.float32([np.nan]), "int32 cannot hold the value nan"),
        ("bool", np.int64([0, 2]), "bool cannot hold the value 2"),
        ("float", np.array(["1"]), "expected float32, got string[1]"),
        ("float", np.complex64([1]), "unsupported NumPy type '<c8'"),
    ],
)
def test_a_conversion_that_would_lose_something_is_refused(kind, array, cause):
    echo(x=f"{kind}[n]")
    np.save("x.npy", array)
    assert f"input 'x': x.npy: {cause}" in failure("model.onnx", "x.npy")


def test_floats_are_rounded_on_request_but_never_out_of_range():
    echo(x="float16[n]")
    array = np.float64([0.1, -np.inf, np.nan, 65504])
    np.save("x.npy", array)
    assert_array_equal(received("x.npy", "--round")[0], array.astype(np.float16), strict=True)
    np.save("x.npy", [1e5])
    assert "cannot hold the value 1e+05 at [0]\n" in failure("model.onnx", "x.npy", "--round")
    echo(x="float8e4m3fn[n]")
    assert "cannot hold the value 1e+05 at [0]\n" in failure("model.onnx", "x.npy", "--round")


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("(1099511627776,)", "truncated"),
        ("(4294967296, 4294967296, 4)", "truncated"),
        ("(-1,)", "damaged"),
        ("(1", "damaged"),
        (str((1,) * 17), "more than 16 axes"),
    ],
)
def test_a_header_is_checked_against_the_file(shape, cause):
    echo(x="float[n]")
    Path("x.npy").write_bytes(npy(f"{{'descr':'<f4','fortran_order':True,'shape':{shape}}}"))
    assert cause in failure("model.onnx", "x.npy")


def test_a_header_from_python_2_is_read():
    echo(x="float[1, 2]")
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }"
    Path("x.npy").write_bytes(npy(header, np.float32([3, 4]).tobytes()))
    assert received("x.npy")[0].tolist() == [[3, 4]]


class Pipe(io.BytesIO):
    """Makes zipfile put each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("form", ["plain", "zip64", "streamed", "positional"])
def test_an_archive_gives_its_arrays_by_name(save, form, monkeypatch):
    if form == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 8)
    file = Pipe() if form == "streamed" else io.BytesIO()
    if form == "positional":
        save(file, IDS, MASK)
    else:
        save(file, mask=MASK, notes=np.array([None]), ids=IDS)
    assert (b"PK\6\6" in file.getvalue()) == (form == "zip64")
    Path("tokens.npz").write_bytes(file.getvalue())
    check_tokens("tokens.npz")
    if form != "positional":
        check_tokens("-i", "mask=tokens.npz", "-i", "ids=tokens.npz")


@pytest.mark.parametrize(
    "array",
    [np.zeros(3_000_000, np.uint8), np.random.default_rng(1).integers(0, 256, 200_000, np.uint8)],
    ids=["zeros", "noise"],
)
def test_the_only_array_goes_to_the_only_input_however_well_it_deflates(array):
    echo(x="uint8[n]")
    np.savez_compressed("x.npz", anything=array)
    assert_array_equal(received("x.npz")[0], array)


def test_an_archive_that_claims_too_much_is_refused():
    echo(x="float[1, 3]")
    np.savez_compressed("x.npz", x=MASK)
    content = bytearray(Path("x.npz").read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, 2**31 - 1)
    Path("x.npz").write_bytes(content)
    assert "array 'x': the .npz file is truncated or damaged" in failure("model.onnx", "x.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused_or_read_rightly(save):
    echo(x="float[1, 3]")
    save("x.npz", x=MASK)
    whole, draw = Path("x.npz").read_bytes(), random.Random(1)
    refused = 0
    for attempt in range(40):
        content, at = bytearray(whole), draw.randrange(len(whole))
        content[at] ^= draw.randrange(1, 256)
        Path("x.npz").write_bytes(content if attempt % 4 else whole[:at])
        command = [PROGRAM, "model.onnx", "x.npz", "-o", "out"]
        status = subprocess.run(command, capture_output=True, check=False).returncode
        assert status in (0, 1)
        refused += status
        if status == 0:
            assert_array_equal(np.load("out/output_0.npy"), MASK)
    assert refused >= 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("batched", [False, True])
def test_json_from_a_tokenizer_is_read(encoding, newline, batched):
    tokens = {"ids": IDS[0].tolist(), "mask": [True, 0.1, 0], "words": ["a=b", "NaN [", None]}
    text = json.dumps({k: [v] if batched else v for k, v in tokens.items()}, indent=1)
    Path("tokens.txt").write_text(text, encoding, newline=newline)
    check_tokens("tokens.txt")
    assert (
        "ignored what the model does not take: words" in onnx_run("model.onnx", "tokens.txt").stderr
    )


def test_standard_input_is_read():
    echo(x="float[n]")
    command = [PROGRAM, "model.onnx", "-", "-o", "."]
    array = np.float32([1e-3, np.nan, np.inf, -np.inf])
    subprocess.run(command, input=json.dumps(array.tolist()), text=True, check=True)
    assert_array_equal(np.load("output_0.npy"), array, strict=True)


def test_a_pb_file_goes_to_the_input_that_it_names():
    onnx.save_tensor(numpy_helper.from_array(IDS, "ids"), "a.pb")
    check_tokens("a.pb", "mask=1,.1,0")


@pytest.mark.parametrize(
    ("kind", "word", "expected"),
    [
        ("float", "x=0.1", np.float32(0.1)),
        ("float[1]", "-3", np.float32([-3])),
        ("float[n]", "x=1e30, -inf,nan,+2", np.float32([1e30, -np.inf, np.nan, 2])),
        ("int64[batch, n]", "1,2,3", np.int64([[1, 2, 3]])),
        ("int64[batch, 2]", "1,2,3,4", np.int64([[1, 2], [3, 4]])),
        ("int32[2, 2]", "[[1, 2], [3, 4.0]]", np.int32([[1, 2], [3, 4]])),
        ("int64", "[9007199254740993]", np.int64(2**53 + 1)),
        ("uint64[n]", "x=18446744073709551615,0", np.uint64([2**64 - 1, 0])),
        ("bool[n]", "True,false,1", np.array([True, False, True])),
        ("float[n]", "x=[]", np.float32([])),
        ("float[n]", '{"x": [2]}', np.float32([2])),
    ],
)
def test_values_can_be_typed_in(kind, word, expected):
    echo(x=kind)
    assert_array_equal(received(word)[0], expected, strict=True)
    assert_array_equal(received("-i", word)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("word", "expected"),
    [('x=say "żółw", 1=1\\\n', ['say "żółw", 1=1\\\n']), ("12", ["12"]), ('["a", ""]', ["a", ""])],
)
def test_typed_text_stays_text(word, expected):
    echo(x="string[n]")
    onnx_run("model.onnx", "-i", word, "-o", ".")
    assert numpy_helper.to_array(onnx.load_tensor("output_0.pb")).tolist() == expected
    assert "No such file" in failure("model.onnx", "words.npy")


def test_containers_come_from_json():
    echo(s="seq(float[n])", m="map(int64, float)", o="optional(float[2])")
    onnx_run("model.onnx", '{"s": [[1], [2, 3]], "o": null}', 'm={"10": 0.5, "9": 2}', "-o", ".")
    items = onnx.SequenceProto.FromString(Path("output_0.pb").read_bytes())
    assert [item.tolist() for item in numpy_helper.to_list(items)] == [[1], [2, 3]]
    entries = onnx.MapProto.FromString(Path("output_1.pb").read_bytes())
    assert numpy_helper.to_dict(entries) == {10: 0.5, 9: 2}
    optional = onnx.OptionalProto.FromString(Path("output_2.pb").read_bytes())
    assert not optional.HasField("tensor_value")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ids=[[1, 2], [3]]"], "the rows differ in length: [1] has 1 items, and the first has 2"),
        (["ids=[[1, null]]"], "expected a number at [0,1], got null"),
        (["ids=[[1, 2]"], "this is not JSON: parse error at line 1"),
        (["ids=" + "[" * 5000], "nested too deeply"),
        (["ids=1.5"], "int64 cannot hold the value 1.5"),
        (["ids=[1.0, 9007199254740993]"], "expected only integers that int64 holds at [1]"),
        (["mask=1e39"], "float32 cannot hold the value 1e+39"),
        (["mask=1e999"], "overflow"),
        (["ids=1", "ids=2"], "input 'ids': it is given more than once"),
        (["1,2"], "say which input this is, as NAME=VALUE; the inputs are ids, mask"),
        (["maks=1"], "unknown input 'maks'; did you mean 'mask'?"),
        (['{"ids": [1], "masks": [1]}'], "no input named masks; did you mean 'mask'?"),
        (['ids={"a": 1, "b": 2}'], "nothing in it is named 'ids'; it holds a, b"),
        (["wide.json"], "wide.json: this is not UTF-8 text"),
        (["{'ids': [1]}"], "this is not JSON"),
        (["/dev/null"], "/dev/null: it is empty"),
    ],
)
def test_a_wrong_input_is_explained(words, cause):
    echo(ids="int64[batch, n]", mask="float[batch, n]")
    Path("wide.json").write_text('{"ids": [1]}', "utf-16")
    assert cause in failure("model.onnx", *words)
