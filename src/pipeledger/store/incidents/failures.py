"""The failures of pipelines and assets that no later success has fixed."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import and_, bindparam, case, exists, func, null, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model import codec
from pipeledger.model.cutting import cut_error
from pipeledger.model.dbt import MODEL_FAILED, OTHER_FAILED, TABLE_ERRORS
from pipeledger.model.events import CANCELLED
from pipeledger.model.preparation import SUMMARY_LIMIT
from pipeledger.rules.incidents.detection import NEWS_AGE, PARTITION_LIFE, WAIT_FOR_ERROR
from pipeledger.rules.incidents.facts import Failure
from pipeledger.rules.incidents.model import RUN_FAILURE
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.pipeline_runs import runs_without_error
from pipeledger.store.types import Timestamp

_RUNS, _RUN, _HEALTH, _ASSET = tables.runs, tables.runs.c, tables.health.c, tables.asset_failures.c
HORIZON = bindparam("horizon", type_=Timestamp)
_LAST_DAY, _LAST_WEEK = bindparam("last_day", type_=Timestamp), bindparam("last_week", type_=Timestamp)
_OF_RUN = (
    *(_RUN.run_id, _RUN.pipeline_key, _RUN.orchestrator, _RUN.run_start_at, _RUN.run_end_at, _RUN.created_at),
    *(_RUN.will_retry, _RUN.owner, _RUN.url, _RUN.error_summary),
)
HAS_FAILED = and_(_RUN.status == "FAILURE", _RUN.native_status != CANCELLED)
_FAILED_LAST = _HEALTH.last_failure_at >= func.coalesce(_HEALTH.last_success_at, _HEALTH.last_failure_at)


class _Error(NamedTuple):
    node_name: str | None
    error_type: str
    message: str
    code: str | None
    node_id: str | None
    #: Of the attempt's log.
    url: str | None
    #: The attempt that the run's summary is about.
    first_node_id: str | None
    failure_id: str


def unfixed_failures(connection: Connection, now: datetime) -> set[Failure]:
    """Return the first and last unfixed failure of each pipeline, and every open row of an asset's."""
    times = {"horizon": horizon_of(now), "last_day": now - NEWS_AGE, "last_week": now - PARTITION_LIFE}
    queries = *_pipeline_queries(), _asset_query()
    return {Failure(*row) for query in queries for row in connection.execute(query, times)}


def with_errors(connection: Connection, found: Iterable[Failure], now: datetime) -> list[Failure]:
    """Return failures oldest first, with the error of the last of each thing."""
    failures = sorted(found, key=lambda one: (one.failed_at, one.run_id, one.row_id or ""))
    newest = {(one.subject_key, one.partition): one for one in failures if not one.fixed_at}.values()
    errors = _errors(connection, {one.run_id for one in newest})
    just_ended = [
        one.run_id for one in newest if one.orchestrator == "airflow" and one.stored_at > now - WAIT_FOR_ERROR
    ]
    unreported = runs_without_error(connection, just_ended)
    return [_with_error(one, errors.get(one.run_id, ()), one.run_id in unreported) for one in failures]


def close_asset_failures(connection: Connection, row_ids: Collection[str]) -> None:
    for chunk in chunks(row_ids):
        connection.execute(tables.asset_failures.update().where(_ASSET.asset_failure_id.in_(chunk)), {"is_open": False})


