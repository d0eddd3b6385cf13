"""Calls onnx-run as a user does. Models and files are in the working directory."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.text_models import parsed
from tools.host import BUILD

PROGRAM = BUILD / "bin" / "onnx-run"


def onnx_run(
    *arguments: str | Path, status: int = 0, program: Path = PROGRAM
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def as_json(*arguments: str | Path, status: int = 0) -> Any:
    return json.loads(onnx_run(*arguments, "--json", status=status).stdout)


def failure(*arguments: str | Path, program: Path = PROGRAM) -> str:
    """Return the messages of a command that must fail and print no result."""
    result = onnx_run(*arguments, status=1, program=program)
    assert result.stdout == ""
    return result.stderr


def save(graph: str) -> None:
    """Write model.onnx from ONNX's textual syntax."""
    onnx.save(parsed(graph).model, "model.onnx")


def echo(**ports: str) -> None:
    """Save a model whose outputs are its inputs."""
    inputs = ", ".join(f"{kind} {name}" for name, kind in ports.items())
    outputs = ", ".join(f"{kind} {name}_out" for name, kind in ports.items())
    nodes = " ".join(f"{name}_out = Identity({name})" for name in ports)
    save(f"g ({inputs}) => ({outputs}) {{ {nodes} }}")


def received(*arguments: str) -> list[np.ndarray]:
    """Return what the model of `echo` was given."""
    result = as_json("model.onnx", *arguments, "-o", "out")
    assert result["generated_inputs"] == []
    return [np.load(output["file"]) for output in result["outputs"]]
