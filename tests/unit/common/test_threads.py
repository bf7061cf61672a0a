import subprocess
import sys
import threading
import time

import pytest

from pipeledger.common.threads import BackgroundCall


def test_call_gives_its_result_or_raises_its_error():
    assert BackgroundCall(lambda: 7, "test").result() == 7
    with pytest.raises(ZeroDivisionError):
        BackgroundCall(lambda: 1 / 0, "test").result()


@pytest.mark.parametrize("seconds", [-1, 0, 0.01])
def test_wait_gives_up_on_a_hung_call_which_may_still_end(seconds):
    release = threading.Event()
    call = BackgroundCall(release.wait, "test")
    assert not call.wait(seconds)
    assert not call.wait_until(lambda: call.started_at + seconds)
    release.set()
    assert call.wait(float("inf"))


def test_wait_goes_on_while_the_deadline_moves():
    release, asked = threading.Event(), []

    def deadline():
        asked.append(None)
        if len(asked) == 5:
            release.set()
        return time.monotonic() + (0 if len(asked) % 2 else 60)

    assert BackgroundCall(release.wait, "test").wait_until(deadline)
    assert len(asked) >= 5


def test_hung_call_holds_up_neither_a_forked_child_nor_the_exit():
    program = """
import os, threading
from pipeledger.common.threads import BackgroundCall
call = BackgroundCall(threading.Event().wait, "test")
if os.fork() == 0:
    os._exit(0 if call.wait(0) else 1)
print(os.wait()[1], call.wait(0))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout == "0 False\n"
