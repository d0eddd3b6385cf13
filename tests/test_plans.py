"""Plans give what their models give, and a damaged one is refused."""

import json
import os
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ferrite
from tests import node_cases
from tests.cli import PROGRAM, onnx_run
from tests.compatibility.example import composed
from tests.harness import (
    Constant,
    assert_same,
    floats,
    ints,
    one_node,
    reference,
    session,
    session_options,
)
from tests.onnx_run import GPUS, TARGETS, inspect
from tests.text_models import parsed
from tools import data
from tools.host import BUILD, CORES

HEADER = struct.Struct("<8s4Q")
LAYERS = composed(
    "layers",
    "c = Conv<pads=[1,1,1,1]>(x, k)  r = Relu(c)"
    "  t = Transpose<perm=[0,2,3,1]>(r)  y = MatMul(t, w)",
    x=floats(1, 16, 6, 6),
    k=Constant(floats(64, 16, 3, 3) / 8),
    w=Constant(floats(64, 128) / 8),
).case


def opened(path, target="cpu", **options):
    return ferrite.InferenceSession(path, session_options(target, **options))


def bits(value):
    if isinstance(value, list):
        return [bits(item) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    return value.dtype, value.shape, value.tolist() if value.dtype == object else value.tobytes()


def read_feed(folder, inputs):
    readers = {
        "tensor": (onnx.TensorProto, numpy_helper.to_array),
        "seq": (onnx.SequenceProto, numpy_helper.to_list),
        "map": (onnx.MapProto, numpy_helper.to_dict),
        "optional": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    feed = {}
    for k, port in enumerate(inputs):
        message, convert = readers[port.type.partition("(")[0]]
        proto = message.FromString((folder / f"input_{k}.pb").read_bytes())
        feed[proto.name or port.name] = convert(proto)
    return feed


def assert_plan_gives_the_same_bits(folder, target, plan):
    original = opened(folder / "model.onnx", target, seed=1)
    feeds = [
        read_feed(each, original.get_inputs()) for each in sorted(folder.glob("test_data_set_*"))
    ]
    expected = bits([original.run(None, feed) for feed in feeds])
    original.save(plan)
    del original
    shaders = plan.with_suffix(".shaders")
    for trust in (0, 1):
        options = {"trust_plan": 1, "shader_cache": shaders} if trust else {"verify_plan": 1}
        loaded = opened(plan, target, seed=1, **options)
        same = bits([loaded.run(None, feed) for feed in feeds]) == expected
        assert same, f"{folder.name}, trust_plan={trust}"
        assert (loaded.counters["graph_compilations"] == 0) == bool(trust), folder.name
    assert not shaders.exists(), f"{folder.name} compiled HLSL"


@pytest.fixture
def plan(tmp_path):
    path = tmp_path / "layers.fplan"
    session("cpu", LAYERS).save(path)
    return path


@pytest.mark.parametrize(
    ("target", "one_in"),
    [
        ("cpu", 1),
        ("vulkan", 37),
        ("d3d12", 53),
        *(pytest.param(gpu, 1, marks=pytest.mark.full) for gpu in GPUS),
    ],
)
def test_node_cases_give_the_same_bits_from_plans(tmp_path, target, one_in):
    def compare(folder):
        assert_plan_gives_the_same_bits(folder, target, tmp_path / folder.name)

    with ThreadPoolExecutor(CORES) as pool:
        assert list(pool.map(compare, node_cases.sample(one_in).values()))


@pytest.mark.parametrize("name", data.QUICK_PUBLISHED_MODELS)
def test_published_models_give_the_same_bits_from_plans(tmp_path, name):
    assert_plan_gives_the_same_bits(data.published([name]) / name, "cpu", tmp_path / "plan")


@pytest.mark.full
@pytest.mark.parametrize("name", data.ZOO_MODELS)
@pytest.mark.parametrize("target", ["cpu", *GPUS])
def test_zoo_models_give_the_same_bits_from_plans_of_their_own_size(tmp_path, target, name):
    folder, plan = data.zoo([name]) / name, tmp_path / "plan"
    assert_plan_gives_the_same_bits(folder, target, plan)
    model_bytes = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
    assert plan.stat().st_size <= 1.15 * model_bytes
    plan.unlink()


@pytest.mark.parametrize("target", [name for name in TARGETS if name != "cpu"])
def test_a_plan_for_another_device_is_rebuilt(plan, target):
    loaded = opened(plan, target, trust_plan=1)
    assert_same(loaded.run(None, LAYERS.feed), reference(LAYERS))
    assert loaded.counters["graph_compilations"] == 1


def test_a_plan_for_another_version_of_a_provider_is_rebuilt(plan):
    provider, newer = BUILD / "lib" / "ferrite_provider_cpu.so", plan.with_name("newer.so")
    newer.write_bytes(provider.read_bytes().replace(b"cpu-2-", b"cpu-3-"))
    options = ferrite.SessionOptions(entries=[("trust_plan", "1")])
    for library, compilations in ((provider, 0), (newer, 1)):
        loaded = ferrite.InferenceSession(plan, options, [str(library)])
        assert_same(loaded.run(None, LAYERS.feed), reference(LAYERS))
        assert loaded.counters["graph_compilations"] == compilations


PACKED = {
    "stacked product": ("MatMul", floats(2, 5, 40), floats(2, 40, 128), {}),
    "transposed product": ("Gemm", floats(5, 40), floats(127, 40), {"transB": 1}),
    "grouped convolution": ("Conv", floats(1, 12, 5, 4), floats(126, 6, 3, 2), {"group": 2}),
    "byte product": (
        "MatMulInteger",
        np.uint8(floats(5, 99) > 0),
        np.int8(floats(99, 64) * 30),
        {},
    ),
    "byte convolution": (
        "ConvInteger",
        np.uint8(floats(1, 59, 4) > 0),
        np.int8(floats(128, 59, 3) * 30),
        {},
    ),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_weight_is_stored_once_and_can_be_unpacked(tmp_path, name):
    op, x, w, attributes = PACKED[name]
    case, path = one_node(op, [x, Constant(w)], **attributes), tmp_path / "plan"
    session("cpu", case).save(path)
    assert w.tobytes() not in path.read_bytes()
    assert path.stat().st_size < 1.1 * w.nbytes + 6000
    assert_same(opened(path, "reference").run(None, case.feed), reference(case), atol=1e-4)


def test_a_weight_that_is_packed_in_pieces_can_be_unpacked(tmp_path):
    nodes = """a, b = Split<axis=0, num_outputs=2>(w)
        p = Gemm<transB=1>(x, a)  q = Gemm<transB=1>(x, b)  y = Mul(p, q)"""
    w = floats(256, 64) / 8
    case = composed("pieces", nodes, x=floats(3, 64), w=Constant(w)).case
    session("cpu", case).save(tmp_path / "plan")
    assert w.tobytes() not in (tmp_path / "plan").read_bytes()
    assert_same(opened(tmp_path / "plan", "reference").run(None, case.feed), reference(case))


def test_a_plan_keeps_dynamic_shapes_control_flow_and_replaceable_initializers(tmp_path):
    case = parsed(
        """g (float[n] x, int64 trips, float[1] step = {2}) => (float[m] y) {
            all = Loop(trips, , x)
            <body = b (int64 i, bool go, float[n] a) => (bool on, float[n] c) {
                on = Identity(go)  c = Mul(a, step)
            }>
            zero = Constant<value_float = 0.0>()  kept = Greater(all, zero)  y = Compress(all, kept)
        }"""
    )
    case.model.metadata_props.add(key="größe", value="<3")
    original = session("cpu", case)
    for x in ([1, -1, 2], [1, -1, 2, 3]):
        original.run(None, {"x": np.float32(x), "trips": np.int64(3)})
    original.save(tmp_path / "plan")
    loaded = opened(tmp_path / "plan", trust_plan=1)
    feed = {"x": np.float32([1, 2, -3, 4, 5]), "trips": np.int64(4)}
    assert loaded.run(None, feed)[0].tolist() == [16, 32, 64, 80]
    assert loaded.counters["graph_compilations"] == 0
    assert loaded.run(None, feed | {"x": np.float32([7])})[0].tolist() == [112]
    assert loaded.run(None, feed | {"step": np.float32([1])})[0].tolist() == [1, 2, 4, 5]
    assert (loaded.get_inputs(), loaded.metadata) == (original.get_inputs(), original.metadata)


def test_a_plan_of_a_plan_over_several_providers_compiles_nothing(tmp_path):
    options = {"provider": "vulkan", "pin.vulkan": "MatMul"}
    original = session("cpu", LAYERS, **options)
    original.save(tmp_path / "first")
    opened(tmp_path / "first", trust_plan=1, **options).save(tmp_path / "second")
    loaded = opened(tmp_path / "second", trust_plan=1, **options)
    assert bits(loaded.run(None, LAYERS.feed)) == bits(original.run(None, LAYERS.feed))
    assert (loaded.counters["graph_compilations"], loaded.counters["device_waits"]) == (0, 1)


def test_a_copied_plan_and_one_from_memory_need_no_file(plan):
    sessions = [opened(plan, trust_plan=1, copy_plan=1), opened(plan.read_bytes(), trust_plan=1)]
    os.truncate(plan, 0)
    for loaded in sessions:
        assert_same(loaded.run(None, LAYERS.feed), reference(LAYERS))


def test_a_trusted_plan_compiles_no_hlsl(tmp_path):
    onnx.save(LAYERS.model, tmp_path / "model.onnx")
    onnx_run("compile", tmp_path / "model.onnx", "-p", "d3d12", "-o", tmp_path / "plan")
    for trust in (0, 1):
        shaders = tmp_path / f"shaders{trust}"
        options = [f"--option=trust_plan={trust}", f"--option=shader_cache={shaders}"]
        onnx_run(tmp_path / "plan", "-p", "d3d12", *options)
        assert shaders.exists() != bool(trust)


def test_every_truncation_is_refused(plan):
    whole = plan.read_bytes()
    for size in [*range(1, 50), *range(50, len(whole), 997), len(whole) - 1]:
        with pytest.raises(ferrite.FerriteError, match="the plan is truncated"):
            opened(whole[:size], trust_plan=1)


def test_any_damaged_byte_of_the_header_or_the_metadata_is_refused(plan):
    whole = plan.read_bytes()
    metadata_end = HEADER.size + HEADER.unpack_from(whole)[3]
    for at in [*range(HEADER.size), *range(HEADER.size, metadata_end, 7)]:
        damaged = bytearray(whole)
        damaged[at] ^= 0x10
        with pytest.raises(ferrite.FerriteError, match=r"damaged|truncated|format version"):
            opened(bytes(damaged), trust_plan=1)


def test_a_newer_format_is_refused_with_both_versions(plan):
    newer = bytearray(plan.read_bytes())
    newer[8] = 9
    with pytest.raises(ferrite.FerriteError, match=r"format version 9, but the newest .* is 1"):
        opened(bytes(newer))


def test_verifying_finds_a_damaged_weight(plan):
    onnx_run("inspect", "--verify", plan)
    damaged = bytearray(plan.read_bytes())
    damaged[-1000] ^= 1
    plan.write_bytes(damaged)
    onnx_run("inspect", plan)
    assert "fail their checksum" in onnx_run("inspect", "--verify", plan, status=1).stderr


def test_compile_writes_a_plan_that_the_other_commands_take_and_spares_the_model(tmp_path):
    model, plan = tmp_path / "model.onnx", tmp_path / "new földer" / "model.fplan"
    onnx.save(LAYERS.model, model)
    written = json.loads(onnx_run("compile", model, "-o", plan, "--json").stdout)
    assert written == {"file": str(plan), "bytes": plan.stat().st_size}
    assert onnx_run(plan).stdout == onnx_run(model).stdout
    assert inspect("cpu", plan, "--option", "trust_plan=1") == inspect("cpu", model)
    assert "would replace" in onnx_run("compile", model, "-o", model, status=1).stderr
    assert "cannot write" in onnx_run("compile", model, "-o", plan.parent, status=1).stderr
    assert {file.name for file in tmp_path.iterdir()} == {model.name, plan.parent.name}


def table_model(path, rows, tables):
    """Sum one row of each table. They lie in a sparse file, and only the last rows are set."""
    columns, nodes = 1024, [f"r{k} = Gather(w{k}, row)" for k in range(tables)]
    terms = ", ".join(f"r{k}" for k in range(tables))
    model = parsed(
        f"g (int64 row) => (float[{columns}] y) {{ {' '.join(nodes)} y = Sum({terms}) }}"
    ).model
    table_bytes = rows * columns * 4
    with path.with_suffix(".data").open("wb") as file:
        for k in range(tables):
            table = model.graph.initializer.add(name=f"w{k}", data_type=1, dims=[rows, columns])
            table.data_location = onnx.TensorProto.EXTERNAL
            table.external_data.add(key="location", value=path.with_suffix(".data").name)
            table.external_data.add(key="offset", value=str(k * table_bytes))
            file.seek((k + 1) * table_bytes - columns * 4)
            file.write(np.full(columns, k + 1, np.float32).tobytes())
    path.write_bytes(model.SerializeToString())


def test_killing_compile_leaves_the_earlier_plan_whole(tmp_path, plan):
    table_model(tmp_path / "model.onnx", rows=2**16, tables=1)
    earlier = plan.read_bytes()
    with subprocess.Popen([PROGRAM, "compile", tmp_path / "model.onnx", "-o", plan]) as process:
        while process.poll() is None and not any(tmp_path.glob("*.partial")):
            time.sleep(0.001)
        process.kill()
    assert process.returncode != 0
    assert plan.read_bytes() == earlier


@pytest.mark.full
def test_a_model_of_three_gigabytes_compiles_loads_and_runs(tmp_path):
    rows, plan = 2**18, tmp_path / "plan"
    table_model(tmp_path / "model.onnx", rows, tables=3)
    onnx_run("compile", tmp_path / "model.onnx", "-o", plan)
    (tmp_path / "model.data").unlink()
    assert plan.stat().st_size > 3 * 2**30
    for trust in (0, 1):
        (y,) = opened(plan, trust_plan=trust).run(None, {"row": ints(rows - 1).reshape(())})
        assert set(y.tolist()) == {6}
    plan.unlink()
