"""What has never run, was dropped or took far too long is not OK."""

import pytest
import yaml

from pipeledger.model.times import utc_now
from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.pipelines import dataset_slas
from pipeledger.reports.selection import Selection
from tests.support.cli import cli
from tests.support.page_reader import reading
from tests.support.past_runs import ago, flow, in_flight, open_channel, past_run, store


def history(name, *minutes, hours_apart=24, **last):
    """Return runs of these lengths. The last ended an hour ago."""
    *earlier, newest = minutes
    ended_at = ago(hours=1)
    runs = [
        past_run(name, ago(minutes=newest, hours=1 + place * hours_apart), minutes=length)
        for place, length in enumerate(reversed(earlier), 1)
    ]
    return [*runs, past_run(name, ended_at, minutes=newest, **last)]


def pipelines():
    return {one["pipeline_name"]: one for one in cli("status", "--json").json["pipelines"]}


def test_run_that_takes_far_longer_than_usual_is_slow(store_url, write_config):
    write_config("pipelines: [{pipeline: allowed, max_duration: 3h}, {pipeline: daily, freshness_sla: 2d}]")
    store(
        *history("daily", 1, 1, 1, 1, 1, 120),
        *history("all_in_one_day", 1, 1, 1, 11, hours_apart=0.1),
        *history("monthly", 60, 60, 60, 200, hours_apart=720),
        *history("hung", 5, 5, 5, 5),
        in_flight("hung", ago(minutes=55)),
        *history("killed_long_ago", 5, 5, 5, 5),
        in_flight("killed_long_ago", ago(hours=5)),
        *history("a_little_slower", 10, 10, 10, 10, 35),
        *history("seconds", 0.01, 0.01, 0.01, 0.5),
        *history("weekly_full_load", 90, *[2] * 6, 90, *[2] * 6, 95),
        *history("backfilled", 1, 1, 1, 120, run_type="backfill"),
        *history("allowed", 1, 1, 1, 120),
        *history("new", 1, 1, 120),
        *history("quick_again", 1, 1, 1, 120, 1),
    )
    found = pipelines()
    assert {name: (one["state"], one["error_summary"]) for name, one in found.items() if one["state"] != "OK"} == {
        "daily": ("SLOW", "Its last run took 2h. It usually takes 1m."),
        "all_in_one_day": ("SLOW", "Its last run took 11m. It usually takes 1m."),
        "monthly": ("SLOW", "Its last run took 3h20m. It usually takes 1h."),
        "hung": ("SLOW", found["hung"]["error_summary"]),
    }
    assert found["hung"]["error_summary"].startswith("A run has been going for 55m")
    assert "Its last run took 2h. It usually takes 1m." in cli("status").words


@pytest.fixture
def unmade(store_url, write_config):
    write_config("""
        pipelines: [{pipeline: never_ran, freshness_sla: 1d}]
        datasets:
          - {dataset: never_built, freshness_sla: 1d}
          - {dataset: dropped, freshness_sla: 1d}
          - {dataset: remade, freshness_sla: 1d}
    """)
    drops = flow(outputs=["dropped", "remade"], kind="drop")
    store(
        past_run("build", ago(hours=3), detail=flow(outputs=["dropped", "remade"])),
        past_run("tidy", ago(hours=2), detail=drops),
        past_run("remake", ago(hours=1), detail=flow(outputs=["remade"])),
    )
    cli("tick")


def test_sla_that_is_not_due_makes_nothing_ok(unmade):
    status = cli("status", "--json").json
    expected = {"dropped": "DROPPED", "never_built": "UNWRITTEN", "remade": "OK"}
    assert {one["dataset_name"]: one["state"] for one in status["datasets"]} == expected
    assert {one["sla"]["state"] for one in status["datasets"]} == {"MET"}
    assert pipelines()["never_ran"]["state"] == "WAITING"
    with open_channel() as channel:
        read, now = channel.backend.store.read, utc_now()
        listed = read(lambda connection: dataset_statuses(connection, Selection(), now))
        unmet = read(lambda connection: dataset_slas(connection, Selection(), now, [], skip_met=True))
    assert {one.dataset_name: one.state for one in listed} == expected
    assert [one.dataset_name for one in unmet] == ["dropped", "never_built"]


@pytest.mark.parametrize(
    ("config", "last_run", "headline", "summary"),
    [
        ("", {}, "All data is on time", "1 pipeline: 1 ok"),
        ("pipelines: [{pipeline: new, freshness_sla: 1d}]", {}, "1 pipeline has never run", "1 waiting"),
        ("datasets: [{dataset: new, freshness_sla: 1d}]", {}, "1 dataset has never been written", "1 unwritten"),
        ("", {"detail": flow(outputs=["orders"], kind="drop")}, "1 thing needs attention", "1 dropped"),
        ("", {"minutes": 120}, "1 thing needs attention", "1 slow"),
    ],
)
def test_overview_and_status_say_it_as_it_is(sqlite_url, write_config, config, last_run, headline, summary):
    document = {"datasets": [{"dataset": "orders", "freshness_sla": "1d"}]}
    for section, entries in (yaml.safe_load(config) or {}).items():
        document.setdefault(section, []).extend(entries)
    write_config(yaml.safe_dump(document))
    store(
        *(past_run("load", ago(hours=hours), minutes=1, detail=flow(outputs=["orders"])) for hours in (7, 6, 5)),
        past_run("load", ago(hours=1), **{"minutes": 1} | last_run),
    )
    cli("tick")
    with reading() as get:
        assert get("/").texts("h1")[0].endswith(headline)
    assert summary in cli("status").words
