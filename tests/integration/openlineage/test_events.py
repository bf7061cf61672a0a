import gzip
import io
import json
from dataclasses import replace

import pytest

from pipeledger import Ledger
from pipeledger.model.ids import PipelineId, RunKey
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.openlineage import event, table
from tests.support.orders import in_every_order, rows
from tests.support.past_runs import past_run, store
from tests.support.sql import column, query

DAG_RUN = {"dag_id": "etl", "run_id": "manual_1", "clear_number": 0}
DAG = [
    event(state, minute, "etl", "d", airflowDagRun={"dagRun": DAG_RUN})
    for state, minute in (("START", 0), ("COMPLETE", 9))
]
TASK = event(
    "COMPLETE",
    8,
    "etl.submit",
    "t",
    ("etl", "d"),
    airflow={"dagRun": DAG_RUN, "task": {"task_id": "submit"}, "taskInstance": {"try_number": 1}},
)
SPARK = [
    event("COMPLETE", 7, "app", "a", ("etl.submit", "T")),
    event("COMPLETE", 6, "app.insert", "s", ("app", "a"), [table("raw")], [table("clean", 70)]),
]
GOOD = event("COMPLETE", 1, "job", "r", None, [table("a")], [table("b", 5)])


def test_spark_job_joins_its_tasks_attempt_whenever_the_parent_arrives(tmp_path):
    url = in_every_order(tmp_path, DAG, TASK, *SPARK)
    assert rows(url, "SELECT pipeline_name, nodes_total FROM meta_pipeline_runs") == [("etl", 1)]
    assert rows(url, "SELECT node_name, rows_processed FROM meta_node_runs") == [("submit", 70)]
    assert rows(url, "SELECT pipeline_name, node_name, downstream_name FROM meta_lineage_edges") == [
        ("etl", "submit", "clean")
    ]


def test_dag_run_that_the_plugin_and_the_provider_both_report_counts_once(tmp_path):
    key = RunKey(PipelineId("etl"), "airflow", "manual_1")
    plugin = [
        replace(one, run=key) for one in past_run("etl", at("2026-08-03 02:10"), node="submit", error="marked failed")
    ]
    ghost = event("START", 3, "etl.ghost", "g", ("etl", "d"), airflow={"dagRun": DAG_RUN, "task": {"task_id": "ghost"}})
    url = in_every_order(tmp_path, [*DAG, TASK, ghost], SPARK, lambda url: store(plugin, url=url))
    assert rows(url, "SELECT status, nodes_total FROM meta_pipeline_runs") == [("FAILURE", 1)]
    assert rows(url, "SELECT total_runs FROM meta_pipeline_health") == [(1,)]
    assert rows(url, "SELECT node_name, row_count FROM meta_dataset_metrics") == [("submit", 70)]


def test_run_whose_parent_is_named_only_by_its_start_stops_being_a_pipeline(tmp_path):
    start, root = event("START", 0, "job", "r", ("flow", "f")), event("COMPLETE", 2, "flow", "f")
    url = in_every_order(tmp_path, GOOD, start, root)
    assert rows(url, "SELECT pipeline_name FROM meta_pipelines") == [("flow",)]
    assert rows(url, "SELECT pipeline_name, runs FROM meta_daily_stats") == [("flow", 1)]


def test_children_of_a_root_that_never_ends_give_lineage_and_metrics(ledger, store_url):
    ledger.ingest(SPARK[1])
    assert [one.name for one in ledger.upstream("clean")] == ["raw"]
    assert column(store_url, "SELECT row_count FROM meta_dataset_metrics") == [70]
    assert column(store_url, "SELECT count(*) FROM meta_pipeline_runs") == [0]


