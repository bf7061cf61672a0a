"""Each view's rule at its boundaries, read with plain SQL. No test here ticks unless it says so."""

import math
import time
from datetime import UTC, date, datetime, timedelta

import pytest

from pipeledger.model.events import AttemptReported, Detail, Failure, Outcome, Output
from pipeledger.model.ids import DatasetId, PipelineId
from pipeledger.store import tables
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query

VIEWS = [
    "vw_pipeline_health_status",
    "vw_exec_overview",
    "vw_table_freshness",
    "vw_pipeline_sla_status",
    "vw_exec_current_issues",
    "vw_pipeline_risk",
    "vw_cost_summary",
    "vw_sla_compliance",
]


@pytest.fixture(autouse=True)
def _stay_within_one_day():
    left = 86_400 - time.time() % 86_400
    time.sleep(left + 1 if left < 30 else 0)


def day(days_back, *, last_moment=False):
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days_back)
    return start + timedelta(hours=23, minutes=59, seconds=59) * last_moment


def history(name, successes, failures, days_back=1, **options):
    """Runs on one day, the failures first."""
    errors = ["boom"] * failures + [None] * successes
    return [
        event
        for index, error in enumerate(errors)
        for event in past_run(name, day(days_back) + timedelta(minutes=index), error=error, **options)
    ]


def read(url, view, *names, by="pipeline_name"):
    rows = query(url, f"SELECT * FROM {view}")
    assert len({row[by] for row in rows}) == len(rows)
    return {row[by]: tuple(row[name] for name in names) if names[1:] else row[names[0]] for row in rows}


def test_views_of_an_empty_store_are_empty(store_url):
    cli("db", "upgrade")
    assert [query(store_url, f"SELECT * FROM {view}") for view in VIEWS] == [[]] * 8


def test_views_follow_the_tables_into_a_schema(postgres, write_config):
    url = postgres.create_database()
    write_config("system: {schema: ledger}")
    store(past_run("orders", ago(hours=1)), url=url)
    assert column(url, "SELECT health_status FROM ledger.vw_pipeline_health_status") == ["GREEN"]


def test_health_status(store_url, write_config):
    write_config("""
        pipelines:
          - {pipeline: monthly, freshness_sla: 31d}
          - {pipeline: stopped_with_sla, freshness_sla: 1d}
          - {pipeline: breached, freshness_sla: 1h}
          - {pipeline: weekly, freshness_sla: 7d}
    """)
    store(
        history("last_failed", 20, 0, days_back=2) + past_run("last_failed", ago(minutes=1), error="boom"),
        history("nine_in_ten", 9, 1),
        history("eight_in_nine", 8, 1),
        past_run("stopped", day(7, last_moment=True)),
        past_run("seventh_day", day(6)),
        past_run("monthly", ago(days=20)),
        past_run("stopped_with_sla", ago(days=20)),
        past_run("breached", ago(minutes=61)),
        past_run("weekly", ago(days=3)),
        past_run("under_48h", ago(hours=47, minutes=58)),
        past_run("over_48h", ago(hours=48, minutes=1)),
    )
    assert read(store_url, "vw_pipeline_health_status", "health_status", "runs_7d", "success_rate_7d") == {
        "last_failed": ("RED", 21, pytest.approx(20 / 21)),
        "nine_in_ten": ("AMBER", 10, 0.9),
        "eight_in_nine": ("RED", 9, pytest.approx(8 / 9)),
        "stopped": ("RED", 0, None),
        "seventh_day": ("AMBER", 1, 1),
        "monthly": ("GREEN", 0, None),
        "stopped_with_sla": ("RED", 0, None),
        "breached": ("AMBER", 1, 1),
        "weekly": ("GREEN", 1, 1),
        "under_48h": ("GREEN", 1, 1),
        "over_48h": ("AMBER", 1, 1),
    }
    found = read(store_url, "vw_pipeline_health_status", "health_reason", "hours_since_last_run")
    assert found["over_48h"] == ("No run in 48 hours", pytest.approx(48.02, abs=0.05))
    assert found["stopped"][0] == "No run in 7 days"


