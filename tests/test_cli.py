"""onnx-run, as a user meets it."""

import json
import re
import shlex
import shutil
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from tests import confined
from tests.cli import PROGRAM, as_json, failure, onnx_run
from tools.host import BUILD, ROOT

DOUBLE = "g (float[batch, 3] pixels) => (float[batch, 3] y) { y = Add(pixels, pixels) }"
PIXELS = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(DOUBLE, "model.onnx")
    np.save("pixels.npy", PIXELS)


def save_model(graph, path):
    header = '<ir_version: 10, opset_import: ["" : 21, "acme" : 1]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)


def save_case(folder, graph, inputs, outputs, **tolerance):
    data_set = folder / "test_data_set_0"
    data_set.mkdir(parents=True)
    save_model(graph, folder / "model.onnx")
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for index, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data_set / f"{kind}_{index}.pb")
    if tolerance:
        (folder / "data.json").write_text(json.dumps(tolerance))
    return folder


def test_a_model_alone_means_run():
    result = onnx_run("model.onnx", "-i", "pixels=pixels.npy")
    assert result.stdout == "y: float32[2,3]  min 0  max 10  mean 5\n  [0, 2, 4, 6, 8, 10]\n"
    assert result.stderr == ""


def test_the_summary_of_a_long_output_takes_each_element_once():
    x = np.arange(2**21 + 5, dtype=np.float32)
    x[2**20] = np.nan
    np.save("x.npy", x)
    save_model("g (float[n] x) => (y) { y = Identity(x) }", "model.onnx")
    (y,) = as_json("model.onnx", "x.npy")["outputs"]
    expected = [0, x[-1], np.nanmean(x.astype(np.float64)), 1]
    assert [y[key] for key in ("min", "max", "mean", "nan_count")] == expected


