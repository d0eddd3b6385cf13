#!/usr/bin/env python3
"""Sets up, builds, tests and measures Ferrite. See docs/building.md.

./x demo               run the bundled model on its sample input
./x test [--full]      run the tests; --full adds the zoo, Windows, packages and sanitizers
./x sanitize PRESET    run the tests on asan or tsan; any further arguments are for pytest alone
./x build [PRESET]     build everything (release, debug or windows)
./x configure          only set up and configure the release preset
./x package            write the Linux and Windows archives and the wheel to dist/
./x exec CMD...        run a command that can see the build and the Python environment
./x lint [PATH...]     check format, lint, types and the direction of includes
./x fuzz [ARG...]      fuzz what Ferrite parses, under sanitizers; see ./x fuzz --help
./x bench [ARG...]     race other runtimes; see ./x bench --help
./x bench-operators    race ONNX Runtime on each generic operator, or on those named
./x start-up [ARG...]  race ONNX Runtime on start-up and peak memory
./x gpu-race [ARG...]  on a real GPU: test the Vulkan provider, and race other runtimes
./x gpu-bundle FILE    pack gpu-race into a .tar.gz, for a machine that is offline
"""

import sys

from tools import commands

if __name__ == "__main__":
    sys.exit(commands.main(__doc__, sys.argv[1:]))
