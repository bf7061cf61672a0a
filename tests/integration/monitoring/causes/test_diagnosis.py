from datetime import timedelta

import pytest

from pipeledger.model.declarations import Declaration
from pipeledger.model.events import PipelineDeclared
from pipeledger.model.ids import PipelineId
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.marts import MARTS, build, extract
from tests.support.past_runs import flow, in_flight, past_run

DAY = timedelta(days=1)


def test_why_shows_the_path_the_error_the_owner_and_the_log(store_url, clock, configure):
    configure("""
        pipelines: [{pipeline: extract, owner: ingest@example.com}]
        datasets: [{dataset: mart.t00, freshness_sla: 26h}, {dataset: dash.board, upstream: mart.t00}]
    """)
    clock.store(extract(at("2026-08-03 02:00")), build(at("2026-08-03 03:00"), MARTS[:1]))
    assert "Nothing is wrong" in cli("why", "t00").out
    clock.store(past_run("extract", at("2026-08-04 02:00"), error="the API is down", url="http://logs/1"))
    clock.tick("2026-08-04 06:00")
    found = cli("why", "board", "--json").json
    assert [step["name"] for step in found["path"]] == ["extract", "raw.orders", "mart.t00", "dash.board"]
    assert (found["fault"], found["owner"], found["url"]) == ("failed", "ingest@example.com", "http://logs/1")
    assert "load: ValueError: the API is down" in cli("why", "t00").words
    assert 'Did you mean "extract"?' in cli("why", "extrakt").err


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        (in_flight("extract", at("2026-08-05 02:00")), "hung"),
        (
            [
                PipelineDeclared(
                    PipelineId("extract"), "airflow", at("2026-08-04 12:00"), Declaration(), presence="paused"
                )
            ],
            "paused",
        ),
        ([], "not_started"),
    ],
)
def test_why_finds_each_kind_of_standstill(clock, configure, events, fault):
    configure("datasets: [{dataset: mart.t00, freshness_sla: 26h}]")
    for day in ("2026-08-03", "2026-08-04"):
        clock.store(extract(at(f"{day} 02:00")), build(at(f"{day} 03:00"), MARTS[:1]), events)
    clock.tick("2026-08-05 06:00")
    found = cli("why", "mart.t00", "--json").json
    assert (found["fault"], found["path"][0]["name"]) == (fault, "extract")


def test_why_finds_the_shrunken_table_behind_fresh_data(clock, configure):
    configure()
    for day, rows in enumerate([1_000, 1_010, 990, 1_005, 12]):
        clock.store(
            extract(at("2026-08-03 02:00") + day * DAY, rows=rows), build(at("2026-08-03 03:00") + day * DAY, MARTS[:1])
        )
    clock.tick()
    found = cli("why", "mart.t00", "--json").json
    assert (found["fault"], found["path"][0]["name"]) == ("volume", "raw.orders")


def test_static_table_is_not_blamed_and_a_cycle_ends(clock, configure, webhook):
    configure("datasets: [{dataset: b, freshness_sla: 26h}]")
    for day in range(2):
        clock.store(past_run("p", at("2026-08-03 02:00") + day * DAY, detail=flow(["a", "b", "countries"], ["b", "a"])))
    clock.tick(days=2)
    assert webhook.bodies[0]["cause_subject"] == "p"
