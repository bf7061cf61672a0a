"""A made-up warehouse of 300 tables in two projects, with weeks of history and one source broken this morning.

To look at it:

    python -m tests.support.warehouse FOLDER
    PIPELEDGER_HOME=FOLDER pipeledger serve --every none
"""

import os
import random
import sys
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from unittest import mock

import yaml

from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.model.checks import failed_checks
from pipeledger.model.datasets import dataset_label
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import (
    AttemptReported,
    CheckResult,
    Detail,
    Outcome,
    Output,
    PipelineDeclared,
    RunFinished,
)
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import DEFAULT, PipelineId, RunKey
from pipeledger.model.owners import join_owners
from pipeledger.model.partitions import Launch
from pipeledger.recorder.recorder import Recorder
from tests.support.sql import query
from tests.support.warehouse_tables import (
    BROKEN_TABLE,
    COLUMNS,
    DASHBOARDS,
    EXPORT_TABLE,
    FAR_DASHBOARD,
    FILTERED_TABLE,
    HEALTHY_MART,
    HUB,
    LATE_MART,
    NAMESAKE_TABLE,
    OTHER_TABLES,
    OWN_TABLES,
    PARTITIONED,
    UNTRACED_TABLE,
)
from tests.support.webhook import Webhook

__all__ = ["BROKEN_TABLE", "EXPORT_TABLE", "FAR_DASHBOARD", "FILTERED_TABLE", "HEALTHY_MART", "HUB", "LATE_MART"]
__all__ += ["NAMESAKE_TABLE", "PARTITIONED", "UNTRACED_TABLE"]

PROJECT, OTHER_PROJECT = "analytics", "marketing"
PLATFORM, FINANCE, SUPPLY = "data-platform@example.com", "finance-analytics@example.com", "Équipe Logistique"
GROWTH, PRODUCT = "growth@example.com", "product-insights@example.com"
TEAMS = (PLATFORM, FINANCE, SUPPLY, GROWTH, PRODUCT)
#: The one route takes PLATFORM's alerts, so FINANCE and SUPPLY are told nothing. It is set only while filling.
ROUTE_VARIABLE = "PLATFORM_CHAT_URL"

#: PLATFORM's. Its task BROKEN_TASK failed three times this morning, so LATE_PIPELINES did not run.
BROKEN_PIPELINE, BROKEN_TASK = "ingest_billing", "load_subscription_invoice_line_items"
LATE_PIPELINES = ("stage_billing", "transform_billing", "publish_billing", "transform_finance", "publish_finance")
ERROR = (
    'connection to server at "application-primary-prod" failed: FATAL: the role "etl_reader" may not log in\n'
    "DETAIL: The role expired at midnight.\n"
    "HINT: Extend it with ALTER ROLE ... VALID UNTIL."
)
#: Both projects have one of this name. In PROJECT it is owned by FINANCE and PLATFORM.
SHARED_PIPELINE = "publish_finance"
#: SUPPLY's. Of the 150 tasks of its last run, the last 8 failed; the 4 that are mapped were tried three times.
WIDE_PIPELINE, MAPPED_TASK = "export_statutory_filings", "submit_filing"
FAILED_MAP_KEYS = ("0", "1", "2", "3")
FAILED_TASKS = ("reconcile_receipts", "archive_receipts", "notify_auditors", "record_submissions")
#: GROWTH's. It writes PARTITIONED, and has no run for the day that began GAP_DAYS_AGO midnights before the last.
PARTITIONED_PIPELINE, GAP_DAYS_AGO = "sessionize_clickstream", 4
#: These have run daily for HISTORY_DAYS, with a 26h SLA. Each run waits some minutes before its first task.
HISTORY_DAYS = 45
FLAKY_PIPELINE, SLOWING_PIPELINE, STEADY_PIPELINE = "sync_crm_contacts", "score_churn_risk", "refresh_exchange_rates"
#: On these days ago a pipeline's run failed, and only the next day's succeeded.
MISSES = {FLAKY_PIPELINE: (38, 24, 9), STEADY_PIPELINE: (17,)}
#: A warning, which fails on HEALTHY_MART's neighbour CHECKED_TABLE.
FAILED_CHECK = "accepted_range_amount"
CHECKED_TABLE = replace(HEALTHY_MART, name=HEALTHY_MART.name.replace("region", "segment"))

_DOMAIN_OWNERS = {"product": PRODUCT, "supply": SUPPLY, "growth": GROWTH, "billing": FINANCE, "finance": FINANCE}
_OWNERS = {
    SHARED_PIPELINE: join_owners([FINANCE, PLATFORM]),
    WIDE_PIPELINE: SUPPLY,
    PARTITIONED_PIPELINE: GROWTH,
    FLAKY_PIPELINE: GROWTH,
    SLOWING_PIPELINE: join_owners([GROWTH, PRODUCT]),
    STEADY_PIPELINE: FINANCE,
}
_VERBS = ("ingest", "stage", "build", "transform", "publish")


