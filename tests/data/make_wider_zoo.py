"""Export more models as make_zoo.py does, to show that speed carries over to other architectures.

Usage: python -m tests.data.make_wider_zoo OUT_DIR [NAME...]
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
import torchvision
import transformers
from onnxruntime import quantization
from onnxruntime.transformers import float16
from torch import Tensor, nn

from tests.data import make_zoo
from tests.data.make_zoo import (
    Adapter,
    Builder,
    Feed,
    Network,
    classifier,
    images,
    randomise,
    tokens,
)


def deeplab_v3() -> Network:
    """Segmentation with dilated convolutions, at 320x320."""
    segmenter = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    model = Adapter(segmenter, ["x"], ["out"])
    randomise(model, {"input": images(4, 320)}, make_zoo.inverted_residual_ends(model))
    return Network(model, [{"input": images(1, 320)}], ["logits"], opset=17, dynamo=False)


class Detector(nn.Module):
    """A box and class scores for each cell of three maps, and then suppression of overlaps."""

    CLASSES = 20
    KEPT = 50

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 16, 32, 64, 128, 256)
        self.stages = nn.ModuleList(
            nn.Sequential(self._unit(before, width, 2), self._unit(width, width, 1))
            for before, width in itertools.pairwise(widths)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 4 + self.CLASSES, 1) for width in widths[3:])

    @staticmethod
    def _unit(inputs: int, width: int, stride: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, width, 3, stride, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.SiLU())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size, maps = x.shape[-1], []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        boxes, scores = [], []
        for head, features in zip(self.heads, maps[2:]):
            cells = head(features).flatten(2)[0].T
            steps = torch.arange(features.shape[-1]) / features.shape[-1]
            centres = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).reshape(-1, 2)
            reach = cells[:, :4].sigmoid() * (64 / size)
            boxes.append(torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1))
            scores.append(cells[:, 4:].softmax(1).amax(1))
        best, where = torch.cat(scores).topk(1000)
        candidates = torch.cat(boxes)[where]
        kept = torchvision.ops.nms(candidates, best, 0.5)[: self.KEPT]
        return candidates[kept], best[kept]


def detector() -> Network:
    """A single-stage detector at 416x416, which ends in NonMaxSuppression."""
    model = Detector()
    randomise(model, {"input": images(4, 416)})
    feed = {"input": images(1, 416)}
    return Network(model, [feed], ["boxes", "scores"], opset=17, dynamo=False)


def text_encoder(make: Callable[[], transformers.PreTrainedModel], *damp: str) -> Network:
    """A transformer over 128 tokens, with dynamic batch and sequence."""
    encoder = make()
    sample = functools.partial(tokens, vocabulary=encoder.config.vocab_size)
    feed, outputs = sample(1, 128), ["last_hidden_state"]
    model = Adapter(encoder, [*feed], outputs)
    randomise(model, sample(4, 64), damp)
    axes = {name: {0: "batch", 1: "sequence"} for name in [*feed, *outputs]}
    return Network(model, [feed], outputs, opset=18, dynamo=True, axes=axes, example=sample(2, 9))


def gpt2() -> Network:
    config = transformers.GPT2Config(vocab_size=8192, n_layer=3, use_cache=False)
    return text_encoder(lambda: transformers.GPT2Model(config))


def t5_encoder() -> Network:
    config = transformers.T5Config(vocab_size=8192, feed_forward_proj="gated-gelu", d_ff=1024)
    return text_encoder(lambda: transformers.T5EncoderModel(config), ".q", ".o", ".wo")


def wav2vec2() -> Network:
    """Strided and grouped convolutions, then four layers of attention, over two seconds."""
    config = transformers.Wav2Vec2Config(num_hidden_layers=4, mask_time_prob=0.0)
    encoder = transformers.Wav2Vec2Model(config)
    nn.utils.parametrize.remove_parametrizations(encoder.encoder.pos_conv_embed.conv, "weight")
    feed, outputs = {"input_values": torch.randn(1, 32000)}, ["last_hidden_state"]
    model = Adapter(encoder, [*feed], outputs)
    randomise(model, feed, damp=["out_proj", "output_dense"])
    return Network(model, [feed], outputs, opset=17, dynamo=False)


def gru() -> Network:
    """Two bidirectional GRU layers, hidden size 256, over 200 steps."""
    model = nn.GRU(80, 256, num_layers=2, bidirectional=True)
    feed = {"input": torch.randn(200, 1, 80)}
    randomise(model, feed)
    return Network(model, [feed], ["output", "h_n"], opset=14, dynamo=False)


class SpelledOutLstm(nn.Module):
    """A scripted recurrence, which exports as a Loop."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 4 * units)
        self.from_hidden = nn.Linear(units, 4 * units)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
        outputs = []
        for step in range(x.shape[0]):
            gates = self.from_input(x[step]) + self.from_hidden(hidden)
            admit, keep, candidate, emit = gates.chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs)


