"""Reads run_results.json: what each model wrote, and how each test came out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pipeledger.common.fields import count, moment, text
from pipeledger.dbt.artifacts import Artifact
from pipeledger.dbt.project import Project
from pipeledger.model.dbt import MODEL_FAILED, check_of_test
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import CheckResult, Failure, NodeStatus, Output
from pipeledger.model.failures import failure_from_text
from pipeledger.model.times import elapsed_ms

#: Other commands, such as `docs generate`, report success for models that they only compiled.
BUILDING = ("build", "run", "seed", "snapshot", "test", "retry", "clone")
_STATUSES: dict[str, NodeStatus] = {"success": "SUCCESS", "warn": "SUCCESS", "error": "FAILURE"}
_STATUSES["partial success"] = "FAILURE"


@dataclass(frozen=True, slots=True)
class Built:
    """The result of a model, a seed or a snapshot."""

    key: str
    status: NodeStatus
    native_status: str
    started_at: datetime | None
    #: What it wrote, or was to write.
    output: Output
    failure: Failure | None


@dataclass(frozen=True)
class Results:
    built: dict[str, Built]
    checks: dict[str, CheckResult]
    #: Of hooks, of ephemeral models and of tests that read no table.
    other_failures: list[Failure]
    #: The compiled SQL, by unique id.
    compiled: dict[str, str]


def command_of(results: Artifact) -> str:
    command = text(results.arguments, "which") or "build"
    return "docs generate" if command == "generate" else command


def check_match(project: Project, manifest: Artifact, results: Artifact) -> None:
    """Raise ConfigError unless the manifest describes what ran. A later command rewrites it, which is no mismatch."""
    fix = "Take both files from one run of dbt."
    if manifest.invocation_id == results.invocation_id:
        fix = "One of them has been edited. Run dbt again."
    elif manifest.generated_at < results.generated_at:
        raise ConfigError(f"{results.path}: {manifest.path.name} is of an earlier run of dbt. {fix}")
    for result in results.content["results"]:
        key, relation = str(result["unique_id"]), result.get("relation_name")
        if key not in project.nodes and key.startswith(("model.", "seed.", "snapshot.", "test.")):
            raise ConfigError(f"{results.path}: {key[:200]} is not in {manifest.path.name}. {fix}")
        if (
            relation
            and key in project.tables
            and (named := project.nodes[key].get("relation_name") or relation) != relation
        ):
            raise ConfigError(f"{results.path}: {key} built {relation}, but {manifest.path.name} has {named}. {fix}")


def read_results(project: Project, artifact: Artifact) -> Results:
    results = Results({}, {}, [], {})
    for result in artifact.content["results"]:
        key, status = result["unique_id"], str(result["status"]).lower()
        message = text(result, "message") or "dbt gave no message."
        started_at, ended_at = _times(result, artifact.generated_at)
        if project.is_built(key):
            output = Output(
                project.tables[key],
                _rows(project, project.nodes[key], result),
                at=ended_at,
                is_committed=True,
                inputs=project.inputs(key),
                duration_ms=elapsed_ms(started_at, ended_at),
            )
            outcome = _STATUSES.get(status, "SKIPPED")
            failure = failure_from_text(MODEL_FAILED, _without_noise(message)) if outcome == "FAILURE" else None
            results.built[key] = Built(key, outcome, status, started_at, output, failure)
            if sql := result.get("compiled_code"):
                results.compiled[key] = sql
        elif project.is_test(key) and (table := project.tested(key)):
            node = project.nodes[key]
            # A unit test's message shows rows, and its count is of tests.
            rows = count(result, "failures") if node["resource_type"] == "test" else None
            if check := check_of_test(table, node, status, rows, _without_noise(message), ended_at):
                results.checks[key] = check
        elif status in ("error", "fail"):
            results.other_failures.append(failure_from_text("DbtError", f"{key}: {_without_noise(message)}"))
    return results


def _times(result: Mapping[str, Any], generated_at: datetime) -> tuple[datetime | None, datetime]:
    timing = result.get("timing") or ()
    started_at = moment(timing[0], "started_at") if timing else None
    ended_at = (moment(timing[-1], "completed_at") if timing else None) or generated_at
    seconds = result.get("execution_time")
    if started_at is None and isinstance(seconds, int | float) and 0 < seconds < 1e8:
        started_at = ended_at - timedelta(seconds=seconds)
    return started_at, ended_at


def _rows(project: Project, node: Mapping[str, Any], result: Mapping[str, Any]) -> int | None:
    rows, kind = count(result, "adapter_response", "rows_affected"), text(node, "config", "materialized") or ""
    # Snowflake answers CREATE TABLE AS with one row, which says that it was created.
    is_status_row = project.adapter == "snowflake" and rows == 1 and kind != "seed"
    return None if is_status_row or "view" in kind else rows


def _without_noise(message: str) -> str:
    return "\n".join(_useful_lines(message))


def _useful_lines(message: str) -> Iterator[str]:
    for line in message.splitlines():
        if line.strip(" ^") and not line.lstrip().lower().startswith(("compiled code at ", "compiled sql at ")):
            yield line
