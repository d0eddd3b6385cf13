"""What a provider's author meets: the installed kit, its examples, `conform` and the loader."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests import installed, node_cases
from tests.onnx_run import EXAMPLE_PROVIDER, GPUS
from tools.host import BUILD, ROOT

pytestmark = pytest.mark.unsanitized

EXAMPLE = ROOT / "providers" / "example"
SOFTSIGN_PROVIDER = EXAMPLE_PROVIDER.parent / "native" / "ferrite_provider_softsign.so"
FLAWED = BUILD / "core" / "plugin" / "fixtures" / "flawed_provider.so"
DIGITS = ROOT / "examples" / "demo" / "digits.onnx"


def onnx_run(*arguments, flaw=""):
    wrapped = {"WRAPPED": str(BUILD / "lib" / "ferrite_provider_reference.so"), "FLAW": flaw}
    command = [BUILD / "bin" / "onnx-run", *arguments]
    return subprocess.run(
        command, env=os.environ | wrapped, capture_output=True, text=True, check=False
    )


def conform(provider, *flags, flaw=""):
    """Return the reasons of the checks, by result and then by "GROUP: NAME"."""
    result = onnx_run("conform", "--json", "-p", provider, *flags, flaw=flaw)
    report = json.loads(result.stdout)
    checks = {"passed": {}, "failed": {}, "skipped": {}}
    for check in report["checks"]:
        checks[check["result"]][f"{check['group']}: {check['name']}"] = check["reason"]
    assert {kind: report[kind] for kind in checks} == {kind: len(checks[kind]) for kind in checks}
    assert result.returncode == (1 if checks["failed"] else 0)
    return checks


def in_group(group, names):
    return {name.partition(": ")[2] for name in names if name.startswith(f"{group}: ")}


def numbers(enumeration):
    """Return the kit's enumerators, named as the manual names them."""
    header = ROOT / "providers/sdk/include/ferrite_provider/language.hpp"
    body = header.read_text().partition(f"enum class {enumeration} ")[2].partition("}")[0]
    found = re.findall(r"\bk(\w+)(?: = (\d+))?", body)
    return {
        re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower(): int(number or position)
        for position, (name, number) in enumerate(found)
    }


@pytest.mark.parametrize(
    "provider",
    [
        "cpu",
        "reference:0",
        EXAMPLE_PROVIDER,
        *(pytest.param(g, marks=pytest.mark.full) for g in GPUS),
    ],
    ids=["cpu", "reference", "example", *GPUS],
)
def test_a_provider_conforms(provider):
    checks = conform(provider)
    assert checks["failed"] == {}
    assert not in_group("operators", checks["skipped"])
    assert all("64" in name for name in in_group("kernels", checks["skipped"]))


def test_conform_names_every_operation_in_some_check():
    words = set(re.findall(r"\w+", " ".join(in_group("kernels", conform("cpu")["passed"]))))
    # Every branch and loop has an end, and only a native node's epilogue has an accumulator.
    assert numbers("Op").keys() - words == {"end", "accumulator"}


def test_the_native_example_conforms_on_its_one_operator():
    checks = conform(SOFTSIGN_PROVIDER)
    assert checks["failed"] == {}
    assert in_group("operators", checks["passed"]) == {"Softsign of float32[N,37]"}


