"""Session options, and what a session tells of its model."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from small_models import ARITHMETIC, FEED, GRID, RESULTS, model

import ferrite
from ferrite import _log, _options

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"


def steps(session):
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event for event in events if event["cat"] == "Node"]


def test_the_usual_options_are_taken(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
    options.add_free_dimension_override_by_name("n", 3)
    session = ort.InferenceSession(ARITHMETIC, sess_options=options, disabled_optimizers=[])
    np.testing.assert_array_equal(session.run([], FEED), RESULTS)
    assert session.get_inputs()[0].shape == [3, None]
    kept = session.get_session_options()
    assert kept.execution_order == ort.ExecutionOrder.PRIORITY_BASED
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError, match=r"session\.absent"):
        kept.get_session_config_entry("session.absent")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_an_enumeration_is_onnx_runtimes(name):
    theirs = getattr(onnxruntime, name).__members__
    assert getattr(ferrite, name).__members__ == {key: int(value) for key, value in theirs.items()}


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_every_attribute_of_onnx_runtimes_options_is_here_and_in_the_manual(kind):
    theirs = getattr(onnxruntime, kind)
    names = [name for name in dir(theirs) if isinstance(getattr(theirs, name), property)]
    assert len(names) > 4
    assert [name for name in names if not hasattr(getattr(ferrite, kind)(), name)] == []
    assert [name for name in names if not re.search(rf"\b{name}`", MANUAL.read_text())] == []


def test_an_option_without_effect_says_so(capsys):
    options = ferrite.SessionOptions(log_severity_level=1, enable_mem_pattern=False)
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    ferrite.InferenceSession(ARITHMETIC, options, [("CPUExecutionProvider", {"arena": 1})])
    assert re.findall("the option (.*) has no effect", capsys.readouterr().err) == [
        "enable_mem_pattern",
        "arena of CPUExecutionProvider",
        "session.set_denormal_as_zero",
    ]


def test_what_cannot_be_honoured_is_refused():
    options = ferrite.SessionOptions()
    with pytest.raises(NotImplementedError, match=r"ops\.so"):
        options.register_custom_ops_library("ops.so")
    with pytest.raises(NotImplementedError, match="weights"):
        options.add_initializer("w", ferrite.OrtValue(GRID))
    options.add_session_config_entry("memory_budgte", "1G")
    with pytest.raises(ferrite.FerriteError, match="did you mean 'memory_budget'"):
        ferrite.InferenceSession(ARITHMETIC, options)
    with pytest.warns(UserWarning, match="no argument 'provider'"):
        ferrite.InferenceSession(ARITHMETIC, provider=["cpu"])
    with pytest.raises(TypeError, match="SerializeToString"):
        ferrite.InferenceSession(onnx.load_from_string(ARITHMETIC))


def test_the_default_severity_serves_sessions_that_choose_none(capsys, monkeypatch):
    monkeypatch.setattr(_log, "_default_severity", _log.WARNING)
    ferrite.set_default_logger_severity(1)
    ferrite.InferenceSession(ARITHMETIC, ferrite.SessionOptions(log_severity_level=3))
    assert capsys.readouterr().err == ""
    ferrite.InferenceSession(ARITHMETIC)
    assert "provider 'cpu' opened" in capsys.readouterr().err


def test_a_seed_repeats_the_random_numbers(monkeypatch):
    monkeypatch.setattr(_options, "_seed", None)
    noise = model("g () => (float[8] y) { y = RandomUniform<shape = [8]>() }")

    def drawn(seed):
        ferrite.set_seed(seed)
        return ferrite.InferenceSession(noise).run(None, {})[0].tolist()

    assert drawn(1) == drawn(1) != drawn(-1)


def test_disabling_optimisation_keeps_repeated_work(tmp_path):
    twice = model("""
        g (float[3, 4] a) => (float[3, 3] y) {
            p = Gemm<transB = 1>(a, a)
            q = Gemm<transB = 1>(a, a)
            y = MatMul(p, q)
        }""")

    def step_count(level):
        options = ferrite.SessionOptions(graph_optimization_level=level, enable_profiling=True)
        options.profile_file_prefix = str(tmp_path / "trace")
        session = ferrite.InferenceSession(twice, options)
        session.run(None, {"a": GRID})
        return len(steps(session))

    assert [step_count(level) for level in ferrite.GraphOptimizationLevel] == [3, 2, 2, 2, 2]


def test_profiling_writes_a_chrome_trace(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = ort.InferenceSession(ARITHMETIC, options)
    for _ in range(3):
        session.run(None, FEED)
    file = Path(session.end_profiling())
    assert file.match(f"{tmp_path}/trace_*.json")
    assert session.get_profiling_start_time_ns() > 0
    events = json.loads(file.read_text())
    runs = [event for event in events if event["name"] == "model_run"]
    kernels = [event for event in events if event["name"].endswith("_kernel_time")]
    assert (len(runs), len(kernels)) == (3, 6)
    assert all(event["ph"] == "X" and event["args"]["provider"] for event in kernels)
    assert runs[0]["ts"] <= kernels[0]["ts"] <= runs[1]["ts"] <= kernels[2]["ts"]
    assert ort.InferenceSession(ARITHMETIC).end_profiling() == ""


def test_a_trace_that_is_never_ended_is_written_when_the_session_goes(tmp_path):
    options = ferrite.SessionOptions(enable_profiling=True, profile_file_prefix=f"{tmp_path}/t")
    ferrite.InferenceSession(ARITHMETIC, options).run(None, FEED)
    (file,) = tmp_path.iterdir()
    assert "model_run" in file.read_text()


def test_the_optimised_model_can_be_loaded(ort, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(ARITHMETIC, options)
    session = ort.InferenceSession(tmp_path / "optimised.onnx")
    np.testing.assert_array_equal(session.run(None, FEED), RESULTS)


def test_the_optimised_model_passes_neither_for_onnx_nor_over_it(tmp_path, capsys):
    path = tmp_path / "model.onnx"
    path.write_bytes(ARITHMETIC)
    with pytest.raises(ValueError, match="would replace the model"):
        ferrite.InferenceSession(path, ferrite.SessionOptions(optimized_model_filepath=path))
    assert path.read_bytes() == ARITHMETIC
    options = ferrite.SessionOptions(optimized_model_filepath=tmp_path / "other.onnx")
    ferrite.InferenceSession(bytearray(ARITHMETIC), options)
    assert "other.onnx will be a plan" in capsys.readouterr().err


def test_bytes_find_their_external_data_in_the_folder_that_is_named(ort, tmp_path):
    proto = onnx.load_from_string(model("g (float[3, 4] a) => (float[3, 4] y) { y = Add(a, w) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(GRID, "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    options = ort.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(tmp_path))
    session = ort.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
    np.testing.assert_array_equal(session.run(None, {"a": GRID}), [GRID * 2])


def test_a_model_is_described_as_onnx_runtime_describes_it():
    types = ["double[2, n]", "float16", "string[?]", "bool[1]", "uint8[]", "bfloat16[1]"]
    types += ["float8e4m3fn[1]", "seq(float[2])", "optional(int64[2])"]
    inputs, outputs = (", ".join(f"{t} {v}{k}" for k, t in enumerate(types)) for v in "xy")
    proto = onnx.load_from_string(
        model(
            f"""shapes ({inputs}, float[n, 2] p) => ({outputs}, seq(map(int64, float)) z) {{
                {" ".join(f"y{k} = Identity(x{k})" for k in range(len(types)))}
                z = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(p)
            }}""",
            ', producer_name: "smith", domain: "org.forge", model_version: 7, doc_string: "é",'
            'metadata_props: ["colour" : "rust"]',
        )
    )
    proto.graph.doc_string = "of the graph"

    def described(module):
        session = module.InferenceSession(proto.SerializeToString())
        ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
        names = [field.name for field in dataclasses.fields(ferrite.ModelMetadata)]
        return ports, {name: getattr(session.get_modelmeta(), name) for name in names}

    assert described(ferrite) == described(onnxruntime)
