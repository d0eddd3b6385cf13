"""Exports an image classifier from Hugging Face: export_classifier.py NAME FOLDER

It writes model.onnx, and config.json, which has the labels.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification

name, folder = sys.argv[1], Path(sys.argv[2])
model = AutoModelForImageClassification.from_pretrained(name, return_dict=False).eval()
model.config.save_pretrained(folder)
torch.onnx.export(
    model,
    (torch.zeros(1, 3, 224, 224),),
    folder / "model.onnx",
    input_names=["pixel_values"],
    output_names=["logits"],
    dynamic_axes={"pixel_values": {0: "batch"}, "logits": {0: "batch"}},
    dynamo=False,
)