def test_bytes_are_summarised_though_as_doubles_they_would_not_fit_in_memory():
    graph = "g (int64[1] n) => (y) { y = ConstantOfShape<value = uint8[1] {3}>(n) }"
    save_model(graph, "model.onnx")
    result = confined.onnx_run("model.onnx", str(confined.DATA_BYTES // 8), seconds=60)
    assert "min 3  max 3  mean 3" in result.stdout, result.stderr


def test_the_text_of_a_model_cannot_command_the_terminal():
    name, shown = "é\x1b[2J\x9b\r", "é\\x1b[2J\\x9b\\x0d"
    model = onnx.load("model.onnx")
    model.graph.node[-1].output[0] = model.graph.output[0].name = name
    onnx.save(model, "model.onnx")
    for command in ("run", "inspect"):
        assert shown in onnx_run(command, "model.onnx").stdout
    assert as_json("model.onnx")["outputs"][0]["name"] == name
    model.graph.node[-1].op_type = name
    onnx.save(model, "model.onnx")
    assert shown in failure("model.onnx")


def test_a_deeply_nested_profile_is_refused(tmp_path):
    (tmp_path / "deep.json").write_text('{"steps": ' + "[" * 10**6 + "]" * 10**6 + "}")
    message = failure("inspect", "model.onnx", "--html", "page.html", "--profile", "deep.json")
    assert "deep.json: the JSON is nested too deeply" in message


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [PIXELS, np.asfortranarray(PIXELS), PIXELS.astype(">f4")])
def test_every_form_of_npy_is_read(array, version):
    with open("saved as é.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    onnx_run("run", "-i", "pixels=saved as é.npy", "model.onnx", "-o", "new/folder")
    np.testing.assert_array_equal(np.load("new/folder/output_0.npy"), PIXELS * 2, strict=True)


def test_pb_files_are_read_and_written():
    onnx.save_tensor(numpy_helper.from_array(PIXELS), "input_0.pb")
    onnx_run("run", "model.onnx", "--data-set", ".", "-o", ".", "--format", "pb")
    written = onnx.load_tensor("output_0.pb")
    assert written.name == "y"
    np.testing.assert_array_equal(numpy_helper.to_array(written), PIXELS * 2)


def test_generated_inputs_are_announced_and_repeatable():
    first, second = (onnx_run("run", "model.onnx", "--dim", "batch=4", "--json") for _ in "12")
    assert "generated" in first.stderr
    assert first.stdout == second.stdout
    result = json.loads(first.stdout)
    assert result["generated_inputs"] == ["pixels"]
    assert result["outputs"][0]["shape"] == [4, 3]


def test_names_stay_text_in_json():
    model = onnx.load("model.onnx")
    model.graph.output[0].name = model.graph.node[0].output[0] = name = 'a "b"\\\n%s'
    onnx.save(model, "model.onnx")
    for command in ("run", "inspect"):
        assert as_json(command, "model.onnx")["outputs"][0]["name"] == name


def test_bench_reports_times_and_a_profile(tmp_path):
    result = as_json("bench", "model.onnx", "--runs", "7", "--profile", "profile.json")
    assert result["runs"] == 7
    assert 0 < result["median_ms"] <= result["p90_ms"]
    assert min(result["load_ms"], result["first_run_ms"], result["peak_rss_mb"]) > 0
    assert result["compile_count"] > 0
    assert result["compile_count_after_first_run"] == 0
    (step,) = json.loads((tmp_path / "profile.json").read_text())["steps"]
    assert (step["name"], step["provider"]) == ("Add", "cpu")


def test_bench_prints_the_costliest_steps_and_writes_a_chrome_trace(tmp_path):
    digits = ROOT / "examples" / "demo" / "digits.onnx"
    assert "Costliest steps" in onnx_run("bench", digits, "--runs", "1").stdout
    printed = onnx_run("bench", digits, "--runs", "3", "--profile", "trace.json").stdout
    trace = json.loads((tmp_path / "trace.json").read_text())
    events = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    steps = as_json("inspect", digits)["steps"]
    assert [event["name"] for event in events] == [step["name"] for step in steps]
    durations = [event["dur"] for event in events]
    assert durations == pytest.approx([1000 * step["ms"] for step in trace["steps"]])
    assert [event["ts"] for event in events] == pytest.approx(np.cumsum([0, *durations[:-1]]))
    listed = [durations[int(step)] for step in re.findall(r"#(\d+)", printed)]
    assert listed == sorted(durations, reverse=True)


def test_a_free_number_of_channels_is_taken_to_be_three():
    save_model("g (float[n, num_channels, h, 8] x) => (y) { y = Neg(x) }", "model.onnx")
    assert as_json("model.onnx")["outputs"][0]["shape"] == [1, 3, 224, 8]


def test_inspect_shows_placements_and_says_what_it_assumed():
    assert "assuming batch=1" in onnx_run("inspect", "model.onnx").stderr
    report = as_json("inspect", "model.onnx", "-p", "reference", "--shape", "pixels=5x3")
    assert report["inputs"][0]["shape"] == [5, 3]
    assert report["operators"] == {"Add": 1}
    assert [(node["provider"], bool(node["reason"])) for node in report["nodes"]] == [
        ("reference", True)
    ]
    assert [step["name"] for step in report["steps"]] == ["Add"]


def test_providers_says_why_one_cannot_be_used(tmp_path):
    (tmp_path / "ferrite_provider_broken.so").write_text("not a library")
    assert "broken" not in onnx_run("providers").stdout
    listed = {p["name"]: p for p in as_json("providers", "--provider-folder", ".")["providers"]}
    assert "cannot load" in listed["broken"]["error"]
    assert listed["cpu"]["devices"][0]["kind"] == "cpu"


@pytest.mark.parametrize(
    ("given", "expected", "tolerance", "error"),
    [
        (np.float32([1, np.nan, np.inf]), np.float32([1.0005, np.nan, np.inf]), {}, None),
        (np.float32([1, 2]), np.float32([1, 2.01]), {}, "1 of 2 values differ; at [1]"),
        (np.float32([1, 2]), np.float32([1, 2.01]), {"rtol": 0.01}, None),
        (np.float32([1]), np.float32([np.inf]), {}, "expected inf, got 1"),
        (np.float32([np.nan]), np.float32([1]), {"relative_l2": 1}, "got nan"),
        (np.float32([100, 0]), np.float32([100, 1]), {"relative_l2": 0.02}, None),
        (np.float32([100, 0]), np.float32([100, 1]), {"relative_l2": 0.005}, "error is 0.01"),
        (np.float32([1]), np.float32([[1]]), {}, "expected float32[1,1], got float32[1]"),
        (np.float32([1]), np.float64([1]), {}, "expected float64[1], got float32[1]"),
        (np.int64([2**60]), np.int64([2**60 + 1]), {}, "values differ"),
    ],
)
def test_test_compares_type_shape_and_values(tmp_path, given, expected, tolerance, error):
    kind = "int64" if given.dtype == np.int64 else "float"
    graph = f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}"
    folder = save_case(tmp_path / "case", graph, [given], [expected], **tolerance)
    (case,) = as_json("test", folder, status=int(bool(error)))["cases"]
    assert case["passed"] == (error is None)
    assert error is None or error in case["error"]


def test_test_goes_on_after_a_failure_and_passes_nothing_unchecked(tmp_path):
    save_case(tmp_path / "good", DOUBLE, [PIXELS], [PIXELS * 2])
    save_case(tmp_path / "no_output", DOUBLE, [PIXELS], [])
    save_case(tmp_path / "no_input", DOUBLE, [], [PIXELS])
    result = onnx_run("test", "absent", ".", "no_output", "no_input", "good/", status=1)
    assert result.stdout.splitlines()[-2:] == ["ok   good", "1 passed, 4 failed"]
    for cause in ("No such file", "no test_data_set", "0 output_K.pb", "'pixels' is missing"):
        assert cause in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.onnx"], "'absent.onnx': No such file"),
        (["model.onnx", "-i", "pixels=absent.npy"], "'absent.npy': No such file"),
        (["model.onnx", "-i", "pixel=pixels.npy"], "unknown input 'pixel'; did you mean 'pixels'"),
        (["model.onnx", "-i", "pixels=model.onnx"], "expected an .npy, .npz, .pb, JSON"),
        (["model.onnx", "--option", "thread=1"], "unknown option 'thread'"),
        (["model.onnx", "--option", "max_isa=mmx"], "'max_isa': expected"),
        (["model.onnx", "--dim", "n=1"], "the dimensions are 'batch'"),
        (["model.onnx", "-p", "cpu:9"], "no device 9"),
        (["model.onnx", "-p", "abacus"], "'abacus' is missing"),
        (["model.onnx", "-o", "pixels.npy"], "cannot write 'pixels.npy/output_0.npy'"),
    ],
)
def test_a_failure_names_its_cause(arguments, cause):
    assert cause in failure("run", *arguments)


