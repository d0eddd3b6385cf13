"""What the planner shares: dead inputs, the windows of a Concat, and tied weights."""

import onnx
import pytest

from tests.compatibility.example import composed
from tests.harness import Constant, check, every_target, floats, ints
from tests.onnx_run import GPUS, inspect
from tools import data

every_provider = pytest.mark.parametrize("provider", ["cpu", *GPUS])


@pytest.fixture
def report(tmp_path):
    def of(case, provider="cpu"):
        onnx.save(case.model, tmp_path / "model.onnx")
        return inspect(provider, tmp_path / "model.onnx")

    return of


def dense_block(layer, kernel, nested):
    """Four layers, each of which reads all that came before. `layer` makes y{k} from c{k}."""
    nodes, joined = ["c0 = Conv(x, stem)"], ["c0"]
    inputs = {"x": floats(2, 3, 8, 7), "stem": Constant(floats(16, 3, 3, 3) / 4)}
    for k in range(4):
        channels = 16 + 8 * k
        inputs[f"w{k}"] = Constant(floats(8, channels, kernel, kernel) / channels)
        inputs[f"s{k}"] = Constant(floats(channels, 1, 1))
        joined = [f"c{k}", f"y{k}"] if nested else [*joined, f"y{k}"]
        nodes.append(layer.format(k=k, pads=[kernel // 2] * 4))
        nodes.append(f"c{k + 1} = Concat<axis=1>({', '.join(joined)})")
    return composed("block", " ".join([*nodes, "y = GlobalAveragePool(c4)"]), **inputs).case


ACTIVATE_FIRST = "m{k} = Mul(c{k}, s{k})  r{k} = Relu(m{k})  y{k} = Conv<pads={pads}>(r{k}, w{k})"
CONVOLVE_FIRST = "r{k} = Conv<pads={pads}>(c{k}, w{k})  y{k} = Relu(r{k})"


@every_provider
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("layer", "kernel"), [(ACTIVATE_FIRST, 3), (CONVOLVE_FIRST, 3), (CONVOLVE_FIRST, 1)]
)
def test_a_dense_block_copies_nothing(report, provider, layer, kernel, nested):
    case = dense_block(layer, kernel, nested)
    names = [step["name"] for step in report(case, provider)["steps"]]
    assert [name for name in names if "Concat" in name and "Conv" not in name] == []
    assert "Copy" not in names
    check(provider, case)


@every_target
@pytest.mark.parametrize(
    "nodes",
    [
        "a = Softmax(x)  b = Concat<axis=0>(a, a)  c = Concat<axis=1>(a, x)"
        "  d = Reshape(c, s)  y = Add(b, d)",
        "a = MatMul(x, x)  b = Concat<axis=0>(a, x)  c = MatMul(b, a)  y = Sub(c, b)",
        "a = CumSum(x, one)  b = Concat<axis=1>(x, a)  c = MatMul(a, b)  y = Reshape(c, s)",
        "a = MatMul(x, x)  b = Concat<axis=1>(a, x)  c = Reshape(a, t)  d = MatMul(c, e)"
        "  g = Reshape(d, u)  y = MatMul(g, b)",
    ],
)
def test_a_part_of_a_concat_keeps_its_other_readers(target, nodes):
    shapes = {"s": ints(16, 8), "t": ints(4, 16), "u": ints(8, 8), "one": ints(1).reshape(())}
    constants = {name: Constant(value) for name, value in (shapes | {"e": floats(16, 16)}).items()}
    composed("parts", nodes, tolerance=1e-3, x=floats(8, 8), **constants).check(target)


RESIDUALS = """a = MatMul(x, w)  b = MatMul(a, v)  c = MatMul(b, u)  {}
    e = MatMul(d, v)  y = MatMul(e, u)"""


def residuals(nodes):
    weights = {"w": floats(64, 64), "v": floats(64, 8), "u": floats(8, 64)}
    constants = {name: Constant(value / 8) for name, value in weights.items()}
    return composed("residuals", RESIDUALS.format(nodes), x=floats(64, 64), **constants).case


@every_provider
def test_a_sum_overwrites_the_input_that_dies_with_it(report, provider):
    case = residuals("d = Add(a, c)")
    assert report(case, provider)["memory"]["arena_bytes"] == 4 * (64 * 64 + 64 * 8)
    check(provider, case)


@every_provider
def test_an_input_that_is_read_elsewhere_is_not_overwritten(provider):
    check(provider, residuals("t = Transpose(a)  d = Add(t, c)"))
    check(provider, residuals("s = Add(a, c)  t = MatMul(s, s)  d = Mul(t, a)"))


def test_a_tied_embedding_is_held_once(report):
    table = floats(512, 40)
    nodes = "e = Gather(table, tokens)  t = Transpose(table)  y = MatMul(e, t)"
    case = composed("tied", nodes, table=Constant(table), tokens=ints(3, 511, -17, 64)).case
    assert report(case)["memory"]["weight_bytes"] == table.nbytes
    check("cpu", case)


@pytest.mark.full
@pytest.mark.parametrize("name", data.ZOO_MODELS)
def test_a_zoo_models_arena_is_close_to_its_live_tensors(name):
    folder = data.zoo([name]) / name
    memory = inspect("cpu", folder / "model.onnx", "--data-set", folder / "test_data_set_0")[
        "memory"
    ]
    assert 0 < memory["arena_bytes"] <= 1.1 * memory["live_bytes"]