@pytest.mark.parametrize("state", ["FAIL", "ABORT"])
def test_failure_has_its_error_and_writes_nothing(ledger, store_url, state):
    error = {"message": "boom", "programmingLanguage": "JAVA", "stackTrace": "java.io.IOException: boom\n\tat x"}
    ledger.ingest([event(state, 1, "job", "r", None, [], [table("b", 5)], errorMessage=error)])
    assert rows(store_url, "SELECT error_type, error_message FROM meta_failures") == [("IOException", "boom")]
    assert rows(store_url, "SELECT status FROM meta_pipeline_runs") == [("FAILURE",)]
    assert not query(store_url, "SELECT * FROM meta_dataset_metrics")


def test_old_openlineage_airflow_events_are_read(ledger, store_url):
    facets = {
        "parentRun": {"job": {"namespace": "n", "name": "etl"}, "run": {"runId": "scheduled__2026-08-03"}},
        "airflow_version": {"operator": "PostgresOperator", "airflowVersion": "2.3.0"},
        "airflow_runArgs": {"externalTrigger": False},
    }
    written = table("b", stats={"rowCount": 9, "size": 100})
    ledger.ingest(
        [
            event("START", 1, "etl.load", "r", **facets),
            event("COMPLETE", 2, "etl.load", "r", None, [table("a")], [written]),
        ]
    )
    assert rows(store_url, "SELECT pipeline_name, node_name, status, rows_processed FROM meta_node_runs") == [
        ("etl", "load", "SUCCESS", 9)
    ]
    assert rows(store_url, "SELECT upstream_name, downstream_name FROM meta_lineage_edges") == [("a", "b")]


def test_job_and_dataset_events(ledger, store_url):
    def job(minute, source):
        return {
            key: value
            for key, value in event(None, minute, "view", "", None, [table(source)], [table("v")]).items()
            if key not in ("run", "eventType")
        }

    schema = {"fields": [{"name": "id", "type": "int"}, {"name": "at", "fields": [{"name": "zone"}]}]}
    assert (
        ledger.ingest(
            [job(2, "new"), job(1, "old"), {"eventTime": "2026-08-03T00:00:00", "dataset": table("v", schema=schema)}]
        ).accepted
        == 3
    )
    assert [one.name for one in ledger.upstream("v")] == ["new"]
    assert rows(store_url, "SELECT kind, column_count, refreshed_at FROM meta_dataset_metrics") == [
        ("observation", 3, None)
    ]


def test_ignored_pipelines_and_secrets_are_left_out(ledger, store_url, write_config, home):
    write_config("system: {ignore: 'scratch*'}")
    secret = {"namespace": "postgres://etl:made-up-pw9@db:5432", "name": "t"}
    ledger.ingest(
        [
            event("COMPLETE", 1, "scratch_1", "x"),
            event("FAIL", 1, "job", "r", None, [secret], errorMessage={"message": "password=made-up-pw9"}),
        ]
    )
    assert column(store_url, "SELECT pipeline_name FROM meta_pipeline_runs") == ["job"]
    assert "made-up-pw9" not in str(query(store_url, "SELECT * FROM meta_openlineage_runs"))


LINE = json.dumps(GOOD)
OTHER = json.dumps(event("COMPLETE", 2, "jöb", "r2"), ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        f"{LINE}\n{OTHER}\n".encode(),
        f"\ufeff{LINE}\r\n\r\n{OTHER}".encode(),
        f"{LINE}\r{OTHER}".encode("utf-16"),
        f"{LINE}\n{OTHER}".encode("cp1252"),
        json.dumps([GOOD, json.loads(OTHER)], indent=2).encode(),
        gzip.compress(f"[{LINE},{OTHER}]".encode()),
    ],
    ids=["lines", "bom", "utf-16", "windows", "array", "gzip"],
)
def test_each_form_of_file_gives_the_same(tmp_path, sqlite_url, content, monkeypatch):
    monkeypatch.setattr("pipeledger.openlineage.documents._CHUNK", 7)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "events.JSON").write_bytes(content)
    assert "Ingested 2 events." in cli("ingest", tmp_path / "in").out
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert cli("ingest", "-").code == 0
    assert column(sqlite_url, "SELECT pipeline_name FROM meta_pipeline_runs ORDER BY 1") == ["job", "jöb"]


