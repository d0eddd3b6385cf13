"""Ferrite as a backend of the `onnx` package, for its test runner above all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ferrite import InferenceSession, SessionOptions


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [port.name for port in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [p.name for p in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a dict, a list in the graph's order, or the only input.

        The result can be indexed by position or by name.
        """
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._input_names):
                raise ValueError(
                    f"the model has {len(self._input_names)} inputs, and {len(values)} were given"
                )
            inputs = dict(zip(self._input_names, values))
        return self._outputs(*self.session.run(None, inputs, kwargs.get("run_options")))


class Backend(base.Backend):
    """Other keywords than those named are ignored, because the test runner passes on its own."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX knows only "CPU" and "CUDA". Choose a GPU with `providers`."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        *,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise ValueError(f"expected the device 'CPU', got '{device}'; name a GPU in providers")
        return BackendRep(InferenceSession(model.SerializeToString(), sess_options, providers))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Take an array for each input that the node names. `opset_version` is its domain's."""
        names = [name for name in node.input if name]
        feed = dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.get("opset_version") or _newest_version(node)
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device, **kwargs).run(feed)


def _newest_version(node: onnx.NodeProto) -> int:
    known = onnx.defs.has(node.op_type, node.domain)
    return onnx.defs.get_schema(node.op_type, domain=node.domain).since_version if known else 1


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