def pipeline_key(name, project=PROJECT):
    return PipelineId(name, project, DEFAULT).key


def dataset_key(dataset):
    return dataset.key(DEFAULT)


def config(project=PROJECT, source=None):
    datasets = [
        {"dataset": dataset_label(LATE_MART), "owner": [FINANCE, PLATFORM], "business_criticality": "High"},
        {"dataset": dataset_label(HUB), "owner": PRODUCT},
        {"dataset": dataset_label(HEALTHY_MART), "owner": SUPPLY},
        {"match": {"name": "analytics_prod.marts_billing.*_daily"}, "owner": FINANCE},
    ]
    datasets = [one | {"freshness_sla": "26h"} for one in datasets]
    datasets += [{"dataset": dataset_label(one), "owner": GROWTH, "partitions": {"every": "1d"}} for one in PARTITIONED]
    for dashboard, marts in DASHBOARDS.items():
        owner = _DOMAIN_OWNERS[dashboard.name.split(".")[1].partition("_")[0]]
        upstream = list(map(dataset_label, marts))
        datasets.append({"dataset": dashboard.name, "kind": "dashboard", "owner": owner, "upstream": upstream})
    document = {
        "project": project,
        "system": {"cost_per_compute_hour": 6.5} | ({"source": source} if source else {}),
        "datasets": datasets,
        "alerts": {
            "source_silent_after": "none",
            "routes": [{"match": {"owner": PLATFORM}, "to": [f"${{{ROUTE_VARIABLE}}}"]}],
        },
    }
    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)


def fill(home, url=None, *, project=PROJECT, source=None):
    """Write the config into `home`, and fill the store, by default the one in `home`. Return the store's URL.

    To show it inside an Airflow, give that deployment's project and source.
    """
    home = Path(home).absolute()
    home.mkdir(parents=True, exist_ok=True)
    (home / "pipeledger.yaml").write_text(config(project, source), encoding="utf-8")
    url = url or f"sqlite:///{home / 'pipeledger.db'}"
    story = _Story(project, datetime.now(UTC))
    with (
        Webhook() as chat,
        mock.patch.dict(os.environ, {ROUTE_VARIABLE: chat.url}),
        closing(Channel(Recorder(load_valid_settings(Options(url, home=str(home)))))) as channel,
    ):
        channel.deliver_directly(story.events())
        _backdate_slas(url, story, project)
        channel.tick()
    return url


def _backdate_slas(url, story, project):
    """Make each SLA as old as its subject's history."""
    update = "UPDATE meta_sla_terms SET valid_from = :at, sla_seen_at = :at, tally_from = :day"
    keys = ", ".join(f"'{pipeline_key(name, project)}'" for name in (*MISSES, SLOWING_PIPELINE))
    for moment, where in ((story.now - timedelta(hours=29), ""), (story.began_at, f" WHERE subject_key IN ({keys})")):
        query(url, update + where, at=str(moment.replace(tzinfo=None)), day=str(moment.date()))


