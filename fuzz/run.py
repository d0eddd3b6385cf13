"""Runs the fuzzers in turn, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import argparse
import os
import subprocess
import sys

from fuzz import seeds
from tools.host import CACHE, ROOT, say
from tools.sanitizers import OPTIONS

BUILD = ROOT / "build" / "asan"
LIMITS = ("-timeout=60", "-rss_limit_mb=2048", f"-max_len={2 * seeds.LARGEST_BYTES}")
# With this much code, libFuzzer's usual choice of inputs takes three quarters of the time.
SCHEDULE = "-entropic=0"


def fuzz(name: str, seconds: int) -> bool:
    """Go on from the inputs that earlier runs kept, and tell whether nothing was found."""
    corpus, findings = CACHE / "fuzz" / name, BUILD / "findings"
    seeds.write(name, corpus)
    findings.mkdir(exist_ok=True)
    say(f"fuzzing {name} for {seconds} s")
    flags = (f"-max_total_time={seconds}", f"-artifact_prefix={findings}/{name}-")
    command = [str(BUILD / "bin" / f"ferrite_fuzz_{name}"), *LIMITS, SCHEDULE, *flags, str(corpus)]
    return subprocess.run(command, env=os.environ | OPTIONS, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./x fuzz", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=seeds.SEEDS, default=seeds.SEEDS)
    parser.add_argument("--seconds", type=int, default=1800, help="for each (default 1800)")
    arguments = parser.parse_args()
    failed = [name for name in arguments.only if not fuzz(name, arguments.seconds)]
    say(f"findings in {BUILD / 'findings'}: {', '.join(failed)}" if failed else "no findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
