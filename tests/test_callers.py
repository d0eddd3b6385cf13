"""Packages that were written for ONNX Runtime, unmodified, with Ferrite standing in for it."""

import json
import subprocess
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tools.host import BUILD, ROOT


def answers(runtime, package, files):
    command = [sys.executable, "-m", "tests.callers", runtime, package, *files]
    report = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert report["onnxruntime_was_loaded"] == (runtime == "onnxruntime")
    return list(zip(*report["answers"]))


def test_magika_tells_the_kinds_of_files():
    kinds = {
        ROOT / "tools" / "host.py": "python",
        ROOT / "docs" / "plans.md": "markdown",
        ROOT / "core" / "session" / "options.cc": "cpp",
        ROOT / "docs" / "speed.svg": "svg",
        BUILD / "bin" / "onnx-run": "elf",
    }
    labels, scores = answers("ferrite", "magika", kinds)
    usual_labels, usual_scores = answers("onnxruntime", "magika", kinds)
    assert labels == usual_labels == tuple(kinds.values())
    np.testing.assert_allclose(scores, usual_scores, atol=1e-4)


def test_rapidocr_reads_a_sign(tmp_path):
    lines = ("Ferrite reads this line", "Platform 9 at 14:35")
    sign = Image.new("RGB", (640, 400), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(sign).text((40, 80 + 140 * row), line, "black", ImageFont.load_default(44))
    files = [tmp_path / "sign.png"]
    sign.save(files[0])
    texts, scores, boxes = answers("ferrite", "rapidocr", files)
    usual_texts, usual_scores, usual_boxes = answers("onnxruntime", "rapidocr", files)
    assert texts == usual_texts == lines
    assert boxes == usual_boxes
    np.testing.assert_allclose(scores, usual_scores, atol=1e-3)
