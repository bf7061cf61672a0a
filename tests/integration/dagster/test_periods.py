"""Our periods and keys equal those of Dagster's own definitions."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from pipeledger.model.declarations import ExpectedPartitions
from pipeledger.rules.partitions.grid import Grid
from pipeledger_dagster.partition_definitions import partitions_of
from tests.support.dagster_versions import takes

#: Each zone with the days on which its clocks change.
CHANGES = {
    "UTC": ["2026-02-28"],
    "America/New_York": ["2026-03-08", "2026-11-01"],
    "Europe/London": ["2026-03-29", "2026-10-25"],
    "Europe/Athens": ["2026-03-29", "2026-10-25"],
    "Pacific/Auckland": ["2026-04-05", "2026-09-27"],
    "Asia/Kolkata": ["2026-12-31"],
    "Asia/Kathmandu": ["2026-06-30"],
    "Australia/Adelaide": ["2026-04-05", "2026-10-04"],
    "America/St_Johns": ["2026-03-08", "2026-11-01"],
}
CRONS = [
    *("*/20 * * * *", "10,40 * * * *", "0 */2 * * *", "30 1-3 * * *", "15,45 2 * * *", "0 9-17/4 * * 1-5"),
    *("30 2 * * 0,6", "0 0 */2 * 0", "0 1 L * *", "30 1 * * sun", "0 2 * * 0#1", "@daily", "@hourly"),
]


def grid_of(definition):
    return Grid(ExpectedPartitions(partitions_of(definition, {})))


def existing(grid, now):
    periods = grid.expected_between(now - timedelta(days=200), now)
    return [period for period in periods if grid.exists_from(period) <= now]


def windows_of(definition, now):
    found, at = [], definition.start
    for key in definition.get_partition_keys(now):
        start, at = definition.get_next_partition_window(at, respect_bounds=False)
        found.append((key, start.astimezone(UTC), at.astimezone(UTC)))
    return found


def drawn(rng):
    """Return a definition that starts before a change of the clocks, and a time after it."""
    zone = rng.choice(list(CHANGES))
    change = datetime.fromisoformat(rng.choice(CHANGES[zone]))
    kind = rng.choice(["hourly", "daily", "daily", "weekly", "monthly", "cron", "cron"])
    days = {"hourly": 2, "weekly": 30, "monthly": 90}.get(kind, 8)
    start, now = change - timedelta(days=rng.randint(1, days)), change + timedelta(days=1 + rng.uniform(0, days))
    terms = {"timezone": zone, "end_offset": rng.choice([0, 0, 0, -1, -2])}
    end = (
        change + timedelta(days=1)
        if kind in ("hourly", "daily") and not terms["end_offset"] and rng.random() < 0.4
        else None
    )
    if takes(dg.DailyPartitionsDefinition.__new__, "exclusions") and rng.random() < 0.3:
        terms["exclusions"] = [rng.choice(["0 0 * * 6", "* * * * 1", "* 1 * * *" if kind == "hourly" else change])]
        terms["exclusions"] *= kind in ("hourly", "daily")
    if kind == "cron":
        fmt = rng.choice(["%Y-%m-%d %H:%M", "%d.%m.%Y %H%M%z"])
        definition = dg.TimeWindowPartitionsDefinition(start, fmt, end, cron_schedule=rng.choice(CRONS), **terms)
    else:
        terms["minute_offset"] = rng.choice([0, 0, 15, 30])
        if kind != "hourly":
            terms |= {
                "hour_offset": rng.choice([0, 0, 1, 2, 3, 23]),
                "fmt": rng.choice([None, "%Y%m%d", "%Y/%m/%d %H:%M"]),
            }
        if kind in ("weekly", "monthly"):
            terms["day_offset"] = rng.choice([0, 6] if kind == "weekly" else [1, min(change.day, 28)])
        definition = getattr(dg, f"{kind.capitalize()}PartitionsDefinition")(start, end, **terms)
    return definition, now.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)


@pytest.mark.parametrize("seed", range(4))
def test_periods_and_keys_equal_dagsters_across_changes_of_the_clocks(seed):
    rng = random.Random(seed)
    for _ in range(50):
        definition, now = drawn(rng)
        grid, theirs = grid_of(definition), windows_of(definition, now)
        assert [(grid.key(one, ()), *one) for one in existing(grid, now)] == theirs, repr(definition)
        assert [(key, *grid.period_of(key, None)) for key, _, _ in theirs] == theirs, repr(definition)
        assert [(key, *grid.periods.of_write(end)) for key, _, end in theirs] == theirs, repr(definition)


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("America/Santiago", "2026-04-03"),
        ("America/Santiago", "2026-09-04"),
        ("America/Havana", "2026-03-06"),
        ("America/Havana", "2026-10-30"),
        ("Australia/Lord_Howe", "2026-10-02"),
    ],
)
def test_days_equal_dagsters_where_the_clocks_change_at_midnight_or_by_half_an_hour(zone, start):
    definition = dg.DailyPartitionsDefinition(start, timezone=zone)
    grid, now = grid_of(definition), definition.start.astimezone(UTC) + timedelta(days=5, hours=3)
    assert [(grid.key(one, ()), *one) for one in existing(grid, now)] == windows_of(definition, now)


@pytest.mark.parametrize("name", ["area", "region"])
def test_keys_of_two_dimensions_equal_dagsters_whichever_comes_first(name):
    hours = dg.HourlyPartitionsDefinition("2026-11-01-00:00", timezone="America/New_York")
    definition = dg.MultiPartitionsDefinition(
        {"hour": hours, name: dg.StaticPartitionsDefinition(["us", "2026", "a=b"])}
    )
    grid, now = grid_of(definition), datetime(2026, 11, 1, 9, tzinfo=UTC)
    ours = {grid.key(period, part): (period, part) for period in existing(grid, now) for part in grid.parts}
    assert sorted(ours) == sorted(definition.get_partition_keys(now))
    assert len(ours) == 15
    assert {key: (grid.period_of(key, None), grid.part_of(key)) for key in ours} == ours
