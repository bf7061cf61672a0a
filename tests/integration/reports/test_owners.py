from datetime import timedelta
from itertools import permutations

import pytest

from tests.support.cli import cli
from tests.support.page_reader import reading
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import query

CONFIG = """
pipelines:
  - {pipeline: shared, owner: [data@example.com, Équipe_1], freshness_sla: 1h}
  - {pipeline: big, owner: bigdata@example.com, freshness_sla: 1h}
  - {pipeline: other, owner: ÉquipeX1, freshness_sla: 1h}
datasets:
  - {dataset: shop.orders, owner: [DATA@example.com, finance], freshness_sla: 1h}
"""


def owners(url):
    return sorted(tuple(row.values()) for row in query(url, "SELECT subject_type, subject, owner FROM meta_owners"))


@pytest.fixture
def late_teams(store_url, configure, clock):
    configure(CONFIG)
    for name in ("shared", "big", "other"):
        detail = flow(outputs=["shop.orders"] if name == "big" else [])
        store(past_run(name, clock.now, detail=detail), past_run(name, clock.now + timedelta(minutes=20), error="No"))
    clock.now += timedelta(hours=3)
    assert cli("tick").code == 0


@pytest.mark.usefixtures("late_teams")
def test_subject_with_two_owners_has_a_row_for_each(store_url):
    assert owners(store_url) == [
        ("dataset", "shop.orders", "DATA@example.com"),
        ("dataset", "shop.orders", "finance"),
        ("pipeline", "big", "bigdata@example.com"),
        ("pipeline", "other", "ÉquipeX1"),
        ("pipeline", "shared", "data@example.com"),
        ("pipeline", "shared", "Équipe_1"),
    ]


@pytest.mark.usefixtures("late_teams")
@pytest.mark.parametrize(("owner", "datasets"), [("Data@example.com", ["shop.orders"]), ("équipe_1", [])])
def test_every_report_lists_a_shared_pipeline_under_each_owner_and_nothing_of_others(owner, datasets):
    def names(field, *command):
        return sorted({row[field] for row in cli(*command, "--owner", owner, "--json").json})

    status = cli("status", "--owner", owner, "--json").json
    assert [row["pipeline_name"] for row in status["pipelines"]] == ["shared"]
    assert [row["dataset_name"] for row in status["datasets"]] == datasets
    assert names("pipeline_name", "runs") == names("pipeline_name", "failures") == ["shared"]
    assert names("subject", "alerts") == names("subject", "sla") == ["shared", *datasets]
    assert names("subject", "incidents") == ["big"] * len(datasets) + ["shared"]


@pytest.mark.usefixtures("late_teams")
def test_cause_in_another_team_is_still_named():
    (cause,) = cli("status", "--owner", "finance", "--json").json["causes"].values()
    assert "big" in cause
    assert "ValueError: No" in cause


@pytest.mark.usefixtures("late_teams")
@pytest.mark.parametrize("command", [("sla", "--check"), ("status",), ("incidents",), ("anomalies",)])
def test_misspelt_owner_is_an_error_and_not_an_empty_report(command):
    result = cli(*command, "--owner", "finanse")
    assert result.code == 2
    assert 'Nothing has the owner "finanse". Did you mean "finance"?' in result.words


@pytest.mark.usefixtures("late_teams")
def test_rows_follow_the_config_and_a_former_owner_keeps_their_alerts(store_url, configure):
    assert cli("incident", "close", 1, "--by", "me").code == 0
    configure(CONFIG.replace("bigdata@example.com", "[b, c]").replace(", finance", ""))
    assert cli("config", "apply").code == 0
    assert [row[1:] for row in owners(store_url)[:3]] == [
        ("shop.orders", "DATA@example.com"),
        ("big", "b"),
        ("big", "c"),
    ]
    assert {row["subject"] for row in cli("alerts", "--owner", "finance", "--json").json} == {"shop.orders"}


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize(("last", "expected"), [("b,c", ["b", "c"]), (None, [])])
def test_pipeline_that_declares_no_owner_has_those_of_its_latest_run(sqlite_url, order, last, expected):
    runs = [past_run("job", ago(hours=3 - at), owner=owner) for at, owner in enumerate(["a", None, last])]
    for at in order:
        store(runs[at])
    assert [row[2] for row in owners(sqlite_url)] == expected


@pytest.mark.usefixtures("late_teams")
def test_tick_mends_within_the_hour_what_an_older_version_declared(store_url, clock):
    before = owners(store_url)
    query(store_url, "DELETE FROM meta_owners WHERE subject <> 'big'")
    query(store_url, "UPDATE meta_owners SET owner = 'gone'")
    clock.now += timedelta(hours=1)
    cli("tick")
    assert owners(store_url) == before


def test_anomaly_of_a_dataset_with_no_owner_is_its_writers(store_url, configure):
    configure(CONFIG + "  - {match: {name: 'shop.*'}, min_rows: 5}")
    store(past_run("big", ago(minutes=5), detail=flow(outputs=["shop.orders", "shop.items"], rows=1)))
    cli("tick")
    for owner, expected in (("bigdata@example.com", ["shop.items"]), ("finance", ["shop.orders"]), ("Équipe_1", [])):
        assert [row["dataset_name"] for row in cli("anomalies", "--owner", owner, "--json").json] == expected


@pytest.mark.usefixtures("late_teams")
@pytest.mark.parametrize(("flag", "noun"), [("--project", "project"), ("--env", "environment")])
def test_misspelt_project_or_environment_is_no_good_news(flag, noun):
    problem = f'Nothing is recorded in the {noun} "defualt". Did you mean "default"?'
    checked, listed = cli("sla", "--check", flag, "defualt"), cli("runs", "--json", flag, "defualt")
    assert (checked.code, listed.code, listed.json) == (2, 0, [])
    assert problem in checked.words
    assert problem in listed.words
    assert cli("sla", "--check", flag, "default").code == 1
    with reading() as get:
        overview = get(f"/?{flag[2:]}=defualt")
        assert problem in overview
        assert "No pipeline has run yet" not in overview
        assert "Nothing here belongs to finanse" in get("/?owner=finanse")


def test_table_says_which_columns_it_has_no_room_for(sqlite_url, configure, monkeypatch):
    name = "analytics_prod.marts_finance.fct_subscription_revenue_recognition_daily_by_region_and_segment"
    configure(f"datasets: [{{dataset: {name}, owner: finance@example.com, freshness_sla: 1h}}]")
    store(past_run("load", ago(minutes=5), detail=flow(outputs=[name])))
    for width, has_room in ((80, False), (120, True)):
        monkeypatch.setenv("COLUMNS", str(width))
        words = cli("status", "--all").words
        assert ("finance@example.com" in words, "No room for Owner" not in words) == (has_room, has_room)
