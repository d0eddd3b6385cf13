"""RunOptions.terminate, and Ctrl-C."""

import queue
import subprocess
import sys
import threading

import numpy as np
import pytest
from small_models import model

import ferrite

# Goes round as often as it is told, so that a run can be endless.
COUNTER = model("""
    g (int64 rounds, float x) => (float y) {
        y = Loop(rounds, "", x) <body = b (int64 i, bool go, float v) => (bool on, float w) {
            on = Identity(go)
            one = Constant<value = float {1}>()
            w = Add(v, one)
        }>
    }""")
ENDLESS = {"rounds": np.array(2**62), "x": np.array(0, np.float32)}
SHORT = ENDLESS | {"rounds": np.array(3)}
PATIENCE = 120


def test_terminate_stops_runs_until_it_is_unset(ort):
    session, options = ort.InferenceSession(COUNTER), ort.RunOptions()
    timer = threading.Timer(0.1, setattr, (options, "terminate", True))
    timer.start()
    for feed in (ENDLESS, SHORT):
        with pytest.raises(Exception, match=r"terminate|cancelled"):
            session.run(None, feed, options)
    timer.join()
    options.terminate = False
    assert session.run(None, SHORT, options) == [3]


def test_an_asynchronous_run_reports_its_result_or_its_error():
    session, options = ferrite.InferenceSession(COUNTER), ferrite.RunOptions()
    reports = queue.Queue()
    session.run_async(None, ENDLESS, lambda *report: reports.put(report), "long", options)
    session.run_async(None, SHORT, lambda *report: reports.put(report), "short")
    assert reports.get(timeout=PATIENCE) == ([3], "short", "")
    options.terminate = True
    outputs, name, message = reports.get(timeout=PATIENCE)
    assert (outputs, name, "cancelled" in message) == ([], "long", True)


PROLOGUE = f"""
import os, signal, threading, ferrite
signal.signal(signal.SIGINT, signal.default_int_handler)
session = ferrite.InferenceSession({COUNTER!r})

def later(seconds, function, *arguments):
    threading.Timer(seconds, function, arguments).start()

def run_until_ctrl_c(options=None):
    try:
        later(0.2, os.kill, os.getpid(), signal.SIGINT)
        session.run(None, {{"rounds": 2**62, "x": 0}}, options)
    except KeyboardInterrupt:
        print("interrupted")
    except ferrite.FerriteError:
        print("terminated")
    print(session.run(None, {{"rounds": 3, "x": 0}})[0], flush=True)
"""


def printed_by(program):
    command = [sys.executable, "-c", PROLOGUE + program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_ctrl_c_stops_a_run_each_time_and_in_a_forked_child():
    program = """
run_until_ctrl_c()
run_until_ctrl_c(ferrite.RunOptions())
if os.fork() == 0:
    run_until_ctrl_c()
    os._exit(0)
os.wait()
assert signal.set_wakeup_fd(-1) == -1
"""
    assert printed_by(program) == ["interrupted", "3.0"] * 3


def test_a_programs_own_handler_and_its_event_loop_still_get_the_signal():
    program = """
import asyncio

async def main():
    heard, options = asyncio.Event(), ferrite.RunOptions()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, heard.set)
    later(0.5, setattr, options, "terminate", True)
    run_until_ctrl_c(options)
    await heard.wait()

asyncio.run(main())
"""
    assert printed_by(program) == ["terminated", "3.0"]


def test_ctrl_c_stops_a_load_even_if_it_comes_during_a_message():
    program = f"""
import time

def press_ctrl_c(*message):
    try:
        os.kill(os.getpid(), signal.SIGINT)
    finally:
        time.sleep(1)

ferrite._log.write = press_ctrl_c
try:
    ferrite.InferenceSession({COUNTER!r})
except KeyboardInterrupt:
    print("interrupted")
"""
    assert printed_by(program) == ["interrupted"]


def test_an_interrupt_at_any_point_gives_the_wake_up_descriptor_back():
    program = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
for microseconds in range(200, 700):
    try:
        signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
        for _ in range(1000):
            session.run(None, {"rounds": 0, "x": 0})
    except KeyboardInterrupt:
        pass
print(signal.set_wakeup_fd(-1))
"""
    assert printed_by(program) == ["-1"]