def test_pipeline_that_stopped_turns_red_by_the_clock_alone(store_url, write_config, mocker):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 6h}]")
    then = ago(days=8)
    mocker.patch("pipeledger.model.times.datetime", wraps=datetime, now=lambda zone: then)
    store(past_run("orders", then))
    mocker.stopall()
    assert column(store_url, "SELECT state FROM meta_sla_status") == ["MET"]
    assert column(store_url, "SELECT success_rate_7d FROM meta_pipeline_health") == [1]
    assert column(store_url, "SELECT health_status FROM vw_pipeline_health_status") == ["RED"]
    assert read(store_url, "vw_pipeline_sla_status", "sla_rag", "sla_met") == {"orders": ("RED", False)}


def test_exec_overview(store_url, write_config):
    write_config("system: {cost_per_compute_hour: 6}")  # a dollar a run
    store(
        history("a", 29, 71, days_back=6),
        past_run("a", day(7, last_moment=True)),
        past_run("b", day(13), error="boom"),
        *(past_run("b", day(days)) for days in (14, 29, 30, 89, 90)),
        past_run("idle", day(20), environment="staging"),
    )
    rows = {row.pop("environment"): row for row in query(store_url, "SELECT * FROM vw_exec_overview")}
    assert rows["default"] == {
        "project": "default",
        "runs_7d": 100,
        "runs_30d": 104,
        "runs_90d": 106,
        "success_rate_7d": 0.29,
        "success_rate_30d": pytest.approx(32 / 104),
        "success_rate_90d": pytest.approx(34 / 106),
        "cost_7d": pytest.approx(100),
        "cost_30d": pytest.approx(104),
        "trend_7d": pytest.approx(0.29 - 0.5),
        "reliability_score": 29,
    }
    idle = rows["staging"]
    assert [idle[name] for name in ("runs_7d", "success_rate_7d", "trend_7d", "reliability_score")] == [0, *[None] * 3]


def test_reliability_score_is_rounded_down(store_url):
    store(history("a", 2, 1))
    assert column(store_url, "SELECT reliability_score FROM vw_exec_overview") == [66]


def test_table_freshness(store_url, write_config):
    write_config("""
        datasets:
          - {match: {name: "sla.*"}, freshness_sla: 10h}
          - {dataset: never, freshness_sla: 10h}
    """)
    minutes = {"sla.a": 298, "sla.b": 301, "sla.c": 598, "sla.d": 601}
    minutes |= {"free.a": 358, "free.b": 361, "free.c": 1438, "free.d": 1441}
    store(
        *(
            past_run(name, ago(minutes=age), detail=Detail(outputs=(Output(DatasetId("default", name)),)))
            for name, age in minutes.items()
        )
    )
    expected = {"a": ("Fresh", "GREEN"), "b": ("Warning", "AMBER"), "c": ("Warning", "AMBER"), "d": ("Stale", "RED")}
    assert read(store_url, "vw_table_freshness", "freshness_status", "freshness_rag", by="dataset_name") == {
        name: expected[name[-1]] for name in minutes
    } | {"never": ("Unknown", "RED")}
    ages = read(store_url, "vw_table_freshness", "hours_since_update", "freshness_sla", by="dataset_name")
    assert ages["sla.d"] == (pytest.approx(10.02, abs=0.05), "10h")


def test_sla_status(store_url, write_config):
    write_config("""
        pipelines:
          - {match: {name: "*"}, freshness_sla: 2h, owner: ana}
          - {pipeline: high_failed, business_criticality: High}
          - {pipeline: low_failed, business_criticality: Low}
          - {pipeline: no_sla, freshness_sla: none}
    """)
    ages = {"met": 118, "just_late": 121, "hour_late": 178, "later": 181}
    ages |= {"high_failed": 9, "low_failed": 9, "no_sla": 9}
    store(
        *(past_run(name, ago(minutes=age)) for name, age in ages.items()),
        *(past_run(name, ago(minutes=1), error="boom") for name in ("high_failed", "low_failed")),
    )
    assert read(store_url, "vw_pipeline_sla_status", "sla_rag", "sla_met", "hours_overdue") == {
        "met": ("GREEN", True, None),
        "just_late": ("AMBER", False, pytest.approx(1 / 60, abs=0.03)),
        "hour_late": ("AMBER", False, pytest.approx(58 / 60, abs=0.03)),
        "later": ("RED", False, pytest.approx(61 / 60, abs=0.03)),
        "high_failed": ("RED", True, None),
        "low_failed": ("GREEN", True, None),
    }


