"""`due_by` on several nodes of one pipeline."""

from pipeledger.model.events import AttemptReported, Outcome, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import store

CONFIG = """
pipelines:
  - pipeline: nightly
    nodes:
      load: {due_by: "04:00"}
      publish: {due_by: "07:00"}
"""


def night(day):
    """Return functions that give the events of a run's start, of one node's end, and of its own end."""
    key, began = RunKey(PipelineId("nightly"), "python", day), at(f"{day} 01:00")

    def node(name, time):
        ended = at(f"{day} {time}")
        return [AttemptReported(key, name, 1, "orchestrator", ended, Outcome("SUCCESS", "success", began, ended))]

    def end(time):
        return [RunFinished(key, "SUCCESS", "success", began, at(f"{day} {time}"), at(f"{day} {time}"))]

    return [RunStarted(key, began)], node, end


def test_doctor_names_a_misspelt_node(sqlite_url, clock, configure):
    configure(CONFIG.replace("load:", "lod:"))
    start, node, end = night("2026-08-04")
    clock.store(start, node("load", "03:00"), node("publish", "06:00"), end("06:00"))
    assert cli("doctor").words.count("matches no node") == 1
    assert '"lod" matches no node in the recent runs of nightly. Did you mean "load"?' in cli("doctor").words


def test_each_node_is_held_to_its_own_deadline_while_the_run_goes_on(store_url, clock, configure, webhook):
    configure(CONFIG, alerts="early_warning: false")
    start, node, end = night("2026-08-04")
    clock.store(start, node("load", "03:00"), node("publish", "06:00"), end("06:00"))
    clock.tick("2026-08-04 08:00")

    start, node, end = night("2026-08-05")
    store(start)
    clock.tick("2026-08-05 03:59")
    assert webhook.bodies == []
    clock.tick("2026-08-05 04:01")
    assert "load" in webhook.bodies[0]["message"]
    clock.now = at("2026-08-05 04:30")
    store(node("load", "04:30"))
    clock.tick("2026-08-05 04:31")
    assert [event for event, _ in webhook.events()] == ["opened", "resolved"]
    clock.tick("2026-08-05 07:01")
    assert (webhook.bodies[2]["event"], "publish" in webhook.bodies[2]["message"]) == ("opened", True)
    assert cli("status", "--json").json["pipelines"][0]["sla"]["promise"] == "load by 0 4 * * *, publish by 0 7 * * *"
