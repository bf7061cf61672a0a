"""A large family is derived a part at a time. The facts must be those of deriving it whole."""

from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from random import Random

import pytest
from sqlalchemy import event, select

from pipeledger import Ledger
from pipeledger.model.events import AttemptReported, LineageReported
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.openlineage.translation import translate
from pipeledger.rules.openlineage.derivation import derive
from pipeledger.rules.openlineage.jobs import worth_keeping
from pipeledger.rules.openlineage.namespaces import bid_of
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.facts import write_facts
from pipeledger.store.rows import fetch
from pipeledger.store.runs import openlineage_events
from pipeledger.store.runs.dbt_invocations import save_claims
from pipeledger.store.runs.openlineage_events import diff_runs
from tests.support import first_release
from tests.support.cli import cli
from tests.support.comparing import settled
from tests.support.families import BEGAN, SHAPES, arrivals, as_produced, random_family
from tests.support.openlineage import ingest_with_first_release
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query
from tests.support.work import sqlite_steps


class RolledBack(Exception):
    pass


def try_out(url, *works):
    """Run each work on the empty store."""

    def undone(connection):
        work(connection)
        raise RolledBack

    with closing(Store(url)) as opened:
        for work in works:  # noqa: B007
            with suppress(RolledBack):
                opened.write(undone, deadline=None)


def of_kind(kind, events):
    return [one for one in events if isinstance(one, kind)]


def unclaimed(events):
    held = {one for attempt in of_kind(AttemptReported, events) for one in attempt.detail.dbt_invocations}
    reports = of_kind(LineageReported, events)
    claimed = [report for report in reports if report.dbt_invocation in held]
    runs = {run.run_id for one in claimed if (run := one if one.job_type == "dbt run" else one.parent)}
    return [one for one in reports if one not in claimed and not (one.job_type == "dbt run" and one.run_id in runs)]


def from_scratch(events):
    entries, bids = defaultdict(list), defaultdict(list)
    for name, bid in filter(None, map(bid_of, of_kind(LineageReported, events))):
        bids[name].append(bid)
    holders = {name: min(own).namespace for name, own in bids.items()}
    for report in unclaimed(events):
        entries[report.run_id, report.parent and report.parent.run_id].append(report)
    return set(derive([report for own in entries.values() for report in worth_keeping(own)], "p", "e", holders.get))


def family_of(random, size, seed):
    reports = random_family(random, size)
    return as_produced(random, reports) if seed % 3 else reports


def check_each_batch(connection, seed):
    random = Random(seed)
    sent, facts = [], set()
    for batch in arrivals(random, family_of(random, random.choice([8, 25]), seed)):
        diff = diff_runs(connection, of_kind(LineageReported, batch), [], of_kind(AttemptReported, batch))
        save_claims(connection, of_kind(AttemptReported, batch))
        assert facts >= set(diff.withdrawn), seed
        assert not facts & set(diff.added), seed
        facts = (facts - set(diff.withdrawn)) | set(diff.added)
        assert facts == from_scratch(sent := [*sent, *batch]), seed


def check_seeds(url, seeds, mocker):
    mocker.patch.object(openlineage_events, "INDEXED_FROM", 2)
    mocker.patch.multiple("pipeledger.rules.openlineage.index", _FEWEST_LATER=1, _MOST_LATER=2)
    increments = mocker.spy(openlineage_events, "apply_increment")
    try_out(url, *(lambda connection, seed=seed: check_each_batch(connection, seed) for seed in seeds))
    assert len(increments.spy_return_list) > 4 * len(seeds)


def test_facts_after_each_batch_are_those_of_the_whole_family(sqlite_url, mocker):
    check_seeds(sqlite_url, range(30), mocker)


@pytest.mark.matrix
def test_facts_are_those_of_the_whole_family_on_each_engine(store_url, mocker):
    check_seeds(store_url, range(30, 60), mocker)


