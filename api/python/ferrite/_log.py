"""Messages on standard error, from the library and from this package."""

import sys

from ferrite import _library

INFO, WARNING = 1, 2
DEFAULT = -1
"""As a session's severity: whatever set_default_logger_severity chose."""

_default_severity = WARNING


def set_default_logger_severity(severity: int) -> None:
    """For later sessions: 0 verbose, 1 info, 2 warning, 3 error, and 4 for no messages."""
    global _default_severity
    if not 0 <= severity <= 4:
        raise ValueError(f"expected a severity from 0 to 4, got {severity}")
    _default_severity = severity


def least_severity(chosen: int) -> int:
    if not DEFAULT <= chosen <= 4:
        raise ValueError(f"log_severity_level: expected -1, or 0 to 4, got {chosen}")
    return _default_severity if chosen == DEFAULT else chosen


def write(least: int, severity: int, message: str) -> None:
    if severity >= least:
        print(f"ferrite: {message}", file=sys.stderr)


def _write_for_library(least: int | None, severity: int, message: bytes) -> None:
    write(least or 0, severity, message.decode(errors="replace"))


CALLBACK = _library.Log(_write_for_library)
"""Its `user` is the least severity."""
