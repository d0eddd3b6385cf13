"""Files as users have them. Each works, or gets a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import random
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrite
from tests import confined
from tests.harness import NEWEST_OPSETS, assert_same, floats

X, W = floats(2, 40), floats(40, 3)
Y = np.maximum(X @ W, 0)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 480\n"
PAGE = b'<!DOCTYPE html>\n<html lang="en"><title>404</title>' + b"<p>Not found</p>" * 100


def parsed(text, opsets='"" : 21'):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")


def layer():
    model = parsed("g (float[2, 40] x) => (float[2, 3] y) { p = MatMul(x, w)  y = Relu(p) }")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def save_with_data(folder, name="model.onnx"):
    """Return the model's path and its data's."""
    folder.mkdir(parents=True, exist_ok=True)
    location = f"{name}_data"
    onnx.save(
        layer(), folder / name, save_as_external_data=True, location=location, size_threshold=0
    )
    return folder / name, folder / location


def assert_works(model):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    assert_same(ferrite.InferenceSession(source).run(None, {"x": X}), [Y])


def refusal(source):
    with pytest.raises(ferrite.FerriteError) as error:
        ferrite.InferenceSession(source)
    return str(error.value)


@pytest.mark.parametrize(
    "name", ["my model (1)", "模型", "модель", "نموذج", "mode\u0300le 🙂", "-50% 'a' \"b\" #$&;*"]
)
def test_paths_may_hold_spaces_and_other_scripts(tmp_path, monkeypatch, name):
    path, _ = save_with_data(tmp_path / name, f"{name}.onnx")
    assert_works(path)
    assert confined.onnx_run(path).returncode == 0
    monkeypatch.chdir(path.parent)
    assert_works(path.name)
    assert_works(f"../{name}/./{path.name}")
    assert f"{name}.absent" in refusal(f"{name}.absent")


@pytest.fixture
def snapshot(tmp_path):
    """A Hugging Face cache: files are named by their hashes, and snapshots link to them."""
    repository = tmp_path / "models--maker--name"
    folder = repository / "snapshots" / "0a1b2c" / "onnx"
    (repository / "blobs").mkdir(parents=True)
    for digest, file in zip(("9f8e", "7d6c"), save_with_data(folder)):
        file.rename(repository / "blobs" / digest)
        file.symlink_to(f"../../../blobs/{digest}")
    return folder


def test_a_hugging_face_cache_works_through_its_links(snapshot, tmp_path):
    assert_works(snapshot / "model.onnx")
    (tmp_path / "latest").symlink_to(snapshot)
    assert_works(tmp_path / "latest" / "model.onnx")


def test_a_link_to_a_model_finds_the_data_beside_the_model(tmp_path):
    path, _ = save_with_data(tmp_path / "store")
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "current.onnx").symlink_to(path)
    assert_works(tmp_path / "app" / "current.onnx")


def test_a_link_whose_target_is_gone_is_a_missing_file(snapshot):
    (snapshot / "model.onnx_data").resolve().unlink()
    assert "'model.onnx_data' is missing" in refusal(snapshot / "model.onnx")
    (snapshot / "model.onnx").resolve().unlink()
    assert "No such file" in refusal(snapshot / "model.onnx")


def zipped(name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, pickle.dumps({"w": W}))
    return stream.getvalue()


def tarred(content):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        member = tarfile.TarInfo("model.onnx")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def safetensors():
    entry = {"dtype": "F32", "shape": W.shape, "data_offsets": [0, W.nbytes]}
    header = json.dumps({"w": entry}).encode()
    return struct.pack("<Q", len(header)) + header + W.tobytes()


MODEL = layer().SerializeToString()
MISTAKES = {
    "nothing": (b"", "is empty"),
    "lfs": (POINTER, "is a Git LFS pointer, not a model; run 'git lfs pull'"),
    "lfs with crlf": (POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
    "page": (PAGE, "is a web page"),
    "page after blank lines": (b"\n\n\n" + PAGE.lower(), "is a web page"),
    "page with a byte-order mark": (b"\xef\xbb\xbf<HTML><BODY>Log in</BODY></HTML>", "web page"),
    "xml error": (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "AccessDenied"),
    "json error": (b'{"error":"Repository not found"}', "is text.*Repository not found"),
    "plain error": (b"Entry not found", "is text.*Entry not found"),
    "pytorch": (zipped("archive/data.pkl"), "PyTorch.*export the model to ONNX"),
    "old pytorch": (pickle.dumps({"w": W}, protocol=2), "PyTorch.*export the model to ONNX"),
    "pickle": (pickle.dumps({"w": W}), "pickle"),
    "safetensors": (safetensors(), "is a safetensors file"),
    "gguf": (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "is a GGUF file"),
    "tflite": (struct.pack("<I", 28) + b"TFL3" + bytes(64), "is a TensorFlow Lite model"),
    "keras": (b"\x89HDF\r\n\x1a\n" + bytes(64), "Keras"),
    "tar": (tarred(MODEL), "is a tar archive.*unpack"),
    "tar.gz": (gzip.compress(tarred(MODEL)), "is a gzip archive.*unpack"),
    "bz2": (bz2.compress(MODEL), "is a bzip2 archive"),
    "xz": (lzma.compress(MODEL), "is an xz archive"),
    "a tensor": (numpy_helper.from_array(X, "x").SerializeToString(), "not an ONNX model"),
    "unfilled download": (MODEL[:100] + bytes(len(MODEL) - 100), "truncated"),
}


@pytest.mark.parametrize("kind", MISTAKES)
def test_another_kind_of_file_is_named(tmp_path, kind):
    content, cause = MISTAKES[kind]
    with pytest.raises(ferrite.FerriteError, match=f"model.onnx.*{cause}"):
        ferrite.InferenceSession(confined.saved(content, tmp_path))
    with pytest.raises(ferrite.FerriteError, match=cause):
        ferrite.InferenceSession(content)


def test_a_checkpoint_too_large_for_onnx_is_named_too(tmp_path):
    path = confined.saved(safetensors(), tmp_path)
    os.truncate(path, 3 << 30)
    assert "is a safetensors file" in refusal(path)
    os.truncate(confined.saved(MODEL, tmp_path), 3 << 30)
    assert "larger than the 2 GB" in refusal(path)
    path.unlink()


def test_an_ort_file_is_named(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(MODEL, options)
    assert "ONNX Runtime's .ort format" in refusal(tmp_path / "model.ort")


def test_a_model_that_resembles_another_kind_of_file_works():
    model = layer()
    model.producer_name = "TFL3"
    assert model.SerializeToString()[4:8] == b"TFL3"
    assert_works(model)


def test_a_folder_is_named(tmp_path):
    assert "is a folder" in refusal(tmp_path)


def test_a_download_cut_at_any_length_is_called_truncated(tmp_path):
    for length in range(1, len(MODEL)):
        assert "truncated" in refusal(MODEL[:length]), length
        assert "truncated" in refusal(confined.saved(MODEL[:length], tmp_path)), length
    assert "it has 300 bytes, but needs at least" in refusal(MODEL[:300])


def test_a_data_file_cut_at_any_length_is_called_truncated(tmp_path):
    path, data = save_with_data(tmp_path)
    for length in reversed(range(W.nbytes)):
        os.truncate(data, length)
        assert f"'model.onnx_data' is truncated: it has {length} bytes" in refusal(path)


def test_what_stands_in_for_a_data_file_is_named(tmp_path):
    path, data = save_with_data(tmp_path)
    data.write_bytes(POINTER)
    assert "model.onnx_data is a Git LFS pointer, not data; run 'git lfs pull'" in refusal(path)
    assert len(PAGE) > W.nbytes
    data.write_bytes(PAGE)
    assert "model.onnx_data is a web page" in refusal(path)
    data.unlink()
    assert f"'model.onnx_data' is missing from '{tmp_path}'" in refusal(path)
    data.mkdir()
    assert "is a folder" in refusal(path)


@pytest.mark.parametrize(
    ("domain", "node"), [("", "Relu(x)"), ("ai.onnx.ml", "ai.onnx.ml.Binarizer(x)")]
)
def test_a_newer_opset_is_refused_with_both_numbers(domain, node):
    newest = NEWEST_OPSETS[domain]
    text = f"g (float[2] x) => (y) {{ y = {node} }}"
    ferrite.InferenceSession(parsed(text, f'"{domain}" : {newest}').SerializeToString())
    message = refusal(parsed(text, f'"{domain}" : {newest + 1}').SerializeToString())
    assert f"opset {newest + 1}" in message
    assert f"the newest that Ferrite knows is {newest}" in message


def test_a_newer_opset_that_no_node_uses_is_harmless():
    model = layer()
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 99))
    assert_works(model)


ANNOTATIONS = [
    helper.make_empty_tensor_value_info(""),
    *(
        helper.make_tensor_value_info("", dtype, shape)
        for dtype in (TensorProto.FLOAT, TensorProto.INT64, TensorProto.UNDEFINED)
        for shape in (None, [], [7, 9], [-1, -1], ["n", "n"], [2**62, 2**62], [1] * 40)
    ),
]


def test_wrong_or_missing_annotations_of_results_are_ignored(tmp_path):
    for annotation in ANNOTATIONS:
        model = layer()
        model.graph.output[0].type.CopyFrom(annotation.type)
        model.graph.value_info.add(name="p", type=annotation.type)
        model.graph.value_info.add(name="absent", type=annotation.type)
        assert_works(model)
        assert confined.onnx_run(confined.saved(model, tmp_path)).returncode == 0


def test_wrong_or_missing_annotations_in_a_loop_are_ignored():
    model = parsed("""g (float[2, 3] x, int64 n) => (y, all) {
        y, all = Loop(n, , x) <body = b (i, c, s) => (c, next, next) { next = Add(s, s) }>
    }""")
    body = model.graph.node[0].attribute[0].g
    for annotation in ANNOTATIONS:
        for value in (body.input[2], *body.output[1:]):
            value.type.CopyFrom(annotation.type)
        session = ferrite.InferenceSession(model.SerializeToString())
        results = session.run(None, {"x": Y, "n": np.array(2)})
        assert_same(results, [4 * Y, np.stack([2 * Y, 4 * Y])])


@pytest.mark.parametrize("shape", [None, [-1, 40], [-1, -1], [None, None], ["?", "?"], ["n", "n"]])
def test_an_input_may_leave_its_sizes_open_in_any_way(shape):
    model = layer()
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    session = ferrite.InferenceSession(model.SerializeToString())
    for rows in (2, 1, 0):
        assert_same(session.run(None, {"x": X[:rows]}), [Y[:rows]])


def test_a_wrong_annotation_of_an_input_is_named():
    model = layer()
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 41
    message = refusal(model.SerializeToString())
    assert all(part in message for part in ("MatMul", "[2,41]", "[40,3]"))
    model.graph.input[0].ClearField("type")
    assert "input 'x' has no type" in refusal(model.SerializeToString())


@pytest.mark.parametrize("seed", range(5))
def test_nodes_may_be_in_any_order(seed):
    model = parsed("""g (float[2, 3] x, bool c) => (y) {
        a = Neg(x)  b = Add(a, a)  d = Mul(b, x)
        e = If(c) <then_branch = t () => (r) { r = Sub(q, b)  q = Abs(d) },
                   else_branch = f () => (a) {}>
        y = Add(e, a)
    }""")
    nodes = list(model.graph.node)
    random.Random(seed).shuffle(nodes)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    session = ferrite.InferenceSession(model.SerializeToString())
    assert_same(session.run(None, {"x": Y, "c": np.array(True)}), [2 * Y * Y + Y])
