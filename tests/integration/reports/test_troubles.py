"""Suspect, outdated and missing data in `status`, `why`, the graph, the pages and an incident."""

import random
import shlex
from contextlib import closing
from datetime import timedelta

import pytest

from pipeledger import Ledger
from pipeledger.monitoring import troubles
from pipeledger.repair.summaries import summaries_of, worst_first
from pipeledger.repair.survey import Survey
from pipeledger.reports.selection import Selection
from pipeledger.reports.troubles import visible
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.loads import end_of, load
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column

CONFIG = """
    datasets:
      - {dataset: raw, owner: ingest, partitions: {every: 1d}}
      - {dataset: clean, freshness_sla: 30d, partitions: {every: 1d}}
"""
MARK = ("mark-bad", "raw", "--since", "2026-12-04 00:30", "--reason", "doubled rows")


def day(number):
    report = load("report", number, ["clean"], hour=3, is_whole=True)
    return load("raw", number), load("clean", number, ["raw"], hour=2), report


def states():
    return {one["name"]: one["state"] for one in cli("status", "--json").json["troubles"]}


@pytest.fixture
def days(clock, configure):
    def play(*numbers):
        configure(CONFIG)
        for number in numbers:
            clock.store(*day(number))
            clock.tick()

    return play


def test_mark_shows_everywhere_at_once_and_opens_no_alert(store_url, days, clock, webhook):
    days(1, 2, 3)
    assert (states(), cli("why", "report").words) == ({}, "report Nothing is wrong with it, or upstream of it.")
    assert cli(*MARK).code == 0

    status = cli("status")
    assert "3 datasets with bad or missing data: 3 suspect SUSPECT raw (ingest)" in status.words
    assert "1 dataset SLA: 1 suspect" in status.words
    built = "It was built from raw (2026-12-03), which was marked as bad: doubled rows."
    assert f"clean is suspect for 2026-12-03. {built}" in status.words
    assert status.out.count("To repair: pipeledger repair raw") == 1
    why = cli("why", "report", "--json").json
    assert (why["fault"], why["cause"], why["owner"]) == ("suspect", f"report is suspect. {built}", "ingest")
    assert [step["name"] for step in why["path"]] == ["raw", "clean", "report"]
    assert cli("why", "load_report", "--json").json["fault"] == "suspect"
    assert "report via load_report" in (tree := cli("lineage", "raw").words)
    assert tree.count("; SUSPECT") == 2

    clock.tick()
    assert (len(states()), webhook.bodies) == (3, [])
    assert cli("mark-bad", "raw", "--undo").code == 0
    assert states() == {}


def test_backfill_upstream_shows_what_is_lacking_below_until_that_is_rerun(sqlite_url, days, clock):
    days(1, 2, 5)
    assert "clean lacks 2026-12-03 to 2026-12-04, as raw is incomplete." in cli("why", "clean").words
    clock.store(*(load("raw", number, when=f"2026-12-06 0{number + 2}:00") for number in (3, 4)))
    assert states() == {"clean": "missing"}
    assert "Upstream of it, clean lacks 2026-12-03 to 2026-12-04, which raw now has." in cli("why", "report").words
    clock.store(*(load("clean", number, ["raw"], when=f"2026-12-06 0{number + 4}:00") for number in (3, 4)))
    assert states() == {"report": "outdated"}
    clock.tick()
    clock.store(load("report", 5, ["clean"], when="2026-12-06 09:00", is_whole=True))
    assert states() == {}
    clock.tick(days=3)
    clock.tick(days=3)
    assert column(sqlite_url, "SELECT trouble_json FROM meta_troubles WHERE trouble_json LIKE '%outdated%'") == []


def test_dataset_that_stops_is_missing_its_days(sqlite_url, days, clock):
    days(1, 2, 3)
    clock.tick(days=3)
    assert states() == {"raw": "missing", "clean": "missing"}


def test_calm_tick_and_status_survey_nothing(sqlite_url, days, clock, monkeypatch):
    days(1, 2)
    monkeypatch.setattr(Survey, "judged", lambda *_: pytest.fail("it surveyed"))
    for number in (3, 4):
        clock.store(*day(number))
        assert states() == {}
        clock.tick()


def test_loads_that_always_come_days_late_are_routine(sqlite_url, configure, clock, monkeypatch):
    configure(CONFIG)
    for number in (1, 2, 3):
        clock.store(load("raw", number, hour=60))
        clock.tick()
    # Until then their pace is not known.
    clock.tick(minutes=20)
    monkeypatch.setattr(Survey, "judged", lambda *_: pytest.fail("it surveyed"))
    clock.store(load("raw", 4, hour=60))
    assert states() == {}


def test_error_in_the_survey_stops_no_tick(sqlite_url, days, clock, webhook, monkeypatch):
    days(1, 2)
    monkeypatch.setattr(Survey, "judged", lambda *_: 1 / 0)
    clock.store(load("raw", 3, error="boom"))
    clock.tick()
    clock.tick()
    assert webhook.events() == [("opened", "load_raw")]
    assert set(column(sqlite_url, "SELECT component FROM meta_observability_errors")) == {"troubles"}


def test_what_a_tick_has_no_time_for_is_counted_and_left_for_the_next(sqlite_url, days, clock, monkeypatch):
    days(1, 2, 3)
    monkeypatch.setattr(troubles, "_SECONDS", 0)
    monkeypatch.setattr(troubles, "_FIRST_SURVEY", 1)
    cli(*MARK)
    assert "2 datasets below a recent change may have bad or missing data too" in cli("status").words
    clock.tick()
    clock.tick(minutes=1)
    status = cli("status", "--json").json
    assert (len(status["troubles"]), status["unsurveyed"]) == (3, 0)