def inputs_of_failed_runs(connection: Connection) -> set[tuple[str, str]]:
    """Return (dataset, pipeline) for what each failed latest run read. One that writes nothing leaves no edge."""
    node, note, name = tables.nodes.c, tables.notes.c, tables.dataset_names.c
    query = (
        select(_RUN.pipeline_key, _RUN.environment, note.detail_json)
        .join_from(_RUNS, tables.nodes, node.run_id == _RUN.run_id)
        .join(tables.notes, note.node_id == node.node_id)
        .where(_RUN.run_id.in_(select(_HEALTH.latest_run_id).where(_FAILED_LAST)))
        .where(HAS_FAILED, node.status == "FAILURE", note.detail_json.is_not(None))
    )
    reads = set()
    for pipeline, environment, text in connection.execute(query):
        detail = codec.decode(text)
        written = {output.dataset for output in detail.outputs}
        reads |= {(one.key(environment), pipeline) for one in detail.inputs if one not in written}
    names = select(name.name_key, name.dataset_key)
    datasets = dict(read_tuples_in(connection, names, name.name_key, {key for key, _ in reads}))
    return {(datasets[key], pipeline) for key, pipeline in reads if key in datasets}


def last_outputs(connection: Connection, pipeline_keys: Collection[str] | None = None) -> set[tuple[str, str]]:
    """Return (dataset, pipeline) for what these pipelines, or the failing ones, wrote when they last succeeded.

    A table with no inputs has no edge to name its writers, and another may have written it since.
    """
    write = tables.dataset_metrics.c
    # Dagster's runs of one name build any assets.
    last = select(case((_RUN.orchestrator != "dagster", _RUN.run_id))).order_by(_RUN.run_end_at.desc()).limit(1)
    last = last.where(_RUN.pipeline_key == _HEALTH.pipeline_key, _RUN.status == "SUCCESS").correlate(tables.health)
    query = select(last.scalar_subquery()).select_from(tables.health)
    if pipeline_keys is None:
        rows: Sequence[Sequence[Any]] = connection.execute(query.where(_FAILED_LAST)).all()
    else:
        rows = read_tuples_in(connection, query, _HEALTH.pipeline_key, pipeline_keys)
    writes = select(write.dataset_key, write.pipeline_key).where(write.kind == "write")
    return set(read_tuples_in(connection, writes, write.run_id, [run_id for (run_id,) in rows if run_id]))


def same_partition(failed: Any, well: Any) -> Any:
    """Return the SQL for whether a success counts for a failure. One with no partition stands for them all."""
    return or_(failed.is_(None), well.is_(None), failed == well)


@cache
def _pipeline_queries() -> list[Any]:
    """Return queries that each start from the few pipelines that may be failing, and walk an index from there."""
    alert, latest = tables.alerts.c, _RUNS.alias("latest")
    alerted = select(alert.subject_key, alert.evidence).where(alert.kind == RUN_FAILURE, alert.resolved_at.is_(None))
    is_failing = and_(
        _HEALTH.last_failure_at.is_not(None),
        or_(
            _FAILED_LAST,
            _HEALTH.last_success_at > HORIZON,
            _HEALTH.pipeline_key.in_(alerted.with_only_columns(alert.subject_key)),
            exists().where(latest.c.run_id == _HEALTH.latest_run_id, latest.c.status == "FAILURE"),
        ),
    )
    since = case((is_failing, _LAST_WEEK), (_HEALTH.last_failure_at > _LAST_DAY, _LAST_DAY))
    failed_this_week = _HEALTH.last_failure_at > _LAST_WEEK
    recent = select(_HEALTH.pipeline_key, since.label("since")).where(failed_this_week).subquery()
    long_failing = and_(_HEALTH.last_failure_at <= _LAST_WEEK, is_failing)
    first, last = func.min(_RUN.run_end_at).label("first_at"), func.max(_RUN.run_end_at).label("last_at")
    streaks = (
        select(_RUN.pipeline_key, first, last)
        .join_from(recent, _RUNS, and_(_RUN.pipeline_key == recent.c.pipeline_key, _RUN.run_end_at > recent.c.since))
        .where(_is_of_pipelines(failed_this_week), _RUN.run_end_at > _LAST_WEEK, *_is_unfixed())
        .group_by(_RUN.pipeline_key, _RUN.partition)
        .subquery()
    )
    failures = _select_runs().where(*_is_unfixed())
    at_ends = _RUN.pipeline_key == streaks.c.pipeline_key, _RUN.run_end_at.in_([streaks.c.first_at, streaks.c.last_at])
    at_last_failure = _RUN.pipeline_key == _HEALTH.pipeline_key, _RUN.run_end_at == _HEALTH.last_failure_at
    return [
        failures.join_from(streaks, _RUNS, and_(*at_ends)),
        failures.join_from(tables.health, _RUNS, and_(*at_last_failure)).where(_is_of_pipelines(long_failing)),
        failures.where(_RUN.run_id.in_(alerted.with_only_columns(alert.evidence))),
    ]


