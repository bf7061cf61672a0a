"""Reads run_results.json: what each model wrote, and how each test came out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pipeledger.common.fields import count, items, mapping, moment, text
from pipeledger.dbt.artifacts import Artifact
from pipeledger.dbt.project import Project
from pipeledger.model.checks import has_failed_error_check
from pipeledger.model.dbt import MODEL_FAILED, OTHER_FAILED, check_of_test, without_noise
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import CheckResult, Failure, NodeStatus, Output
from pipeledger.model.failures import failure_from_text
from pipeledger.model.formatting import listed
from pipeledger.model.redaction.redactor import masker_of
from pipeledger.model.times import elapsed_ms

#: Other commands, such as `docs generate`, report success for models that they only compiled.
BUILDING = ("build", "run", "seed", "snapshot", "test", "retry", "clone")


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
    other_failures: dict[str, Failure]
    #: The compiled SQL, by unique id.
    compiled: dict[str, str]

    @property
    def has_failed(self) -> bool:
        has_failed_test = has_failed_error_check(self.checks.values())
        return has_failed_test or bool(self.other_failures) or any(one.failure for one in self.built.values())


def command_of(results: Artifact) -> str:
    command = text(results.arguments, "which") or "build"
    # With these, tables are built of no rows or of a few, and tests pass that would not on the data.
    trials = [f"--{flag}" for flag in ("empty", "sample") if results.arguments.get(flag)]
    return " ".join(["docs generate" if command == "generate" else command, *trials])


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


def read_results(project: Project, artifact: Artifact, variables: Mapping[str, str]) -> Results:
    """Read an invocation's results. `variables` are its environment, whose secrets an error may quote."""
    results, given = Results({}, {}, {}, {}), mapping(artifact.arguments, "vars")
    mask = masker_of({**variables, **{str(name).upper(): str(value) for name, value in given.items()}})
    for result in artifact.content["results"]:
        key, status = result["unique_id"], str(result["status"]).lower()
        has_error = status in ("error", "partial success")
        message = mask(_error(result)) if has_error else ""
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
            failure = failure_from_text(MODEL_FAILED, message) if has_error else None
            outcome: NodeStatus = "FAILURE" if has_error else "SUCCESS" if status in ("success", "warn") else "SKIPPED"
            results.built[key] = Built(key, outcome, status, started_at, output, failure)
            if sql := result.get("compiled_code"):
                results.compiled[key] = sql
        elif project.is_test(key) and (table := project.tested(key)):
            node = project.nodes[key]
            # A unit test's count is of tests, and its message shows rows.
            rows = count(result, "failures") if node["resource_type"] == "test" else None
            is_lenient = (text(node, "config", "severity") or "").lower() == "warn"
            name = project.test_name(key)
            if check := check_of_test(table, name, status, rows, message, ended_at, is_lenient=is_lenient):
                results.checks[key] = check
        elif has_error or status == "fail":
            results.other_failures[key] = failure_from_text(OTHER_FAILED, f"{key} failed. {message}".strip())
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


def _error(result: Mapping[str, Any]) -> str:
    failed = items(result, "batch_results", "failed")
    batches = listed([f"{start} to {end}" for start, end in failed], 3)
    message = without_noise(text(result, "message") or "dbt gave no message.")
    return f"{message} These batches failed: {batches}." if failed else message