def test_status_lists_the_worst_few_and_counts_the_rest(sqlite_url, clock):
    odd = "-it's $odd"
    clock.store(load("raw", 3, writes=[odd]), *(load(f"mart_{number}", 3, [odd], hour=2) for number in range(8)))
    cli("mark-bad", "--since", "2026-12-01", "--reason", "no", "--", odd)
    status = cli("status")
    assert "... and 4 more (4 suspect). To list them: --all" in status.words
    assert cli("status", "--all").out.count("SUSPECT") == 9
    (line,) = (line for line in status.out.splitlines() if line.startswith("To repair: "))
    assert "load_mart_7" in cli(*shlex.split(line)[3:]).out


def test_incident_shows_what_its_failed_check_has_spread_to(sqlite_url, days, clock):
    days(1, 2)
    clock.store(load("raw", 3, check=False), *day(3)[1:])
    clock.tick()
    with Ledger() as ledger:
        found = ledger.incident(1).troubles
    assert [(one.name, one.state, one.origin) for one in found] == [
        (name, "suspect", "raw") for name in ("raw", "clean", "report")
    ]
    assert "To repair: pipeledger repair --incident 1" in cli("incident", "show", "1").out


def test_each_reason_has_its_own_partitions(sqlite_url, days, clock):
    days(1, 2, 3)
    cli(*MARK)
    clock.store(load("raw", 4, check=False))
    assert cli("status", "--json").json["troubles"][0]["message"] == (
        'raw is suspect for 2026-12-04. It failed the check "not_null". '
        "It is suspect for 2026-12-03. It was marked as bad: doubled rows."
    )


def test_reader_with_limited_access_is_not_told_the_origin(sqlite_url, days, clock):
    days(1, 2, 3)
    cli(*MARK)
    with closing(Store(sqlite_url)) as store:
        found = store.read(lambda db: troubles.current_troubles(db, clock.now).found)
        own = Selection(pipeline_keys=frozenset(), dataset_keys=frozenset([found[1].key]))
        (shown,) = store.read(lambda db: visible(db, found, own))
    assert (shown.message, "raw" in repr(shown)) == ("clean has data that is suspect.", False)


GRAPH = {"a": [], "b": [], "c": ["a"], "d": ["a", "b"], "e": ["c", "d"], "f": ["e"]}


@pytest.mark.parametrize("seed", range(3))
def test_list_that_is_kept_equals_a_survey_of_everything(sqlite_url, clock, write_config, seed):
    chance = random.Random(seed)
    declared = [name for name in GRAPH if chance.random() < 0.5]
    write_config(
        "datasets: [" + ", ".join(f"{{dataset: {name}, partitions: {{every: 1d}}}}" for name in declared) + "]"
    )
    whole = {name for name in GRAPH if name not in declared and chance.random() < 0.4}
    orchestrator = chance.choice(["python", "airflow"])

    def run(name, number, ended_at, **more):
        when, minutes = f"{ended_at:%Y-%m-%d %H:%M}", chance.choice([5, 5, 5, 50])
        about = {"is_whole": name in whole, "orchestrator": orchestrator, "minutes": minutes}
        clock.store(load(name, number, GRAPH[name], when=when, **about, **more))

    def compare(connection):
        survey = Survey(connection, clock.now)
        everything = worst_first(summaries_of(connection, survey, survey.catalog.datasets, clock.now))
        kept = troubles.current_troubles(connection, clock.now).found
        # The newest day is missing by the clock alone, and is only looked for once it is a whole day late.
        today = f"lacks {clock.now - timedelta(days=1):%Y-%m-%d}"
        assert [one for one in kept if today not in one.message] == [
            one for one in everything if today not in one.message
        ]

    with closing(Store(sqlite_url)) as store:
        for number in range(1, 7):
            for position, name in enumerate(GRAPH):
                ended_at, roll = end_of(number) + timedelta(minutes=40 * position + 60), chance.random()
                if number < 3 or roll > 0.15:
                    run(name, number, ended_at)
                elif roll > 0.05:
                    run(name, number, ended_at, **chance.choice([{"error": "boom"}, {"check": False}]))
                if chance.random() < 0.25:
                    clock.tick()
            for hour in range(8, 8 + chance.randrange(3) * (number > 2)):
                run(chance.choice(list(GRAPH)), chance.randint(2, number), end_of(number) + timedelta(hours=hour))
                store.read(compare)
            clock.tick()
            store.read(compare)


def test_why_gives_one_repair_command_where_one_plan_covers_the_other(sqlite_url):
    store(
        past_run("extract", ago(hours=3), detail=flow(outputs=["raw"])),
        past_run("rates", ago(hours=3), detail=flow(outputs=["fx"])),
        past_run("clean", ago(hours=2), detail=flow(["raw"], ["mart"])),
        past_run("publish", ago(hours=1), detail=flow(["mart", "fx"], ["board"])),
    )
    for name in ("mart", "raw", "fx"):
        cli("mark-bad", name, "--since", "4h", "--reason", "doubled")
    commands = [line for line in cli("why", "board").out.splitlines() if line.startswith("To repair")]
    assert sorted(commands) == ["To repair: pipeledger repair fx", "To repair: pipeledger repair raw"]
