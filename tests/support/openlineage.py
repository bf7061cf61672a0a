"""OpenLineage events as producers write them, and the shared sample files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

DATA = Path(__file__).parents[3] / "shared" / "data"


def sample_files(folder, pattern):
    if not (files := sorted((DATA / folder).glob(pattern))):
        pytest.skip(f"The sample files are not in ../shared/data/{folder}.")
    return files


def sample(name):
    (path,) = sample_files("openlineage", f"{name}.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def table(name, rows=None, **facets):
    statistics = {} if rows is None else {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
    return {"namespace": "postgres://db:5432", "name": name, "facets": facets} | statistics


def event(state, minute, job, run_id, parent=None, inputs=(), outputs=(), root=None, **facets):
    """`parent` and `root` are (job, run id) pairs."""

    def ancestor(pair):
        return {"job": {"namespace": "n", "name": pair[0]}, "run": {"runId": pair[1]}}

    if parent:
        facets["parent"] = ancestor(parent) | ({"root": ancestor(root)} if root else {})
    return {
        "eventType": state,
        "eventTime": f"2026-08-03T02:{minute:02}:00Z",
        "job": {"namespace": "n", "name": job},
        "run": {"runId": run_id, "facets": facets},
        "inputs": list(inputs),
        "outputs": list(outputs),
        "producer": "https://example.com/producer",
        "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
    }


def of_type(integration, job_type, events, processing="BATCH", **more):
    facet = {"integration": integration, "jobType": job_type, "processingType": processing} | more
    return [one | {"job": one["job"] | {"facets": {"jobType": facet}}} for one in events]


def ingest_with_first_release(source, events):
    script = "import json, sys, pipeledger; pipeledger.Ledger().ingest(json.load(sys.stdin))"
    environment = os.environ | {"PYTHONPATH": str(source / "src")}
    subprocess.run([sys.executable, "-c", script], input=json.dumps(events), text=True, env=environment, check=True)


def validate(event):
    """Raise unless the event and its standard facets follow the specification. Return those facets' names."""
    registry, by_file = _specification()

    def check(value, url):
        address, _, pointer = url.partition("#")
        name = address.rpartition("/")[2]
        if name not in by_file:
            return False
        schema = {"$ref": f"{by_file[name]}#{pointer}"}
        Draft202012Validator(schema, registry=registry, format_checker=FormatChecker()).validate(value)
        return True

    assert check(event, event["schemaURL"])
    parts = [event["run"], event["job"], *event.get("inputs", ()), *event.get("outputs", ())]
    facets = [one for part in parts for key in ("facets", "outputFacets") for one in part.get(key, {}).items()]
    return {name for name, facet in facets if check(facet, facet["_schemaURL"])}


def _specification():
    if not (folder := os.environ.get("OPENLINEAGE_SPEC")):
        pytest.skip("Set OPENLINEAGE_SPEC to the spec folder of a clone of OpenLineage/OpenLineage.")
    paths = [Path(folder, "OpenLineage.json"), *Path(folder, "facets").glob("*.json")]
    schemas = {path.name: json.loads(path.read_text()) for path in paths}
    # A facet may refer to an earlier version of the core schema.
    core = Resource.from_contents(schemas["OpenLineage.json"])
    registry = Registry(retrieve=lambda _: core).with_contents((one["$id"], one) for one in schemas.values())
    return registry, {name: schema["$id"] for name, schema in schemas.items()}
