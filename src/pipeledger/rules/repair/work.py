"""Describes the needs of one step as the functions that write its command take them."""

from collections.abc import Mapping, Sequence

from pipeledger.rules.repair import facts
from pipeledger.rules.repair.facts import Pipeline, Run
from pipeledger.rules.repair.rehearsal import Need
from pipeledger.rules.repair.reruns import PastRun, Rerun, Target, Work
from pipeledger.rules.repair.tables import Slot, Table


def work_of(
    pipeline: Pipeline, needs: Mapping[Slot, Need], reads: Mapping[Slot, Sequence[Slot]], runs: Sequence[Run]
) -> Work:
    newest = {run.native_key: run for run in runs}
    by_id = {run.run_id: newest[run.native_key] for run in runs}
    by_period: dict[Table, dict[object, Run]] = {}
    reruns = []
    for slot, need in needs.items():
        history, shape, key = slot.table.history, slot.table.shape, slot.key
        run = by_id.get(run_of(slot) or "")
        if run is None and slot.period and runs:
            if slot.table not in by_period:
                by_period[slot.table] = {shape.period_of(one.period_end): one for one in newest.values()}
            run = by_period[slot.table].get(slot.period)
        past = _past(run) if run else None
        if history.is_asset and not history.grid:
            # Without its definition, only what Dagster reported is sure to be one of its keys.
            reported = [*(one.partition for one in slot.failures), *(one.writes[0].partition for one in slot.builds)]
            key = next(filter(None, reported), key)
        state = facts.MISSING if need.state == facts.NOT_DUE else need.state or facts.OUTDATED
        nodes = (
            [write.node_name for write in need.model.writes] if need.model else [one.node_name for one in slot.failures]
        )
        inputs = {one.table.history.name for one in reads[slot]} if history.is_asset else ()
        for node in dict.fromkeys(nodes or [""]) if pipeline.orchestrator == "airflow" else nodes[-1:] or [""]:
            target = Target(history.name, history.is_dataset, node or None, history.launch, history.grid)
            reruns.append(Rerun(target, state, slot.period, slot.part, key, past, inputs))
    terms = pipeline.name, pipeline.orchestrator, pipeline.launch, pipeline.grid, pipeline.is_paused
    return Work(*terms, reruns, [_past(run) for run in newest.values()])


def _past(run: Run) -> PastRun:
    about = run.native_run_id, run.run_type, run.has_failed, run.period_end, run.partition
    return PastRun(*about, run.logical_date, has_failed_node=run.failed_node_id is not None)


def run_of(slot: Slot) -> str | None:
    """Return the run that left a partition as it is. The last build is the rehearsed one."""
    if slot.failures and (len(slot.builds) < 2 or slot.failures[-1].at > slot.builds[-2].at):
        return slot.failures[-1].run_id
    return slot.builds[-2].to_redo.run_id if len(slot.builds) > 1 else None
