"""dbt-ol on its own, and beside a task that reports the same invocation."""

from dataclasses import replace
from importlib.util import find_spec

import pytest

from pipeledger import Ledger
from pipeledger.model.datasets import dataset_named
from pipeledger.model.events import CheckResult, Detail, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.openlineage.translation import translate
from pipeledger.transport import PipeledgerTransport
from tests.support.clock import at
from tests.support.openlineage import event, of_type, table
from tests.support.orders import in_every_order, rows
from tests.support.past_runs import past_run, store
from tests.support.sql import column

ROOT, TASK = ("dbt-run-shop", "root"), ("etl.build", "t")
NAMED = {"dbt_run": {"invocation_id": "inv-1"}}
ORDERS = dataset_named("postgres://db:5432", "dw.s.orders")
DAG_RUN = RunKey(PipelineId("etl"), "airflow", "manual_1")
ENDED_AT = at("2026-08-03 02:07")


def dbt(job_type, *events, version="1.50.0"):
    producer = f"https://github.com/OpenLineage/OpenLineage/tree/{version}/integration/dbt"
    return [one | {"producer": producer} for one in of_type("DBT", job_type, events)]


def root(parent=None, start=NAMED, end=NAMED):
    return dbt("JOB", event("START", 1, *ROOT, parent, **start), event("FAIL", 6, *ROOT, parent, **end))


def model(minute=2, **facets):
    datasets = [table("dw.s.raw")], [table("dw.s.orders", 3, **facets)]
    return dbt("MODEL", event("COMPLETE", minute, "orders", f"model {minute}", ROOT, *datasets, **NAMED))


def assertion(name, success, **more):
    return {"assertion": "unique", "name": name, "success": success, "severity": "error"} | more


def results(*assertions, state="FAIL", version="1.50.0", **facets):
    judged = table("dw.s.orders", dataQualityAssertions={"assertions": assertions})
    about = "orders.test", "test", ROOT, [judged], [table("dw.s_dbt_test__audit.unique_id")]
    return dbt("TEST", event("START", 4, *about, **NAMED), event(state, 5, *about, **NAMED, **facets), version=version)


NODES = [*model(), *results(assertion("unique_id", False, actual="2"))]


def task(*invocations, check=False):
    """Return the plugin's reports of the task that ran dbt, and of its run."""
    checks = (CheckResult(ORDERS, "unique_id", False),) if check else ()
    detail = Detail(dbt_invocations=invocations, checks=checks)
    return [replace(one, run=DAG_RUN) for one in past_run("etl", ENDED_AT, node="build", error="exit 1", detail=detail)]


def provider():
    facet = {"dagRun": {"dag_id": "etl", "run_id": "manual_1"}, "task": {"task_id": "build"}}
    return [event("FAIL", 7, *TASK, ("etl", "d"), airflow=facet | {"taskInstance": {"try_number": 1}})]


def assert_only_the_task_is_left(url):
    assert column(url, "SELECT pipeline_name FROM meta_pipelines") == ["etl"]
    for name in ("node_runs", "failures"):
        assert rows(url, f"SELECT pipeline_name, node_name FROM meta_{name}") == [("etl", "build")]
    for name in ("active_runs", "dataset_metrics", "checks", "lineage_edges"):
        assert not rows(url, f"SELECT * FROM meta_{name}")


@pytest.mark.parametrize(
    "parts",
    [
        [[*root(), *NODES]],
        [root(start={})],
        [root(start={}, end={}), NODES],
        [[*root(TASK), *NODES]],
        [[*root(TASK), *NODES, *provider()]],
    ],
    ids=["no parent", "start lacks the id", "root lacks the id", "parent unseen", "parent seen"],
)
def test_invocation_that_a_task_holds_yields_nothing_in_any_order(tmp_path, parts):
    assert_only_the_task_is_left(in_every_order(tmp_path, *parts, lambda url: store(task("inv-1"), url=url)))


