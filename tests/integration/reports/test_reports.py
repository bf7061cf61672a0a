import pytest

from tests.support.cli import cli
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column


def test_runs_are_filtered_and_listed_newest_first(store_url):
    store(
        past_run("orders", ago(days=3), native_id="old"),
        past_run("orders", ago(hours=2), native_id="failed", error="boom"),
        past_run("orders", ago(hours=1), native_id="new", minutes=90),
        past_run("users", ago(minutes=1), native_id="other"),
    )

    def listed(*arguments):
        return [run["native_run_id"] for run in cli("runs", "--json", *arguments).json]

    assert listed() == ["other", "new", "failed", "old"]
    assert listed("orders", "--since", "1d") == ["new", "failed"]
    assert listed("--failed") == ["failed"]
    assert listed("--limit", 1) == ["other"]
    assert "1h30m 1/1" in cli("runs", "orders").words


def test_failures_give_node_error_and_trace(store_url):
    store(past_run("orders", ago(hours=1), error="boom", node="extract"), past_run("users", ago(hours=1)))
    assert "orders / extract, try 1 ValueError: boom Traceback of extract" in cli("failures", "--trace").words
    assert cli("failures", "users", "--json").json == []


def test_unknown_name_suggests_the_nearest():
    store(past_run("orders_silver", ago(hours=1)))
    result = cli("runs", "order_silver")
    assert (result.code, result.out) == (2, "")
    assert 'Did you mean "orders_silver"?' in result.err


def test_ambiguous_name_lists_candidates_that_can_be_typed():
    store(*(past_run("orders", ago(hours=1), environment=env, native_id=env) for env in ("prod", "staging")))
    result = cli("runs", "orders")
    assert result.code == 2
    assert "default/prod/orders default/staging/orders" in result.words
    for arguments in (["default/staging/orders"], ["orders", "--env", "staging"]):
        assert [run["native_run_id"] for run in cli("runs", "--json", *arguments).json] == ["staging"]


def test_alerts_show_open_before_closed_with_their_delivery(store_url, write_config, webhook):
    write_config(f"alerts: {{routes: [{{to: '{webhook.url}'}}]}}")
    store(past_run("orders", ago(hours=2), error="boom"))
    assert cli("tick").code == 0
    store(past_run("users", ago(hours=1), error="bang"))
    cli("tick")
    store(past_run("users", ago(minutes=1)))
    cli("tick")
    alerts = cli("alerts", "--json").json
    assert [(one["subject"], one["resolved_at"] is None, one["delivery"]) for one in alerts] == [
        ("orders", True, "sent"),
        ("users", False, "sent"),
    ]
    assert "users" not in cli("alerts", "--open").out
    assert 'Did you mean "sla_breach"?' in cli("alerts", "--kind", "sla_breech").err


def test_sla_judges_another_time_and_changes_nothing(store_url, write_config):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 6h}]")
    ended_at = ago(hours=1).replace(microsecond=0)
    store(past_run("orders", ended_at))
    assert cli("sla", "--check").code == 0
    late = cli("sla", "--at", "+7h", "--check", "--json")
    assert late.code == 1
    (status,) = late.json
    assert (status["subject"], status["state"]) == ("orders", "BREACHED")
    assert status["hours_overdue"] == pytest.approx(2, abs=0.1)
    assert cli("sla", "--at", "+7h").code == 0
    assert column(store_url, "SELECT state FROM meta_sla_status") == ["MET"]
    assert column(store_url, "SELECT count(*) FROM meta_alerts") == [0]
