"""Finds the write that a gate judges. The sensor has not recorded it yet, so it is read from Dagster's log."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import dagster as dg

from pipeledger.config.loading import is_disabled, load_settings
from pipeledger.delivery.channel import Channel
from pipeledger.delivery.gate import check_gate
from pipeledger.model.errors import ConfigError
from pipeledger.model.gates import GateRequest, GateResult, UnrecordedWrite
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster import storage
from pipeledger_dagster.asset_events import detail_from
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.gate_lineage import recent_writes
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.op_reports import reports_in, with_reports
from pipeledger_dagster.partitions import is_range
from pipeledger_dagster.plans import split_step_key
from pipeledger_dagster.resource import PipeledgerResource, options_of
from pipeledger_dagster.runs import run_type_of

# Other runs may have written the asset between this run's write and its check.
_NEWEST_WRITES = 200


def judge_newest_write(
    context: dg.AssetCheckExecutionContext,
    resource: PipeledgerResource,
    key: dg.AssetKey,
    request: GateRequest,
    timeout: float,
) -> GateResult:
    if is_disabled():
        return GateResult("pass", "PIPELEDGER_DISABLED is set, so nothing was judged.")
    try:
        settings = load_settings(options_of(resource))
    except ConfigError as error:
        return GateResult("unavailable", str(error))
    records = _newest_materializations(context, key)
    write = _write_in(context, key, records) if records else None
    if request.block_on:
        request = replace(request, recent_writes=recent_writes(context, key, records))
    with closing(Channel(Recorder(settings), "create")) as channel:
        if write is None:
            return check_gate(channel, request, timeout)
        if records[0].run_id not in _own_runs(context):
            # Another tool may have written it since Dagster did.
            since = write.observed_at + timedelta(milliseconds=1)
            later = check_gate(channel, replace(request, since=since), timeout)
            if later.verdict != "no_write":
                return later
        return check_gate(channel, replace(request, write=write), timeout)


def _own_runs(context: dg.AssetCheckExecutionContext) -> list[str]:
    """List this run and its ancestors: a re-execution of only the check judges what the first run wrote."""
    return list(filter(None, (context.run.run_id, context.run.parent_run_id, context.run.root_run_id)))


def _newest_materializations(context: dg.AssetCheckExecutionContext, key: dg.AssetKey) -> list[dg.EventLogRecord]:
    """Return this run's materializations, else those of the last run that has any, the oldest first."""
    found = storage.newest_events(context.instance.fetch_materializations, key, _NEWEST_WRITES)
    writers = [record.run_id for record in found]
    writer = next((run_id for run_id in [*_own_runs(context), *writers] if run_id in writers), None)
    records = [record for record in reversed(found) if record.run_id == writer]
    return records[-1:] if writer == storage.RUNLESS else records


def _write_in(
    context: dg.AssetCheckExecutionContext, key: dg.AssetKey, records: list[dg.EventLogRecord]
) -> UnrecordedWrite | None:
    """Translate the write as the sensor will, so that the gate and the anomaly alert agree."""
    step_key, run_id = records[-1].event_log_entry.step_key, records[-1].run_id
    run = context.instance.get_run_by_id(run_id) if run_id else None
    catalog = RepoCatalog(assets=storage.asset_nodes(context.job_def.asset_layer.asset_graph))
    detail = detail_from(records, catalog, is_range=run is not None and is_range(run))
    if run is not None:
        engine_events = storage.run_events(context.instance, run_id, [dg.DagsterEventType.ENGINE_EVENT])
        reports = reports_in(record for record in engine_events if record.event_log_entry.step_key == step_key)
        detail = with_reports(detail, reports[max(reports)]) if reports else detail
    writes = [output for output in detail.outputs if output.dataset == dataset_of(key) and output.at is not None]
    # With nothing to judge, a whole asset goes by what others recorded of it. Their last write is of another partition.
    unmeasured = writes[-1] if writes and writes[-1].partition else None
    write = next((output for output in reversed(writes) if output.rows is not None or output.columns), unmeasured)
    if write is None or write.at is None:
        return None
    return UnrecordedWrite(
        step_key and split_step_key(step_key)[0],
        write.at,
        write.rows,
        write.columns,
        write.partition,
        write.period_end,
        is_backfill=run is not None and run_type_of(run) == "backfill",
    )
