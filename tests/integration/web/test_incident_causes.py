"""An incident names its cause and that cause's owners, whether or not the cause has an alert."""

import csv
import html
import re
import shlex

import pytest

from tests.integration.web.test_dag_access import ADMIN, dag_run, reader, text, tick
from tests.integration.web.test_incident_pages import ERROR, numbers, words
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column

CONFIG = """
pipelines:
  - {pipeline: harvest, owner: "farm, Équipe", runbook: "https://wiki.example.com/harvest"}
  - {pipeline: milling, owner: mill, freshness_sla: 26h, runbook: "https://wiki.example.com/milling"}
"""


def late_milling(*, has_failed):
    for days in (5, 4, 3):
        store(
            dag_run("harvest", ago(days=days, hours=1), detail=flow([], ["grain"])),
            dag_run("milling", ago(days=days), detail=flow(["grain"], ["flour"])),
        )
    if has_failed:
        store(dag_run("harvest", ago(hours=30), error=ERROR, native_id="night-7", detail=flow([], ["grain"])))
    tick()


def open_by_team(user=ADMIN):
    rows = csv.DictReader(text(user, "/teams?format=csv").lstrip("\ufeff").splitlines())
    return {row["owner"]: int(row["open_incidents"]) for row in rows if row["owner"]}


@pytest.mark.parametrize(("has_failed", "title"), [(True, "Run failed: harvest"), (False, "Waiting for harvest")])
def test_cause_with_no_alert_titles_the_incident_and_its_owners_find_it(store_url, configure, has_failed, title):
    configure(CONFIG)
    late_milling(has_failed=has_failed)
    assert column(store_url, "SELECT subject FROM meta_alerts") == ["milling"]
    shown = cli("incident", "show", "1").words
    run = "Run: night-7 " * has_failed
    assert f"{title} milling missed" in shown
    assert f"Owner: farm, Équipe Also affected: mill {run}Runbook: https://wiki.example.com/harvest" in shown
    for owner in ("farm", "équipe", "f*", "mill"):
        assert [one["title"] for one in cli("incidents", "--owner", owner, "--json").json] == [title]
    assert cli("incidents", "--owner", "x*", "--json").json == []
    assert title in cli("status", "--owner", "farm").words

    page = text(ADMIN, "/incidents/1")
    assert re.fullmatch(
        "Cause harvest harvest (failed|has not started) .* Ask farm , Équipe", words(ADMIN, "/incidents/1", "cause")
    )
    assert ("wiki.example.com/harvest" in page, "wiki.example.com/milling" in page) == (True, False)
    assert ("Open the run" in page) == has_failed
    assert words(ADMIN, "/", "unattended") == words(ADMIN, "/team?owner=farm", "unattended") == ""
    assert title in words(ADMIN, "/team?owner=farm", "incidents")
    assert numbers("/incidents?q=harv") == numbers("/incidents?q=equipe") == [1]
    assert open_by_team() == {"farm": 1, "Équipe": 1, "mill": 1}

    store(dag_run("harvest", ago(minutes=1), detail=flow([], ["grain"])))
    tick()
    assert [one["title"] for one in cli("incidents", "--json").json] == ["SLA breached: milling"]
    assert open_by_team() == {"farm": 0, "Équipe": 0, "mill": 1}


def test_new_failure_of_an_idle_cause_is_shown_before_a_tick_sees_it(sqlite_url, configure):
    configure(CONFIG)
    late_milling(has_failed=False)
    store(dag_run("harvest", ago(minutes=1), error=ERROR))
    assert ERROR in words(ADMIN, "/", "unattended")


def test_limited_user_learns_nothing_of_a_cause_or_an_incident_that_is_not_theirs(store_url, configure):
    configure(CONFIG)
    late_milling(has_failed=True)
    paths = ["/", "/teams", "/incidents", "/incidents?format=csv"]
    miller, farmer = reader("milling"), reader("harvest")
    shown = text(miller, *paths, "/incidents/1").replace("<wbr>", "")
    assert [word for word in ("harvest", "farm", ERROR, "Open the run") if word in shown] == []
    assert numbers("/incidents?owner=farm", miller) == numbers("/incidents?q=harvest", miller) == []
    assert "milling" not in text(farmer, *paths, "/team?owner=farm", "/incidents?owner=farm")
    assert ERROR in words(farmer, "/", "unattended")
    assert open_by_team(farmer) == {"farm": 0, "Équipe": 0}
    assert "Run failed: harvest" in words(reader("harvest", "milling"), "/team?owner=farm", "incidents")


def test_headings_tell_datasets_of_one_name_apart(sqlite_url, configure):
    configure("datasets: [{match: {name: '*users'}, min_rows: 10}]")
    for host in ("eu", "us"):
        store(past_run(host, ago(minutes=5), detail=flow([], [f"postgres://{host}:5432/shop/public/users"], rows=1)))
    tick()
    for shown in (cli("incidents").words, cli("status").words, words(ADMIN, "/incidents")):
        assert sorted(re.findall(r"Unusual volume: postgres://(\w+)", shown)) == ["eu", "us"]


def test_command_that_says_why_nobody_was_told_runs_as_shown(store_url, write_config):
    write_config("datasets: [{match: {name: '*'}, min_rows: 10}]")
    store(
        *(past_run(name, ago(minutes=5), error="no") for name in ("it's $HOME", "-x", "both")),
        *(past_run("load", ago(minutes=5), error="no", project=project) for project in ("web", "crm")),
        past_run("one", ago(minutes=5), detail=flow([], ["both", "same"], rows=1)),
        past_run("two", ago(minutes=5), detail=flow([], ["same"], rows=1), environment="staging"),
    )
    tick()
    alerts, page = cli("alerts", "--json").json, html.unescape(text(ADMIN, "/alerts"))
    commands = [one["delivery_notes"][0].partition("To see why: ")[2] for one in alerts]
    assert len(set(commands)) == 7
    for alert, command in zip(alerts, commands, strict=True):
        found = cli(*shlex.split(command)[1:], "--json").json
        assert (found["subject"], found["subject_type"]) == (alert["subject"], alert["subject_type"])
        assert command in page
        assert command in words(ADMIN, f"/incidents/{alert['incident']}", "told")
    assert ("<b>Run failed</b>" in page, "Run failure" in page) == (True, False)
