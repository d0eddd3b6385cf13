"""A model for each operator of ONNX and each type that its newest schema allows.

Each is an example of the operator, usually one of ONNX's node cases, with one type parameter
changed.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.harness import NEWEST_OPSETS, Case
from tests.schema_examples import EXAMPLES, Example
from tools import data

# Ferrite does not train, and import rewrites the other two as their successors.
LEFT_OUT = ("Gradient", "Scatter", "Upsample")
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_type", "output_datatype", "stash_type")


@dataclass(frozen=True)
class Choice:
    """An operator, one of its type parameters, and a type such as `seq(tensor(int8))`."""

    op: str
    parameter: str
    allowed: str

    def __str__(self) -> str:
        return f"{self.op} {self.parameter}={self.allowed}"

    @property
    def element(self) -> int:
        return element_number(re.findall(r"\w+", self.allowed)[-1])

    @property
    def dtype(self) -> np.dtype:
        return helper.tensor_dtype_to_np_dtype(self.element)


def element_number(name: str) -> int:
    return TensorProto.DataType.Value(name.upper())


@functools.cache
def schemas() -> dict[str, onnx.defs.OpSchema]:
    own = (s for s in onnx.defs.get_all_schemas() if s.domain != "ai.ferrite")  # Once imported.
    newest = (onnx.defs.get_schema(s.name, s.domain) for s in own)
    return {s.name: s for s in sorted(newest, key=lambda s: s.name) if s.name not in LEFT_OUT}


def parameter_at(formals: Sequence[onnx.defs.OpSchema.FormalParameter], k: int) -> str:
    return formals[min(k, len(formals) - 1)].type_str


def read_value(path: Path, declared: onnx.TypeProto) -> Any:
    if declared.HasField("tensor_type"):
        return numpy_helper.to_array(onnx.load_tensor(path))
    return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))


@functools.cache
def node_examples() -> dict[str, Example]:
    """The node case of each operator that has the most inputs, of those that are not empty."""
    best: dict[str, tuple[Any, Example]] = {}
    for folder in sorted(data.node_cases().iterdir()):
        model = onnx.load(folder / "model.onnx") if "expanded" not in folder.name else None
        if model is None or len(model.graph.node) != 1:
            continue
        (node,) = model.graph.node
        schema = schemas().get(node.op_type)
        opset = next(each.version for each in model.opset_import if each.domain == node.domain)
        if schema is None or node.op_type in EXAMPLES or opset < schema.since_version:
            continue
        feed = {
            each.name: read_value(folder / f"test_data_set_0/input_{k}.pb", each.type)
            for k, each in enumerate(model.graph.input)
        }
        empty = any(isinstance(value, np.ndarray) and value.size == 0 for value in feed.values())
        merit = (not empty, len(feed), len(node.output), -len(folder.name))
        if node.op_type not in best or merit > best[node.op_type][0]:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            inputs = [feed.get(name) for name in node.input]
            best[node.op_type] = merit, Example(inputs, attributes, len(node.output))
    return {op: example for op, (_, example) in best.items()}


def is_chosen(schema: onnx.defs.OpSchema, parameter: str) -> bool:
    """Tell whether a parameter is free, rather than following from inputs or labels."""
    has_input = any(formal.type_str == parameter for formal in schema.inputs)
    has_attribute = any(name in schema.attributes for name in (*TYPE_ATTRIBUTES, "value"))
    return has_input or has_attribute or schema.name in ("If", "LabelEncoder")


def choices() -> Iterator[Choice]:
    for op, schema in schemas().items():
        for constraint in schema.type_constraints:
            if is_chosen(schema, constraint.type_param_str):
                for allowed in constraint.allowed_type_strs:
                    if "complex" not in allowed:
                        yield Choice(op, constraint.type_param_str, allowed)


def converted(value: Any, dtype: np.dtype) -> Any:
    if isinstance(value, list):
        return [converted(each, dtype) for each in value]
    if value.dtype == dtype:
        return value
    if dtype.kind == "O":
        return value.astype(np.float64).astype(str).astype(object)
    with np.errstate(all="ignore"):
        return value.astype(np.float64).astype(dtype)


def type_of(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({type_of(value[0])})"
    return f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(value.dtype))})"


def type_proto(text: str, shape: Sequence[int] | None) -> onnx.TypeProto:
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "optional":
        return helper.make_optional_type_proto(type_proto(inner, shape))
    if kind == "seq":
        return helper.make_sequence_type_proto(type_proto(inner, None))
    if kind == "map":
        key, value = (
            element_number(name) for name in re.findall(r"\w+", inner) if name != "tensor"
        )
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    return helper.make_tensor_type_proto(element_number(inner), shape)


def as_chosen(value: Any, choice: Choice) -> Any:
    if choice.allowed.startswith("map"):
        key = "a" if choice.allowed.startswith("map(string") else 1
        return {key: converted(np.array(2), choice.dtype).item()}
    value = converted(value, choice.dtype)
    if "seq" in choice.allowed:
        return value if isinstance(value, list) else [value, value]
    return value[0] if isinstance(value, list) else value


def same_width(dtype: np.dtype) -> np.dtype:
    """Another type of as many bits, if there is one."""
    if dtype.kind == "V" or dtype.name.startswith("float8"):
        bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    else:
        bits = 8 * dtype.itemsize
    return np.dtype(f"int{bits}" if dtype.name.startswith("uint") else f"uint{bits}")


def adapted(example: Example, choice: Choice) -> Example:
    """Make the attributes and the other inputs agree with the chosen type."""
    schema, inputs, attributes = schemas()[choice.op], example.inputs, dict(example.attributes)
    is_input = any(formal.type_str == choice.parameter for formal in schema.inputs)
    kinds = {
        "(string": example.for_strings,
        "(int": example.for_integers,
        "(bool": example.for_bools,
    }
    special = next((each for kind, each in kinds.items() if kind in choice.allowed), None)
    two = numpy_helper.from_array(converted(np.array([1, 2]), choice.dtype))
    if choice.op == "LabelEncoder":
        attributes["keys_tensor" if is_input else "values_tensor"] = two
    elif choice.op == "BitCast" and is_input:
        attributes["to"] = helper.np_dtype_to_tensor_dtype(same_width(choice.dtype))
    elif choice.op == "BitCast":
        inputs, attributes["to"] = [converted(inputs[0], same_width(choice.dtype))], choice.element
    elif choice.op in ("SequenceInsert", "SequenceMap") and choice.parameter != "I":
        inputs = [converted(each, choice.dtype) for each in inputs]
    elif is_input and special:
        attributes = special
    elif not is_input and "value" in schema.attributes:
        attributes["value"] = numpy_helper.from_array(converted(np.array([1]), choice.dtype))
    elif not is_input:
        attributes |= {
            name: choice.element for name in TYPE_ATTRIBUTES if name in schema.attributes
        }
    return replace(example, inputs=inputs, attributes=attributes)


def make_case(choice: Choice) -> Case:
    schema = schemas()[choice.op]
    example = adapted(EXAMPLES.get(choice.op) or node_examples()[choice.op], choice)
    names = ["" if value is None else f"x{k}" for k, value in enumerate(example.inputs)]
    values = [
        (name, parameter_at(schema.inputs, k), example.inputs[k])
        for k, name in enumerate(names)
        if name
    ]
    if example.captured is not None:
        values.append(("captured", "V", example.captured))
    feed, declared = {}, []
    for name, parameter, value in values:
        chosen = parameter == choice.parameter
        feed[name] = as_chosen(value, choice) if chosen else value
        text = choice.allowed if chosen else type_of(value)
        declared.append(
            helper.make_value_info(name, type_proto(text, getattr(feed[name], "shape", None)))
        )
    outputs = [f"y{k}" for k in range(example.outputs)]
    node = helper.make_node(choice.op, names, outputs, domain=schema.domain, **example.attributes)
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = {"": NEWEST_OPSETS[""], schema.domain: schema.since_version}
    model = helper.make_model(
        helper.make_graph([node], "case", declared, results),
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
    )
    return Case(model, feed)


def wrong_types(choice: Choice, results: list[Any]) -> list[str]:
    """Name the tensors that should have the chosen element type, but do not."""
    outputs = schemas()[choice.op].outputs
    chosen = [y for k, y in enumerate(results) if parameter_at(outputs, k) == choice.parameter]
    tensors = [tensor for y in chosen for tensor in (y if isinstance(y, list) else [y])]
    return [f"a result is {y.dtype}" for y in tensors if y.dtype != choice.dtype]
