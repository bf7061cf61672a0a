"""A stream never completes, so its progress is what refreshes its outputs."""

from contextlib import closing
from datetime import timedelta
from random import Random

import pytest

from pipeledger import Ledger
from pipeledger.openlineage.translation import translate
from pipeledger.rules.openlineage.jobs import jobs_from, worth_keeping
from pipeledger.store.database import Store
from pipeledger.store.runs.stream_spans import progress_times
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.openlineage import event, of_type, table
from tests.support.orders import in_every_order, rows
from tests.support.sql import column

BEGAN = at("2026-08-03 02:00")
WINDOWS = {"eventTrigger": "PERIODIC", "eventContentMode": "COMPLETE_SNAPSHOT", "windowDuration": 60}


def beat(minute, count=None, state="RUNNING", run="r", parent=None, **facets):
    made = event(state, 0, "enrich", run, parent, [table("clicks")], [table("rich", count)], **facets)
    return made | {"eventTime": (BEGAN + timedelta(minutes=minute)).isoformat()}


def flink(*events, **more):
    return of_type("FLINK", "JOB", events, "STREAMING", **more)


def counting(*counts):
    return [beat(0, state="START"), *(beat(minute, count) for minute, count in enumerate(counts, 1))]


def refreshed_minute(events):
    """Return when the output was written, which must not depend on what was dropped as the events arrived."""
    reports, found = [report for one in events for report in translate(one)], set()
    for seed in range(10):
        kept = ()
        for report in Random(seed).sample(2 * reports, 2 * len(reports)) if seed else reports:
            kept = worth_keeping([*kept, report])
        found.add(kept)
    (kept,) = found
    assert len(kept) <= 14
    (output,) = jobs_from(kept)[0].detail.outputs
    return (output.at - BEGAN) // timedelta(minutes=1) if output.is_committed else None


@pytest.mark.parametrize(
    ("counts", "minute"),
    [
        ([], None),
        ([None, None, None], 3),
        ([0, 0, 0], None),
        ([5, 9, 20], 3),
        ([5, 9, *40 * [20]], 3),
        ([*range(1, 40), 39], 39),
        ([50, 30, 0, 0], 2),
        ([50, 30, 50], 3),
        ([900, 5, 8, 8, 8], 3),
    ],
)
def test_output_is_written_when_its_count_last_moved(counts, minute):
    assert refreshed_minute(flink(*counting(*counts))) == minute


def test_equal_counts_are_progress_where_each_is_said_to_be_of_one_window():
    assert refreshed_minute(flink(*counting(5, 5, 5, 0), emissionPattern=WINDOWS)) == 3


def test_checkpoints_that_stop_completing_are_no_progress():
    counts = [1, 2, 2, 2]
    assert refreshed_minute([beat(n, checkpoints={"completed": done}) for n, done in enumerate(counts, 1)]) == 2


def test_progress_need_not_repeat_the_job_type_or_the_outputs():
    start = flink(beat(0, state="START"))
    assert refreshed_minute([*start, *counting(5, 9, 9, 9)[1:]]) == 2
    assert refreshed_minute([*start, beat(4) | {"outputs": []}]) == 4


def test_batch_job_writes_nothing_until_it_completes():
    assert refreshed_minute(counting(5, 9)) is None
    assert refreshed_minute(of_type("FLINK", "JOB", counting(5, 9))) is None


def test_micro_batch_that_has_only_begun_has_written_nothing():
    failed = [*counting(None), beat(2, state="FAIL"), beat(3, 4)]
    assert refreshed_minute(of_type("SPARK", "SQL_JOB", failed, "STREAMING")) is None
    assert refreshed_minute(of_type("SPARK", "SQL_JOB", counting(None, 4), "STREAMING")) == 2


@pytest.mark.parametrize("is_in_task", [False, True])
def test_what_a_stream_wrote_before_it_failed_stays_written(tmp_path, is_in_task):
    parent = ("etl.submit", "t") if is_in_task else None
    task = of_type("AIRFLOW", "TASK", [event("COMPLETE", 1, "etl.submit", "t", ("etl", "d"))]) if is_in_task else []
    first, second, end = flink(beat(1, 5, parent=parent), beat(2, 9, parent=parent), beat(3, 9, "FAIL", parent=parent))
    url = in_every_order(tmp_path, [*task, first, end], second)
    assert rows(url, "SELECT refreshed_at, row_count FROM meta_dataset_metrics") == [(at("2026-08-03 02:02"), None)]


