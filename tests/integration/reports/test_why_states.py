"""`why`, the Why card, `sla` and the overview agree with the state that is shown."""

from pipeledger.model.times import format_time
from pipeledger.reports.selection import Selection
from pipeledger.reports.why_states import State, explain_state
from tests.support.cli import cli
from tests.support.page_reader import reading
from tests.support.past_runs import ago, flow, in_flight, open_channel, past_run, store


def why(name):
    return cli("why", name, "--json").json


def card(get, name):
    """Return the tone and the words of the card on a subject's page, or None."""
    found = why(name)
    page = get(f"/{found['subject_type']}s?q={name}").follow(name)
    if 'id="cause"' not in page.markup:
        return None
    part = page.part("cause")
    return part.markup.split('"')[1].split()[-1], part.texts("p")[0]


def test_state_that_alerts_nobody_is_explained(store_url, write_config):
    write_config("""
        pipelines: [{pipeline: unstarted}]
        datasets: [{dataset: promised, freshness_sla: 26h}, {dataset: listed}, {dataset: unbuilt}]
    """)
    dropped_at, began_at, stopped_at = ago(hours=2), ago(days=3), ago(days=10)
    store(
        past_run("build", ago(hours=5), detail=flow(outputs=["promised", "listed", "scratch"])),
        past_run("tidy", dropped_at, detail=flow(outputs=["promised", "listed", "scratch"], kind="drop")),
        *(past_run("export", ago(days=day, hours=1), minutes=1 if day else 120) for day in range(5)),
        in_flight("maiden", began_at),
        past_run("stopped", stopped_at, detail=flow(outputs=["rates"])),
        past_run("convert", ago(hours=1), detail=flow(["rates"], ["prices"])),
    )
    cli("tick")
    drop = f"It was dropped at {format_time(dropped_at)}, and has not been written since."
    idle = f"has not started since its run that ended at {format_time(stopped_at)}."
    expected = {
        **dict.fromkeys(("promised", "listed"), ("DROPPED", "warn", drop)),
        "export": ("SLOW", "warn", "Its last run took 2h. It usually takes 1m."),
        "unbuilt": ("UNWRITTEN", "quiet", "No write to it has ever been recorded."),
        "unstarted": ("WAITING", "quiet", "It has never run."),
        "maiden": ("WAITING", "quiet", f"Its first run has been going since {format_time(began_at)}."),
        "stopped": ("SILENT", "warn", f"It has no SLA, and no run in 7 days. It {idle}"),
        "rates": ("STALE", "warn", f"It has no SLA, and no write in 24 hours. It waits for stopped. stopped {idle}"),
    }
    with reading() as get:
        for name, (state, tone, reason) in expected.items():
            assert (why(name)["status"], why(name)["cause"], card(get, name)) == (state, reason, (tone, reason))
        assert card(get, "prices") is None
        assert "Mean duration" in get("/pipelines").follow("export")
        [going, never] = get("/").part("unproven").texts("li")
    assert going == f"Running maiden Its first run has been going since {format_time(began_at)}."
    assert never == "No run yet unstarted"
    assert why("scratch")["cause"] == drop
    assert cli("why", "promised").words.startswith("promised DROPPED. Its SLA is MET, due")
    below = why("prices")
    assert (below["status"], below["path"][0]["name"], below["path"][-1]["name"]) == ("OK", "stopped", "prices")
    assert below["cause"] == "Upstream of it, stopped is SILENT: it has no SLA, and no run in 7 days."
    assert cli("alerts", "--json").json == []


def test_anomaly_is_the_reason_however_long_ago_the_last_write_was(sqlite_url):
    for day in range(10, -1, -1):
        store(
            past_run("big", ago(days=day, hours=5), detail=flow(outputs=["shared"], rows=10_000 + day if day else 3)),
            past_run("small", ago(days=day, hours=4), detail=flow(outputs=["shared"], rows=500)),
        )
    for hours, names in ((8, "a"), (7, "ab")):
        columns = tuple((name, "int") for name in names)
        store(past_run("widen", ago(hours=hours), detail=flow(outputs=["wide"], columns=columns)))
        store(past_run("keep", ago(hours=hours), detail=flow(outputs=["steady"])))
    cli("tick")
    with reading() as get:
        for name, words in (("shared", "shared had an unusual volume"), ("wide", "wide changed its schema")):
            assert (why(name)["status"], card(get, name)) == ("ANOMALY", ("warn", why(name)["cause"]))
            assert why(name)["cause"].startswith(words)
        assert card(get, "steady") is None
    assert why("steady")["cause"].startswith("It has no SLA to miss, but is later than usual. It waits for keep.")


def test_sources_dashboards_and_staging_tables_are_not_faults(sqlite_url, write_config):
    write_config("datasets: [{dataset: board, kind: dashboard, upstream: mart}]")
    store(
        past_run("stage", ago(hours=3), detail=flow(["source"], ["staging"])),
        past_run("build", ago(hours=2), detail=flow(["staging"], ["mart"])),
        past_run("tidy", ago(hours=1), detail=flow(outputs=["staging"], kind="drop")),
    )
    cli("tick")
    assert [why(name)["cause"] for name in ("mart", "board")] == [None, None]
    store(past_run("stage", ago(minutes=5), error="no disk"))
    with reading() as get:
        tone, words = card(get, "mart")
    assert (why("mart")["status"], tone, "no disk" in words) == ("OK", "warn", True)


def test_reader_with_limited_access_gets_the_state_without_the_cause(sqlite_url):
    store(
        past_run("secret", ago(days=11), detail=flow(outputs=["rates"])),
        past_run("convert", ago(days=10), detail=flow(["rates"], ["prices"])),
        past_run("secret", ago(days=9), error="no disk"),
    )
    found = why("convert")
    assert "secret failed" in found["cause"]
    key = found["path"][-1]["key"]
    own = Selection(pipeline_keys=frozenset([key]), dataset_keys=frozenset())
    with open_channel() as channel:
        shown = channel.backend.store.read(lambda db: explain_state(db, key, State("SILENT"), own, ago()))
    assert (shown.cause, [step.name for step in shown.path]) == ("It has no SLA, and no run in 7 days.", ["convert"])


def test_dropped_table_is_not_on_time(store_url, write_config):
    write_config("datasets: [{dataset: gone, freshness_sla: 26h}, {dataset: remade, freshness_sla: 26h}]")
    dropped_at = ago(hours=3)
    store(
        past_run("build", ago(hours=5), detail=flow(outputs=["gone", "remade"])),
        past_run("tidy", dropped_at, detail=flow(outputs=["gone", "remade"], kind="drop")),
        past_run("remake", ago(hours=1), detail=flow(outputs=["remade"])),
    )
    cli("tick")
    note = f"It was dropped at {format_time(dropped_at)}, and has not been written since."

    def notes(*options):
        return {one["subject"]: (one["state"], one["note"]) for one in cli("sla", "--json", *options).json}

    assert notes() == {"gone": ("MET", note), "remade": ("MET", None)}
    assert notes("--at", ago(hours=2).isoformat()) == dict.fromkeys(("gone", "remade"), ("MET", note))
    assert notes("--at", ago(hours=4).isoformat()) == dict.fromkeys(("gone", "remade"), ("MET", None))
    assert f"gone {note}" in cli("sla").words
    with reading() as get:
        assert "On time now 1 of 2" in get("/")