def rows_after(url, batches):
    """Return the runs, attempts, failures, writes and edges that these batches leave."""
    found = {}

    def write(connection):
        for batch in batches:
            write_facts(connection, batch, BEGAN)
        for table in (
            tables.runs,
            tables.active_runs,
            tables.nodes,
            tables.failures,
            tables.dataset_metrics,
            tables.edges,
            tables.checks,
        ):
            found[table.name] = fetch(connection, select(table).order_by(*table.primary_key))

    try_out(url, write)
    return found


@pytest.mark.parametrize("seed", range(12))
def test_rows_after_any_batches_are_those_of_one_batch(sqlite_url, mocker, seed):
    mocker.patch.object(openlineage_events, "INDEXED_FROM", 2)
    random = Random(seed)
    reports = family_of(random, 12, seed)
    expected = rows_after(sqlite_url, [reports])
    assert expected["meta_node_runs"]
    assert rows_after(sqlite_url, arrivals(random, reports)) == expected


def count_work(connection, events):
    """Count statements, SQLite's own steps, which grow with every row that it visits, and the facts that change."""
    work = Counter()

    def count_statement(*_):
        work["statements"] += 1

    event.listen(connection, "before_cursor_execute", count_statement)
    connection.connection.set_progress_handler(lambda: work.update(["steps"]), 1)
    for one in events:
        diff = diff_runs(connection, translate(one), [])
        work["facts"] += len(diff.added) + len(diff.withdrawn)
    connection.connection.set_progress_handler(None, 1)
    event.remove(connection, "before_cursor_execute", count_statement)
    return work


@pytest.mark.parametrize("name", SHAPES)
def test_one_more_child_takes_the_same_work_in_a_larger_family(sqlite_url, name):
    shape, works = SHAPES[name], []

    def grow(connection):
        for start, size in ((0, 20), (22, 120)):
            diff_runs(connection, [report for one in shape.events(start, size) for report in translate(one)], [])
            works.append(count_work(connection, 2 * shape.events(size, size + 2)))

    try_out(sqlite_url, grow)
    small, large = works
    assert (large["statements"], large["facts"]) == (small["statements"], small["facts"])
    assert large["facts"] >= 4
    assert 0 < large["steps"] < 1.1 * small["steps"]


@pytest.mark.parametrize(
    "name", ["under an Airflow task", "parent finished, one name", "parent finished, distinct names"]
)
def test_one_more_child_is_recorded_without_reading_the_others(sqlite_url, name):
    shape, steps = SHAPES[name], []
    with Ledger(sqlite_url) as ledger:
        for start, size in ((0, 20), (22, 160)):
            ledger.ingest(shape.events(start, size))
            steps.append(sum(sqlite_steps(partial(ledger.ingest, one)) for one in shape.events(size, size + 2)))
    assert 0 < steps[1] < 1.2 * steps[0]


def at_once(tmp_path, events, without=()):
    with Ledger(url := f"sqlite:///{tmp_path}/at_once.db") as ledger:
        ledger.ingest(events)
    return settled(url, without)


def one_by_one(url, events):
    with Ledger(url) as ledger:
        for one in events:
            ledger.ingest(one)
    return settled(url)


def is_indexed(url):
    return bool(query(url, "SELECT 1 FROM meta_openlineage_index"))


@pytest.mark.parametrize("name", ["one name", "under an Airflow task", "parent finished, distinct names"])
def test_late_children_leave_the_rows_of_one_batch(store_url, tmp_path, name):
    shape = SHAPES[name]
    late = [*shape.events(20, 22), *reversed(shape.child(10))]
    one_by_one(store_url, [[*shape.events(0, 10), *shape.events(11, 20)]])
    assert is_indexed(store_url)
    assert one_by_one(store_url, late) == at_once(tmp_path, shape.events(0, 22))


def test_orchestrators_record_replaces_the_nodes_of_an_indexed_family(sqlite_url):
    shape, key = SHAPES["mapped Airflow tasks"], RunKey(PipelineId("etl"), "airflow", "manual_1")
    one_by_one(sqlite_url, [shape.events(0, 20)])
    store([replace(one, run=key) for one in past_run("etl", ago(hours=1), node="other")])
    one_by_one(sqlite_url, shape.events(20, 21))
    assert column(sqlite_url, "SELECT node_name FROM meta_node_runs") == ["other"]
    assert column(sqlite_url, "SELECT count(*) FROM meta_node_notes") == [21]


