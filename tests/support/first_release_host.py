"""Records runs and ticks as it is asked to. What it imports is the first release's, test support included."""

import json
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

import pipeledger
from tests.support.clock import Clock
from tests.support.past_runs import flow, past_run


def run(clock, name, reads=(), writes=(), partition=None, orchestrator="python", rows=None, **details):
    detail = flow(reads, writes, partition=partition, rows=rows)
    if "period_end" in details:
        details["period_end"] = datetime.fromisoformat(details["period_end"])
    events = past_run(name, clock.now, minutes=1, detail=detail, **details)
    clock.store([replace(event, run=replace(event.run, orchestrator=orchestrator)) for event in events])


def main():
    assert Path(pipeledger.__file__).is_relative_to(Path.cwd()), pipeledger.__file__
    clock = Clock(pytest.MonkeyPatch(), None)
    for line in sys.stdin:
        action, now, arguments = json.loads(line)
        clock.now = datetime.fromisoformat(now)
        {"run": run, "tick": Clock.tick}[action](clock, **arguments)
        print("done", flush=True)


if __name__ == "__main__":
    main()