def test_large_invocation_is_retracted_and_another_is_left_alone(ledger, store_url):
    ledger.ingest([*root(), *(one for minute in range(20) for one in model(minute))])
    store(task("inv-0"))
    assert column(store_url, "SELECT count(*) FROM meta_dataset_metrics") == [20]
    store(task("inv-1"))
    ledger.ingest(NODES)
    assert_only_the_task_is_left(store_url)
    assert not rows(store_url, "SELECT * FROM meta_openlineage_runs")
    assert not rows(store_url, "SELECT * FROM meta_openlineage_index")


def test_airflow_task_that_carries_dbts_facets_is_not_discarded():
    (made,) = provider()
    made["run"]["facets"] |= NAMED
    assert [(report.job_type, report.dbt_invocation) for report in translate(made)] == [(None, None)]


@pytest.fixture
def emit(monkeypatch):
    """Send events through the transport, from the process of an Airflow task."""
    for name, value in {"DAG_ID": "etl", "DAG_RUN_ID": "manual_1", "TASK_ID": "build", "TRY_NUMBER": "1"}.items():
        monkeypatch.setenv(f"AIRFLOW_CTX_{name}", value)

    def send(events, url):
        monkeypatch.setenv("PIPELEDGER_URL", url)
        for one in events:
            PipeledgerTransport().emit(one)

    return send


@pytest.mark.skipif(not find_spec("airflow"), reason="The transport counts under a task only beside Airflow.")
@pytest.mark.parametrize("parent", [None, TASK])
def test_in_a_task_that_finds_no_artifacts_the_transports_events_count_under_it(tmp_path, emit, parent):
    start, end = root(parent)
    parts = (lambda url: emit([start, *NODES, end], url)), (lambda url: store(task(), url=url))
    url = in_every_order(tmp_path, *parts, *([provider()] if parent else []))
    assert column(url, "SELECT pipeline_name FROM meta_pipelines") == ["etl"]
    assert rows(url, "SELECT node_name, attempt, rows_processed FROM meta_node_runs") == [("build", 1, 3)]
    assert rows(url, "SELECT node_name, check_name, passed FROM meta_checks") == [("build", "unique_id", False)]
    assert rows(url, "SELECT node_name, downstream_name FROM meta_lineage_edges") == [("build", "dw.s.orders")]


def test_in_a_task_that_finds_them_the_transports_events_yield_nothing(tmp_path, emit):
    parts = (lambda url: emit([*root(), *NODES], url)), (lambda url: store(task("inv-1"), url=url))
    assert_only_the_task_is_left(in_every_order(tmp_path, *parts))


def test_where_airflow_does_not_report_dbt_keeps_its_own_run(sqlite_url, emit, mocker):
    mocker.patch("pipeledger.transport.find_spec", return_value=None)
    emit(root(), sqlite_url)
    assert rows(sqlite_url, "SELECT pipeline_name, status FROM meta_pipeline_runs") == [("dbt-run-shop", "FAILURE")]


@pytest.fixture
def running_task(sqlite_url, clock, configure):
    configure()
    clock.now = ENDED_AT
    store([RunStarted(DAG_RUN, at("2026-08-03 02:00"))])


def ingest(events):
    with Ledger() as ledger:
        ledger.ingest(events)


@pytest.mark.parametrize("by_transport", [False, True])
@pytest.mark.usefixtures("running_task")
def test_nobody_is_paged_before_the_task_has_reported(sqlite_url, clock, webhook, emit, by_transport):
    start, end = root()
    for events, seconds in (([start, *NODES], 600), ([end], 20)):
        emit(events, sqlite_url) if by_transport else ingest(events)
        clock.tick(seconds=seconds)
    assert not webhook.bodies
    store(task("inv-1", check=True))
    clock.tick(seconds=1)
    assert len(webhook.bodies) == 1
    clock.tick(minutes=1)
    assert set(column(sqlite_url, "SELECT pipeline_name FROM meta_alerts WHERE pipeline_name IS NOT NULL")) == {"etl"}
    assert len(webhook.bodies) == 1


