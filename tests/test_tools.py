"""The checks behind ./x lint and ./x test, and the logic of the races."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest

from bench import cases, chart, gpu_race, report, turns, worker
from tools import includes, vulkan


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("core/shape/dim.cc", "core/base/status.h", True),
        ("core/shape/dim.cc", "absl/status/status.h", True),
        ("core/base/status.h", "core/shape/dim.h", False),
        ("core/base/status.h", "../shape/dim.h", False),
        ("core/plan/plan.cc", "api/abi/steps_generated.h", True),
        ("core/session/session.cc", "api/ferrite.h", False),
        ("core/import/model.cc", "onnx/onnx_pb.h", True),
        ("core/passes/fold.cc", "onnx/onnx_pb.h", False),
        ("api/ferrite.cc", "google/protobuf/arena.h", False),
        ("api/ferrite.cc", "providers/cpu/gemm.h", False),
        ("providers/cpu/gemm.cc", "core/kernel/kernel.h", True),
        ("providers/cpu/gemm.cc", "core/graph/graph.h", False),
        ("providers/vulkan/plugin.cc", "providers/gpu/backend.h", True),
        ("providers/gpu/device.cc", "providers/vulkan/api.h", False),
        ("providers/reference/plugin.cc", "providers/cpu/gemm.h", False),
        ("apps/onnx-run/main.cc", "api/ferrite.h", True),
        ("apps/onnx-run/main.cc", "core/base/status.h", False),
        ("apps/onnx-run/main.cc", "apps/onnx-run/conform/conform.h", True),
        ("apps/onnx-run/main.cc", "apps/onnx-run/conform/subject.h", False),
        ("apps/onnx-run/conform/rules.cc", "core/plugin/device.h", True),
        ("elsewhere/file.cc", "vector", False),
    ],
)
def test_includes_point_only_to_earlier_modules(file, header, allowed):
    assert (includes.objection(file, header, includes.module_order()) is None) == allowed


def test_paired_ratios_ignore_drift_and_one_disturbed_turn():
    assert turns.speed_ratio([1, 2, 4, 8, 90], [2, 4, 8, 16, 20]) == 2


def test_the_mean_is_geometric_and_leaves_out_tiny_mlp():
    results = [
        report.Result(model, threads=1, peers={"peer": report.Peer(1.0, ratio)})
        for model, ratio in [("a", 2), ("b", 8), ("tiny_mlp", 100)]
    ]
    assert report.geometric_means(results) == [report.Mean("peer", 1, 2, pytest.approx(4))]


@pytest.mark.parametrize("wrong", [[3, 4.1], [3, np.nan], [[3, 4]]])
def test_wrong_outputs_are_refused_before_timing(wrong):
    case = worker.Case(Path(), {}, [np.array([3.0, 4.0])], relative_l2=0.01)
    case.check([np.array([3, 4.04])])
    with pytest.raises(ValueError, match="output 0"):
        case.check([np.array(wrong)])


def listing(*kinds, error=""):
    devices = [{"name": f"a {kind}", "kind": kind, "fingerprint": "driver"} for kind in kinds]
    return {"providers": [{"name": "vulkan", "devices": devices, "error": error}]}


def test_the_gpu_race_picks_hardware():
    assert gpu_race.choose_device(listing("software", "gpu"), rehearse=False).index == 1


def test_the_gpu_race_only_rehearses_on_a_software_device():
    with pytest.raises(SystemExit, match="not GPU speed"):
        gpu_race.choose_device(listing("software"), rehearse=False)
    assert gpu_race.choose_device(listing("software"), rehearse=True).kind == "software"


def test_the_gpu_race_says_why_there_is_no_device():
    with pytest.raises(SystemExit, match="no driver"):
        gpu_race.choose_device(listing(error="no driver"), rehearse=True)


def test_a_rehearsal_names_absent_peers_and_shows_no_timings():
    result = report.Result("model", 1, 7.0, 5, {"peer": report.Peer(8.0, 9.0)}, {"other": "absent"})
    expected = "model: right outputs from vulkan, peer\n  other: absent"
    assert gpu_race.rehearsal_row(result) == expected


def test_gemm_rates_count_every_product_of_the_chain():
    result = report.Result("gemm", 1, 16.0, 5, {"peer": report.Peer(8.0, 0.5)})
    assert gpu_race.gemm_summary(result, 1000).endswith("TFLOP/s: vulkan 2.00, peer 4.00")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_gemm_chain_expects_what_onnx_runtime_computes(tmp_path, dtype):
    case = cases.gemm_chain(tmp_path, 48, dtype)
    case.check(onnxruntime.InferenceSession(case.model).run(None, case.inputs))


def test_an_invalid_shader_is_found(tmp_path):
    header_only = tmp_path / "shader.spv"
    np.array([0x07230203, 0x10300, 0, 1, 0], np.uint32).tofile(header_only)
    assert vulkan.invalid_modules(tmp_path, os.environ["FERRITE_SPIRV_VAL"]) == [header_only]


def test_the_chart_draws_a_loss_to_the_left_and_keeps_names_as_text():
    def result(model, *ratios):
        peers = {str(ratio): report.Peer(1.0, ratio) for ratio in ratios}
        return report.Result(model, threads=1, peers=peers)

    svg = ElementTree.fromstring(chart.draw({"set": [result("<a>", 4, 2), result("b", 3, 0.5)]}))
    bars = [(float(bar.get("x")), float(bar.get("width"))) for bar in svg.findall("{*}rect")]
    assert bars == [(chart.PARITY, chart.DOUBLING), (chart.PARITY - chart.DOUBLING, chart.DOUBLING)]
    assert "<a>" in [text.text for text in svg.findall("{*}text")]


def test_each_run_of_a_decode_loop_takes_the_last_one_s_cache():
    later = [{"token": 2}, {"token": 3}]
    case = worker.Case(Path(), {"token": 1, "past": ()}, [], 0, later, carried=["past"])
    assert case.play(lambda feed: [0, (*feed["past"], feed["token"])]) == [0, (1, 2, 3)]
