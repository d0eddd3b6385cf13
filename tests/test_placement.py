"""Which provider gets each node, and the page that shows it."""

import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import ferrite
from tests.compatibility.example import composed
from tests.harness import Constant, assert_same, floats, ints, reference, session
from tests.onnx_run import GPUS, inspect
from tools import data
from tools.host import BUILD

PROVIDERS = ("cpu", *GPUS)
NETWORK = """
    a = Conv<pads=[1,1,1,1]>(x, k)  b = Relu(a)  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
    d = Sigmoid(c)  e = Concat<axis=1>(c, d)  f = Reshape(e, rows)  g = MatMul(f, w)  h = Softmax(g)
    i, j = Split<axis=1, num_outputs=2>(h)  l = Mul(i, j)  m = Transpose(l)  n = MatMul(m, i)
    y = Add(n, n)"""


def named(case):
    for node in case.model.graph.node:
        node.name = node.output[0]
    return case


def network():
    constants = {"k": floats(8, 4, 3, 3) / 4, "rows": ints(-1, 9), "w": floats(9, 12)}
    inputs = {name: Constant(value) for name, value in constants.items()}
    return named(composed("network", NETWORK, x=floats(2, 4, 6, 6), **inputs).case)


def random_pins(names, seed, run=1):
    """Give each `run` of neighbouring nodes to one provider."""
    drawn = np.random.default_rng(seed).choice(PROVIDERS, len(names)).repeat(run)
    chosen = dict(zip(names, drawn))
    lists = {p: ",".join(name for name in names if chosen[name] == p) for p in PROVIDERS}
    return chosen, {f"pin.{provider}": text for provider, text in lists.items() if text}


def flags(options):
    return [f"--option={key}={value}" for key, value in options.items()]


@pytest.fixture
def placed(tmp_path):
    def of(case, provider, *arguments):
        onnx.save(case.model, tmp_path / "model.onnx")
        nodes = inspect(provider, tmp_path / "model.onnx", *arguments)["nodes"]
        return {node["name"]: node for node in nodes}

    return of


@pytest.mark.parametrize("seed", range(6))
def test_a_random_assignment_gives_the_same_result(placed, seed):
    case = network()
    chosen, pins = random_pins([node.name for node in case.model.graph.node], seed)
    nodes = placed(case, "cpu", "-p", "vulkan", "-p", "d3d12", *flags(pins))
    assert {name: node["provider"] for name, node in nodes.items()} == chosen
    options = ferrite.SessionOptions(entries=list(pins.items()))
    loaded = ferrite.InferenceSession(case.model.SerializeToString(), options, PROVIDERS)
    assert_same(loaded.run(None, case.feed), reference(case))


@pytest.mark.full
@pytest.mark.parametrize("name", ["mobilenet_v3_large", "minilm", "lstm"])
@pytest.mark.parametrize("run", [1, 7])
def test_a_random_assignment_of_a_zoo_model_matches(name, run):
    folder = data.zoo([name]) / name
    nodes = onnx.load(folder / "model.onnx", load_external_data=False).graph.node
    _, pins = random_pins([node.name for node in nodes if node.op_type != "Constant"], run, run)
    command = [BUILD / "bin" / "onnx-run", "test", *(f"-p{each}" for each in PROVIDERS)]
    subprocess.run([*command, *flags(pins), folder], check=True)


def test_an_island_stays_on_a_gpu_only_if_it_is_worth_its_copies(placed):
    nodes = "a = Neg(x)  b = Softmax(a)  c = MatMul(b, w)  d = Softmax(c)  y = Abs(d)"
    case = named(composed("islands", nodes, x=floats(512, 512), w=Constant(floats(512, 512))).case)
    placements = placed(case, "vulkan", "--option=exclude.vulkan=Softmax")
    assert [name for name, node in placements.items() if node["provider"] == "vulkan"] == ["c"]
    assert "on vulkan, its island of 1 would save about" in placements["a"]["reason"]
    pinned = placed(case, "vulkan", *flags({"exclude.vulkan": "Softmax", "pin.vulkan": "a"}))
    assert pinned["a"]["provider"] == "vulkan"
    assert "an option pins it to vulkan" in pinned["a"]["reason"]


def test_a_name_outweighs_an_operator_and_may_hold_commas(placed):
    case = named(composed("names", "a = Neg(x)  b = Neg(a)  y = Neg(b)", x=floats(4)).case)
    case.model.graph.node[1].name = "b,1"
    options = {"pin.reference": "Neg", "exclude.reference": "a", "pin.cpu": "b,1", "optimise": 0}
    nodes = placed(case, "cpu", "-p", "reference", *flags(options))
    assert {name: node["provider"] for name, node in nodes.items()} == {
        "a": "cpu",
        "b,1": "cpu",
        "y": "reference",
    }


@pytest.mark.parametrize("key", ["pin.cpu", "exclude.cpu"])
@pytest.mark.parametrize("value", ["Rellu", "Relu,", "-1", ""])
def test_an_unknown_node_is_refused(key, value):
    with pytest.raises(ferrite.FerriteError, match=f"option '{key}': expected operators or nodes"):
        session("cpu", network(), **{key: value})


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_the_page_and_a_profile_must_fit(tmp_path):
    markup = """</title></svg><script src="x">&amp;' onload='<img src=y>模型"""
    case, model, profile = network(), tmp_path / "<b>.onnx", tmp_path / "profile.json"
    case.model.graph.node[0].name = markup
    onnx.save(case.model, model)
    tool = BUILD / "bin" / "onnx-run"
    subprocess.run([tool, "bench", model, "--runs=1", "--profile", profile], check=True)
    command = [tool, "inspect", model, "--html", tmp_path / "page.html", "--profile", profile]
    subprocess.run(command, check=True)
    page = Page(tmp_path / "page.html")
    assert {markup, str(model), "Graph", "Memory", "Time"} <= set(page.texts)
    assert not page.tags & {"script", "img", "b", "link"}
    assert not page.attributes & {"src", "href", "onload"}

    other = subprocess.run(
        [*command, "-p", "reference"], capture_output=True, text=True, check=False
    )
    assert "differs from the model at step 0" in other.stderr
    profile.write_text('{"steps": 3}')
    assert (
        "is not a file from"
        in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    )
