"""Models from ONNX's textual syntax, which suits graphs that hold graphs or containers."""

from typing import Any

import onnx.parser

from tests.harness import NEWEST_OPSETS, Case


def parsed(graph: str, opset: int = NEWEST_OPSETS[""], **feed: Any) -> Case:
    imports = f'"": {opset}, "ai.onnx.ml": {NEWEST_OPSETS["ai.onnx.ml"]}'
    header = f"<ir_version: 10, opset_import: [{imports}]>"
    return Case(onnx.parser.parse_model(f"{header}\n{graph}"), feed)
