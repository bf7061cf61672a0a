"""The alert reads only what has changed, and `partitions` reads everything. They must name the same partitions."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, past_run, store
from tests.support.sql import query

#: With each, the time between the ends that loads report. Paris's clocks go back at 01:00 UTC on 25 October.
SHAPES = [
    ("every: 1h, look_back: 12h", timedelta(hours=1)),
    ("every: 1d, look_back: 9d, by: {region: [eu, us]}", timedelta(days=1)),
    ("every: 90m, look_back: 1d, by: {region: [eu, us]}", timedelta(minutes=90)),
]


def alerted(url):
    rows = query(url, "SELECT * FROM meta_alerts WHERE kind = 'partition_missing' AND resolved_at IS NULL")
    return {row["subject"]: sorted(json.loads(row["partitions_json"])[0]) for row in rows}


def listed(names):
    found = {name: json.loads(cli("partitions", name, "--json").out) for name in names}
    missing = {
        name: sorted(one["partition"] for one in own if one["state"] == "missing") for name, own in found.items()
    }
    return {name: keys for name, keys in missing.items() if keys}


@pytest.mark.parametrize("seed", range(6))
def test_alert_names_exactly_what_the_command_calls_missing(sqlite_url, configure, clock, seed):
    rng, (shape, step) = random.Random(seed), SHAPES[seed % len(SHAPES)]
    start = clock.now = at("2026-10-25") - 6 * step
    runs = []

    def declare():
        wait = int(rng.choice([0.3, 1.2]) * step.total_seconds())
        entry = f"partitions: {{{shape}, within: {wait}s, timezone: Europe/Paris}}"
        configure(f"datasets: [{{dataset: orders, {entry}}}]\npipelines: [{{pipeline: job, {entry}}}]")
        cli("config", "apply")

    def record(name, number):
        clock.now += timedelta(seconds=1)
        error, key = "no" if rng.random() < 0.15 else None, rng.choice([None, "region=eu", "region=us"])
        detail = None if error or name == "job" else flow(outputs=["orders"], partition=key)
        runs.append(past_run(name, clock.now, minutes=0, error=error, detail=detail, period_end=start + number * step))
        store(runs[-1])

    declare()
    named = 0
    for number in range(18):
        clock.now = start + (number + rng.uniform(0.1, 0.9)) * step
        for name in ("load", "job"):
            for period in [number] * rng.choice([0, 1, 1, 2]) + [number - rng.randrange(7)] * (rng.random() < 0.4):
                record(name, period)
        if runs and rng.random() < 0.2:
            corrected = rng.choice(runs)[-1]
            store([replace(corrected, period_end=corrected.period_end - step, reported_at=clock.now)])
        if rng.random() < 0.1:
            declare()
        if rng.random() < 0.7:
            clock.tick()
            found = alerted(sqlite_url)
            assert found == listed(["orders", "job"]), number
            named += len(found)
    assert named
