import subprocess
import sys

import pytest

from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import OwnError, PipelineDeclared, PipelinesListed
from pipeledger.model.ids import PipelineId
from pipeledger.recorder.recorder import Recorder
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import query
from tests.support.waiting import free_port

SLAS = """
    pipelines:
      - {pipeline: late, freshness_sla: 1h, owner: ana@example.com}
      - {pipeline: on_time, freshness_sla: 6h}
"""


def notes(topic):
    return [note["message"] for note in cli("status", "--json").json["notes"] if note["topic"] == topic]


def test_worst_comes_first_even_though_no_tick_ran(store_url, write_config):
    write_config(SLAS)
    store(
        past_run("on_time", ago(hours=1)),
        past_run("broken", ago(minutes=5), error="no such table: orders"),
        past_run("late", ago(hours=3, minutes=30)),
        past_run("forgotten", ago(days=9)),
    )
    result = cli("status")
    assert result.code == 0
    assert "4 pipelines: 1 breached, 1 failed, 1 silent, 1 ok" in result.words
    assert "BREACHED late 3h30m ago 100% 1h 2h30m late" in result.words
    assert "no such table: orders" in result.words
    assert "No tick has run yet" in result.words
    listed = [(one["state"], one["pipeline_name"]) for one in cli("status", "--json").json["pipelines"]]
    assert listed == [("BREACHED", "late"), ("FAILED", "broken"), ("SILENT", "forgotten"), ("OK", "on_time")]


def test_long_names_and_errors_fit_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "warehouse_" * 12
    store(past_run(name, ago(hours=1), error="word " * 100, owner="a.long.team.address@example.com"))
    for command in ("status", "runs", "failures"):
        lines = cli(command).out.splitlines()
        assert max(map(len, lines)) <= 80
        assert "…" not in "".join(line for line in lines if "FAIL" in line)
    assert "FAILED" in cli("status").out


def test_markup_and_terminal_codes_stay_text():
    store(past_run("[bold]x[/nope]", ago(hours=1), error="\x1b]0;title\x07 :smile: [red]\u202e"))
    cli("tick")
    for command in ("status", "runs", "failures", "alerts"):
        shown = cli(command).out
        assert "[bold]x[/nope]" in shown
        assert not set(shown) & set("\x1b\x07\u202e")
    assert ":smile: [red]" in cli("failures").out


def test_retired_and_merely_declared_pipelines_are_hidden():
    def declared(name):
        return PipelineDeclared(PipelineId(name), "python", ago(hours=2), Declaration())

    store(
        [declared("gone"), declared("idle"), declared("kept")],
        past_run("gone", ago(hours=3)),
        past_run("kept", ago(hours=3)),
    )
    store([PipelinesListed("python", ago(hours=1), ("idle", "kept"))])
    assert [one["pipeline_name"] for one in cli("status", "--json").json["pipelines"]] == ["kept"]


def test_healthy_pipelines_beyond_a_screenful_are_counted():
    store(*(past_run(f"job_{index:02}", ago(hours=1)) for index in range(45)))
    assert "and 10 more that need nothing" in cli("status").words
    assert "job_44" in cli("status", "--all").words


