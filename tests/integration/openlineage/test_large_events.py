import io
import json
import tracemalloc
from collections.abc import Mapping

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openlineage.client import event_v2

from pipeledger import Ledger
from pipeledger.openlineage import documents
from pipeledger.openlineage.documents import read_events
from pipeledger.openlineage.scanner import Scanner
from pipeledger.openlineage.translation import translate
from pipeledger.openlineage.trimming import READ, read_trimmed
from pipeledger.transport import PipeledgerTransport
from tests.support.cli import cli
from tests.support.openlineage import event, sample_files, table
from tests.support.server import Server
from tests.support.sql import column
from tests.support.waiting import wait_for

PLAN = {"plan": [{"class": "Project", "text": 'é "quoted" ]} \\' + "x" * 1_000}] * 17_000}
WIDE = {"fields": [{"name": "doc", "type": "x" * 17 * 2**20}]}
RUN_ID = "0192e0f0-0000-7000-8000-000000000001"


def finished(job, schema=None, **facets):
    return event("COMPLETE", 1, job, job, None, [table("a")], [table("b", 7, schema=schema)], **facets)


def stored(url):
    return column(url, "SELECT pipeline_name FROM meta_lineage_edges ORDER BY pipeline_name")


def test_file_takes_an_event_that_is_large_for_its_plan_and_refuses_one_that_is_for_its_schema(tmp_path, sqlite_url):
    large = json.dumps(finished("large", logicalPlan=PLAN))
    lines = [large, json.dumps(finished("wide", WIDE)), large[:-5_000], json.dumps(finished("small")), "{"]
    (path := tmp_path / "events.jsonl").write_text("\n".join(lines))
    reasons = {one["place"][-1]: one["reason"] for one in cli("ingest", path, "--json").json["rejections"]}
    assert (stored(sqlite_url), list(reasons)) == (["large", "small"], ["2", "3", "5"])
    assert "16 MiB for the parts of one event that are read, most of it in outputs.facets.schema" in reasons["2"]


def test_indented_array_goes_on_after_a_large_event():
    text = json.dumps([finished("large", logicalPlan=PLAN), finished("small")], indent=2)
    found = list(read_events(io.BufferedReader(io.BytesIO(text.encode())), "f"))
    assert [value for _, value in found] == [finished("large"), finished("small")]
    assert found[1][0] == f"f:{text[: text.rindex(chr(10) + '  {')].count(chr(10)) + 2}"


def test_array_on_one_line_goes_on_after_a_refused_event():
    text = json.dumps([finished("wide", WIDE), finished("small")])
    (_, wide), (_, small) = read_events(io.BufferedReader(io.BytesIO(text.encode())), "f")
    assert ("16 MiB" in wide.reason, small) == (True, finished("small"))


def test_event_past_the_cap_is_refused_without_being_held(monkeypatch, tmp_path):
    monkeypatch.setattr(documents, "EVENT_LIMIT", 2**20)
    monkeypatch.setattr(documents, "TEXT_LIMIT", 30 * 2**20)
    text = json.dumps(finished("huge", logicalPlan="x" * 2**25)) + "\n" + json.dumps(finished("small"))
    (path := tmp_path / "events.jsonl").write_text(text)
    tracemalloc.start()
    with path.open("rb") as stream:
        (_, huge), (_, small) = read_events(stream, "f")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("256 MiB" in huge.reason, small, peak < 2**24) == (True, finished("small"), True)


def test_ledger_and_transport_take_it_too(sqlite_url):
    with Ledger() as ledger:
        result = ledger.ingest([finished("large", logicalPlan=PLAN), finished("wide", WIDE)])
    assert [(one.place, "outputs.facets.schema" in one.reason) for one in result.rejections] == [("event 2", True)]
    run, job = event_v2.Run(RUN_ID, {"logicalPlan": PLAN}), event_v2.Job("n", "sent")
    sides = {"inputs": [event_v2.InputDataset("n", "a")], "outputs": [event_v2.OutputDataset("n", "b")]}
    state = event_v2.RunState.COMPLETE
    PipeledgerTransport().emit(
        event_v2.RunEvent(eventType=state, eventTime="2026-08-03T02:00:00Z", run=run, job=job, **sides)
    )
    assert stored(sqlite_url) == ["large", "sent"]


@pytest.mark.slow
def test_server_takes_it_alone_and_in_a_batch(sqlite_url):
    cli("db", "upgrade")
    with Server() as server:
        assert server.client.post("/api/v1/lineage", json=finished("alone", logicalPlan=PLAN)).status_code == 201
        refused = server.client.post("/api/v1/lineage", json=finished("wide", WIDE))
        assert (refused.status_code, "outputs.facets.schema" in refused.text) == (413, True)
        batch = [finished("wide", WIDE), finished("batch", logicalPlan=PLAN)]
        answer = server.client.post("/api/v1/lineage/batch", json=batch).json()
        assert [one["index"] for one in answer["failed_events"]] == [0]
        wait_for(lambda: stored(sqlite_url) == ["alone", "batch"], "both runs")


VALUES = st.recursive(
    st.text('"\\[]{},: aé\n', max_size=90) | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\}a'), inner),
)


@given(unread=VALUES, kept=VALUES, size=st.integers(1, 400), indent=st.sampled_from([None, 1]))
def test_trimming_removes_exactly_the_unread_facets_wherever_the_text_is_cut(unread, kept, size, indent):
    def with_facets(**more):
        outputs = [table("b", **more, schema=kept), kept if isinstance(kept, str) else None]
        return event("START", 1, "job", "r", None, [table("a", **more)], outputs, **more) | {"other": kept}

    text = json.dumps(with_facets(first=unread, second=[unread] * 3), indent=indent)
    assert read_trimmed(Scanner(text[at : at + size] for at in range(0, len(text), size))) == with_facets()


def test_trimming_keeps_every_facet_that_is_read():
    """A facet that translation asks for must be in READ, or a large event would lose it."""
    missing = set()

    class Watched(dict):
        def get(self, key, default=None):
            if key not in self.read and key != "_deleted":
                missing.add(key)
            return super().get(key, default)

    def watched(value, shape):
        if isinstance(shape, list) and isinstance(value, list):
            return [watched(item, shape[0]) for item in value]
        if isinstance(shape, dict) and isinstance(value, Mapping):
            return {key: watched(member, shape.get(key)) for key, member in value.items()}
        if isinstance(shape, frozenset) and isinstance(value, Mapping):
            value = Watched(value)
            value.read = shape
        return value

    lines = [line for path in sample_files("openlineage", "*.jsonl") for line in path.read_text().splitlines() if line]
    for line in lines:
        assert translate(watched(json.loads(line), READ)) == translate(read_trimmed(Scanner(iter([line]))))
    assert missing == set()
