"""onnx-run with pictures going in and coming out, and with classes to rank."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from tests.cli import as_json, echo, failure, onnx_run, received

NOISE = np.random.default_rng(1).integers(0, 256, (37, 53, 4), np.uint8)
PHOTO = Image.fromarray(NOISE[..., :3])
SCORES = np.float32([[0.5, 3, np.nan, 3], [2, -1, 1, 0]])
NAMES = ["[PAD]", 'a "b", c', "żółw", "last"]


@pytest.fixture(autouse=True)
def in_a_folder_with_a_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PHOTO.save("photo.png")


def planes(picture):
    return np.asarray(picture).transpose(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("float[batch, 3, h, w]", planes(PHOTO) / 255),
        ("float[batch, c, h, w]", planes(PHOTO) / 255),
        ("float[batch, h, w, channels]", np.asarray(PHOTO)[None] / 255),
        ("uint8[1, 37, 53, 3]", np.asarray(PHOTO)[None]),
        ("int8[3, h, w]", planes(PHOTO)[0].astype(int) - 128),
        ("uint8[h, w, 3]", np.asarray(PHOTO)),
        ("uint8[1, 1, h, w]", np.asarray(PHOTO.convert("L"))[None, None]),
        ("uint8[batch, 37, 53]", np.asarray(PHOTO.convert("L"))[None]),
        ("uint8[37, 53]", np.asarray(PHOTO.convert("L"))),
    ],
)
def test_the_layout_and_range_follow_from_the_model(kind, expected):
    echo(x=kind)
    (got,) = received("photo.png")
    assert got.shape == expected.shape
    assert_allclose(got, expected, rtol=1e-7)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "keyed"])
@pytest.mark.parametrize("wanted", ["L", "RGB", "RGBA"])
def test_channels_are_converted_as_pillow_does(mode, wanted):
    if mode == "keyed":
        PHOTO.save("x.png", transparency=PHOTO.getpixel((1, 1)))
    else:
        Image.fromarray(NOISE).convert(mode).save("x.png")
    echo(x=f"uint8[37, 53, {len(wanted)}]")
    expected = Image.open("x.png").convert("RGBA").convert(wanted)
    assert_array_equal(received("x.png")[0], np.atleast_3d(expected))


def test_sixteen_bits_are_kept():
    depths = np.random.default_rng(2).integers(0, 65536, (5, 7), np.uint16)
    Image.fromarray(depths).save("deep.png")
    echo(a="uint16[1, h, w]", b="float[1, h, w]", c="uint8[1, h, w]")
    a, b, c = received("a=deep.png", "b=deep.png", "c=deep.png")
    assert_array_equal(a[0], depths)
    assert_allclose(b[0], depths / 65535, rtol=1e-7)
    assert_array_equal(c[0], np.round(depths / 257))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "order"), [("x.jpg", "<"), ("x.jpg", ">"), ("x.png", ">")])
def test_a_picture_is_turned_upright(orientation, name, order):
    exif = Image.Exif()
    exif.endian, exif[0x10F], exif[0x112] = order, "Camera", orientation
    PHOTO.save(name, exif=exif, subsampling=0)
    echo(x="uint8[h, w, 3]")
    # JPEG decoders may round differently.
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)), int)
    assert_allclose(received(name)[0], expected, atol=3 if name == "x.jpg" else 0)


@pytest.mark.parametrize(("mode", "progressive"), [("L", False), ("RGB", True), ("CMYK", False)])
def test_other_kinds_of_jpeg_are_read(mode, progressive):
    PHOTO.convert(mode).save("x.jpg", progressive=progressive, subsampling=0)
    echo(x="uint8[h, w, 3]")
    assert_allclose(
        received("x.jpg")[0], np.asarray(Image.open("x.jpg").convert("RGB"), int), atol=3
    )


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(16, 12), (90, 61), (53, 8)])
def test_resizing_matches_pillow(name, size):
    echo(x=f"uint8[{size[1]}, {size[0]}, 3]")
    expected = np.asarray(PHOTO.resize(size, Image.Resampling[name.upper()]), int)
    (got,) = received("photo.png", "--filter", name)
    # Pillow's weights have 22 bits, so a sum near a half may round the other way.
    assert_allclose(got, expected, atol=1)
    assert np.mean(got != expected) < 0.02


@pytest.mark.parametrize(
    ("sizes", "flags", "expected"),
    [
        ("h, w", "--resize 20 --crop 16", lambda r: r((28, 20)).crop((6, 2, 22, 18))),
        ("16, 16", "--resize 20", lambda r: r((28, 20)).crop((6, 2, 22, 18))),
        ("h, w", "--resize 30x10", lambda r: r((30, 10))),
        ("h, w", "--crop 10x6", lambda _: PHOTO.crop((21, 15, 31, 21))),
        ("20, w", "", lambda r: r((28, 20))),
    ],
)
def test_sizes_come_from_the_flags_and_then_the_model(sizes, flags, expected):
    echo(x=f"uint8[{sizes}, 3]")
    (got,) = received("photo.png", "--filter", "nearest", *flags.split())
    assert_array_equal(got, expected(lambda size: PHOTO.resize(size, Image.Resampling.NEAREST)))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--imagenet", lambda x: (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        ("--range -1,1", lambda x: x / 127.5 - 1),
        ("--mean 0.5 --std 0.25", lambda x: (x / 255 - 0.5) / 0.25),
        (
            "--range 0,255 --channels bgr --mean 104,117,123",
            lambda x: x[..., ::-1] - [104, 117, 123],
        ),
    ],
)
def test_pixels_are_normalised(flags, expected):
    echo(x="float[h, w, 3]")
    (got,) = received("photo.png", *flags.split())
    assert_allclose(got, expected(np.asarray(PHOTO, float)), atol=1e-6)


def test_the_models_metadata_gives_the_order_and_range_in_and_out():
    echo(x="float[1, 3, h, w]")
    model = onnx.load("model.onnx")
    properties = {
        "Image.BitmapPixelFormat": "Bgr8",
        "Image.NominalPixelRange": "NominalRange_0_255",
    }
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, "model.onnx")
    assert_array_equal(received("photo.png")[0], planes(PHOTO)[:, ::-1])
    onnx_run("model.onnx", "photo.png", "-o", ".", "--format", "png")
    assert_array_equal(Image.open("output_0.png"), PHOTO)


def test_several_pictures_make_a_batch_and_come_back_apart():
    ImageOps.mirror(PHOTO).save("mirror.png")
    echo(x="float[batch, a, b, c]")
    arguments = ("photo.png", "mirror.png", "--layout", "nhwc", "-o", "out", "--format", "png")
    (output,) = as_json("model.onnx", *arguments)["outputs"]
    assert output["shape"] == [2, 37, 53, 3]
    assert output["files"] == ["out/output_0_0.png", "out/output_0_1.png"]
    assert_array_equal(Image.open("out/output_0_1.png"), ImageOps.mirror(PHOTO))


def test_a_model_that_takes_bytes_gets_the_file():
    echo(x="uint8[n]")
    assert received("photo.png")[0].tobytes() == Path("photo.png").read_bytes()


def test_a_picture_is_written_in_the_chosen_range_and_other_outputs_as_arrays():
    echo(x="float[1, 1, 1, 4]", y="float[1, 3]")

    def written(*flags):
        words = ("x=-2,0.2,6,nan", "y=1,2,3", "-o", ".", "--format", "png", "--layout", "nchw")
        said = onnx_run("model.onnx", *words, *flags).stderr
        return np.asarray(Image.open("output_0.png")).tolist(), "runs from -2 to 6" in said

    assert written() == ([[0, 51, 255, 0]], True)
    assert written("--output-range", "auto") == ([[0, 70, 255, 0]], False)
    assert written("--output-range", "-5,250") == ([[3, 5, 11, 0]], False)
    assert np.load("output_1.npy").tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        ("float[batch, 784]", "photo.png", "a picture does not fit float32[batch,784]"),
        ("float[1, 3, h, w]", "photo.png --crop 40", "cannot crop 40x40 from a picture of 53x37"),
        ("float[1, 3, h, w]", "photo.png --resize 60000", "has more than 268435456 pixels"),
        ("float[1, 1, h, w]", "photo.png --imagenet", "--mean has 3 values"),
        ("uint8[1, 3, h, w]", "photo.png --imagenet", "uint8 cannot hold the value"),
        ("float[1, 3, h, w]", "--imagenet", "only PNG and JPEG inputs are resized"),
        ("float[n, 3, h, w]", "photo.png small.png", "small.png and photo.png differ in size"),
        ("float[1, 3, h, w]", "half.png", "half.png: the picture is truncated"),
        ("float[1, 3, h, w]", "half.jpg", "half.jpg: the picture is truncated"),
        ("float[1, 3, h, w]", "photo.gif", "expected an .npy, .npz, .pb, JSON, PNG or JPEG file"),
    ],
)
def test_a_picture_that_cannot_be_used_is_explained(kind, arguments, cause):
    echo(x=kind)
    PHOTO.resize((5, 5)).save("small.png")
    PHOTO.save("photo.gif")
    for half in (Path("half.png"), Path("half.jpg")):
        PHOTO.save(half)
        half.write_bytes(half.read_bytes()[: half.stat().st_size * 2 // 3])
    assert cause in failure("model.onnx", *arguments.split())


def ranked(*flags, scores=SCORES):
    echo(x=f"float{list(scores.shape)}", other="float[3]")
    np.save("scores.npy", scores)
    return as_json("model.onnx", "x=scores.npy", "other=1,2,3", *flags)["outputs"]


@pytest.mark.parametrize("shape", [(2, 4), (2, 4, 1, 1)])
def test_the_best_classes_of_each_row_come_first_and_nan_last(shape):
    rows = ranked("--top", "9", scores=SCORES.reshape(shape))[0]["top"]
    assert [[best["index"] for best in row] for row in rows] == [[1, 3, 0, 2], [0, 2, 3, 1]]
    assert rows[1][0] == {"index": 0, "score": 2, "label": None}


def test_softmax_is_over_all_classes():
    row = ranked("--top", "2", "--softmax", scores=SCORES + 1000)[0]["top"][1]
    expected = np.exp(SCORES[1]) / np.exp(SCORES[1]).sum()
    assert_allclose([best["score"] for best in row], expected[[0, 2]], rtol=1e-6)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
@pytest.mark.parametrize(
    "content",
    [
        "\n".join(NAMES),
        "\n".join(NAMES) + "\n\n",
        NAMES,
        {"size": 2, "id2label": {str(k): NAMES[k] for k in (3, 1, 0, 2)}},
        {str(k): [f"n{k}", name] for k, name in enumerate(NAMES)},
        {name: k for k, name in enumerate(NAMES)},
    ],
    ids=["lines", "blank end", "list", "config", "keras", "reversed"],
)
def test_labels_name_the_classes_of_the_output_that_has_as_many(content, encoding, newline):
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    Path("labels").write_text(text, encoding, newline=newline)
    scores, other = ranked("--labels", "labels")
    assert [best["label"] for best in scores["top"][1]] == [NAMES[k] for k in (0, 2, 3, 1)]
    assert other["top"] is None


def test_a_ranking_is_printed_in_place_of_the_elements():
    echo(x="float[1, 3]")
    Path("labels.txt").write_text("cat\ndog\nfox\n")
    printed = onnx_run("model.onnx", "0.25,0.75,0", "--labels", "labels.txt", "--top", "2").stdout
    assert [line.split() for line in printed.splitlines()[1:]] == [
        ["0.7500", "1", "dog"],
        ["0.2500", "0", "cat"],
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            '["a", "b"]',
            "there are 2 labels, and no output has as many classes: 'x_out' is float32[3]",
        ),
        ('{"0": "a", "2": "b", "3": "c"}', "class 1 has no label"),
        ('{"model_type": "bert"}', "expected labels, or an object with 'id2label'"),
        ('["a", "b", "c"', "this is not JSON"),
        ("[]", "there are no labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(content, cause):
    echo(x="float[3]")
    Path("labels.json").write_text(content)
    assert cause in failure("model.onnx", "1,2,3", "--labels", "labels.json")
