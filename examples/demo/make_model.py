"""Trains the demo's digit reader on digits that it draws itself, and writes the sample input.

It needs PyTorch, so run it in the zoo's environment (tests/data/environment.yml).
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

HERE = Path(__file__).parent
SIZE = 16
OVERSAMPLING = 4
SAMPLE_DIGITS = (3, 1, 4, 0, 5, 9, 2, 6, 8, 7)

# Pen strokes through a grid: each point is a column from 0 to 4, then a row from 0 to 6.
STROKES = {
    0: ["20 01 05 26 45 41 20"],
    1: ["11 20 26"],
    2: ["01 10 30 41 42 06 46"],
    3: ["01 10 30 41 32 23", "23 44 45 36 16 05"],
    4: ["20 04 44", "32 36"],
    5: ["40 00 03 22 43 45 26 05"],
    6: ["30 11 03 05 26 45 44 23 04"],
    7: ["00 40 16"],
    8: ["20 01 12 34 45 26 05 14 32 41 20"],
    9: ["41 20 01 02 23 42 41 44 36 16"],
}


def draw_digit(digit: int, random: np.random.Generator) -> np.ndarray:
    """Return ink from 0 to 1, by a shaky hand with its own slant, size and pen."""
    side = SIZE * OVERSAMPLING
    shape = (np.eye(2) + random.normal(0, 0.09, (2, 2))) * side / 8.5
    centre = side / 2 + random.normal(0, side / 40, 2)
    picture = Image.new("L", (side, side))
    pen = int(random.integers(5, 9))
    for stroke in STROKES[digit]:
        points = np.array([[int(x) - 2, int(y) - 3] for x, y in map(tuple, stroke.split())])
        placed = (points + random.normal(0, 0.15, points.shape)) @ shape + centre
        ImageDraw.Draw(picture).line(placed.ravel().tolist(), 255, pen, joint="curve")
    return np.asarray(picture.reduce(OVERSAMPLING), np.float32) / 255


def draw_digits(digits: np.ndarray, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.stack([draw_digit(digit, random) for digit in digits])[:, None]


def train() -> nn.Module:
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * (SIZE // 4) ** 2, 10),
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    digits = np.arange(60) % 10
    for step in range(300):
        logits = model(torch.from_numpy(draw_digits(digits, seed=100 + step)))
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.from_numpy(digits)).backward()
        optimiser.step()
    return nn.Sequential(model, nn.Softmax(dim=1)).eval()


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = train()

    digits = np.arange(1000) % 10
    read = model(torch.from_numpy(draw_digits(digits, seed=1))).argmax(dim=1).numpy()
    print(f"read {np.mean(read == digits):.1%} of {len(digits)} unseen digits correctly")

    sample = draw_digits(np.array(SAMPLE_DIGITS), seed=2)
    np.save(HERE / "pictures.npy", sample)
    torch.onnx.export(
        model,
        (torch.from_numpy(sample),),
        HERE / "digits.onnx",
        input_names=["pictures"],
        output_names=["probabilities"],
        dynamic_axes={"pictures": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