@pytest.mark.slow
def test_family_that_the_first_release_began_or_adds_to_goes_on(sqlite_url, tmp_path):
    source, shape = first_release.extract(tmp_path / "first"), SHAPES["one name"]

    ingest_with_first_release(source, shape.events(0, 20))
    one_by_one(sqlite_url, shape.child(20))
    assert is_indexed(sqlite_url)
    start, end = shape.child(21)
    ingest_with_first_release(source, [start])
    one_by_one(sqlite_url, shape.child(22))
    assert not is_indexed(sqlite_url)
    # With an error of its own, since the releases word a missing one differently.
    facets = end["run"].get("facets", {}) | {"errorMessage": {"message": "no rows", "programmingLanguage": "SQL"}}
    failed = end | {"eventType": "FAIL", "run": end["run"] | {"facets": facets}}
    ingest_with_first_release(source, [failed])
    one_by_one(sqlite_url, shape.events(23, 25))
    assert is_indexed(sqlite_url)
    events = [failed if one == end else one for one in shape.events(0, 25)]
    # The first release leaves these lookup columns empty.
    newer = ("instance_hash", "lineage_at", "lineage_last_at")
    assert settled(sqlite_url, newer) == at_once(tmp_path, events, newer)


def test_sync_leaves_no_index_in_its_target(sqlite_url, tmp_path):
    shape, target = SHAPES["one name"], f"sqlite:///{tmp_path}/copy.db"
    one_by_one(target, [shape.events(0, 20)])
    one_by_one(sqlite_url, [shape.events(0, 25)])
    assert cli("sync", "--to", target, "--replace").code == 0
    assert one_by_one(target, shape.child(25)) == at_once(tmp_path, shape.events(0, 26))


def days_earlier(events, days):
    return [one | {"eventTime": ago(days=days, seconds=-number).isoformat()} for number, one in enumerate(events)]


def test_cleanup_deletes_an_index_with_its_events(store_url):
    one_by_one(store_url, [days_earlier(SHAPES["one name"].events(0, 20), 100)])
    assert is_indexed(store_url)
    assert cli("cleanup").code == 0
    for table in ("runs", "members", "index"):
        assert not query(store_url, f"SELECT 1 FROM meta_openlineage_{table}")


def with_wide_output(events, width):
    fields = [{"name": f"column_{number}", "type": "bigint"} for number in range(width)]
    source = {"namespace": "postgres://db:5432", "name": "a"}
    lineage = {one["name"]: {"inputFields": [source | {"field": one["name"]}]} for one in fields}
    facets = {"schema": {"fields": fields}, "columnLineage": {"fields": lineage}}
    return [one | {"outputs": [output | {"facets": facets} for output in one["outputs"]]} for one in events]


def test_unchanged_schema_and_column_lineage_are_stored_once(sqlite_url):
    one_by_one(sqlite_url, [with_wide_output(SHAPES["under an Airflow task"].events(0, 20), 100)])
    assert max(map(len, column(sqlite_url, "SELECT reports_json FROM meta_openlineage_runs"))) < 2_500
    assert max(map(len, column(sqlite_url, "SELECT item_json FROM meta_openlineage_index"))) < 1_000
    assert column(sqlite_url, "SELECT count(*) FROM meta_shared_details") == [2]


def test_cleanup_keeps_a_schema_for_as_long_as_the_events_that_have_it(sqlite_url, write_config):
    write_config("system: {retention_days: {runs: 40, failures: 90}}")
    for days, number in ((100, 0), (60, 1)):
        events = with_wide_output(SHAPES["one name"].child(number), 50 + number)
        one_by_one(sqlite_url, [days_earlier(events, days)])
    assert cli("cleanup").code == 0
    contents = column(sqlite_url, "SELECT content_json FROM meta_shared_details")
    assert ["column_50" in content for content in contents] == [True, True]