@pytest.mark.parametrize(("own", "seconds"), [(root(), 30), (root()[:1], 900)], ids=["ended", "killed"])
@pytest.mark.usefixtures("running_task")
def test_failure_that_no_task_claims_is_told_after_the_wait(clock, webhook, own, seconds):
    ingest([*own, *NODES])
    clock.tick(seconds=seconds - 1)
    assert not webhook.bodies
    clock.tick(seconds=1)
    assert len(webhook.bodies) == 1


@pytest.mark.parametrize("facets", [{}, {"errorMessage": {"message": "Got 2 results, configured to fail if != 0"}}])
def test_failed_test_is_one_failure_and_one_message(sqlite_url, clock, configure, webhook, facets):
    configure()
    clock.now = ENDED_AT
    ingest([*root(), *model(), *results(assertion("unique_id", False, actual="2"), **facets)])
    clock.tick()
    error = "The check unique_id of dw.s.orders did not pass. Found 2."
    assert rows(sqlite_url, "SELECT error_code, error_message FROM meta_failures") == [("check_failed", error)]
    assert column(sqlite_url, "SELECT error_summary FROM meta_pipeline_runs")[0].endswith(error)
    assert len(webhook.bodies) == 1
    assert column(sqlite_url, "SELECT dataset_name FROM meta_datasets ORDER BY 1") == ["dw.s.orders", "dw.s.raw"]


@pytest.mark.parametrize(
    ("events", "status", "checks"),
    [
        (results(assertion("a", False)), "SKIPPED", []),
        (results(assertion("a", False, actual="0"), state="ABORT"), "SKIPPED", []),
        (results(assertion("a", False), assertion("b", True, actual="0")), "SUCCESS", [("b", True)]),
        (results(assertion("a", False), state="COMPLETE", version="1.30.1"), "SUCCESS", [("a", False)]),
    ],
    ids=["from artifacts", "from logs", "beside one that ran", "from a version with no counts"],
)
def test_skipped_test_has_no_result(sqlite_url, events, status, checks):
    ingest(events)
    assert column(sqlite_url, "SELECT status FROM meta_node_runs") == [status]
    assert rows(sqlite_url, "SELECT check_name, passed FROM meta_checks") == checks


def test_statements_and_a_singular_tests_second_report_are_left_out():
    statement = dbt("SQL", event("FAIL", 1, "orders.sql.1", "s", ("orders", "m"), **NAMED))
    singular = dbt("TEST", event("FAIL", 1, "test.no_gaps", "t", ROOT, [table("dw.s.orders")], test={"tests": [{}]}))
    singular[0]["job"]["facets"]["dbt_node"] = {"unique_id": "test.no_gaps"}
    assert [translate(one) for one in (*statement, *singular)] == [[], []]


def output_of(**facets):
    ((report,),) = map(translate, model(**facets))
    return report.detail.outputs[0]


def test_cte_is_no_table_and_its_columns_are_untraced():
    sources = {"id": "final", "amount": "dw.s.raw", "rate": "dw.s.seed"}
    fields = {name: {"inputFields": [table(source) | {"field": name}]} for name, source in sources.items()}
    edges = output_of(columnLineage={"fields": fields}).column_edges
    assert [(edge.column, edge.kind, edge.upstream and edge.upstream.name) for edge in edges] == [
        ("id", "untraced", None),
        ("amount", "direct", "dw.s.raw"),
        ("rate", "direct", "dw.s.seed"),
    ]


def test_ephemeral_model_is_no_table():
    (made,) = model()
    made["inputs"].append(table("dw.s.inlined", dbt_model={"config": {"materialized": "ephemeral"}}))
    assert [one.name for one in translate(made)[0].detail.inputs] == ["dw.s.raw"]


@pytest.mark.parametrize(
    ("second", "columns"),
    [
        ({"description": ""}, None),
        ({"description": "", "type": "text"}, None),
        ({"type": "text"}, (("id", "int"), ("mail", "text"))),
    ],
)
def test_only_the_catalogs_columns_are_a_schema(second, columns):
    fields = [{"name": "id", "type": "int", "description": "The key"}, {"name": "mail"} | second]
    assert output_of(schema={"fields": fields}).columns == columns