def test_a_wrong_shape_says_what_would_be_right():
    np.save("pixels.npy", PIXELS.T)
    message = failure("run", "model.onnx", "-i", "pixels=pixels.npy")
    assert message == "onnx-run: input 'pixels': expected float32[batch,3], got float32[3,2]\n"


def test_a_truncated_model_is_called_so(tmp_path):
    whole = (ROOT / "examples" / "demo" / "digits.onnx").read_bytes()
    (tmp_path / "half.onnx").write_bytes(whole[: len(whole) // 2])
    message = failure("run", "half.onnx")
    assert "half.onnx" in message
    assert "truncated" in message


@pytest.mark.parametrize("length", [6, 9, 40, -1])
def test_a_truncated_input_is_called_so(tmp_path, length):
    file = tmp_path / "pixels.npy"
    file.write_bytes(file.read_bytes()[:length])
    assert "pixels.npy: the file is truncated" in failure("model.onnx", "-i", "pixels=pixels.npy")


def test_every_unsupported_operator_is_listed():
    save_model("g (float x) => (float z) { y = acme.Fold(x) z = acme.Spindle(y) }", "model.onnx")
    message = failure("run", "model.onnx")
    assert all(word in message for word in ("unsupported operator", "Fold", "Spindle"))


def test_without_the_cpu_plugin_the_error_says_so_and_others_work(tmp_path, monkeypatch):
    for name in ("bin/onnx-run", "lib/libferrite.so.0", "lib/ferrite_provider_reference.so"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(BUILD / name, tmp_path / name)
    shutil.copy(BUILD / "lib" / "ferrite_provider_cpu.so", ".")  # Never looked for here.
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
    program = tmp_path / "bin" / "onnx-run"

    message = failure("run", "model.onnx", program=program)
    assert f"no plugin ferrite_provider_cpu.so in {tmp_path / 'lib'}" in message
    assert "'cpu' is missing" in onnx_run("providers", program=program).stdout
    for provider in ("reference", "./ferrite_provider_cpu.so"):
        result = onnx_run("model.onnx", "-i", "pixels=pixels.npy", "-p", provider, program=program)
        assert "max 10" in result.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["run"],
        ["test"],
        ["frobnicate", "model.onnx"],
        ["run", "model.onnx", "--frobnicate"],
        ["run", "model.onnx", "--option", "threads"],
        ["run", "model.onnx", "--resize", "224x"],
        ["run", "model.onnx", "--std", "1,0,1"],
        ["run", "model.onnx", "--range", "1,1"],
        ["run", "model.onnx", "--top", "0"],
        ["run", "model.onnx", "--format", "png"],
        ["compare", "model.onnx"],
        ["run", "model.onnx", "--threads", "many"],
        ["run", "model.onnx", "--dim", "batch=-1"],
        ["run", "model.onnx", "-o", ".", "--format", "csv"],
        ["bench", "model.onnx", "--runs", "0"],
    ],
)
def test_a_wrong_command_line_exits_with_2(arguments):
    result = onnx_run(*arguments, status=2)
    assert result.stdout == ""
    assert "--help" in result.stderr


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        ("bnech model.onnx", 2, "unknown command 'bnech'; did you mean 'bench'?"),
        ("model.onnx --thraeds 2", 2, "unknown flag '--thraeds'; did you mean '--threads'?"),
        ("bench --sec=2", 2, "did you mean '--seconds'?"),
        ("model.onnx --runs 2", 2, "--runs is a flag of 'bench', not of 'run'"),
        ("model.onnx --zzzzzz", 2, "unknown flag '--zzzzzz'\n"),
        ("compare model.onnx -p cpu -p refrence", 1, "did you mean 'reference'?"),
        ("model.onnx -p cup", 1, "did you mean 'cpu'?"),
        ("model.onnx pixel_values=1", 1, "did you mean 'pixels'?"),
        ("model.onnx --shape pixel=1x3", 1, "did you mean 'pixels'?"),
        ("model.onnx --dim bach=1", 1, "did you mean 'batch'?"),
        ("model.onnx --option max_is=avx2", 1, "did you mean 'max_isa'?"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(words, status, advice):
    assert advice in onnx_run(*words.split(), status=status).stderr


def test_each_command_has_examples_whose_command_lines_are_right(tmp_path):
    overview = onnx_run("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    assert {"run", "bench", "compare", "compile", "test", "inspect", "providers"} <= set(commands)
    (tmp_path / "model.onnx").unlink()
    for text in [overview, *(onnx_run("help", command).stdout for command in commands)]:
        examples = re.findall(r"^ +onnx-run (.*)", text.replace("\\\n", ""), re.MULTILINE)
        assert examples
        for example in examples:
            # The files are absent, which is a failure but no wrong command line.
            command = [PROGRAM, *shlex.split(example)]
            assert subprocess.run(command, capture_output=True, check=False).returncode in (0, 1)
