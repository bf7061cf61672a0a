"""Blocks a gate on a write that is suspect or outdated."""

from bisect import insort
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy.engine import Connection

from pipeledger.model.formatting import counted
from pipeledger.model.gates import GateRequest, GateResult, RecentWrite
from pipeledger.model.times import as_utc
from pipeledger.repair.summaries import repair_commands
from pipeledger.repair.survey import Survey
from pipeledger.rules.repair.facts import OUTDATED, History, Write
from pipeledger.rules.repair.states import state_of_data
from pipeledger.rules.repair.tables import Origin, Slot
from pipeledger.rules.repair.troubles import reason_for, with_key
from pipeledger.store.datasets.names import look_up

_MOST_DESCRIBED = 3


class GatedWrites(NamedTuple):
    key: str
    environment: str
    #: Of those whose volume was judged.
    times: Collection[datetime]


def with_states(
    connection: Connection, result: GateResult, request: GateRequest, gated: GatedWrites, now: datetime
) -> GateResult:
    """Judge only the partitions that were just written, or one bad day would block the repair of another."""
    survey, write = Survey(connection, now), request.write
    if write and all(one.dataset for one in request.recent_writes):
        own_write = RecentWrite(None, write.observed_at, write.observed_at, write.partition, write.period_end)
        request = replace(request, recent_writes=(*request.recent_writes, own_write))
    _amend(connection, survey, request, gated)
    if (table := survey.judged([gated.key]).tables.get(gated.key)) is None:
        return result
    own = {as_utc(one.at) for one in request.recent_writes if one.dataset is None and not request.since}
    times = own or set(gated.times)
    builds = [build for build in table.builds if any(one.at in times for one in build.writes)]
    runs = set() if own else {build.run_id for build in builds} - {""}
    written = {build.slot for build in builds} | {build.slot for build in table.builds if build.run_id in runs}
    bad = {slot: found for slot in table.all_slots() if (found := _state_among(slot, request.block_on))}
    troubles = [(slot, *found) for slot, found in bad.items() if slot in written]
    if not troubles:
        rest = f" It has {counted(len(bad), 'other partition')} with bad data, which this gate does not judge."
        return replace(result, message=result.message + rest) if bad else result
    shown = troubles[-_MOST_DESCRIBED:]
    said = [f"{with_key(slot)} is {state}. {reason_for(slot, state, origin)}" for slot, state, origin in shown]
    said += [f"So are {len(troubles) - len(shown):,} more of its partitions."] * (len(troubles) > len(shown))
    said += [result.message] * (result.verdict == "block")
    (command,) = repair_commands(connection, survey.catalog, [shown[-1][2].slot.table.history.key]).values()
    return replace(result, verdict="block", message=" ".join([*said, f"To repair: {command}"]))


def _state_among(slot: Slot, wanted: Collection[str]) -> tuple[str, Origin] | None:
    state, origin = state_of_data(slot) if slot.builds else (None, None)
    if state in wanted and state and origin:
        return state, origin
    # A partition that is both is shown as suspect.
    outdated = origin and (slot.builds[-1].outdated or slot.builds[-1].behind)
    return (OUTDATED, outdated) if outdated and OUTDATED in wanted else None


def _amend(connection: Connection, survey: Survey, request: GateRequest, gated: GatedWrites) -> None:
    """Add the writes that the store lacks, and leave out the gate's own verdicts."""
    named = [(one.dataset and one.dataset.key(gated.environment), one) for one in request.recent_writes]
    known = look_up(connection, {name for name, _ in named if name})
    writes = [(known[name].key if name else gated.key, one) for name, one in named if not name or name in known]
    histories = survey.recorded({gated.key, *(key for key, _ in writes)})
    for key, write in writes:
        if key in histories:
            _add(histories[key], write)
    if request.own_check and (own := histories.get(gated.key)):
        own.verdicts[:] = [one for one in own.verdicts if one.check_name != request.own_check]


def _add(history: History, recent: RecentWrite) -> None:
    at, period_end = as_utc(recent.at), recent.period_end and as_utc(recent.period_end)
    if any((one.at, one.partition) == (at, recent.partition) for one in reversed(history.writes)):
        return
    if history.grid and (period := history.grid.period_of(recent.partition, period_end)):
        period_end = period.end
    write = Write(at, min(at, as_utc(recent.started_at)), period_end, recent.partition)
    if history.writes:
        # An edge holds for the node that reported it.
        write = write._replace(pipeline_key=history.writes[-1].pipeline_key, node_name=history.writes[-1].node_name)
    insort(history.writes, write, key=lambda one: one.at)