def select_failed_runs() -> Any:
    """Select the failures that are their pipelines' own, whether or not they have been fixed."""
    return _select_runs().where(HAS_FAILED, *_is_pipelines_own())


def _select_runs() -> Any:
    about = _RUN.pipeline_key.label("subject_key"), _RUN.partition, null().label("node_name")
    times = _RUN.run_end_at.label("failed_at"), null().label("fixed_at")
    return select(null().label("row_id"), *about, *times, *_OF_RUN, _RUN.period_end)


def _is_of_pipelines(health: Any) -> Any:
    """Return the SQL for a run of these pipelines. Given only a join, SQLite may start from every run."""
    return _RUN.pipeline_key.in_(select(_HEALTH.pipeline_key).where(health).correlate(None))


def _is_unfixed() -> list[Any]:
    later = _RUNS.alias("later")
    success = exists().where(later.c.pipeline_key == _RUN.pipeline_key).correlate(_RUNS)
    # A backfill of an older period fixes nothing.
    is_not_older = or_(_RUN.period_end.is_(None), later.c.period_end.is_(None), later.c.period_end >= _RUN.period_end)
    is_fixed = success.where(
        later.c.status == "SUCCESS",
        later.c.run_end_at > _RUN.run_end_at,
        later.c.run_end_at <= HORIZON,
        same_partition(_RUN.partition, later.c.partition),
        is_not_older,
    )
    # The CASE hides status and end from the planner, which leaves it the index on periods.
    success_end = case((later.c.status == "SUCCESS", later.c.run_end_at))
    is_of_older_period = success.where(later.c.period_end > _RUN.period_end, success_end <= HORIZON)
    return [HAS_FAILED, ~is_fixed, or_(_RUN.partition.is_not(None), ~is_of_older_period), *_is_pipelines_own()]


def _is_pipelines_own() -> list[Any]:
    node, check = tables.nodes.c, tables.checks.c
    # The failure of an asset or of its check is that asset's, whatever job it was run under.
    of_asset = exists().where(_ASSET.run_id == _RUN.run_id).correlate(_RUNS)
    of_check = exists().where(node.run_id == _RUN.run_id, check.node_id == node.node_id, fails_run()).correlate(_RUNS)
    failure = tables.failures.c
    is_hooks = failure.run_id == _RUN.run_id, failure.failure_id == failure.node_id, failure.error_type == OTHER_FAILED
    of_hook = exists().where(*is_hooks).correlate(_RUNS)
    return [or_(_RUN.orchestrator != "dagster", and_(~of_asset, ~of_check), of_hook), ~_failed_only_by_tables()]


def _failed_only_by_tables() -> Any:
    """Return the SQL for a run in which dbt's models and tests explain every node that stayed failed."""
    node, retry = tables.nodes.alias("failed_node"), tables.nodes.alias("retry").c
    failed = exists().where(node.c.run_id == _RUN.run_id, node.c.status == "FAILURE").correlate(_RUNS)
    same = retry.run_id == node.c.run_id, retry.instance_hash == node.c.instance_hash
    is_last = ~exists().where(*same, retry.attempt > node.c.attempt).correlate(node)
    explained = failed_by_tables(node)
    return and_(failed.where(explained, is_last), ~failed.where(~explained, is_last))


