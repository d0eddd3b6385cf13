"""The wheel's onnx-run command. It lies outside the package, so that it need not import numpy."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("ferrite") / "onnx-run", ["onnx-run", *sys.argv[1:]])
