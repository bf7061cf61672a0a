"""An invocation that no orchestrator recorded, as a run of its own: each model is a node, and the tests are one."""

from collections.abc import Iterator
from dataclasses import replace

from pipeledger.dbt.artifacts import Artifact
from pipeledger.dbt.results import Built, Results
from pipeledger.model.checks import failed_checks, has_failed_error_check
from pipeledger.model.dbt import DBT, TEST_FAILED, with_dbt_error
from pipeledger.model.events import AttemptReported, Detail, Event, Failure, NodeStatus, Outcome, Reporter, RunFinished
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.rules.rollup import terminal_by_data

TESTS_NODE = "tests"
# Like OpenLineage's reports, these count only until a task reports the same invocation.
_REPORTER: Reporter = "openlineage"


def run_events(pipeline: str, artifact: Artifact, results: Results) -> list[Event]:
    run = RunKey(PipelineId(pipeline), DBT, artifact.invocation_id)
    ended = sorted(results.built.values(), key=lambda built: built.output.at or artifact.generated_at)
    attempts = [*(_model_attempt(run, artifact, built) for built in ended), *_test_attempts(run, artifact, results)]
    attempts += [_failed_attempt(run, artifact, *pair) for pair in results.other_failures.items()]
    has_failed = results.has_failed
    if attempts:
        claim = replace(attempts[0].detail, dbt_invocations=(artifact.invocation_id,))
        attempts[0] = replace(attempts[0], detail=claim)
    finished = RunFinished(
        run,
        "FAILURE" if has_failed else "SUCCESS",
        "failed" if has_failed else "success",
        artifact.started_at,
        artifact.generated_at,
        artifact.generated_at,
        terminal_nodes=terminal_by_data((one.node_name, one.detail) for one in attempts if one.detail.outputs),
        reporter=_REPORTER,
    )
    return [*attempts, finished]


def _model_attempt(run: RunKey, artifact: Artifact, built: Built) -> AttemptReported:
    output, has_run = built.output, built.status != "SKIPPED"
    outcome = Outcome(built.status, built.native_status, built.started_at if has_run else None, output.at)
    if built.status == "SUCCESS":
        detail = Detail(output.inputs or (), (replace(output, inputs=None),))
    else:
        detail = Detail(failed_outputs=(output,) if has_run else ())
    at = artifact.generated_at
    return AttemptReported(run, built.key, int(has_run), _REPORTER, at, outcome, None, built.failure, detail)


def _failed_attempt(run: RunKey, artifact: Artifact, key: str, failure: Failure) -> AttemptReported:
    at = artifact.generated_at
    return AttemptReported(run, key, 1, _REPORTER, at, Outcome("FAILURE", "error", None, at), None, failure)


def _test_attempts(run: RunKey, artifact: Artifact, results: Results) -> Iterator[AttemptReported]:
    if not (checks := tuple(results.checks.values())):
        return
    detail = Detail(failed_checks=failed_checks(checks), checks=checks, dbt_invocations=(artifact.invocation_id,))
    failure = Failure(TEST_FAILED, "") if has_failed_error_check(checks) else None
    status: NodeStatus = "FAILURE" if failure else "SUCCESS"
    # The tests run between the models, so together they have no duration.
    outcome = Outcome(status, "fail" if failure else "pass", None, max(filter(None, (one.at for one in checks))))
    at = artifact.generated_at
    yield with_dbt_error(AttemptReported(run, TESTS_NODE, 1, _REPORTER, at, outcome, None, failure, detail))
