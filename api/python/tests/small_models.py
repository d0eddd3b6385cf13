"""Models that several of the package's tests use."""

import numpy as np
import onnx.parser


def model(graph: str, header: str = "") -> bytes:
    opsets = 'opset_import: ["" : 21, "ai.onnx.ml" : 3]'
    return onnx.parser.parse_model(f"<ir_version: 10, {opsets}{header}>{graph}").SerializeToString()


ARITHMETIC = model(
    """
    g (float[n, ?] a, float[n, ?] b) => (float[n, ?] sum, float[n, ?] difference) {
        sum = Add(a, b)
        difference = Sub(a, b)
    }""",
    ', metadata_props: ["colour" : "rust"]',
)
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
FEED = {"a": GRID, "b": np.ones_like(GRID)}
RESULTS = [GRID + 1, GRID - 1]
