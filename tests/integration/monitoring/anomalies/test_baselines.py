"""Whatever happens to a dataset's writes, its stored baselines give the verdicts that all of the writes give."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from random import Random

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Retention
from pipeledger.model.events import Alias, AttemptReported, DatasetReported, Detail, Outcome, Output, RunFinished
from pipeledger.model.gates import GateRequest, UnrecordedWrite
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.times import EPOCH
from pipeledger.monitoring.anomalies import history
from pipeledger.monitoring.anomalies.gate import judge_gate
from pipeledger.monitoring.anomalies.review import judge_writes
from pipeledger.rules.anomalies.detection import judge_loads
from pipeledger.rules.anomalies.loads import loads_of
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.datasets.baselines import load_baselines, load_pages_since
from pipeledger.store.datasets.metrics import load_schemas
from pipeledger.store.datasets.writes import read_writes
from pipeledger.store.projects import all_projects
from pipeledger.store.rows import fetch
from pipeledger.summaries.cleanup import clean_up
from tests.support import first_release, tsql
from tests.support.clock import at as moment
from tests.support.frequent_writes import COLUMNS, fill, one_write
from tests.support.past_runs import store
from tests.support.sql import column, query

ORDERS, FILES = parse_dataset("orders"), parse_dataset("s3://lake/files")
SCHEMAS = (None, (), COLUMNS, COLUMNS, COLUMNS, COLUMNS[:1])
MINUTE = timedelta(minutes=1)


def clean(ledger, now, retention):
    overrides = dict.fromkeys(ledger.read(all_projects), retention)
    clean_up(ledger, now, lambda _: None, dry_run=False, trust_clock=True, overrides=overrides)


class Story:
    """Things that happen to one dataset, at random."""

    def __init__(self, seed, clock, ledger):
        self.random, self.clock, self.ledger = Random(seed), clock, ledger
        self.reports, self.mapped, self.runs = [], [], 0
        self.step = timedelta(minutes=self.random.choice([5, 60, 600]))

    def report(self, run, at, attempt=1, map_key=None, node="load", names=(ORDERS,), **fields):
        pick = self.random.choice
        outputs = tuple(
            Output(name, pick([None, 0, 5, *range(95, 105)]), columns=pick(SCHEMAS), at=at - back * self.step, **fields)
            for back, name in zip((0, 9), names, strict=False)
        )
        outcome, detail = Outcome("SUCCESS", "success", at, at), Detail(outputs=outputs)
        self.reports.append(AttemptReported(run, node, attempt, "task", at, outcome, map_key, detail=detail))
        return self.reports[-1]

    def new_run(self):
        self.runs += 1
        return RunKey(PipelineId("feed"), "airflow", str(self.runs))

    def end(self, run, **fields):
        return RunFinished(run, "SUCCESS", "success", None, self.clock.now, self.clock.now, **fields)

    def later(self):
        self.clock.now += self.step * self.random.uniform(0.5, 1.5)
        return self.clock.now

    def writes(self, most=6):
        runs = [self.new_run() for _ in range(self.random.randint(1, most))]
        return [event for run in runs for event in (self.report(run, self.later()), self.end(run))]

    def late_write(self):
        return [self.report(self.new_run(), self.clock.now - self.step * self.random.uniform(0, 40))]

    def other_series(self):
        fields = self.random.choice([{"node": "other"}, {"partition": "eu"}, {"kind": "observation"}])
        return [self.report(self.new_run(), self.later(), **fields)]

    def two_names(self):
        return [self.report(self.new_run(), self.later(), names=(ORDERS, FILES))]

    def rerun_of_a_period(self):
        period_end = self.clock.now.replace(hour=0, minute=0, second=0, microsecond=0)
        return [self.report(self.new_run(), self.later(), period_end=period_end - timedelta(self.random.randrange(3)))]

    def corrected_run(self):
        return [self.end(self.random.choice(self.reports[-25:]).run, run_type="backfill")]

    def withdrawn_write(self):
        report = self.random.choice(self.reports[-15:])
        outcome = replace(report.outcome, status="FAILURE", native_status="failed")
        return [replace(report, reporter="orchestrator", reported_at=self.later(), outcome=outcome)]

    def instances(self):
        if not self.mapped or self.random.random() < 0.2:
            self.mapped.append((self.new_run(), {}))
        run, tries = self.random.choice(self.mapped[-2:])
        reports = []
        for _ in range(self.random.randint(1, 7)):
            index = str(self.random.randrange(len(tries) + 1) if self.random.random() < 0.3 else len(tries))
            tries[index] = tries.get(index, 0) + 1
            self.clock.now += MINUTE
            reports.append(self.report(run, self.clock.now, tries[index], index, "mapped"))
        return reports

    def mapped_run_ends_and_is_cleared(self):
        if not self.mapped:
            return []
        run, tries = self.mapped.pop()
        self.mapped.append((replace(run, execution=run.execution + 1), tries))
        return [self.end(run)]

    def merged(self):
        return [DatasetReported(Output(ORDERS, 100), self.later(), (Alias(FILES, ORDERS, is_catalog=True),))]

    def pause(self):
        self.clock.now += timedelta(self.random.choice([2, 45]))
        return self.writes()

    def cleanup(self):
        retention = Retention(**{self.random.choice(["metrics", "nodes", "runs"]): self.random.choice([1, 30])})
        clean(self.ledger, self.clock.now, retention)
        return []

    def next_events(self):
        weights = {
            self.writes: 8,
            self.instances: 10,
            self.late_write: 2,
            self.other_series: 3,
            self.two_names: 2,
            self.rerun_of_a_period: 3,
            self.corrected_run: 1,
            self.withdrawn_write: 3,
            self.mapped_run_ends_and_is_cleared: 2,
            self.merged: 0.5,
            self.pause: 0.7,
            self.cleanup: 0.3,
        }
        return self.random.choices(list(weights), list(weights.values()))[0]()


@pytest.fixture
def opened(store_url, clock):
    clock.now = moment("2021-03-01")  # cleanup never goes beyond the server's own date
    with closing(Store(store_url)) as ledger:
        yield ledger


def key_of(url):
    return column(url, "SELECT dataset_key FROM meta_dataset_names WHERE dataset_name = 'orders'")[0]


def gate_results(requests, connection):
    """Return what the gates say with the stored baselines, and without them."""
    with connection.begin_nested() as savepoint:
        kept = [judge_gate(connection, request, "") for request in requests]
        connection.execute(tables.baselines.delete())
        rebuilt = [judge_gate(connection, request, "") for request in requests]
        savepoint.rollback()
    return kept, rebuilt


def assert_pages_hold_the_loads(key, connection):
    checkpoint = load_baselines(connection, key).checkpoint
    pages = load_pages_since(connection, key, EPOCH).values()
    kept = {point for page in pages if not page.earliest for point in page.points if point.rows is not None}
    loads = [load for load in loads_of(read_writes(connection, key, EPOCH, None)) if load.comparable_rows is not None]
    loads = [load for load in loads if checkpoint.kept_from <= load.observed_at < checkpoint.at]
    latest = {(load.series, load.place_in_time): load for load in loads}.values()
    fewest, most = ({(one.place_in_time, one.observed_at, one.rows) for one in some} for some in (latest, loads))
    assert fewest <= {(place, at, rows) for place, at, _, rows in kept if at >= checkpoint.kept_from} <= most


def assert_stored_verdicts(key, since, connection, sensitivity="medium"):
    """Return how many stored checks since a time there are. They and the schema changes are as all writes give."""
    loads = loads_of(read_writes(connection, key, EPOCH, None))
    schemas = load_schemas(connection, {load.schema_id for load in loads if load.schema_id})
    checks, changes = (
        fetch(connection, table.select().where(table.c.dataset_key == key, table.c.observed_at >= since))
        for table in (tables.volume_checks, tables.anomalies)
    )
    stored = {row["load_id"]: (row["row_count"], row["expected_low"], row["expected_high"]) for row in checks}

    def is_wanted(load):
        return load.observed_at >= since and (load.map_key is None or load.native_key or load.load_id in stored)

    judged = list(judge_loads(loads, schemas, sensitivity, is_wanted))
    assert stored == {
        one.load.load_id: (one.load.rows, one.band and one.band.low, one.band and one.band.high)
        for one in judged
        if one.load.rows is not None
    }
    assert sorted((row["observed_at"], row["detail"]) for row in changes if row["kind"] == "schema") == sorted(
        (one.load.observed_at, one.change.describe()) for one in judged if one.change
    )
    return len(stored)


def tell_a_story(seed, steps, url, ledger, clock, monkeypatch):
    # Small enough for a short story to reach every boundary.
    monkeypatch.setattr(history, "FEWEST_KEPT", 8)
    monkeypatch.setattr(history, "TAIL", 4)
    story, checked = Story(seed, clock, ledger), 0
    store(*(story.writes(20) for _ in range(7)))
    judge_writes(ledger)
    for _ in range(steps):
        before = clock.now
        store(story.next_events())
        unrecorded = UnrecordedWrite("load", clock.now - story.step * story.random.choice([-1, 0, 7]), 5, COLUMNS[:1])
        requests = [
            GateRequest("orders"),
            GateRequest("orders", clock.now - story.random.choice([2, 8, 30]) * story.step),
        ]
        requests = [*requests, GateRequest("orders", write=unrecorded)]
        kept, rebuilt = ledger.write(partial(gate_results, requests))
        assert kept == rebuilt
        if story.random.random() < 0.8:
            judge_writes(ledger)
            key = key_of(url)
            checked += ledger.read(partial(assert_stored_verdicts, key, before + MINUTE / 2))
            if query(url, "SELECT 1 FROM meta_baselines WHERE dataset_key = :key", key=key):
                ledger.read(partial(assert_pages_hold_the_loads, key))
    assert checked > steps / 4


def test_stored_baselines_give_the_verdicts_of_all_writes(store_url, opened, clock, monkeypatch):
    tell_a_story(0, 25, store_url, opened, clock, monkeypatch)


@pytest.mark.matrix
@pytest.mark.parametrize("seed", range(1, 9))
def test_stored_baselines_give_those_verdicts_in_longer_stories(seed, sqlite_url, clock, monkeypatch):
    with closing(Store(sqlite_url)) as ledger:
        tell_a_story(seed, 70, sqlite_url, ledger, clock, monkeypatch)


@pytest.mark.matrix
def test_statements_on_stored_baselines_are_tsql(sqlite_url, clock, monkeypatch):
    with tsql.compiling() as seen, closing(Store(sqlite_url)) as ledger:
        tell_a_story(1, 8, sqlite_url, ledger, clock, monkeypatch)
    own = [text for text in seen if "meta_" in text]
    assert any("FROM meta_baseline_pages" in text for text in own)
    for text in own:
        tsql.check(text)


def collapse_is_found(url, ledger, clock, rows):
    clock.now += 5 * MINUTE
    clock.store(one_write(clock.now, rows))
    judge_writes(ledger)
    assert ledger.read(partial(assert_stored_verdicts, key_of(url), clock.now)) == 1
    return column(url, "SELECT is_anomaly FROM meta_volume_checks WHERE row_count = :rows", rows=rows) == [True]


def test_changed_sensitivity_applies_to_stored_baselines(sqlite_url, clock, configure):
    configure()
    fill(sqlite_url, clock.now, 10, 60 * MINUTE)
    clock.tick()
    configure("datasets: [{dataset: orders, anomaly_sensitivity: high}]")
    clock.store(one_write(clock.now + 60 * MINUTE, 1_000))
    clock.tick()
    with closing(Store(sqlite_url)) as ledger:
        check = partial(assert_stored_verdicts, key_of(sqlite_url), EPOCH, sensitivity="high")
        assert ledger.read(check) == 241


def test_cleanup_deletes_the_baselines_of_a_dataset_that_is_no_longer_written(store_url, opened, clock):
    def stored():
        names = ("meta_baselines", "meta_baseline_pages", "meta_unjudged_writes")
        return [bool(query(store_url, f"SELECT 1 FROM {name}")) for name in names]

    fill(store_url, clock.now, 10, 60 * MINUTE)
    judge_writes(opened)
    clean(opened, clock.now + timedelta(90), Retention())
    assert stored() == [True] * 3
    clean(opened, clock.now + timedelta(102), Retention())
    assert stored() == [False] * 3


def test_baselines_are_not_trusted_once_any_cleanup_has_moved_into_them(store_url, opened, clock, mocker):
    fill(store_url, clock.now, 10, 60 * MINUTE)
    judge_writes(opened)
    # As the first release's does, this cleanup leaves the baselines alone.
    mocker.patch("pipeledger.summaries.cleanup.delete_baselines")
    clean(opened, clock.now, Retention(metrics=3))
    assert opened.read(partial(load_baselines, dataset_key=key_of(store_url))).checkpoint is None
    assert collapse_is_found(store_url, opened, clock, 1)


@pytest.mark.matrix
def test_first_release_may_record_and_tick_beside_stored_baselines(tmp_path, store_url, opened, clock, configure):
    source, now = first_release.extract(tmp_path / "source"), clock.now
    with first_release.running(source, tmp_path / "old_host", configure(), clock) as old:
        old.run("other")
        fill(store_url, now, 10, 60 * MINUTE)
        judge_writes(opened)
        for rows, ticks in ((1, False), (2, True)):
            # A late write, from before the checkpoint.
            now, clock.now = clock.now, clock.now - timedelta(2)
            old.run("feed", writes=["orders"], rows=50_000)
            clock.now = now
            if ticks:
                old.tick()
            assert collapse_is_found(store_url, opened, clock, rows)
            opened.read(partial(assert_pages_hold_the_loads, key_of(store_url)))