def test_current_issues_cite_the_failure_that_no_retry_mended(store_url, write_config):
    write_config("""
        pipelines:
          - {pipeline: high, business_criticality: High}
          - {pipeline: medium, business_criticality: Medium}
    """)
    run = past_run("high", ago(hours=1), error="the cause")
    then = ago(hours=1, minutes=5)
    for attempt, status, failure in ((1, "FAILURE", Failure("OSError", "a blip")), (2, "SUCCESS", None)):
        outcome = Outcome(status, status.lower(), then, then)
        run.append(AttemptReported(run[0].run, "extract", attempt, "orchestrator", then, outcome, None, failure))
    store(
        past_run("high", ago(hours=3), error="an earlier run"),
        run,
        past_run("medium", ago(hours=1), error="m"),
        past_run("plain", ago(hours=1), error="p"),
        history("mended", 1, 1),
        past_run("backfilled", ago(hours=2), period_end=day(0)),
        past_run("backfilled", ago(hours=1), period_end=day(30), error="of an older period"),
    )
    names = ("priority_order", "failed_node", "error_type", "error_message")
    assert read(store_url, "vw_exec_current_issues", *names) == {
        "high": (1, "load", "ValueError", "the cause"),
        "medium": (2, "load", "ValueError", "m"),
        "plain": (3, "load", "ValueError", "p"),
    }


def test_risk(store_url, write_config):
    write_config("""
        pipelines:
          - {match: {name: "high_*"}, business_criticality: High}
          - {pipeline: tenth, business_criticality: Medium}
    """)
    store(
        history("high_tenth", 9, 1, minutes=54),
        history("high_eleventh", 10, 1, minutes=0),
        history("tenth", 9, 1, minutes=594),
        history("twentieth", 19, 1, days_back=29, minutes=0),
        history("rarer", 20, 1, minutes=0),
        history("old", 0, 1, days_back=30),
        *(history(f"took_{minutes}", 1, 0, minutes=minutes) for minutes in (1, 130, 539, 59_940)),
    )
    assert read(store_url, "vw_pipeline_risk", "risk_level", "risk_score") == {
        "high_tenth": ("CRITICAL", pytest.approx(3 * (10 + 5))),
        "high_eleventh": ("MEDIUM", pytest.approx(300 / 11)),
        "tenth": ("HIGH", pytest.approx(2 * (10 + 10))),
        "twentieth": ("MEDIUM", pytest.approx(5)),
        "rarer": ("LOW", pytest.approx(100 / 21)),
        "old": ("LOW", 0),
    } | {
        f"took_{minutes}": ("LOW", pytest.approx(5 * math.log10(minutes / 60 + 1), abs=1e-6))
        for minutes in (1, 130, 539, 59_940)
    }


def test_cost_summary(store_url, write_config):
    write_config("system: {cost_per_compute_hour: 2}")
    store(
        *(past_run("flat", day(days), minutes=60) for days in range(31)),
        past_run("new", day(6), minutes=30),
        *(past_run("young", day(days), minutes=60) for days in range(29)),
        *(past_run("monthly", day(days), minutes=30) for days in (2, 32)),
        *(past_run("ended", day(days), minutes=30) for days in (7, 40)),
        past_run("unpriced", day(1), project="other"),
    )
    names = ("runtime_hours_7d", "runtime_hours_30d", "cost_7d", "cost_30d", "cost_source", "cost_trend")
    assert read(store_url, "vw_cost_summary", *names) == {
        "flat": (7, 30, 14, 60, "configured_rate", 0),
        "new": (0.5, 0.5, 1, 1, "configured_rate", None),
        "young": (7, 29, 14, 58, "configured_rate", None),
        "monthly": (0.5, 0.5, 1, 1, "configured_rate", None),
        "ended": (0, 0.5, 0, 1, "configured_rate", -1),
        "unpriced": (pytest.approx(1 / 6), pytest.approx(1 / 6), None, None, "none", None),
    }