def failed_by_tables(nodes: Any) -> Any:
    """Return the SQL for an attempt that failed because one of dbt's models or tests did."""
    failure = tables.failures.c
    return exists().where(failure.failure_id == nodes.c.node_id, failure.error_type.in_(TABLE_ERRORS)).correlate(nodes)


def fails_run() -> Any:
    """Return the SQL for a check whose failure failed its node."""
    check = tables.checks.c
    return and_(check.passed != true(), check.severity == "error", tables.nodes.c.status == "FAILURE")


@cache
def _asset_query() -> Any:
    write = tables.dataset_metrics.c
    made_at = (
        select(func.min(write.observed_at))
        .where(write.dataset_key == _ASSET.dataset_key, write.kind == "write")
        .where(write.observed_at > _ASSET.failed_at, write.observed_at <= HORIZON)
        .where(same_partition(_ASSET.partition, write.partition))
        .scalar_subquery()
    )
    # A run that was cancelled, or that a retry of its step saved, has left nothing to fix.
    # A model's failure stands even in a run that went on to succeed.
    stands = or_(HAS_FAILED, and_(_ASSET.node_id.is_not(None), _RUN.native_status != CANCELLED))
    fixed_at = case((stands, made_at), else_=_RUN.run_end_at)
    about = _ASSET.asset_failure_id, _ASSET.dataset_key, _ASSET.partition, _ASSET.node_name, _ASSET.failed_at
    return (
        select(*about, fixed_at.label("fixed_at"), *_OF_RUN)
        .add_columns(func.coalesce(_ASSET.period_end, _RUN.period_end), _ASSET.failure_id)
        .join_from(tables.asset_failures, _RUNS, _RUN.run_id == _ASSET.run_id)
        .where(_ASSET.is_open == true())
    )


def _errors(connection: Connection, run_ids: Collection[str]) -> dict[str, list[_Error]]:
    """Return each run's errors, newest first."""
    failure, node = tables.failures.c, tables.nodes.c
    error = failure.node_name, failure.error_type, failure.error_message, failure.error_code, failure.node_id
    url = select(node.url).where(node.node_id == failure.node_id).scalar_subquery()
    first_node_id = select(_RUN.failed_node_id).where(_RUN.run_id == failure.run_id).scalar_subquery()
    is_of_attempt = failure.failure_id == func.coalesce(failure.node_id, failure.run_id)
    query = (
        select(failure.run_id, *error, url, first_node_id, failure.failure_id)
        .where(or_(is_of_attempt, failure.error_type == MODEL_FAILED))  # not a check's
        .order_by(failure.timestamp.desc(), failure.failure_id)
    )
    errors: dict[str, list[_Error]] = {}
    for run_id, *found in read_tuples_in(connection, query, failure.run_id, run_ids):
        errors.setdefault(run_id, []).append(_Error(*found))
    return errors


def _with_error(failure: Failure, errors: Sequence[_Error], lacks_error: bool) -> Failure:
    def is_its_own(error: _Error) -> bool:
        if failure.failure_id or error.failure_id != (error.node_id or failure.run_id):
            return error.failure_id == failure.failure_id
        if failure.row_id:
            return error.node_name == failure.node_name
        if error.first_node_id:
            return error.node_id == error.first_node_id
        # The first release named the node only in the summary.
        return error.node_name is None or (failure.summary or "").startswith(f"{error.node_name}: "[:100])

    error = next(filter(is_its_own, errors), None)
    if error is None:
        return failure._replace(lacks_error=lacks_error)
    message = error.message
    if failure.row_id:
        # An asset's alert quotes this instead of the summary, and must keep the cause too.
        message = cut_error(message, max(SUMMARY_LIMIT - len(f"{error.error_type}: "), SUMMARY_LIMIT // 2))
    return failure._replace(
        error_type=error.error_type,
        error_message=message,
        error_code=error.code,
        url=error.url or failure.url,
        lacks_error=lacks_error,
    )
