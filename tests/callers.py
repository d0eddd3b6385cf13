"""Prints, as JSON, what a package written for ONNX Runtime answers with a runtime in its place.

Usage: python -m tests.callers RUNTIME PACKAGE FILE...
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any


def magika(files: list[Path]) -> list[Any]:
    results = importlib.import_module("magika").Magika().identify_paths(files)
    return [[str(result.dl.label), result.score] for result in results]


def rapidocr(files: list[Path]) -> list[Any]:
    engine = importlib.import_module("rapidocr").RapidOCR()
    return [
        [text, float(score), box.tolist()]
        for result in map(engine, files)
        for text, score, box in zip(result.txts, result.scores, result.boxes)
    ]


def main() -> None:
    runtime, package, *files = sys.argv[1:]
    sys.modules["onnxruntime"] = importlib.import_module(runtime)
    answers = {"magika": magika, "rapidocr": rapidocr}[package](list(map(Path, files)))
    real_one_ran = "onnxruntime.capi" in sys.modules
    print(json.dumps({"answers": answers, "onnxruntime_was_loaded": real_one_ran}))


if __name__ == "__main__":
    main()
