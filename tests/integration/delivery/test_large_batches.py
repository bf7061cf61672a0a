from fractions import Fraction

import pytest

from pipeledger import Ledger
from pipeledger.delivery.backends.sql import SqlBackend
from pipeledger.delivery.task_exit import record_at_task_exit
from pipeledger.model import codec
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.store.queues.inbox_insert import inbox_key
from tests.support.past_runs import ago, past_run
from tests.support.spools import channel, recorder
from tests.support.sql import column, query

RUNS = 40
PIECE = 4_096


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for name in ("batches.BATCH_BYTES", "backends.sql.BATCH_BYTES"):
        monkeypatch.setattr(f"pipeledger.delivery.{name}", PIECE)
    monkeypatch.setattr("pipeledger.store.queues.inbox._WINDOW", 10_000)


def runs(name, count=RUNS):
    return [event for number in range(count) for event in past_run(name, ago(minutes=number + 1))]


def lines(events):
    return "".join(f"{codec.encode(event)}\n" for event in recorder().preparer.prepare(events))


def totals(url):
    rows = query(url, "SELECT pipeline_name, total_runs FROM meta_pipeline_health")
    return {row["pipeline_name"]: row["total_runs"] for row in rows}


def watch_commits(mocker, after=lambda count: None):
    """Return the list of what is committed from now on, and call `after` with its length."""
    commits, deliver = [], SqlBackend.deliver

    def watched(backend, events):
        deliver(backend, events)
        commits.append([event.run.pipeline.name for event in events])
        after(len(commits))

    mocker.patch.object(SqlBackend, "deliver", watched)
    return commits


def test_large_file_of_the_first_release_goes_on_from_its_last_piece_after_a_crash(store_url, mocker):
    spool = recorder().spool
    spool.folder.mkdir(parents=True)
    (spool.folder / f"01798191249907288422-c13f9c5a0752-{2 * RUNS}.v1.jsonl").write_text(lines(runs("large")))

    def crash(count):
        if count == 4:
            raise StoreUnavailableError("The commit's answer was lost.")

    commits = watch_commits(mocker, crash)
    with channel() as first, pytest.raises(StoreUnavailableError):
        first.drain()
    assert spool.state().waiting == pytest.approx(2 * RUNS - sum(map(len, commits[:3])), abs=2)
    with channel() as second:
        assert second.drain()
    assert totals(store_url) == {"large": RUNS}
    assert max(map(len, commits)) < 15
    assert sum(map(len, commits)) == 2 * RUNS + len(commits[3])
    assert list(spool.folder.glob("*.jsonl*")) == []


def test_later_runs_are_not_held_behind_a_large_file(sqlite_url, mocker):
    recorder().record(runs("large"))
    later = {1: runs("small", 1), 2: runs("medium", 7)}
    commits = watch_commits(mocker, lambda count: recorder().record(later.get(count, [])))
    with channel() as draining:
        assert draining.drain()
    order = [names[0] for names in commits]
    assert order[:7] == ["large", "small", "large", "large", "medium", "large", "medium"]
    assert totals(sqlite_url) == {"large": RUNS, "small": 1, "medium": 7}


@pytest.mark.slow
@pytest.mark.parametrize("sender", ["first release", "task"])
def test_large_batch_in_the_inbox_is_applied_in_pieces_and_holds_no_later_one(postgres, monkeypatch, mocker, sender):
    url = postgres.create_database()
    monkeypatch.setenv("PIPELEDGER_URL", url)
    with channel() as courier:
        courier.backend.check_in("airflow", None)
        if sender == "task":
            record_at_task_exit(recorder(), "airflow", runs("large"))
        else:
            key = inbox_key(recorder().settings.scope.project_id)
            query(url, "INSERT INTO meta_inbox VALUES ('0', :key, 'v1', :text)", key=key, text=lines(runs("large")))
        later = {1: runs("small", 1)}
        commits = watch_commits(mocker, lambda count: record_at_task_exit(recorder(), "airflow", later.get(count, [])))
        assert courier.drain_all()
    assert "small" in commits[1]
    assert max(map(len, commits)) < 15
    assert sum(map(len, commits)) == 2 * RUNS + 2
    assert totals(url) == {"large": RUNS, "small": 1}
    assert column(url, "SELECT count(*) FROM meta_inbox") == [0]


@pytest.mark.slow
def test_attempt_over_the_limit_is_cut_and_counted_and_its_run_ends(store_url):
    with Ledger() as ledger, ledger.run("orders") as run, run.node("load") as node:
        node.output("narrow", rows=7, columns=["id"])
        node.output("wide", rows=9, columns={f"c{number}": "x" * 2**16 for number in range(260)})
    assert column(store_url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]
    assert column(store_url, "SELECT count(*) FROM meta_active_runs") == [0]
    assert column(store_url, "SELECT row_count FROM meta_dataset_metrics ORDER BY dataset_name") == [7, 9]
    assert column(store_url, "SELECT error_message FROM meta_observability_errors WHERE pipeline_name = 'orders'") == [
        "Attempt 1 of load was over the limit of 16 MiB, so its detail was cut. Left out: 1 schema."
    ]


@pytest.mark.parametrize(
    ("events_a_second", "sizes"),
    [
        (100_000, [2_000, 4_000, 8_000, 10_000, 10_000]),
        (5_000, [2_000, 4_000, 5_000, 5_000, 5_000]),
        (100, [2_000] * 5),
    ],
)
def test_transactions_grow_only_while_they_stay_within_a_second(sqlite_url, mocker, events_a_second, sizes):
    committed = []
    mocker.patch.object(SqlBackend, "_commit", lambda _, events: committed.append(len(events)))
    clock = mocker.patch("pipeledger.delivery.backends.sql.time")
    clock.monotonic = lambda: Fraction(sum(committed), events_a_second)
    with channel() as opened:
        opened.backend.deliver(runs("orders", 1) * 20_000)
    assert committed[:5] == sizes
    assert sum(committed) == 40_000