def test_billed_cost_replaces_the_estimate(store_url, write_config, tmp_path):
    write_config("system: {cost_per_compute_hour: 2}")
    store(*(past_run(name, day(days), minutes=60) for name, days in (("a", 1), ("a", 2), ("b", 1))))
    bill = tmp_path / "bill.csv"
    bill.write_text(f"date,pipeline,cost\n{day(1):%F},a,10\n{day(1):%F},b,5\n")
    assert cli("cost", "import", bill, "--source", "cloud").code == 0
    assert read(store_url, "vw_cost_summary", "cost_7d", "cost_source") == {"a": (12, "mixed"), "b": (5, "cloud")}


def test_sla_compliance(store_url):
    store(past_run("orders", ago(hours=1)))
    query(store_url, "INSERT INTO dim_pipeline_context (pipeline_name, business_owner) VALUES ('orders', 'CFO')")
    subject = {"subject_key": PipelineId("orders", "default", "default").key, "subject": "orders"}
    subject |= {
        "subject_type": "pipeline",
        "project": "default",
        "environment": "default",
        "freshness_sla": "1h",
        "sla_label": "1h",
    }
    names = ("date", "owner", "met", "breaches", "minutes_late", "excused_minutes")
    days = [
        (date(2026, 1, 29), "ana", True, 0, 0, 0),
        (date(2026, 1, 30), "ana", False, 1, 30, 30),
        (date(2026, 1, 31), "bo", False, 2, 30, 29),
        (date(2026, 2, 1), "bo", True, 0, 0, 0),
    ]
    opened = Store(store_url)
    rows = [subject | dict(zip(names, values, strict=True)) for values in days]
    opened.write(lambda connection: connection.execute(tables.sla_history.insert(), rows))
    opened.close()
    names = ("owner", "business_owner", "days", "days_met", "compliance_rate", *names[3:])
    assert read(store_url, "vw_sla_compliance", *names, by="month") == {
        date(2026, 1, 1): ("bo", "CFO", 3, 2, pytest.approx(2 / 3), 3, 60, 59),
        date(2026, 2, 1): ("bo", "CFO", 1, 1, 1, 0, 0, 0),
    }


def test_retired_pipeline_leaves_the_views_of_the_present(store_url, write_config):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 1h}]")
    store(past_run("orders", ago(hours=1), error="boom"))
    cli("tick")
    listed = [view for view in VIEWS if query(store_url, f"SELECT * FROM {view}")]
    assert set(VIEWS) - set(listed) <= {"vw_table_freshness", "vw_sla_compliance"}
    assert cli("retire", "orders").code == 0
    assert [view for view in VIEWS if query(store_url, f"SELECT * FROM {view}")] == ["vw_sla_compliance"]


def test_retired_pipeline_keeps_its_past_cost(store_url, write_config):
    write_config("system: {cost_per_compute_hour: 6}")  # a dollar a run
    store(*(past_run("old", day(days)) for days in (1, 10, 40)), past_run("kept", day(1), error="boom"))
    assert cli("retire", "old").code == 0
    assert read(store_url, "vw_cost_summary", "cost_7d", "cost_30d", "cost_trend")["old"] == (1, 2, None)
    names = ("cost_7d", "cost_30d", "runs_30d", "success_rate_30d")
    assert read(store_url, "vw_exec_overview", *names, by="project") == {"default": (2, 3, 1, 0)}
    assert cli("retire", "kept").code == 0
    assert read(store_url, "vw_exec_overview", *names, by="project") == {"default": (2, 3, 0, None)}


def test_context_typed_by_hand_outlasts_the_config(store_url, write_config):
    def apply(criticality):
        write_config(f"pipelines: [{{match: {{name: '*'}}, business_criticality: {criticality}}}]")
        cli("config", "apply")

    store(*(past_run(name, ago(hours=1)) for name in ("typed", "edited", "declared", "long" * 1_250)))
    query(store_url, "INSERT INTO dim_pipeline_context (pipeline_name, business_criticality) VALUES ('typed', 'high ')")
    apply("Low")
    query(store_url, "UPDATE dim_pipeline_context SET notes = 'mine' WHERE pipeline_name = 'edited'")
    apply("Medium")
    expected = {"typed": "High", "edited": "Low", "declared": "Medium", "long" * 1_250: "Medium"}
    assert read(store_url, "vw_pipeline_risk", "business_criticality") == expected
    assert read(store_url, "dim_pipeline_context", "notes") == {"typed": None, "edited": "mine", "declared": None}