def test_the_examples_are_under_a_thousand_lines():
    files = [file for file in EXAMPLE.rglob("*") if file.suffix in (".cc", ".h", ".txt")]
    assert 0 < sum(len(file.read_text().splitlines()) for file in files) < 1000


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A copy of the installed template."""
    source = installed.prefix() / "share" / "ferrite" / "providers" / "example"
    return shutil.copytree(source, tmp_path_factory.mktemp("kit") / "mine")


def built(folder):
    build = installed.build_with_cmake(folder, folder / "build", "-DCMAKE_BUILD_TYPE=Debug")
    (plugin,) = build.glob("*.so")
    return plugin


def test_the_template_builds_from_the_installed_headers_alone(template):
    plugin = built(template)
    read = installed.run("ninja", "-C", plugin.parent, "-t", "deps")
    assert str(installed.prefix() / "include" / "ferrite_provider.hpp") in read
    assert not re.findall(rf"absl|flatbuffers|{re.escape(str(ROOT))}/", read)
    assert "ferrite" not in installed.run("readelf", "--dynamic", plugin)
    assert ", 0 failed" in installed.run("onnx-run", "conform", "-p", plugin).splitlines()[-1]
    cases = node_cases.sample(20).values()
    said = installed.run("onnx-run", "test", "-p", plugin, "--no-fallback", *cases)
    assert said.splitlines()[-1] == f"{len(cases)} passed, 0 failed"


def conform_with_bug(file, right, wrong):
    source = file.read_text()
    assert source.count(right) == 1
    file.write_text(source.replace(right, wrong))
    try:
        return conform(built(file.parent))["failed"]
    finally:
        file.write_text(source)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "named"),
    [
        (
            "arithmetic.cc",
            "quotient() - 1",
            "quotient()",
            {f"floor_div on {t}" for t in ("i32", "i64", "index")},
        ),
        (
            "arithmetic.cc",
            "std::nearbyint(a)",
            "std::round(a)",
            {"round_even on f32", "round_even on f64"},
        ),
        ("arithmetic.cc", "std::isnan(b) ? b : std::min", "std::min", {"min on f32", "min on f64"}),
        ("elements.cc", "std::nearbyint(", "std::trunc(", {"store of float16"}),
        (
            "evaluator.cc",
            ": Value(next.b);",
            ": values_[next.a] = Value(next.b);",
            {"carry and next, where carries swap"},
        ),
    ],
    ids=["floor_div", "round_even", "min", "float16", "carry"],
)
def test_conform_names_the_operation_with_a_planted_bug(template, file, right, wrong, named):
    failed = conform_with_bug(template / file, right, wrong)
    assert {name for name in in_group("kernels", failed) if "random" not in name} == named


def test_conform_gives_the_operands_of_a_wrong_result(template):
    failed = conform_with_bug(template / "arithmetic.cc", "* y >> 32", "* y >> 31")
    reason = failed["kernels: mul_high on u32"]
    assert reason == "for 4294967295 and 1, expected 0, got 1"


def test_conform_names_a_native_operator_with_a_planted_bug(template):
    failed = conform_with_bug(template / "native" / "plugin.cc", "1 + std::abs", "1.01f + std::abs")
    assert failed.keys() == {"operators: Softsign of float32[N,37]"}


@pytest.mark.parametrize(
    ("flaw", "rule"),
    [
        ("no_fingerprint", "the description of the device is complete"),
        ("claims_everything", "an unknown operator is not claimed"),
        ("ignores_upload_offset", "a copy moves exactly its bytes"),
        ("blames_first_step", "the first step to fault is reported"),
        ("ignores_cancel", "a cancelled run stops"),
        ("next_major", "the table has this major version and every required function"),
        ("no_driver", "a device opens"),
    ],
)
def test_conform_names_a_broken_rule(flaw, rule):
    assert in_group("rules", conform(FLAWED, flaw=flaw)["failed"]) == {rule}


def test_conform_prints_each_failure_and_the_totals():
    result = onnx_run("conform", "-p", FLAWED, flaw="ignores_cancel")
    first, *_, last = result.stdout.splitlines()
    assert first.startswith("FAILED  rules: a cancelled run stops: the run finished")
    assert re.fullmatch(r"\d+ passed, 1 failed, \d+ skipped", last)


def test_conform_says_in_which_check_a_provider_crashed():
    result = onnx_run("conform", "-p", FLAWED, flaw="crashes")
    assert result.returncode == 1
    assert "crashed in rules: sizes come from each submission" in result.stderr


def test_conform_refuses_an_unknown_option():
    (reason,) = conform("cpu", "--option", "max_iza=avx2")["failed"].values()
    assert "max_iza" in reason


@pytest.mark.parametrize(
    "features", [0, 5, *(pytest.param(n, marks=pytest.mark.full) for n in (1, 2, 3, 4, 6))]
)
def test_a_device_that_lacks_features_still_gets_every_operator(features):
    """The number has the bits of the FERRITE_FEATURE_ flags that it keeps."""
    checks = conform(FLAWED, flaw=f"features={features}")
    assert checks["failed"] == {}
    assert not in_group("operators", checks["skipped"])


def run_digits(flaw, *flags, provider=FLAWED):
    return onnx_run("run", DIGITS, "--json", "--no-fallback", "-p", provider, *flags, flaw=flaw)


@pytest.mark.parametrize("flaw", ["older_table", "next_minor"])
def test_a_plugin_of_another_minor_version_runs_a_model(flaw):
    expected = json.loads(run_digits("", provider="reference").stdout)["outputs"]
    assert json.loads(run_digits(flaw).stdout)["outputs"] == expected


def test_nothing_beyond_an_older_table_is_called():
    assert conform(FLAWED, flaw="older_table")["failed"] == {}
    assert "crashed" in onnx_run("conform", "-p", FLAWED, flaw="aborts_in_timings").stderr


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("next_major", "built for version 2 of the provider ABI, and this Ferrite has version 1"),
        ("no_submit", "the provider's table lacks 'submit'"),
        ("cut_table", "the provider's table lacks 'wait'"),
        ("refuses_host", "it refused this version of Ferrite"),
        ("no_driver", "provider 'flawed': install the driver"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_refused_with_the_reason(flaw, reason):
    result = run_digits(flaw)
    assert (result.returncode, reason in result.stderr) == (1, True), result.stderr


def test_a_plugin_without_the_entry_point_is_refused():
    result = run_digits("", provider=FLAWED.with_name("misnamed_provider.so"))
    assert result.returncode == 1
    assert "misnamed_provider.so': it does not export ferrite_provider_entry" in result.stderr


def test_a_device_reads_its_own_options_and_may_fail_to_open():
    result = run_digits("", "--option", "plugin.excuse=the card is busy")
    assert result.returncode == 1
    assert "provider 'flawed': the card is busy" in result.stderr


def test_a_device_is_lent_the_cache_folder(tmp_path):
    assert run_digits("says_cache_folder").returncode == 0
    result = run_digits("says_cache_folder", "--option", f"cache_dir={tmp_path}")
    assert f"provider 'flawed': {tmp_path}" in result.stderr


@pytest.mark.parametrize(
    ("enumeration", "heading"),
    [("Op", "Operations"), ("Type", "Types"), ("DType", "Elements"), ("LoopKind", "Loops")],
)
def test_the_reference_has_every_name_with_its_number(enumeration, heading):
    page = (ROOT / "docs" / "writing-a-provider.md").read_text()
    section = re.split(r"\n#{2,3} ", page.partition(f"\n### {heading}\n")[2])[0]
    rows = re.findall(r"(?m)^\| (\d+) \| `(\w+)[^|]*\|[^|]*\w", section)
    expected = {
        name: number for name, number in numbers(enumeration).items() if name != "undefined"
    }
    assert sorted((name, int(number)) for number, name in rows) == sorted(expected.items())
