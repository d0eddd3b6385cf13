"""Writes the plan that keeps the present format version honest. Run it once for each version."""

import struct
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import ferrite

FOLDER = Path(__file__).with_name("plans")
# Large enough to be stored only in its packed form.
WEIGHTS = np.arange(32 * 32, dtype=np.float32).reshape(32, 32) % 7 - 3
# It has each kind of attribute, port and constant that a plan stores.
TEXT = """
<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3], producer_name: "make_plan",
 metadata_props: ["colour" : "rust"]>
sample (float[n, 32] x, int64 trips, float[1] step = {2})
    => (float[n, 32] y, string[n] words, seq(map(int64, float)) table)
<string[2] names = {"low", "high"}, int64[1] first = {0}, int64[1] second = {1}, float zero = {0}> {
    product = MatMul(x, w)
    leaky = LeakyRelu<alpha = 0.5>(product)
    y = Loop(trips, , leaky) <body = b (int64 i, bool go, float[n, 32] a) => (bool on, float c) {
        on = Identity(go)
        c = Mul(a, step)
    }>
    column = Slice(y, first, second, second)
    shifted = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(column)
    table = ai.onnx.ml.ZipMap<classlabels_int64s = [7]>(shifted)
    flat = Squeeze(column, second)
    positive = Greater(flat, zero)
    index = Cast<to = 7>(positive)
    named = Gather(names, index)
    words = ai.onnx.ml.LabelEncoder<keys_strings = ["high"], values_strings = ["hoch"],
                                    default_string = "tief">(named)
}
"""


def model() -> onnx.ModelProto:
    parsed = onnx.parser.parse_model(TEXT)
    parsed.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return parsed


def present_plan() -> tuple[int, bytes]:
    """Return the format version that this build writes, and the plan."""
    session = ferrite.InferenceSession(model().SerializeToString())
    session.run(None, {"x": np.ones((2, 32), np.float32), "trips": np.int64(2)})
    with tempfile.TemporaryDirectory() as folder:
        session.save(path := Path(folder) / "plan")
        plan = path.read_bytes()
    return struct.unpack_from("<Q", plan, 8)[0], plan


if __name__ == "__main__":
    version, plan = present_plan()
    with (FOLDER / f"version-{version}.fplan").open("xb") as file:
        file.write(plan)
