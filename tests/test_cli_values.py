"""onnx-run with strings, containers and replaced initializers."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.cli import onnx_run
from tests.text_models import parsed

CONTAINERS = """
    g (seq(float[n]) s, optional(float[2]) o, map(string, float) m, string[k] t)
        => (seq(float[n]) s1, optional(float[2]) o1, map(string, float) m1, string[k] t1) {
        s1 = Identity(s)
        o1 = Identity(o)
        m1 = Identity(m)
        t1 = Identity(t)
    }"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_values(role, items=(1, 2), optional=None, entries=None, text="żółw"):
    protos = [
        numpy_helper.from_list([np.float32([item]) for item in items]),
        numpy_helper.from_optional(optional),
        numpy_helper.from_dict(
            {k: np.float32(v) for k, v in (entries or {"a": 1, "b": 2}).items()}
        ),
        numpy_helper.from_array(np.array([text], object)),
    ]
    Path("test_data_set_0").mkdir(exist_ok=True)
    for k, proto in enumerate(protos):
        Path(f"test_data_set_0/{role}_{k}.pb").write_bytes(proto.SerializeToString())


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"entries": {"b": 2, "a": 1}}, None),
        ({"items": (1,)}, "expected a sequence of 1, got a sequence of 2"),
        ({"items": (1, 3)}, "item 1: 1 of 1 values differ"),
        ({"optional": np.float32([1, 2])}, "expected float32[2], got an empty optional"),
        ({"entries": {"a": 2, "b": 1}}, "values: 2 of 2 values differ"),
        ({"text": "other"}, "expected 'other', got 'żółw'"),
    ],
)
def test_containers_are_compared_item_by_item(change, error):
    onnx.save(parsed(CONTAINERS).model, "model.onnx")
    save_values("input")
    save_values("output", **change)
    (case,) = json.loads(onnx_run("test", ".", "--json", status=int(bool(error))).stdout)["cases"]
    assert error in case["error"] if error else case["passed"]


def test_containers_are_written_as_onnx_reads_them():
    onnx.save(parsed(CONTAINERS).model, "model.onnx")
    save_values("input", optional=np.float32([3, 4]))
    printed = onnx_run("model.onnx", "--data-set", "test_data_set_0", "-o", ".").stdout
    assert "s1: a sequence of 2" in printed
    assert '["żółw"]' in printed

    def read(k, kind):
        return kind.FromString(Path(f"output_{k}.pb").read_bytes())

    assert numpy_helper.to_list(read(0, onnx.SequenceProto)) == [[1], [2]]
    assert numpy_helper.to_optional(read(1, onnx.OptionalProto)).tolist() == [3, 4]
    assert numpy_helper.to_dict(read(2, onnx.MapProto)) == {b"a": 1, b"b": 2}
    assert numpy_helper.to_array(read(3, onnx.TensorProto)).tolist() == ["żółw"]


def test_containers_are_generated_and_inspected():
    onnx.save(parsed(CONTAINERS).model, "model.onnx")
    outputs = json.loads(onnx_run("model.onnx", "--json").stdout)["outputs"]
    assert [o["type"] for o in outputs] == ["a sequence of 1", "float32[2]", "a map", "string[1]"]
    inputs = json.loads(onnx_run("inspect", "model.onnx", "--json").stdout)["inputs"]
    assert [port["type"] for port in inputs] == [
        "sequence<float32[n]>",
        "optional<float32[2]>",
        "map<string,float32>",
        "string[k]",
    ]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "word"), [("<U5", "żółw"), (">U4", "żółw"), ("S4", "word")])
def test_text_is_read_from_an_npy_file(order, dtype, word):
    onnx.save(parsed("g (string[2, 2] x) => (y) { y = Identity(x) }").model, "model.onnx")
    np.save("x.npy", np.array([["a", word], ["", "bc"]], dtype, order=order))
    assert f'["a", "{word}", "", "bc"]' in onnx_run("model.onnx", "-i", "x=x.npy").stdout


def test_an_initializer_is_replaced_from_a_file():
    graph = "g (int64[1] x, int64[1] w = {5}) => (y) { y = Add(x, w) }"
    onnx.save(parsed(graph).model, "model.onnx")
    np.save("w.npy", np.int64([40]))
    assert "[6]" in onnx_run("model.onnx").stdout
    assert "[41]" in onnx_run("model.onnx", "-i", "w=w.npy").stdout
