import csv
import io
from dataclasses import replace

import pytest

from tests.support.cli import cli
from tests.support.page_reader import ADMIN, reading
from tests.support.past_runs import ago, flow, past_run, store

CONFIG = """
pipelines:
  - {pipeline: ingest, owner: [data@example.com, Équipe], freshness_sla: 1h}
  - {pipeline: report, owner: bigdata@example.com, freshness_sla: 9h}
datasets:
  - {dataset: raw.orders, owner: DATA@example.com, freshness_sla: 1h}
"""


@pytest.fixture(autouse=True)
def teams(store_url, configure):
    configure(CONFIG)
    store(
        past_run("ingest", ago(hours=3), detail=flow(outputs=["raw.orders", "raw.items"])),
        past_run("ingest", ago(hours=2), error="The key has expired."),
        [replace(one, run=replace(one.run, orchestrator="airflow")) for one in past_run("report", ago(hours=1))],
        past_run("stray", ago(hours=1)),
    )
    cli("tick")


def listed(get):
    rows = list(csv.reader(io.StringIO(get("/teams?format=csv").markup)))
    return [[row[0].lower(), *map(int, row[1:])] for row in rows[1:]]


def test_pipeline_with_two_owners_counts_for_both_and_makes_no_third_team():
    with reading() as get:
        # Open incidents, breached SLAs, SLAs, pipelines and datasets.
        assert listed(get) == [
            ["data@example.com", 1, 2, 2, 1, 1],
            ["équipe", 1, 1, 1, 1, 0],
            ["bigdata@example.com", 0, 0, 1, 1, 0],
            ["", 0, 0, 0, 1, 1],
        ]


def test_teams_page_has_its_own_incidents_and_subjects_alone():
    with reading() as get:
        shared, other = get("/team?owner=%C3%A9quipe"), get("/teams").follow("bigdata@example.com")
    assert "1 of 1 SLA is breached" in shared
    assert "The key has expired." in shared.part("incidents")
    assert shared.part("pipelines").texts("a") == ["ingest"]
    assert "All data is on time" in other
    assert other.part("pipelines").texts("a") == ["report"]
    assert "ingest" not in other


def test_user_who_may_read_one_dag_learns_of_no_other_team():
    with reading(replace(ADMIN, dag_ids=frozenset(["report"]))) as get:
        assert listed(get) == [["bigdata@example.com", 0, 0, 1, 1, 0]]
        assert "Nothing that you may see has this owner." in get("/team?owner=data@example.com", 404)