class _Story:
    def __init__(self, project, now):
        self.project, self.now, self.chance = project, now, random.Random(20)
        self.began_at = now - timedelta(days=HISTORY_DAYS, hours=8)
        self.pipelines = set()

    def events(self):
        runs = [*self._history(), *self._partitions(), *self._wide_runs()]
        runs += [*self._builds(OWN_TABLES, self.project), *self._builds(OTHER_TABLES, OTHER_PROJECT)]
        runs.sort(key=lambda events: events[-1].ended_at)
        declared = [self._declared(one) for one in sorted(self.pipelines, key=lambda one: one.key)]
        return declared + [event for events in runs for event in events]

    def _declared(self, pipeline):
        verb, _, domain = pipeline.name.partition("_")
        owner = _OWNERS.get(pipeline.name) or (PLATFORM if verb in _VERBS[:3] else _DOMAIN_OWNERS[domain])
        has_sla = verb in ("transform", "publish") or pipeline.name in (*MISSES, SLOWING_PIPELINE)
        declaration = Declaration(
            GROWTH if pipeline.project == OTHER_PROJECT else owner,
            layer={"ingest": "raw", "stage": "staging", "transform": "intermediate", "publish": "mart"}.get(verb),
            freshness_sla="26h" if has_sla else None,
            runbook=f"https://wiki.example.com/runbooks/{pipeline.name}" if verb == "ingest" else None,
            launch=Launch("airflow", "3.3.2"),
        )
        return PipelineDeclared(pipeline, "airflow", self.began_at, declaration)

    def _run(self, name, started_at, tasks, *, project=None, **finished):
        """Tasks are (name, map key, minutes, detail, the error of each try or None), and run one after another."""
        pipeline = PipelineId(name, project or self.project)
        self.pipelines.add(pipeline)
        key = RunKey(pipeline, "airflow", f"scheduled__{started_at:%Y-%m-%dT%H:%M}:00+00:00")
        at, events, has_failed = started_at + timedelta(minutes=self.chance.uniform(1, 4)), [], False
        for task, map_key, minutes, detail, errors in tasks:
            for attempt, error in enumerate(errors, 1):
                began, at = at, at + timedelta(minutes=minutes)
                outcome = Outcome(*(("FAILURE", "failed") if error else ("SUCCESS", "success")), began, at)
                trace = f'Traceback (most recent call last):\n  File "dags/{name}.py", line 41, in {task}\n{error}'
                failure = failure_from_text("OperationalError", error, trace) if error else None
                events.append(
                    AttemptReported(key, task, attempt, "orchestrator", at, outcome, map_key, failure, detail)
                )
            has_failed = has_failed or bool(errors[-1])
        status = ("FAILURE", "failed") if has_failed else ("SUCCESS", "success")
        return [*events, RunFinished(key, *status, started_at, at, at, "scheduled", **finished)]

    def _builds(self, tables, project):
        def place(table):
            return _VERBS.index(table.pipeline.partition("_")[0]), table.pipeline

        for order, (name, group) in enumerate(groupby(sorted(tables, key=place), lambda table: table.pipeline)):
            own = list(group)
            is_late = project == self.project and name in LATE_PIPELINES
            # Only what the story needs has a second run, which keeps the filling quick.
            for days in [1] if is_late else [1, 0] if name == BROKEN_PIPELINE else [0]:
                started_at = self.now - timedelta(days=days, minutes=480 - order * 10)
                yield self._run(name, started_at, [self._build(one, days) for one in own], project=project)

    def _build(self, table, days):
        if table.id == BROKEN_TABLE and days == 0:
            return table.task, None, 0.5, Detail(outputs=(Output(table.id),)), [ERROR] * 3
        checks = ()
        if ".marts_" in table.id.name:
            checks = (CheckResult(table.id, "not_null_account_id", True), CheckResult(table.id, "unique_id", True))
        if table.id == CHECKED_TABLE:
            checks += (CheckResult(table.id, FAILED_CHECK, False, "warning", "14 rows have an amount below 0."),)
        rows = random.Random(table.id.name).randrange(1_000, 4_000_000) - days * 17
        output = Output(table.id, rows, columns=COLUMNS, column_edges=table.column_edges)
        detail = Detail(table.inputs, (output,), checks=checks, failed_checks=failed_checks(checks))
        return table.task, None, self.chance.uniform(0.2, 0.6), detail, [None]

    def _history(self):
        for days in range(HISTORY_DAYS, -1, -1):
            for name, minutes in ((FLAKY_PIPELINE, 12), (SLOWING_PIPELINE, 110 - days * 2), (STEADY_PIPELINE, 4)):
                errors = [None]
                if days in MISSES.get(name, ()):
                    errors = [f"The API answered 503 for request {self.chance.randrange(10**6)}."] * 2
                elif name == FLAKY_PIPELINE and days % 4 == 1:
                    errors = ["The API answered 429: too many requests.", None]
                tasks = [("prepare", None, 1, Detail(), [None])]
                tasks.append(
                    (name.partition("_")[0], None, minutes * self.chance.uniform(0.95, 1.05), Detail(), errors)
                )
                yield self._run(name, self.now - timedelta(days=days, hours=7), tasks)

    def _partitions(self):
        midnight = self.now.replace(hour=0, minute=0, second=0, microsecond=0)
        for days in range(12, 0, -1):
            day = midnight - timedelta(days=days)
            end, tasks = day + timedelta(days=1), []
            for place, task in enumerate(("land_page_views", "stage_page_views", "build_sessions")):
                output = Output(PARTITIONED[place], self.chance.randrange(880_000, 900_000), partition=f"{day:%F}")
                tasks.append((task, None, 3, Detail(PARTITIONED[:place][-1:], (output,)), [None]))
            if days != GAP_DAYS_AGO:
                started_at = min(end + timedelta(hours=1), self.now - timedelta(minutes=20))
                yield self._run(PARTITIONED_PIPELINE, started_at, tasks, period_end=end, logical_date=day)

    def _wide_runs(self):
        export = Detail((HEALTHY_MART,), (Output(EXPORT_TABLE, 146),))
        yield self._run(WIDE_PIPELINE, self.now - timedelta(hours=26), [(FAILED_TASKS[-1], None, 2, export, [None])])
        tasks = [(f"prepare_filing_for_jurisdiction_{number:03}", None, 0.3, Detail(), [None]) for number in range(142)]
        for key in FAILED_MAP_KEYS:
            errors = [f"The portal refused filing {key} on try {n}.\nStatus: 502\nBody: Bad Gateway" for n in (1, 2, 3)]
            tasks.append((MAPPED_TASK, key, 0.5, Detail(), errors))
        for task in FAILED_TASKS:
            detail = export if task == FAILED_TASKS[-1] else Detail()
            tasks.append((task, None, 0.3, detail, [f'relation "receipts" does not exist\nLINE 1: -- {task}']))
        yield self._run(WIDE_PIPELINE, self.now - timedelta(hours=2), tasks)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.write(f"{fill(sys.argv[1])}\n")
