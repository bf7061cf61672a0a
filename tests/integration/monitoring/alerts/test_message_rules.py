"""How many messages a destination gets, and that none of them is untrue."""

from datetime import timedelta

from tests.support.past_runs import flow, past_run
from tests.support.sql import column, query

MINUTE = timedelta(minutes=1)
NAMES = [f"p{number:02}" for number in range(14)]


def end_runs(clock, names, error=None):
    clock.store(*(past_run(name, clock.now + MINUTE, error=error, minutes=1) for name in names))
    clock.tick()


def test_chat_gets_ten_openings_and_one_summary_and_a_webhook_gets_all(store_url, clock, write_config, chat, webhook):
    rules = "pipelines: [{pipeline: p13, business_criticality: High}]"
    write_config(f"{rules}\nalerts: {{routes: [{{to: ['{chat.to}', '{webhook.url}']}}]}}")
    end_runs(clock, NAMES, "no")
    assert (len(webhook.bodies), len(chat.titles())) == (14, 11)
    assert (chat.titles()[0], chat.titles()[-1]) == ("Run failed: p13", "Also open: 4 more incidents")
    end_runs(clock, ["late"], "no")
    assert len(chat.titles()) == 11
    clock.tick(minutes=5)
    assert chat.titles()[11:] == ["Update: 5 more incidents"]
    end_runs(clock, NAMES)
    assert len(chat.titles()) == 22
    end_runs(clock, ["late"])
    assert chat.titles()[22:] == ["Recovered: 5 more incidents"]
    assert column(store_url, "SELECT count(*) FROM meta_alert_threads") == [0]


def test_route_can_change_the_limit(clock, write_config, chat):
    write_config(f"alerts: {{routes: [{{to: '{chat.to}', max_openings: 2}}]}}")
    end_runs(clock, NAMES[:3], "no")
    assert chat.titles() == ["Run failed: p00", "Run failed: p01", "Also open: 1 more incident"]


def test_rise_in_severity_is_an_update_and_clears_an_acknowledgement(store_url, clock, configure, webhook):
    configure("pipelines: [{pipeline: report, business_criticality: High}]")
    clock.store(past_run("source", clock.now, detail=flow([], ["raw"])))
    end_runs(clock, ["source"], "no")
    query(store_url, "UPDATE meta_incidents SET acknowledged_by = 'ops', acknowledged_at = opened_at")
    clock.store(past_run("report", clock.now + 2 * MINUTE, minutes=1, error="no raw", detail=flow(["raw"])))
    clock.tick()
    first, update = webhook.bodies
    assert (update["id"], update["is_update"], update["severity"]) == (first["id"], True, "critical")
    assert column(store_url, "SELECT acknowledged_by FROM meta_incidents") == [None]


def test_recovery_that_went_stale_while_the_receiver_was_down_is_corrected(store_url, clock, configure, webhook):
    configure()
    end_runs(clock, ["p"], "no")
    webhook.status = 503
    end_runs(clock, ["p"])
    end_runs(clock, ["p"], "again")
    webhook.status = 200
    clock.tick(minutes=15)
    assert [(body["incident"], body["outcome"]) for body in webhook.bodies] == [(1, None), (2, None), (1, "superseded")]


def test_new_route_is_told_what_is_open_and_a_removed_one_loses_its_openings(store_url, clock, write_config, webhook):
    write_config(f"alerts: {{routes: [{{to: '{webhook.url}/typo'}}]}}")
    webhook.status = 404
    end_runs(clock, ["p"], "no")
    clock.tick(days=30)
    webhook.status = 200
    write_config(
        f"server: {{public_url: 'https://ledger.example.com/'}}\nalerts: {{routes: [{{to: '{webhook.url}'}}]}}"
    )
    clock.tick()
    assert [body["page_url"] for body in webhook.bodies] == ["https://ledger.example.com/incidents/1"]
    assert column(store_url, "SELECT status FROM meta_alert_deliveries") == ["sent"]


def test_storm_that_has_not_changed_is_not_reviewed_again_until_something_does(clock, configure, webhook, mocker):
    from pipeledger.monitoring import review

    mocker.patch.object(review, "_STORM_SIZE", 2)
    assess = mocker.spy(review, "assess")
    configure("pipelines: [{match: {name: 'p*'}, freshness_sla: 1h}]")
    end_runs(clock, NAMES[:3])
    clock.tick(hours=2)
    assess.reset_mock()
    end_runs(clock, ["bystander"])
    assert (clock.tick(minutes=1).breached, assess.call_count) == (3, 0)
    end_runs(clock, NAMES[:1])
    assert (webhook.events()[-1], assess.call_count) == (("resolved", "p00"), 1)
    clock.tick(minutes=5)
    assert assess.call_count == 2


def test_summary_is_told_of_its_first_breach_and_is_reminded(clock, write_config, chat):
    route = f"{{to: '{chat.to}', max_openings: 1, remind_every: 4h}}"
    write_config(
        f"pipelines: [{{pipeline: p01, freshness_sla: 1h}}]\nalerts: {{routes: [{route}], early_warning: false}}"
    )
    end_runs(clock, NAMES[:2], "no")
    clock.tick(hours=2)
    clock.tick(hours=4)
    assert chat.titles()[2:] == ["Update: 1 more incident", "Still open: p00", "Still open: 1 more incident"]


def test_summary_names_its_breach_and_not_what_has_recovered(clock, write_config, chat):
    route = f"{{to: '{chat.to}', max_openings: 1}}"
    write_config(
        f"pipelines: [{{pipeline: p03, freshness_sla: 1h}}]\nalerts: {{routes: [{route}], early_warning: false}}"
    )
    end_runs(clock, NAMES[:4], "no")
    end_runs(clock, NAMES[:3])
    clock.tick(hours=2)
    assert chat.texts()[-1].startswith("Missed an SLA: p03. Too many to send one by one: p03 (#4). ")


def test_chat_title_names_the_project_and_environment(clock, write_config, chat):
    write_config(f"project: hr\nsystem: {{environment: staging}}\nalerts: {{routes: [{{to: '{chat.to}'}}]}}")
    end_runs(clock, ["load"], "no")
    assert chat.titles() == ["Run failed: load (hr, staging)"]


def test_closing_that_never_left_is_taken_back_when_its_incident_has_news(store_url, clock, write_config, webhook):
    write_config(f"alerts: {{routes: [{{match: {{pipeline: 'p*'}}, to: '{webhook.url}'}}]}}")
    webhook.status = 503
    end_runs(clock, ["elsewhere", "p1"], "could not connect to dw:5439")
    end_runs(clock, ["p1"])
    end_runs(clock, ["p2"], "could not connect to dw:5439")
    webhook.status = 200
    clock.tick(minutes=15)
    assert webhook.events() == [("opened", "p1")]
    end_runs(clock, ["p2"])
    assert (webhook.bodies[1]["outcome"], webhook.bodies[1]["affected"]) == ("recovered", ["p1", "p2"])
