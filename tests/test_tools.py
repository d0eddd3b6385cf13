"""The checks behind ./x lint and the arithmetic of ./x bench."""

from pathlib import Path

import numpy as np
import pytest

from bench import report, turns, worker
from tools import includes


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
        ("providers/reference/plugin.cc", "providers/cpu/gemm.h", False),
        ("apps/onnx-run/main.cc", "api/ferrite.h", True),
        ("apps/onnx-run/main.cc", "core/base/status.h", False),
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
