"""What a model says about itself, in ONNX Runtime's terms."""

from dataclasses import dataclass

from ferrite import _library
from ferrite._library import decode
from ferrite._tensors import onnx_name


@dataclass(frozen=True)
class NodeArg:
    """An input or an output as the model declares it."""

    name: str
    type: str
    """For example "tensor(float)" or "seq(map(int64,tensor(float)))"."""
    shape: list[int | str | None]
    """Each size is a number, a name or unknown. It is empty too when the rank is unknown."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _type_name(port: _library.Port) -> str:
    if port.kind == _library.TENSOR:
        return f"tensor({onnx_name(port.dtype)})"
    element = _type_name(port.element)
    if port.kind == _library.MAP:
        return f"map({onnx_name(port.dtype)},{element})"
    return f"seq({element})" if port.kind == _library.SEQUENCE else f"optional({element})"


def node_arg(port: _library.Port) -> NodeArg:
    sized = port.element if port.kind == _library.OPTIONAL else port
    shape = [
        sized.shape[axis] if sized.shape[axis] >= 0 else decode(sized.dim_names[axis]) or None
        for axis in range(sized.rank)
    ]
    return NodeArg(decode(port.name), _type_name(port), shape)


def properties(session: object) -> dict[str, str]:
    entries = _library.listed(_library.session_metadata, session)
    return {decode(entry.key): decode(entry.value) for entry in entries}


def model_metadata(session: object) -> ModelMetadata:
    info = _library.session_model_info(session).contents
    return ModelMetadata(
        producer_name=decode(info.producer_name),
        graph_name=decode(info.graph_name),
        domain=decode(info.domain),
        description=decode(info.description),
        graph_description=decode(info.graph_description),
        version=info.version,
        custom_metadata_map=properties(session),
    )
