#!/usr/bin/env python3
"""Download a speech model and a chat model, and write each with a realistic input.

Usage: fetch_generative.py OUT_DIR NAME...

Their outputs cannot be compared element by element, so OUT_DIR/NAME holds only model.onnx and, in
data.json, the input's tokens.

Needs the packages in environment.yml. Both models stay under their makers' licences.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import onnx
from huggingface_hub import hf_hub_download, snapshot_download

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISIONS = {
    KOKORO: "1939ad2a8e416c0acfeecc08a694d14ef25f2231",
    SMOLLM: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}
MODEL_BUILDER = "onnxruntime-genai==0.18.0"


def kokoro(folder: Path) -> dict[str, object]:
    """The published graph, with each phoneme's duration as a second output."""
    files = ("onnx/model.onnx", "tokenizer.json")
    graph, tokenizer = (hf_hub_download(KOKORO, f, revision=REVISIONS[KOKORO]) for f in files)
    model = onnx.load(graph)
    durations = "/encoder/Clip_output_0"
    model.graph.output.append(
        onnx.helper.make_tensor_value_info(durations, onnx.TensorProto.FLOAT, None)
    )
    onnx.save(model, folder / "model.onnx")
    vocabulary = json.loads(Path(tokenizer).read_bytes())["model"]["vocab"]
    return {"tokens": [vocabulary[phoneme] for phoneme in "$həlˈoʊ.$"]}


def smollm2_int4(folder: Path) -> dict[str, object]:
    """What ONNX Runtime's model builder makes of the published weights."""
    from transformers import AutoTokenizer

    wanted = ["*.json", "*.txt", "model.safetensors"]
    weights = snapshot_download(SMOLLM, revision=REVISIONS[SMOLLM], allow_patterns=wanted)
    with tempfile.TemporaryDirectory() as scratch:
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", scratch]
        subprocess.run([sys.executable, *install, MODEL_BUILDER], check=True)
        # Run as a script, the builder needs none of its package's native code.
        builder = [f"{scratch}/onnxruntime_genai/models/builder.py", "-p", "int4", "-e", "cpu"]
        builder += ["-i", weights, "-o", str(folder), "-c", f"{scratch}/cache"]
        builder += ["--extra_options", "hf_token=false"]
        # It logs several lines for each node.
        built = subprocess.run([sys.executable, *builder], capture_output=True, text=True)
        if built.returncode != 0:
            sys.exit(built.stdout + built.stderr)
    tokenizer = AutoTokenizer.from_pretrained(weights)
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    return {"tokens": tokenizer.encode(prompt), "end": tokenizer.eos_token_id}


def main() -> None:
    writers = {writer.__name__: writer for writer in (kokoro, smollm2_int4)}
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(writers):
        sys.exit(f"usage: fetch_generative.py OUT_DIR NAME...; the names are {', '.join(writers)}")
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1], name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # Written last, this file marks the folder as complete.
        (folder / "data.json").write_text(json.dumps(writers[name](folder)))


if __name__ == "__main__":
    main()
