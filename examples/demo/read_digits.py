"""Runs the bundled model with onnx-run, and draws each sample picture above what was read."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
PICTURES_PER_ROW = 5


def read(pictures: Path) -> np.ndarray:
    """Return the probability of each digit for each picture."""
    with tempfile.TemporaryDirectory() as folder:
        model = HERE / "digits.onnx"
        command = ["onnx-run", "run", str(model), "-i", f"pictures={pictures}", "-o", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return np.asarray(np.load(Path(folder, "output_0.npy")))


def drawing(ink: np.ndarray) -> Iterator[str]:
    """Yield lines of text, each for two rows of pixels."""
    dark = ink > 0.45
    for row in dark[0::2] + 2 * dark[1::2]:
        yield "".join(" ▀▄█"[cell] for cell in row)


def main() -> None:
    pictures = np.load(HERE / "pictures.npy")[:, 0]
    probabilities = read(HERE / "pictures.npy")
    for start in range(0, len(pictures), PICTURES_PER_ROW):
        row = slice(start, start + PICTURES_PER_ROW)
        captions = (f"{p.argmax()} ({p.max():.0%})" for p in probabilities[row])
        print(*drawing(np.hstack(pictures[row])), sep="\n")
        print("".join(caption.center(pictures.shape[2]) for caption in captions), end="\n\n")
    print("Ferrite read:", *probabilities.argmax(axis=1))


if __name__ == "__main__":
    main()
