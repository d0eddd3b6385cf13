"""Writes test data into the cache, with the scripts in tests/data, when it is missing."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.host import CACHE, DATA, ROOT, locked, prepare, say

SCRIPTS = ROOT / "tests" / "data"
ZOO = DATA / "zoo"
QUICK_PUBLISHED_MODELS = ("all_minilm", "ppocr_detect", "ppocr_orient", "ppocr_recognise")
PUBLISHED_MODELS = (
    *QUICK_PUBLISHED_MODELS,
    "all_minilm_int8",
    "magika",
    "piper_ljspeech",
    "silero_vad",
)
FLOAT_ZOO_MODELS = (
    "resnet50",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "convnext_tiny",
    "vit_b_16",
    "unet",
    "minilm",
    "whisper_tiny_encoder",
    "lstm",
    "llama_decode",
    "tiny_mlp",
)
ZOO_MODELS = (*FLOAT_ZOO_MODELS, "resnet50_int8", "minilm_int8", "llama_decode_int4")

WIDER_ZOO_MODELS = (
    "resnet18",
    "resnext50",
    "regnet_y_400mf",
    "mobilenet_v2",
    "shufflenet_v2",
    "densenet121",
    "googlenet",
    "swin_t",
    "deeplab_v3",
    "detector",
    "gpt2",
    "t5_encoder",
    "wav2vec2",
    "gru",
    "loop_lstm",
    "minilm_fp16",
    "llama_decode_fp16",
    "lstm_int8",
    "resnet18_int8",
    "mobilenet_v2_int8",
)


def missing(folder: Path, names: Sequence[str]) -> list[str]:
    return [name for name in names if not (folder / name / "data.json").exists()]


def node_cases() -> Path:
    folder = DATA / "node"
    with locked("node cases"):
        if not folder.exists():
            say(f"writing ONNX's node cases into {folder}")
            DATA.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=DATA) as scratch:
                prepare("python", SCRIPTS / "write_node_cases.py", Path(scratch, "node"))
                Path(scratch, "node").rename(folder)
    return folder


def published(names: Sequence[str] = QUICK_PUBLISHED_MODELS) -> Path:
    folder = DATA / "published"
    with locked("published models"):
        if absent := missing(folder, names):
            say(f"downloading {', '.join(absent)} into {folder}")
            prepare("python", SCRIPTS / "fetch_published.py", folder, *absent)
    return folder


def generative(names: Sequence[str]) -> Path:
    folder = DATA / "generative"
    with locked("generative models"):
        if absent := missing(folder, names):
            with locked("zoo"):
                python = zoo_python()
            say(f"downloading {', '.join(absent)} into {folder}")
            prepare(python, SCRIPTS / "fetch_generative.py", folder, *absent)
    return folder


def zoo(names: Sequence[str] = ZOO_MODELS) -> Path:
    with locked("zoo"):
        if absent := missing(ZOO, names):
            python = zoo_python()
            say(f"exporting {', '.join(absent)} into {ZOO}")
            prepare(python, "-m", "tests.data.make_wider_zoo", ZOO, *absent)
    return ZOO


def zoo_python() -> Path:
    """Return an interpreter that has PyTorch and the exporters."""
    if chosen := os.environ.get("FERRITE_ZOO_PYTHON"):
        return Path(chosen)
    folder, wanted = CACHE / "zoo-env", SCRIPTS / "environment.yml"
    installed = folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        if not shutil.which("micromamba"):
            sys.exit("x: the zoo's environment needs micromamba on PATH")
        say(f"installing PyTorch and the exporters into {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        prepare("micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--file", wanted)
        shutil.copyfile(wanted, installed)
    return folder / "bin" / "python"