def test_good_events_are_kept_and_bad_ones_named_by_line(tmp_path, sqlite_url):
    lines = [
        LINE[:80],
        json.dumps(GOOD | {"eventTime": "yesterday"}),
        json.dumps(GOOD | {"outputs": [{}]}),
        '{"a":' * 300 + "1" + "}" * 300,
        '{"a":' * 100_000,
        json.dumps(GOOD | {"pad": "x" * 17 * 1024 * 1024}),
        "not json",
        LINE,
    ]
    (path := tmp_path / "events.jsonl").write_text("\n".join(lines))
    result = cli("ingest", path, "--json")
    reasons = [
        "not valid JSON",
        "eventTime is not a time",
        "outputs[0].name is missing",
        "200 levels",
        "200 levels",
        "16 MiB",
        "not valid JSON",
    ]
    assert (result.code, result.json["accepted"]) == (1, 1)
    assert [one["place"] for one in result.json["rejections"]] == [f"{path}:{line}" for line in range(1, 8)]
    assert all(reason in one["reason"] for reason, one in zip(reasons, result.json["rejections"], strict=True))


def test_gzip_that_is_cut_short_keeps_what_came_before(tmp_path):
    (path := tmp_path / "events.gz").write_bytes(gzip.compress(f"{LINE}\n{OTHER}\n".encode())[:-6])
    result = cli("ingest", path)
    assert (result.code, "Ingested 2 events" in result.out, "cut short" in result.err) == (1, True, True)
    assert cli("ingest", tmp_path / "absent").code == 2


def test_event_that_is_repeated_after_cleanup_has_deleted_its_family_counts_once(store_url, clock):
    children = [event("COMPLETE", n, "app.insert", f"c{n}", ("app", "a"), [], [table("t", n)]) for n in (1, 2, 3)]
    family = [event("START", 0, "app", "a"), *children, event("COMPLETE", 9, "app", "a")]
    with Ledger() as ledger:
        ledger.ingest(family)
        clock.tick(column(store_url, "SELECT run_end_at FROM meta_pipeline_runs")[0], days=100)
        assert cli("cleanup", "--trust-clock").code == 0
        assert column(store_url, "SELECT count(*) FROM meta_openlineage_runs") == [0]
        for repeated in family[::-1]:
            ledger.ingest([repeated])
            assert rows(store_url, "SELECT nodes_total, rows_processed FROM meta_pipeline_runs") == [(3, 6)]
        assert column(store_url, "SELECT count(*) FROM meta_dataset_metrics") == [3]
        ledger.ingest([GOOD])
    assert column(store_url, "SELECT count(*) FROM meta_pipeline_runs") == [2]


def test_dataset_that_a_new_rule_masks_keeps_its_history_and_counts_once(store_url, clock, write_config):
    def load(state, minute, run, count):
        with Ledger() as ledger:
            ledger.ingest([event(state, minute, "job", run, None, [], [table("feeds/ACME-42/orders", count)])])

    sla = "datasets: [{match: {name: 'feeds/*'}, freshness_sla: 1d}]"
    write_config(sla)
    load("COMPLETE", 1, "first", 10)
    load("RUNNING", 2, "second", 4)
    write_config(sla + "\nsystem: {redact: ['ACME-\\d+']}")
    load("COMPLETE", 3, "second", 20)
    load("COMPLETE", 1, "first", 10)
    load("COMPLETE", 4, "third", 30)
    assert column(store_url, "SELECT rows_processed FROM meta_pipeline_runs ORDER BY run_end_at") == [10, 20, 30]
    (shown,) = column(store_url, "SELECT dataset_name FROM meta_dataset_freshness")
    assert shown.startswith("feeds/***/orders~")
    writes = rows(store_url, "SELECT dataset_name, row_count FROM meta_dataset_metrics ORDER BY observed_at")
    assert writes == [(shown, 10), (shown, 20), (shown, 30)]
    assert cli("verify").code == 0
