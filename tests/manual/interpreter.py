"""Runs a page's Python blocks in one namespace, in a process of their own.

Each line of standard input is a request in JSON. A line on the descriptor that the argument names
says that it succeeded. An exception ends the process.
"""

import json
import os
import sys


def main() -> None:
    namespace: dict[str, object] = {"__name__": "__main__"}
    replies = int(sys.argv.pop())
    sys.path[0] = ""
    for line in sys.stdin:
        request = json.loads(line)
        os.chdir(request["folder"])
        os.environ.update(request["variables"])
        # The padding makes a traceback give the page's own line numbers.
        code = "\n" * request["line"] + request["code"]
        exec(compile(code, request["page"], "exec"), namespace)
        os.write(replies, b"\n")


if __name__ == "__main__":
    main()
