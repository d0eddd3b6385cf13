"""Runs onnx-run under seccomp filters that restrict which pages may be executable."""

import ctypes
import errno
import signal
import struct
import subprocess
import sys
from mmap import PROT_EXEC, PROT_WRITE

import numpy as np
import onnx

from tools.host import BUILD

MODEL = """<ir_version: 9, opset_import: ["": 18]>
g(float[2, 2] x) => (float[2, 2] y) { p = MatMul(x, x) y = Relu(p) }"""
MMAP, MPROTECT, MEMFD_CREATE = 9, 10, 319  # On x86-64.
ALLOW, KILL, REFUSE = 0x7FFF0000, 0x80000000, 0x50000 | errno.EACCES
LOAD, AND, SKIP_IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
CALL_NUMBER, THIRD_ARGUMENT = 0, 32
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2


def rule(call, protection, action):
    """Act on a system call whose third argument has all those bits."""
    return [
        (LOAD, 0, 0, CALL_NUMBER),
        (SKIP_IF_EQUAL, 0, 4, call),
        (LOAD, 0, 0, THIRD_ARGUMENT),
        (AND, 0, 0, protection),
        (SKIP_IF_EQUAL, 0, 1, protection),
        (RETURN, 0, 0, action),
    ]


NEVER_BOTH = [
    *rule(MMAP, PROT_WRITE | PROT_EXEC, KILL),
    *rule(MPROTECT, PROT_WRITE | PROT_EXEC, KILL),
    *rule(MEMFD_CREATE, 0, KILL),  # Such a file could be mapped twice, once for each use.
]
NO_NEW_CODE = [*rule(MMAP, PROT_WRITE | PROT_EXEC, REFUSE), *rule(MPROTECT, PROT_EXEC, REFUSE)]


def run_under(rules, command, folder):
    steps = [struct.pack("HBBI", *step) for step in [*rules, (RETURN, 0, 0, ALLOW)]]
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)

    def restrict():
        assert prctl(SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero) == 0
        assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), program, zero, zero) == 0

    return subprocess.run(
        command, cwd=folder, preexec_fn=restrict, capture_output=True, text=True, check=False
    )


def run_model(rules, folder, *flags):
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    np.save(folder / "x.npy", np.float32([[1, 2], [-3, 4]]))
    command = [BUILD / "bin" / "onnx-run", "model.onnx", "-i", "x=x.npy", "-o", "out", *flags]
    return run_under(rules, command, folder)


def assert_right(result, folder):
    assert result.returncode == 0, result.stderr
    assert np.load(folder / "out" / "output_0.npy").tolist() == [[0, 10], [0, 10]]


def test_the_filter_stops_a_process_that_maps_writable_code(tmp_path):
    program = "import mmap; mmap.mmap(-1, 4096, prot={})"
    for protection, status in (PROT_WRITE, 0), (PROT_WRITE | PROT_EXEC, -signal.SIGSYS):
        command = [sys.executable, "-c", program.format(protection)]
        assert run_under(NEVER_BOTH, command, tmp_path).returncode == status


def test_no_page_is_ever_writable_and_executable(tmp_path):
    assert_right(run_model(NEVER_BOTH, tmp_path, "-p", "cpu", "--no-fallback"), tmp_path)


def test_a_host_that_forbids_new_code_gets_an_error_that_says_so(tmp_path):
    result = run_model(NO_NEW_CODE, tmp_path, "-p", "cpu", "--no-fallback")
    assert result.returncode == 1
    assert "forbids this process to make memory executable" in result.stderr


def test_with_fallback_it_gets_the_interpreter_and_one_warning(tmp_path):
    result = run_model(NO_NEW_CODE, tmp_path)
    assert_right(result, tmp_path)
    assert result.stderr.count("make memory executable") == 1
    assert "far slower" in result.stderr
