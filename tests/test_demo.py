import subprocess
import sys

from tools.host import ROOT, environment


def test_demo_reads_the_digits_that_were_drawn():
    command = [sys.executable, ROOT / "examples" / "demo" / "read_digits.py"]
    output = subprocess.check_output(command, text=True, env=environment())
    assert output.splitlines()[-1] == "Ferrite read: 3 1 4 0 5 9 2 6 8 7"
