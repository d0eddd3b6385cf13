import ast
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import ferrite.schemas

DECLARATIONS = Path(__file__).parents[3] / "core" / "import" / "declarations_ferrite.cc"


def checked(node):
    ferrite.schemas.register()
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "ai.ferrite" : 1]>
        g (float[2] x, int32[2] n, double[2] d) => (float[2] y) {{ y = ai.ferrite.{node} }}""")
    onnx.checker.check_model(model, full_check=True)
    return model


def test_the_signatures_are_the_librarys():
    rows = map(
        ast.literal_eval,
        re.findall(r'\{("ai\.ferrite\.[^}]*)\}', " ".join(DECLARATIONS.read_text().split())),
    )
    declared = {name.removeprefix("ai.ferrite."): tuple(lists) for name, *lists in rows}
    assert declared == ferrite.schemas.SIGNATURES


def test_a_checked_model_runs():
    model = checked('Eltwise <algorithm = "linear", alpha = 2.0> (x)')
    feed = {"x": np.float32([1, 2]), "n": np.int32([0, 0]), "d": np.zeros(2)}
    assert ferrite.InferenceSession(model.SerializeToString()).run(None, feed)[0].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Eltwise (x)", "Required attribute 'algorithm'"),
        ("Atan2 <alpha = 1.0> (x, x)", "Unrecognized attribute: alpha"),
        ("Atan2 (x)", "input size 1"),
        ("Atan2 (n, n)", "unsupported type: tensor.int32"),
        ("Atan2 (x, d)", "inconsistent type"),
        ("NotEqual (x, x)", "elem type differs"),
    ],
)
def test_the_checker_refuses_a_wrong_node(node, message):
    with pytest.raises(
        (onnx.checker.ValidationError, onnx.shape_inference.InferenceError), match=message
    ):
        checked(node)
