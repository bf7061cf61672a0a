"""Each timeline of docs/slas.md is played on a real ledger, under the config above it, and gives its verdicts."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml

from pipeledger import Ledger
from pipeledger.control import ETLMonitor
from tests.support.cli import cli
from tests.support.manual import blocks, page, sections, tables
from tests.support.past_runs import flow, in_flight, past_run, store

TIME = "%a %-d %b %H:%M"
TIMELINES = [
    pytest.param(next(block.text for block in blocks(text) if block.language == "yaml"), rows, id=heading)
    for heading, text in sections(page("slas")).items()
    for rows in tables(text)
    if "What happens" in rows[0]
]


def moment(text, zone=UTC):
    found = datetime.strptime(f"2026 {text}", "%Y %a %d %b %H:%M").replace(tzinfo=zone)
    assert f"{found:{TIME}}" == text, "The weekday is wrong."
    return found.astimezone(UTC)


def end_of(day):
    return datetime.strptime(f"2026 {day}", "%Y %d %b").replace(tzinfo=UTC) + timedelta(days=1)


def play(what, name, now, warehouse):
    """Do what a row says."""
    if found := re.fullmatch(r"A (run|rerun|backfill)(?: for (\d+ \w+))? (succeeds|fails)(?: with (\d+) rows)?", what):
        kind, day, outcome, rows = found.groups()
        options = {"period_end": day and end_of(day), "run_type": "backfill" if kind == "backfill" else "scheduled"}
        options["terminal_nodes"] = ("load",)
        detail = flow(outputs=["table"], rows=rows and int(rows))
        store(past_run(name, now, error="broken" if outcome == "fails" else None, detail=detail, **options))
    elif found := re.fullmatch(r"`(region=\w+)` is written", what):
        store(past_run("load", now, detail=flow(outputs=[name], partition=found[1])))
    elif found := re.fullmatch(r"`(\w+)` succeeds(, and the run goes on)?", what):
        attempt, end = past_run(name, now, node=found[1], native_id="tonight")
        store([*in_flight(name, now - timedelta(hours=1), "tonight"), attempt] if found[2] else [attempt, end])
    elif found := re.fullmatch(r"The newest row is of (.*)", what):
        with closing(sqlite3.connect(warehouse)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS payments (updated_at)")
            connection.execute("INSERT INTO payments VALUES (?)", [moment(found[1]).isoformat()])
    elif what == "The warehouse is down":
        warehouse.write_text("This is no database.")
    elif found := re.fullmatch(r"The watermark moves to (.*)", what):
        with ETLMonitor() as monitor:
            monitor.register_organisation("ACME")
            monitor.register_project("FINANCE", "ACME")
            monitor.register_process("FINANCE", "ORDERS")
            monitor.register_parameter("FINANCE", "ORDERS", "SHOP", "DELTA_DATE")
            monitor.advance_watermark("FINANCE", "ORDERS", "SHOP", moment(found[1]))
    else:
        assert what in ("Nothing", "The SLA is declared")


def verdict(row, name, zone):
    """Return the cells of a row that the ledger decides."""
    with Ledger() as ledger:
        if "State" in row:
            [sla] = ledger.freshness()
            return {"State": f"`{sla.state}`", "Due": f"{sla.due_at.astimezone(zone):{TIME}}"}
        alerts = [one.kind for one in ledger.incidents(is_open=True)]
    states = {one["partition"]: f"`{one['state']}`" for one in cli("partitions", name, "--json").json}
    return {"4 Aug is": states.get("2026-08-04", ""), "Alert": "".join(f"`{kind}`" for kind in alerts)}


def test_the_page_has_its_timelines():
    assert len(TIMELINES) >= 12


@pytest.mark.parametrize(("config", "rows"), TIMELINES)
def test_timeline_gives_the_verdicts_that_it_shows(config, rows, clock, write_config, tmp_path, monkeypatch):
    write_config(config)
    monkeypatch.setenv("WAREHOUSE_URL", f"sqlite:///{tmp_path / 'warehouse.db'}")
    settings = yaml.safe_load(config)
    [entry] = settings.get("pipelines") or settings["datasets"]
    name, when = entry.get("pipeline") or entry["dataset"], next(iter(rows[0]))
    zone, played = ZoneInfo(re.fullmatch(r"When \((.*)\)", when)[1]), []
    for row in rows:
        clock.now = moment(row[when], zone)
        play(row["What happens"], name, clock.now, tmp_path / "warehouse.db")
        clock.tick()
        played.append(row | verdict(row, name, zone))
    assert played == rows