def test_sla_is_met_while_rows_flow_and_one_write_is_stored(sqlite_url, clock, write_config):
    write_config("datasets: [{dataset: rich, freshness_sla: 20m}]")
    clock.tick(BEGAN)
    states = []
    with Ledger() as ledger:
        for minute in range(10, 100, 10):
            clock.now = BEGAN + timedelta(minutes=minute)
            ledger.ingest(flink(beat(minute, min(minute, 50))))
            clock.tick(seconds=1)
            states += column(sqlite_url, "SELECT sla_met FROM meta_dataset_freshness")
    assert states == 6 * [True] + 3 * [False]
    assert [len(rows(sqlite_url, f"SELECT 1 FROM meta_{name}")) for name in ("dataset_metrics", "node_notes")] == [1, 1]


def test_total_that_begins_again_after_a_restart_is_no_anomaly(sqlite_url, clock):
    day, clock.now = 24 * 60, BEGAN + timedelta(days=20, minutes=1)
    with Ledger() as ledger:
        for number in range(20):
            ledger.ingest(flink(beat(number * day, 1_000_000 + number, "COMPLETE", f"day {number}")))
        ledger.ingest(flink(beat(20 * day, 3, run="today")))
    clock.tick()
    assert column(sqlite_url, "SELECT count(*) FROM meta_dataset_metrics") == [21]
    assert not rows(sqlite_url, "SELECT * FROM meta_anomalies")


def test_schema_change_of_a_stream_is_told_once(sqlite_url, clock, configure, webhook):
    def with_columns(made, *names):
        schema = {"fields": [{"name": name, "type": "int"} for name in names]}
        return flink(made | {"outputs": [table("rich", schema=schema)]})

    configure()
    with Ledger() as ledger:
        ledger.ingest(with_columns(beat(0, state="COMPLETE", run="old"), "id", "mail"))
        for minute in range(1, 5):
            ledger.ingest(with_columns(beat(minute), "id"))
            clock.tick(BEGAN, minutes=minute, seconds=1)
    assert column(sqlite_url, "SELECT kind FROM meta_alerts") == ["schema_change"]
    assert len(webhook.bodies) == 1


def test_earlier_progress_is_kept_as_one_span_for_each_stretch_without_a_pause(ledger, store_url):
    counts = {minute: min(minute, 12) + max(minute - 40, 0) for minute in range(1, 45)}
    events = flink(*(beat(minute, count) for minute, count in counts.items()))
    for batch in (events[:5], events[5:6], events[6:], events[20:30]):
        ledger.ingest(batch)
    assert column(store_url, "SELECT count(*) FROM meta_stream_spans") == [2]

    def minutes(since, until):
        keys = column(store_url, "SELECT dataset_key FROM meta_datasets")
        times = [BEGAN + timedelta(minutes=one) for one in (since, until)]
        with closing(Store(store_url)) as store:
            found = store.read(lambda connection: list(progress_times(connection, keys, *times)))
        return sorted((moved_at - BEGAN) // timedelta(minutes=1) for _, moved_at in found)

    assert minutes(0, 60) == [1, 6, 11, 12, 41, 44]
    assert minutes(30, 42) == [12, 41]
    assert minutes(8, 8) == [6]


@pytest.mark.parametrize(("sla", "late"), [("freshness_sla: 30m", [0, 30, 0]), ("due_by: '06:00'", [0, 0, 0])])
def test_history_has_only_the_pauses_of_a_stream(sqlite_url, clock, write_config, sla, late):
    write_config(f"datasets: [{{dataset: rich, {sla}}}]")
    clock.tick(BEGAN)
    with Ledger() as ledger:
        for hour in range(0, 52, 4):
            minutes = (minute for minute in range(hour * 60, hour * 60 + 240, 5) if not 1500 < minute < 1560)
            clock.now = BEGAN + timedelta(hours=hour + 4)
            ledger.ingest(flink(*map(beat, minutes)))
            assert clock.tick().breached == 0
    assert column(sqlite_url, "SELECT minutes_late FROM meta_sla_history ORDER BY date") == late


def test_stream_is_ok_in_status_while_it_writes(sqlite_url, clock):
    clock.tick(BEGAN, minutes=5)
    states = []
    with Ledger() as ledger:
        for counts, days in (([], 0), ([5, 9], 0), ([5, 9], 8)):
            ledger.ingest(flink(*counting(*counts)))
            clock.tick(days=days)
            states += [one["state"] for one in cli("status", "--json").json["pipelines"]]
    assert states == ["WAITING", "OK", "SILENT"]


def test_stream_that_stalls_is_the_cause_and_not_the_topic_that_nobody_reports(sqlite_url, clock, configure, webhook):
    configure("datasets: [{dataset: rich, freshness_sla: 30m}]")
    clock.tick(BEGAN)
    with Ledger() as ledger:
        ledger.ingest(flink(*counting(5, 9, 9, 9)))
    clock.tick(hours=1)
    assert [(body["kind"], body["cause_subject"]) for body in webhook.bodies] == [("sla_breach", "enrich")]
