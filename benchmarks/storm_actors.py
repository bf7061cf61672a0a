"""The processes of the storm benchmark, each on a clock that the benchmark sets."""

import multiprocessing
import re
import time
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from benchmarks.storms import SHAPES, SOURCE, successes
from benchmarks.timing import run_events, seconds
from pipeledger import Ledger
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.recorder.recorder import Recorder
from tests.support.clock import Clock
from tests.support.past_runs import past_run

_PAUSE_SECONDS = 0.02


class UnfinishedError(Exception):
    """A process failed, or ran out of time."""


class Ticker:
    def __init__(self, url, clock, is_interrupted):
        self._ledger = Ledger(url)

    def tick(self):
        return seconds(self._ledger.tick)

    def peak_megabytes(self):
        # getrusage() would count the peak of the parent too.
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1_024


class Orchestrator:
    def __init__(self, url, clock, is_interrupted):
        self._channel = Channel(Recorder(load_valid_settings(Options(url))))
        self._clock, self._is_interrupted, self._numbers = clock, is_interrupted, count()

    def run_everything(self, shape, slas):
        self._channel.deliver_directly(successes(SHAPES[shape](slas), self._clock.now - timedelta(minutes=20)))

    def fail_the_source(self):
        self._channel.deliver_directly(past_run(SOURCE, self._clock.now, error="division by zero"))

    def record_until_interrupted(self):
        """Return how long each run took to record."""
        times, now = [], self._clock.now
        while not times or not self._is_interrupted(_PAUSE_SECONDS):
            events = run_events("bystander", next(self._numbers), now - timedelta(minutes=1), now)
            times.append(seconds(self._channel.deliver_directly, events))
        return times


class Actor:
    """Calls the methods of a Ticker or an Orchestrator in another process."""

    def __init__(self, pipe, deadline):
        self._pipe, self._deadline = pipe, deadline

    def call(self, now, method, *arguments):
        self.begin(now, method, *arguments)
        return self._result()

    def begin(self, now, method, *arguments):
        self._pipe.send((now, method, arguments))

    def interrupt(self):
        self._pipe.send(None)
        return self._result()

    def _result(self):
        if not self._pipe.poll(max(self._deadline - time.monotonic(), 0)):
            raise UnfinishedError("out of time")
        result, error = self._pipe.recv()
        if error:
            raise UnfinishedError(error)
        return result


@contextmanager
def actor(role, url, deadline):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=[role, url, theirs], daemon=True)
    process.start()
    theirs.close()
    try:
        yield Actor(ours, deadline)
    finally:
        process.kill()
        process.join()


def _serve(role, url, pipe):
    clock, player = Clock(pytest.MonkeyPatch(), None), None
    while True:
        if request := pipe.recv():
            clock.now, method, arguments = request
            try:
                player = player or role(url, clock, pipe.poll)
                pipe.send((getattr(player, method)(*arguments), None))
            except Exception as error:
                pipe.send((None, f"{type(error).__name__}: {error}"))
