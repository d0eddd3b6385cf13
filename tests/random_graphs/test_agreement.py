"""A quick run of the random graphs, and proof that it would notice a fault."""

import itertools
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.onnx_run import GPUS, run_folders
from tests.random_graphs.bounds import F16, F32, Bound
from tests.random_graphs.compare import difference
from tests.random_graphs.generate import generate
from tests.random_graphs.graph import Value
from tests.random_graphs.search import search
from tools.host import ROOT


def full(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("targets", "seeds"),
    [
        (("cpu", "guarded"), range(800)),
        (("guarded-avx2", "reference"), range(800, 1100)),
        *(((name,), range(25)) for name in GPUS),
        full(("guarded",), range(1100, 6000)),
        *(full((name, f"{name}-masked"), range(25, 150)) for name in GPUS),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else str(value.stop),
)
def test_random_graphs_agree_with_the_interpreter(targets, seeds, tmp_path):
    findings = itertools.islice(search(seeds, targets, tmp_path), 3)
    assert not [str(finding) for finding in findings]


def test_a_wrong_epilogue_is_found_shrunk_and_written_out(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRITE_PLANTED_FAULT", "wrong-epilogue")
    large = (seed for seed in range(500) if len(generate(seed).nodes) >= 12)
    finding = next(search(large, ("guarded",), tmp_path))
    assert finding.failure.kind == "guarded differs"
    assert len(onnx.load(finding.folder / "model.onnx").graph.node) <= 3
    assert list(run_folders([finding.folder], "guarded")) == [finding.folder.name]
    assert run_folders([finding.folder], "cpu") == {}


def test_the_command_reports_its_range_and_fails_on_a_crash(tmp_path, monkeypatch):
    command = [sys.executable, "-m", "tests.random_graphs", "3:5", "guarded"]
    command += ["--failures", tmp_path]
    report = subprocess.check_output(command, cwd=ROOT, text=True)
    assert report.endswith("3:5: 2 agreed, 0 failed\n")
    monkeypatch.setenv("FERRITE_PLANTED_FAULT", "underrun")
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "crashed: SIGSEGV" in result.stdout
    assert len(onnx.load(tmp_path / "seed_3" / "model.onnx").graph.node) == 1


def test_a_seed_always_gives_the_same_graph():
    first, second = generate(7), generate(7)
    assert first.model() == second.model() != generate(8).model()
    np.testing.assert_equal(first.feed(0), second.feed(0))


def test_the_graphs_are_varied_and_mostly_compared_exactly():
    graphs = [generate(seed) for seed in range(400)]
    outputs = [value for graph in graphs for value in graph.outputs]
    assert len({node.op for graph in graphs for node in graph.nodes}) > 100
    assert len({value.dtype for value in outputs}) == 13
    assert sum(value.known.exact for value in outputs) > 0.6 * len(outputs)
    sizes = {size for value in outputs for size in value.shape}
    assert any(min(size) == 0 < max(size) for size in sizes)


def test_a_sum_is_exact_only_while_its_type_holds_every_partial_result():
    assert Bound(8, 1).summed(256).stored(F16).exact
    assert not Bound(8, 1 / 256).summed(2).stored(F16).exact
    assert not Bound(1).summed(2).stored(F32).exact


def test_an_exact_value_may_not_differ_in_its_last_bit():
    one = np.float32([1])
    value = Value("y", F32, ((1,),), Bound(2, 1))
    assert difference(value, one, one) is None
    assert difference(value, np.nextafter(one, np.float32(2)), one)
    assert difference(value, one * np.nan, one)
