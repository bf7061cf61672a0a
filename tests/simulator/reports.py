"""Turns the model's runs into the events that an orchestrator would report."""

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import (
    AttemptReported,
    CheckResult,
    DatasetDeclared,
    Detail,
    Outcome,
    Output,
    RunFinished,
    RunStarted,
)
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import PipelineId, RunKey


def declarations(layout, now):
    return [
        DatasetDeclared(parse_dataset(job.dataset), "dagster", now, Declaration(), _inputs(job))
        for job in layout.jobs
        if job.is_asset
    ]


def events_of(step, checked):
    """`checked` are the jobs that have data checks."""
    running = [run for run in step.started if run not in step.finished]
    started = [RunStarted(_key(run), run.start, "scheduled") for run in running]
    return [*(event for run in step.finished for event in _finished(run, run.job in checked)), *started]


def _finished(run, is_checked):
    job, key = run.job, _key(run)
    status, native_status = ("FAILURE", "failed") if run.error else ("SUCCESS", "success")
    failure = failure_from_text("RuntimeError", run.error) if run.error else None
    detail = _success(run, is_checked) if not run.error else Detail(() if job.is_asset else _inputs(job))
    node = job.dataset if job.is_asset else "load"
    outcome = Outcome(status, native_status, run.start, run.end)
    extra = {}
    if job.is_asset:
        unmade = Output(parse_dataset(job.dataset), partition=run.partition, at=run.end)
        failed_outputs = ((node, unmade),) if run.error else ()
        extra = {"partition": run.partition, "will_retry": run.will_retry, "failed_outputs": failed_outputs}
    yield AttemptReported(key, node, 1, "orchestrator", run.end, outcome, failure=failure, detail=detail)
    yield RunFinished(key, status, native_status, run.start, run.end, run.end, "scheduled", **extra)


def _success(run, is_checked):
    job, dataset = run.job, parse_dataset(run.job.dataset)
    rows = (3 if run.is_shrunk else 100_000 + run.number * 37 % 500) if job.counts_rows else None
    output = Output(dataset, rows, partition=run.partition, at=run.end, is_committed=job.is_asset)
    checks = ()
    if is_checked:
        checks = tuple(
            CheckResult(dataset, f"{level}_level", level not in run.failed_checks, level, None, run.partition)
            for level in ("error", "warning")
        )
    return Detail(_inputs(job), (output,), checks=checks)


def _inputs(job):
    return tuple(map(parse_dataset, job.reads))


def _key(run):
    return RunKey(PipelineId(run.job.pipeline), "dagster" if run.job.is_asset else "python", f"run-{run.number}")
