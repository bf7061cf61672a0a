"""A secret is planted in every field of every event and declaration."""

import re
from typing import get_args

import pytest

from pipeledger.model import codec
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.events import Detail, Event, PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.model.tags import declaration_from_tags
from pipeledger.model.times import EPOCH
from tests.support.planting import planted

SECRET = "xK9madeUp7qZr4"
#: Our own words, parsed values and the settings' own names.
KEYWORDS = {
    "anomaly_sensitivity", "business_criticality", "closed", "code", "component", "due_by", "environment",
    "freshness_anchor", "freshness_sla", "holidays", "max_duration", "native_status", "orchestrator", "project",
    "providers", "routes_id", "source", "timezone", "ends_at", "every", "excluded", "key_format", "starts_at", "tool",
    "partitions_look_back", "partitions_within", "version", "on_day_off", "working_day",
}  # fmt: skip
#: What keys a run or a node, and the fields that refer to those.
IDENTIFIERS = {
    "PipelineId.name", "PipelineRule.name", "PipelineRule.pattern", "dag_id", "dag_run_id", "job_name", "map_key",
    "names", "native_run_id", "node_deadlines", "node_due_by", "node_max_duration", "node_name", "run_id", "sla_node",
    "task_id", "task_states", "tasks", "teardown_nodes", "terminal_nodes", "triggers", "waits_for", "dbt_invocations",
    "dbt_invocation", "job_namespace", "node_on_day_off", "node_working_day", "rerun_of",
}  # fmt: skip


def leaks(template, redactor):
    """Return the fields that still hold the secret once prepared, and check that preparing again changes nothing."""
    preparer, found, filled = Preparer(Scope("p", "e", None), redactor), set(), set()

    def text_for(field):
        filled.add(field)
        return f"<{field}> {template.format(SECRET)}"

    for kind in (*get_args(Event), ProjectConfig):
        prepared = preparer.declared(planted(kind, text_for))
        assert preparer.declared(prepared) == prepared
        found.update(re.findall(rf'<([\w.]+)>[^"]*{SECRET}', codec.encode(prepared)))
    assert {"Declaration.upstream", "CheckResult.detail", "LogLine.fields", "Probe.table"} < filled
    return found


def beyond(fields, *exceptions):
    return {field for field in fields if not any({field, field.partition(".")[2]} & names for names in exceptions)}


@pytest.mark.parametrize("template", ["postgres://etl:{}@db/shop", "password={}", "mysql -p{}"])
def test_no_field_keeps_a_secret_of_a_known_shape(template):
    assert leaks(template, Redactor()) == set()


def test_users_pattern_reaches_every_field_but_keywords():
    assert beyond(leaks("{}", Redactor([r"xK9\w+"])), KEYWORDS) == set()


def test_variables_value_is_masked_in_every_field_but_keywords_and_identifiers(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", SECRET)
    found = leaks("{}", Redactor())
    assert beyond(found, KEYWORDS, IDENTIFIERS) == set()
    assert {"PipelineId.name", "RunKey.native_run_id", "AttemptReported.node_name"} < found


@pytest.mark.parametrize(
    "url",
    [
        "https://discord.com/api/webhooks/123456789012345678/{}",
        "https://etl:pw@hooks.zapier.com/hooks/catch/123456/{}/",
        "https://api.telegram.org/bot123456789:{0}{0}{0}/sendMessage",
        "http://n8n.internal:5678/webhook/0c9f1e7a-{}",
    ],
)
def test_dataset_that_is_a_webhook_is_masked_as_its_url_is(url):
    preparer = Preparer(Scope("p", "e", None), Redactor())
    datasets = [parse_dataset(url.format(token)) for token in (SECRET, SECRET[::-1])]
    prepared = preparer.declared(Detail((*datasets, plain := parse_dataset("https://api.internal/v1/orders"))))
    assert SECRET not in codec.encode(prepared)
    assert len(set(prepared.inputs)) == 3
    assert plain in prepared.inputs
    assert preparer.declared(prepared) == prepared


def test_tags_are_redacted_and_still_name_what_they_did():
    upstream = f"postgres://etl:{SECRET}@db/shop/orders"
    tags = [("upstream", upstream), ("owner", "ACME-12"), ("owner", "data"), ("sla", "12h")]
    event = PipelineDeclared(PipelineId("orders"), "airflow", EPOCH, declaration_from_tags(tags)[0])
    [prepared] = Preparer(Scope(), Redactor([r"(ACME-)?12"])).prepare([event])
    assert prepared.declaration.upstream == ("postgres://etl:***@db/shop/orders",)
    assert re.fullmatch(r"\*\*\*~[0-9a-f]{8}, data", prepared.declaration.owner)
    assert prepared.declaration.freshness_sla == "12h"
