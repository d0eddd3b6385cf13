"""ImageDecoder, against Pillow."""

import io

import numpy as np
import pytest
from PIL import Image

import ferrite
from tests.harness import check, one_node, run


def encoded(kind, mode="RGB", **settings):
    rows, columns = np.mgrid[:23, :37]
    pixels = np.stack([9 * rows, 6 * columns, 250 - 4 * (rows + columns)], -1).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **settings)
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize("pixel_format", ["RGB", "BGR", "Grayscale"])
@pytest.mark.parametrize(
    ("file", "error"),
    [
        (encoded("PNG"), 0),
        (encoded("PNG", "RGBA"), 0),
        (encoded("PNG", "P"), 0),
        (encoded("PNG", "L"), 0),
        (encoded("BMP"), 0),
        (encoded("PPM"), 0),
        (encoded("PPM", "L"), 0),
        # JPEG leaves the rounding of its transform and of its colours to the decoder.
        (encoded("JPEG", subsampling=0), 3),
        (encoded("JPEG", progressive=True), 3),
        (encoded("JPEG", "L"), 1),
    ],
)
def test_a_picture_decodes_as_in_pillow(file, error, pixel_format):
    rgb = Image.open(io.BytesIO(file.tobytes())).convert("RGB")
    expected = {
        "RGB": np.asarray(rgb),
        "BGR": np.asarray(rgb)[..., ::-1],
        "Grayscale": np.asarray(rgb.convert("L"))[..., None],
    }[pixel_format]
    # Pillow's weights for grey are 16-bit fractions, and so may round the other way.
    allowed = max(error, int(pixel_format == "Grayscale"))
    case = one_node("ImageDecoder", [file], pixel_format=pixel_format)
    check("cpu", case, [expected], rtol=0, atol=allowed)


@pytest.mark.parametrize("file", [encoded("PNG")[:60], np.uint8([]), np.uint8(list(b"text"))])
def test_a_file_that_is_no_picture_gives_an_empty_one(file):
    assert run("cpu", one_node("ImageDecoder", [file]))[0].shape == (0, 0, 3)


@pytest.mark.parametrize("kind", ["TIFF", "WebP", "JPEG 2000"])
def test_a_format_that_is_not_read_is_named(kind):
    with pytest.raises(ferrite.FerriteError, match=f"the picture is {kind}; Ferrite reads JPEG"):
        run("cpu", one_node("ImageDecoder", [encoded(kind.replace(" ", ""))]))


def test_a_picture_counts_towards_the_memory_budget():
    with pytest.raises(ferrite.FerriteError, match="memory_budget"):
        run("cpu", one_node("ImageDecoder", [encoded("PNG")]), memory_budget="1K")