def loop_lstm() -> Network:
    model = SpelledOutLstm(64, 128)
    feed = {"input": torch.randn(200, 1, 64), "h": torch.randn(1, 128), "c": torch.randn(1, 128)}
    randomise(model, feed)
    axes = {"input": {0: "steps"}}
    return Network(torch.jit.script(model), [feed], ["output"], opset=17, dynamo=False, axes=axes)


def dynamically_quantised(source: str, weights: quantization.QuantType, path: Path) -> list[Feed]:
    original, feeds = make_zoo.float_source(path, source, ZOO)
    quantization.quantize_dynamic(original, path, reduce_range=True, weight_type=weights)
    return feeds


def in_float16(source: str, path: Path) -> list[Feed]:
    """The model with float16 weights and arithmetic, between its float32 inputs and outputs."""
    original, feeds = make_zoo.float_source(path, source, ZOO)
    model = float16.convert_float_to_float16(onnx.load(original), keep_io_types=True)
    sorter = quantization.onnx_model.ONNXModel(model)
    sorter.topological_sort()
    onnx.save(model, path)
    return feeds


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": classifier("resnet18", opset=17, dynamo=False, damp=["bn2"]),
    "resnext50": classifier("resnext50_32x4d", opset=17, dynamo=False, damp=["bn3"]),
    "regnet_y_400mf": classifier("regnet_y_400mf", opset=17, dynamo=False, damp=["f.c.1"]),
    "mobilenet_v2": classifier("mobilenet_v2", opset=13, dynamo=False),
    "shufflenet_v2": classifier("shufflenet_v2_x1_0", opset=17, dynamo=False),
    "densenet121": classifier("densenet121", opset=17, dynamo=False),
    "googlenet": classifier("googlenet", opset=17, dynamo=False),
    "swin_t": classifier("swin_t", opset=17, dynamo=False, damp=["mlp.3"]),
    "deeplab_v3": deeplab_v3,
    "detector": detector,
    "gpt2": gpt2,
    "t5_encoder": t5_encoder,
    "wav2vec2": wav2vec2,
    "gru": gru,
    "loop_lstm": loop_lstm,
}
WIDER_ZOO: dict[str, Builder] = {
    **{name: functools.partial(make_zoo.export, make) for name, make in NETWORKS.items()},
    "minilm_fp16": functools.partial(in_float16, "minilm"),
    "llama_decode_fp16": functools.partial(in_float16, "llama_decode"),
    "lstm_int8": functools.partial(dynamically_quantised, "lstm", quantization.QuantType.QInt8),
    "resnet18_int8": functools.partial(
        dynamically_quantised, "resnet18", quantization.QuantType.QUInt8
    ),
    "mobilenet_v2_int8": lambda path: make_zoo.statically_quantised("mobilenet_v2", path, ZOO),
}
ZOO: dict[str, Builder] = make_zoo.ZOO | WIDER_ZOO

if __name__ == "__main__":
    make_zoo.main(ZOO)
