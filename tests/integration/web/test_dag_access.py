"""What the pages inside Airflow show to an admin, and to a user who may read only some DAGs."""

import asyncio
import html
from dataclasses import replace

import httpx
import pytest

from pipeledger.web.access import User
from pipeledger.web.app import pages_app
from tests.support.past_runs import ago, flow, open_channel, past_run, store
from tests.support.sql import column

CONFIG = """
system: {ignore: [scratch]}
pipelines: [{pipeline: report, freshness_sla: 1h}, {pipeline: middle, freshness_sla: 1h}]
datasets:
  - {dataset: dashboard.board, kind: dashboard, upstream: [gold.totals]}
  - {dataset: dashboard.slides, kind: dashboard, upstream: [dashboard.board]}
"""
READ = frozenset(["read"])
ADMIN = User(READ)
HIDDEN = "It waits for something upstream"


def reader(*dag_ids, **options):
    return User(READ, frozenset(dag_ids), **options)


def dag_run(name, ended_at, **options):
    events = past_run(name, ended_at, **options)
    return [replace(event, run=replace(event.run, orchestrator="airflow")) for event in events]


def tick():
    with open_channel() as channel:
        channel.tick()


def get(user, *paths):
    async def guard(_):
        return user

    async def fetch(app):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://airflow") as client:
            return [await client.get(path) for path in paths]

    with open_channel() as channel:
        return asyncio.run(fetch(pages_app(lambda: channel, guard, "/login")))


def text(user, *paths):
    answers = get(user, *paths)
    assert [answer.status_code for answer in answers] == [200] * len(paths)
    return html.unescape("".join(answer.text for answer in answers))


def everything(user, url):
    pages = ["/", "/pipelines", "/datasets", "/lineage", "/alerts", "/alerts?format=csv", "/dag?dag_id=report"]
    for kind in ("pipeline", "dataset"):
        pages += [f"/{kind}s/{key}" for key in column(url, f"SELECT {kind}_key FROM meta_{kind}s")]
    return html.unescape("".join(answer.text for answer in get(user, *pages)))


@pytest.fixture
def chain(sqlite_url, configure):
    """ingest → middle → report, of which the first has failed and the others are late."""
    configure(CONFIG)
    store(
        dag_run("ingest", ago(hours=5), detail=flow(["raw.feed"], ["bronze.rows"])),
        dag_run("middle", ago(hours=4), detail=flow(["bronze.rows"], ["silver.rows"])),
        dag_run("report", ago(hours=3), detail=flow(["silver.rows"], ["gold.totals"])),
        dag_run("ingest", ago(hours=2), error="the key has expired"),
        past_run("elsewhere", ago(hours=1)),
    )
    tick()


@pytest.mark.parametrize("user", [ADMIN, reader("ingest", "middle", "report")], ids=["admin", "all on the path"])
def test_user_who_may_read_the_cause_sees_it(chain, user):
    assert "the key has expired" in text(user, "/")
    for path in ("/alerts?kind=sla_breach&q=report", "/dag?dag_id=report"):
        shown = text(user, path)
        assert "It waits for ingest" in shown
        assert "the key has expired" in shown
        assert HIDDEN not in shown


@pytest.mark.parametrize(
    ("dag_ids", "secrets"),
    [(["report"], ["ingest", "middle", "the key has expired"]), (["report", "ingest"], ["middle"])],
)
def test_limited_user_sees_no_other_dag_at_the_cause_or_on_the_way(chain, sqlite_url, dag_ids, secrets):
    shown = everything(reader(*dag_ids), sqlite_url).replace('text-anchor="middle"', "")
    assert HIDDEN in shown
    assert [word for word in (*secrets, "elsewhere", "dashboard.") if word in shown] == []


def test_reader_of_every_dag_sees_dashboards_and_only_an_admin_sees_other_pipelines(chain):
    viewer = reader("ingest", "middle", "report", reads_every_dag=True)
    for user in (viewer, ADMIN):
        assert "dashboard.slides" in text(user, "/datasets")
    assert "elsewhere" in text(ADMIN, "/pipelines")
    assert "elsewhere" not in text(viewer, "/pipelines")


def test_tab_of_a_dag_with_no_record_says_why(chain):
    assert "There is no record of new yet" in text(reader("new"), "/dag?dag_id=new")
    assert "The config leaves it out" in text(ADMIN, "/dag?dag_id=scratch")
    [markup] = get(ADMIN, "/dag?dag_id=<img src=x>")
    assert "&lt;img src=x&gt;" in markup.text
    assert "<img" not in markup.text
    assert [answer.status_code for answer in get(reader("new"), "/dag?dag_id=report", "/dag?dag_id=none")] == [404] * 2


def test_tab_has_no_header_and_keeps_its_dag_when_a_run_is_chosen(chain, sqlite_url):
    shown = text(ADMIN, "/dag?dag_id=ingest")
    assert "<header" not in shown
    [first] = column(
        sqlite_url, "SELECT run_id FROM meta_pipeline_runs WHERE pipeline_name = 'ingest' AND status = 'SUCCESS'"
    )
    assert f"/dag?dag_id=ingest&run={first}" in shown