@pytest.mark.parametrize("width", ["60", "80", "160"])
def test_storm_fits_a_screen_with_incidents_first_and_the_rest_counted(write_config, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", width)
    write_config("""
        pipelines: [{match: {name: "*"}, freshness_sla: 1h}, {pipeline: job_07, business_criticality: High}]
        datasets: [{match: {name: "*"}, freshness_sla: 1h}]
    """)
    names = [f"job_{index:02}" for index in range(60)]
    store(*(past_run(name, ago(hours=3), detail=flow(outputs=[f"{name}_table"])) for name in names))
    store(*(past_run(name, ago(hours=2), error="word " * 150) for name in names))
    cli("mark-bad", "job_01_table", "--since", "4h", "--reason", "doubled")
    cli("tick")
    result = cli("status")
    lines = result.out.splitlines()
    assert 30 <= len(lines) <= 40
    assert lines[0].startswith("60 open incidents")
    assert "critical" in lines[2]
    assert "job_07" in lines[2]
    assert f"and {60 - sum(line.startswith('#') for line in lines)} more. To list them: --all" in result.words
    for headline in ("60 pipelines: 60 breached", "60 dataset SLAs: 60 breached", "1 dataset with bad", "unrouted"):
        assert headline in result.words
    monkeypatch.setenv("COLUMNS", "160")
    everything = cli("status", "--all").words
    assert [
        name for name in names if f"Run failed: {name}" not in everything or f"{name}_table" not in everything
    ] == []
    whole = cli("status", "--json").json
    assert (len(whole["pipelines"]), len(whole["datasets"]), len(whole["causes"])) == (60, 60, 20)


def test_deadline_is_shown_in_words_and_kept_as_cron_in_json(write_config):
    write_config("pipelines: [{pipeline: weekly, due_by: '30 6 * * 1'}]")
    store(past_run("weekly", ago(minutes=1)))
    assert "Mon by 06:30 UTC" in cli("status").words
    assert "Mon by 06:30 UTC" in cli("sla").words
    assert cli("status", "--json").json["pipelines"][0]["sla"]["promise"] == "by 30 6 * * 1"


def test_stopped_ticks_are_noted(store_url):
    cli("tick")
    assert notes("ticks") == []
    query(
        store_url,
        "UPDATE meta_ticks SET last_tick_at = :at",
        at=f"{ago(hours=2):%Y-%m-%d %H:%M:%S.%f}" + "+00" * store_url.startswith("p"),
    )
    assert notes("ticks")[0].startswith("Ticks have stopped: the last was 2h ago")


def test_waiting_dropped_and_set_aside_events_are_noted():
    cli("db", "upgrade")
    recorder = Recorder(load_settings(Options()))
    recorder.record(past_run("orders", ago(hours=1)))
    recorder.spool.set_aside("one", b"{", "damaged")
    (recorder.spool.folder / "dropped").write_bytes(bytes(3))
    waiting, dropped, set_aside = notes("spool")
    assert waiting.startswith("2 events wait")
    assert "dropped 3 events" in dropped
    assert str(recorder.spool.set_aside_folder) in set_aside


def test_unrouted_and_undelivered_alerts_are_noted(write_config):
    store(past_run("orders", ago(minutes=1), error="boom"))
    cli("tick")
    assert "1 unrouted alert" in notes("alerts")[0]
    write_config(f"alerts: {{routes: [{{to: 'http://127.0.0.1:{free_port()}/made-up-secret'}}]}}")
    cli("tick")
    (note,) = notes("alerts")
    assert note.startswith("1 undelivered alert message for http://127.0.0.1")
    assert "made-up-secret" not in note


def test_own_recent_errors_are_noted():
    store([OwnError("sweep", "an old one", ago(days=2)), OwnError("sweep", "disk full", ago(hours=1))])
    (note,) = notes("errors")
    assert "1 error in the last day" in note
    assert note.endswith("in sweep: disk full")


def test_superseded_config_is_noted_until_it_is_applied(write_config):
    for text in (SLAS, SLAS.replace("1h", "2h"), SLAS):
        write_config(text)
        cli("tick")
    assert "older version" in notes("config")[0]
    assert cli("config", "apply").code == 0
    assert notes("config") == []


@pytest.mark.parametrize("command", ["status", "runs", "failures", "alerts", "sla", "verify", "cleanup --dry-run"])
def test_report_on_a_missing_store_says_so_and_creates_nothing(store_url, home, write_config, command):
    config = write_config(SLAS)
    result = cli(*command.split())
    assert result.code == 3
    assert "There is no ledger at" in result.err
    assert "Airflow's [pipeledger] section" in result.err
    assert list(home.iterdir()) == [config]


def test_unreachable_store_exits_3_without_its_password():
    result = cli("status", "--db", f"postgresql://me:made-up-pw@127.0.0.1:{free_port()}/ledger")
    assert result.code == 3
    assert "is unavailable" in result.err
    assert "made-up-pw" not in result.err


def test_status_imports_nothing_heavy():
    store(past_run("orders", ago(hours=1)))
    program = (
        "import atexit, sys; from pipeledger.cli.app import main;"
        "atexit.register(lambda: print(*sys.modules)); main(['status'])"
    )
    words = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"orders", "sqlalchemy"} <= set(words)
    assert not {"alembic", "yaml", "apprise", "fastapi", "airflow", "sqlglot", "holidays"} & set(words)
