"""Puts extreme numbers into the attributes, small inputs and input sizes of each operator.

A model may then run or be refused, but it must not crash, hang or be blamed on Ferrite. This is a
program, because it forks for each model:  python -m tests.extreme_numbers [ONE_IN]
It prints a line for each fault, and then the number of models that it tried.
"""

import os
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import ferrite
from ferrite import schemas
from tests import confined, node_cases
from tests.compatibility import rows
from tests.harness import Case, run

INTEGERS = (-(2**63), -(2**31), -1, 0, 2**31 - 1, 2**32 + 1, 2**62, 2**63 - 1)
FLOATS = (-1e30, 0, 1e-30, 3e9, 1e30, np.inf, np.nan)
SIZES = (2**20, 2**31 - 1, 2**40)
MOST_ELEMENTS = 8
INTERNAL = 8  # FERRITE_ERROR_INTERNAL
# Here a large number asks for a long run, which only a deadline can refuse.
LONG_RUNS = {"Loop"}


def node_case(folder: Path) -> Case | None:
    model, feed = onnx.load(folder / "model.onnx"), {}
    if len(model.graph.node) != 1:
        return None
    for k, value in enumerate(model.graph.input):
        if not value.type.HasField("tensor_type"):
            return None
        tensor = onnx.load_tensor(folder / "test_data_set_0" / f"input_{k}.pb")
        feed[value.name] = numpy_helper.to_array(tensor)
    return Case(model, feed)


def originals() -> Iterator[tuple[str, Case]]:
    """For each operator, a few cases of one node that differ in their attributes and inputs."""
    found = {k: node_case(v) for k, v in node_cases.folders().items() if "expanded" not in k}
    found |= {name: example.case for name, example in rows.examples().items()}
    seen: dict[str, set[object]] = defaultdict(set)
    for name, case in found.items():
        if case is None or len(case.model.graph.node) != 1:
            continue
        node = case.model.graph.node[0]
        traits = {(a.name, a.s) for a in node.attribute} | {*filter(None, node.input), None}
        if node.op_type not in LONG_RUNS and not traits <= seen[node.op_type]:
            seen[node.op_type] |= traits
            yield name, case


def lists_with(values: Sequence[float], extreme: float) -> list[list[float]]:
    choices = [[extreme] * len(values), [*values[:-1], extreme]]
    return choices[: len(values)]


def attribute_changes(case: Case) -> Iterator[tuple[str, Case]]:
    node = case.model.graph.node[0]
    given = {a.name: a for a in node.attribute}
    known = onnx.defs.has(node.op_type, node.domain)
    declared = onnx.defs.get_schema(node.op_type, node.domain).attributes if known else given
    for name, attribute in declared.items():
        if attribute.type == AttributeProto.INT:
            values: Sequence[object] = INTEGERS
        elif name in given and given[name].ints:
            values = [v for n in INTEGERS for v in lists_with(given[name].ints, n)]
        else:
            continue
        for value in values:
            model = onnx.ModelProto.FromString(case.model.SerializeToString())
            others = [a for a in given.values() if a.name != name]
            model.graph.node[0].ClearField("attribute")
            model.graph.node[0].attribute.extend([*others, helper.make_attribute(name, value)])
            yield f"{name}={value}", Case(model, case.feed)


def input_changes(case: Case) -> Iterator[tuple[str, Case]]:
    constants = {t.name: numpy_helper.to_array(t) for t in case.model.graph.initializer}
    for name, array in (constants | case.feed).items():
        if array.size > MOST_ELEMENTS or array.dtype not in (np.int32, np.int64, np.float32):
            continue
        extremes = FLOATS if array.dtype == np.float32 else INTEGERS
        for values in (v for n in extremes for v in lists_with(array.ravel().tolist(), n)):
            changed = np.array(values).astype(array.dtype).reshape(array.shape)
            if name in case.feed:
                yield f"{name} fed {values}", Case(case.model, case.feed | {name: changed})
            if name in case.feed and array.dtype == np.float32:
                continue
            model = onnx.ModelProto.FromString(case.model.SerializeToString())
            model.graph.ClearField("initializer")
            for key, value in (constants | {name: changed}).items():
                model.graph.initializer.append(numpy_helper.from_array(value, key))
            feed = {key: value for key, value in case.feed.items() if key != name}
            yield f"{name}={values}", Case(model, feed)


def size_changes(case: Case) -> Iterator[tuple[str, Case]]:
    """A model with fixed sizes is compiled as it loads, though no such input could be given."""
    for size in {size for array in case.feed.values() for size in array.shape}:
        for extreme in SIZES:
            model = onnx.ModelProto.FromString(case.model.SerializeToString())
            for value in model.graph.input:
                for dim in value.type.tensor_type.shape.dim:
                    if dim.dim_value == size:
                        dim.dim_value = extreme
            yield f"sizes of {size} as {extreme}", Case(model, case.feed)


def fault_of(case: Case) -> str | None:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            confined.confine(seconds=1)
            run("cpu", case, threads=1, **confined.OPTIONS)
        except Exception as error:
            if not isinstance(error, ferrite.FerriteError) or error.code == INTERNAL:
                os.write(writer, str(error).encode()[:200])
        os._exit(0)
    os.close(writer)
    with open(reader, errors="replace") as pipe:
        message = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return signal.Signals(-status).name if status < 0 else message or None


def sweep(cases: Sequence[tuple[str, Case]], one_in: int) -> int:
    count = 0
    for name, case in cases:
        changes = [*attribute_changes(case), *input_changes(case), *size_changes(case)]
        chosen = [c for c in changes if crc32(f"{name} {c[0]}".encode()) % one_in == 0]
        for change, changed in chosen:
            count += 1
            if fault := fault_of(changed):
                print(f"{name} with {change}: {fault}", flush=True)
    return count


if __name__ == "__main__":
    schemas.register()
    every = list(originals())
    run("cpu", every[0][1], threads=1)  # Each child then finds the libraries loaded.
    print(sweep(every, int(sys.argv[1]) if sys.argv[1:] else 1))
