"""The option cache_dir."""

import os
import subprocess

import numpy as np
import onnx
import pytest

import ferrite
from tests.harness import Constant, assert_same, floats, one_node, session_options
from tools.host import BUILD

X = floats(3, 64)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache földer"


@pytest.fixture
def save(tmp_path):
    def write(seed=0, symbolic=False, **how):
        case = one_node("MatMul", [X, Constant(floats(64, 64, seed=seed))], symbolic=symbolic)
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(case.model, tmp_path / "model.onnx", location="weights", **how)
        return tmp_path / "model.onnx"

    return write


def compilations(model, cache, seed=0, target="cpu", **options):
    """Run the model in a new session, check the result, and count what had to be compiled."""
    loaded = ferrite.InferenceSession(model, session_options(target, cache_dir=cache, **options))
    assert_same(loaded.run(None, {"x0": X}), [X @ floats(64, 64, seed=seed)])
    return loaded.counters["graph_compilations"]


@pytest.mark.parametrize("symbolic", [False, True])
def test_the_second_session_compiles_nothing_and_writes_nothing(save, cache, symbolic):
    model = save(symbolic=symbolic)
    assert compilations(model, cache) == 1
    (entry,) = cache.iterdir()
    inode = entry.stat().st_ino
    assert compilations(model, cache, threads=1) == compilations(model.read_bytes(), cache) == 0
    assert [file.stat().st_ino for file in cache.iterdir()] == [inode]


def test_a_variant_that_a_later_run_compiled_is_kept_on_release(save, cache):
    model = save(symbolic=True)
    for expected in (2, 0):
        loaded = ferrite.InferenceSession(model, session_options("cpu", cache_dir=cache))
        loaded.run(None, {"x0": X})
        loaded.run(None, {"x0": X[:1]})
        assert loaded.counters["graph_compilations"] == expected
        del loaded


def test_other_options_and_devices_have_entries_of_their_own(save, cache):
    model = save()
    for expected in (1, 0):
        assert compilations(model, cache) == expected
        assert compilations(model, cache, optimise=0) == expected
        assert compilations(model, cache, target="vulkan") == expected
    assert len(list(cache.iterdir())) == 3


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_are_noticed_whatever_the_times_of_the_files(save, cache, external):
    for seed in (0, 1):
        model = save(seed, save_as_external_data=external)
        for file in model.parent.iterdir():
            os.utime(file, (1, 1))
        assert [compilations(model, cache, seed) for _ in range(2)] == [1, 0]


def test_an_entry_does_not_stand_in_for_missing_external_data(save, cache):
    model = save(save_as_external_data=True)
    compilations(model, cache)
    model.with_name("weights").unlink()
    with pytest.raises(ferrite.FerriteError, match="'weights' is missing"):
        compilations(model, cache)


@pytest.mark.parametrize("at", [0, 200, -1000, None])
def test_a_damaged_entry_is_replaced(save, cache, at):
    model = save()
    compilations(model, cache)
    (entry,) = cache.iterdir()
    damaged = bytearray(entry.read_bytes())
    if at is None:
        del damaged[5000:]
    else:
        damaged[at] ^= 1
    entry.write_bytes(damaged)
    assert [compilations(model, cache) for _ in range(2)] == [1, 0]


def test_the_least_recently_used_entries_go_and_other_files_stay(save, cache):
    compilations(save(0), cache)
    (entry,) = cache.iterdir()
    limit = {"cache_limit": int(2.5 * entry.stat().st_size)}
    abandoned, own = entry.with_suffix(".fplan.1.partial"), cache / "own.fplan"
    for file in (abandoned, own):
        file.write_bytes(bytes(10**6))
    compilations(save(1), cache, 1, **limit | {"cache_limit": 10**7})
    assert abandoned.exists()
    for file in cache.iterdir():
        os.utime(file, (1, 1))
    assert [compilations(save(seed), cache, seed, **limit) for seed in (0, 2, 0, 1)] == [0, 1, 0, 1]
    assert (own.exists(), abandoned.exists(), len(list(cache.iterdir()))) == (True, False, 3)


def test_a_cache_that_cannot_be_written_only_warns(save, cache, capfd):
    assert compilations(save(), cache, cache_limit="1K") == 1
    assert "the limit is 1024" in capfd.readouterr().err
    cache.write_text("a file")
    assert compilations(save(), cache) == 1
    assert "cache_dir: cannot write" in capfd.readouterr().err


def test_processes_share_a_cache_that_keeps_evicting(tmp_path, cache):
    models = []
    for seed in range(3):
        models.append(tmp_path / f"{seed}.onnx")
        onnx.save(
            one_node("MatMul", [X, Constant(np.tile(floats(64, 64, seed=seed), 64))]).model,
            models[-1],
        )
    tool = BUILD / "bin" / "onnx-run"
    expected = [
        subprocess.check_output([tool, model], stderr=subprocess.STDOUT) for model in models
    ]
    options = [f"--option=cache_dir={cache}", "--option=cache_limit=2500K"]
    processes = [
        subprocess.Popen([tool, model, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for model in models * 12
    ]
    assert [process.communicate()[0] for process in processes] == expected * 12
    assert sum(file.stat().st_size for file in cache.iterdir()) <= 2500 * 1024
