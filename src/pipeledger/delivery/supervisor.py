"""Keeps a courier alive for as long as its scheduler is.

Run as `python -m pipeledger.delivery.supervisor SCHEDULER_PID MODULE`. A scheduler neither reaps nor
restarts a child, and a pipe's EOF does not show its death, since its other children hold the pipe.
"""

import os
import signal
import subprocess
import sys
import time

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 10
_MAX_PAUSE_SECONDS = 60


def supervise(scheduler_pid: int, module: str) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))

    def is_wanted() -> bool:
        return not signals and os.getppid() == scheduler_pid

    pause = 1.0
    while is_wanted():
        started_at = time.monotonic()
        courier = subprocess.Popen([sys.executable, "-P", "-m", module], stdin=subprocess.DEVNULL)
        while is_wanted() and courier.poll() is None:
            time.sleep(_POLL_SECONDS)
        _stop(courier)
        # A courier that cannot even start must not take the scheduler's CPU.
        lived_long = time.monotonic() - started_at > _MAX_PAUSE_SECONDS
        pause = 1.0 if lived_long else min(pause * 2, _MAX_PAUSE_SECONDS)
        restart_at = time.monotonic() + pause
        while is_wanted() and time.monotonic() < restart_at:
            time.sleep(_POLL_SECONDS)


def _stop(courier: "subprocess.Popen[bytes]") -> None:
    courier.terminate()
    try:
        courier.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        courier.kill()
        courier.wait()


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2])
