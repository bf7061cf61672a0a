"""Routes that match on severity, tags and lineage, and the commands that explain and try routes."""

from datetime import timedelta

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared, PipelineDeclared
from pipeledger.model.ids import PipelineId
from tests.support.cli import cli
from tests.support.marts import build, extract
from tests.support.past_runs import flow, past_run, store
from tests.support.waiting import free_port

HOUR = timedelta(hours=1)


def told(webhook):
    return sorted((path.rpartition("/")[2], body["subject"]) for path, _, body in webhook.requests)


def test_severity_and_tags_match(store_url, clock, write_config, webhook):
    matches = {"grave": "{severity: [critical, Error]}", "team": "{tag: 'team:fin*'}", "none": "{tag: fin}"}
    routes = ", ".join(f"{{match: {match}, to: '{webhook.url}/{name}'}}" for name, match in matches.items())
    write_config(f"datasets: [{{match: {{name: '*'}}, freshness_sla: 1h}}]\nalerts: {{routes: [{routes}]}}")
    tags = ("team:finance",)
    store([PipelineDeclared(PipelineId("tagged"), "airflow", clock.now, Declaration(), tags)])
    store([DatasetDeclared(parse_dataset("asset"), "dagster", clock.now, Declaration(), tags=tags)])
    clock.store(*(past_run(name, clock.now, detail=flow(outputs=[f"of_{name}"])) for name in ("tagged", "plain")))
    clock.store(past_run("plain", clock.now + HOUR / 2, error="no"))
    clock.tick(hours=2)
    assert told(webhook) == [
        ("grave", "asset"),
        ("grave", "of_plain"),
        ("grave", "of_tagged"),
        ("team", "asset"),
        ("team", "of_tagged"),
    ]


@pytest.fixture
def upstream_fails(clock, write_config):
    def arrange(route):
        write_config(f"""
            pipelines: [{{pipeline: extract, owner: ingest@example.com}}]
            datasets: [{{dataset: mart.a, owner: fin@example.com}}, {{dataset: mart.b, owner: hr@example.com}}]
            alerts: {{routes: [{route}]}}
        """)
        clock.store(extract(clock.now), build(clock.now + HOUR, ["mart.a", "mart.b"]))
        later = clock.now + HOUR
        clock.store(extract(later, error="no"), past_run("build mart.b", later - HOUR / 2, error="its own"))
        clock.tick()

    return arrange


def test_owner_downstream_can_ask_to_be_told(clock, upstream_fails, chat, webhook):
    match = "match: {owner: fin@example.com}"
    upstream_fails(f"{{to: '{chat.to}', {match}, include_upstream: true}}, {{to: '{webhook.url}', {match}}}")
    assert (chat.titles(), webhook.bodies) == (["Run failed: extract"], [])
    assert "Upstream of: mart.a" in chat.texts()[0]
    clock.store(extract(clock.now + HOUR))
    clock.tick()
    assert chat.titles()[1:] == ["Recovered: extract"]


def test_each_owner_downstream_is_mailed(sqlite_url, upstream_fails):
    upstream_fails(
        f"{{to: 'mailto://127.0.0.1:{free_port()}?from=a@example.com', email_owner: true, include_upstream: true}}"
    )
    (route,) = cli("alerts", "explain", "extract", "--json").json["routes"]
    assert route["conditions"] == ["The mail goes to fin@example.com, hr@example.com, ingest@example.com."]


def test_explain_says_which_routes_would_be_told_and_why(store_url, clock, upstream_fails):
    options = [
        "match: {owner: 'ingest@*'}, after: 30m",
        "match: {owner: fin@example.com}",
        "match: {owner: fin@example.com}, include_upstream: true",
        "match: {kind: sla_breach}",
        "match: {severity: critical}",
        "match: {tag: hourly}",
        "match: {pipeline: 'bronze_*'}",
        "hours: mon-fri 09:00-17:00, timezone: Asia/Tokyo, digest: '08:00'",
    ]
    upstream_fails(", ".join(f"{{to: '${{UNSET}}', {one}}}" for one in options))
    cli("mute", "extract", "--for", "1h")
    found = cli("alerts", "explain", "extract", "--json").json
    assert [(one["is_told"], one["reason"]) for one in found["routes"]] == [
        (True, "The route matches owner ingest@*."),
        (False, "The route wants the owner fin@example.com, and it has ingest@example.com."),
        (True, "It lies upstream of mart.a, and the route has include_upstream."),
        (
            False,
            "The route wants sla_breach, and it can have only run_failure, run_too_long, load_error or queue_stuck.",
        ),
        (False, "The route wants the severity critical, and its run_failure would be warning."),
        (False, "The route wants the tag hourly, and it has none."),
        (False, "The route wants a pipeline named bronze_*."),
        (True, "The route takes every alert."),
    ]
    assert found["routes"][-1]["conditions"] == [
        "Its hours are mon,tue,wed,thu,fri 09:00-17:00 Asia/Tokyo. It is now within them.",
        "Also in its digest: 08:00 Asia/Tokyo.",
    ]
    assert "It is muted now" in cli("alerts", "explain", "extract").words
    of_dataset = cli("alerts", "explain", "raw.orders", "--json").json
    assert of_dataset["routes"][0]["kinds"] == ["check_failed", "volume_anomaly", "schema_change"]


def test_alerts_test_prints_what_each_destination_gets_and_no_secret(write_config, webhook, chat):
    dead = f"http://me:hunter2secret@127.0.0.1:{free_port()}/tokenpath"
    write_config(f"alerts: {{routes: [{{to: ['{webhook.url}', '{chat.to}']}}, {{to: ['{dead}', '${{UNSET_URL}}']}}]}}")
    preview = cli("alerts", "test", "--dry-run")
    assert ('"kind": "test"' in preview.words, "Test: pipeledger" in preview.words, webhook.bodies) == (True, True, [])
    result = cli("alerts", "test", "--json")
    assert [(one["route"], one["error"] is None) for one in result.json] == [(1, True)] * 2 + [(2, False)] * 2
    assert (result.code, result.json[0]["body"]) == (1, webhook.bodies[0])
    assert result.json[1]["text"] == f"{chat.titles()[0]}\n{chat.texts()[0]}"
    assert not [secret for secret in ("hunter2secret", "tokenpath") if secret in result.words + preview.words]
