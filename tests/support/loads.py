"""Days of runs that load partitions, with a clock that the test moves."""

from dataclasses import replace
from datetime import timedelta

from pipeledger.model.checks import failed_checks
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import CheckResult
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, past_run

DAY = timedelta(days=1)


def end_of(day):
    """Return the end of a day of December 2026."""
    return at("2026-12-01") + day * DAY


def load(name, day, reads=(), *, when=None, hour=1, writes=None, is_whole=False, check=None, orchestrator=None, **run):
    """Return a run of ten minutes that loads a day, and ends at an hour of the next. `check` is that one's result."""
    measures = {name: run.pop(name) for name in ("rows", "partition") if name in run}
    writes = [name] if writes is None else writes
    detail = flow(reads, writes, **measures)
    if check is not None:
        checks = (CheckResult(parse_dataset(writes[0]), "not_null", check),)
        detail = replace(detail, checks=checks, failed_checks=failed_checks(checks))
    ended_at = at(when) if when else end_of(day) + timedelta(hours=hour)
    execution, period_end = run.pop("execution", 0), run.pop("period_end", None if is_whole else end_of(day))
    events = past_run(f"load_{name}", ended_at, detail=detail, period_end=period_end, **run)
    key = replace(events[0].run, orchestrator=orchestrator or "python", execution=execution)
    return [replace(events[0], run=key, attempt=execution + 1), replace(events[1], run=key)]


def states(name, *arguments):
    """Return the partitions that are not present."""
    result = cli("partitions", name, "--json", *arguments)
    assert result.code == 0, result.err
    return {one["partition"]: one["state"] for one in result.json if one["state"] != "present"}


def steps(*arguments):
    result = cli("repair", *arguments, "--json")
    assert result.code == 0, result.err
    return [(step["pipeline"], step["partitions"]) for step in result.json["steps"]]
