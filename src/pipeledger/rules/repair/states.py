"""Carries suspect and outdated writes down the lineage, one table at a time, and gives each partition its state."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache

from pipeledger.model.times import NEVER, format_time
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.expectation import declared_periods, due_at, missed_turn
from pipeledger.rules.repair.facts import Failure, Write
from pipeledger.rules.repair.readings import Reading
from pipeledger.rules.repair.succession import Succession
from pipeledger.rules.repair.tables import Build, Origin, Slot, Table


def judge(table: Table, readings: Sequence[Reading], now: datetime) -> Succession:
    """Judge every build of a table, and find the partitions that it is owed. Its inputs have been judged."""
    succession = Succession(table)
    relevant = [one for one in readings if one.is_by_slot or one.source.troubled or one.source.repairs]
    for build in table.builds:
        build.suspect = build.outdated = build.behind = build.owed_since = None
        for reading in relevant:
            for write in build.writes:
                if reading.holds_for(write):
                    _inherit(build, write, reading)
        succession.add(build)
    if table.shape.has_periods and not table.shape.is_loose:
        _find_owed(table, [one for one in readings if one.is_by_period and one.source.repairs], now)
    return succession


def _inherit(build: Build, write: Write, reading: Reading) -> None:
    """Give a build what one of its writes has from one input."""
    if reading.edge.is_awaited:
        write = write._replace(started_at=write.at)
    if reading.is_by_slot:
        for slot in reading.same_slots(build.slot.period, build.slot.part):
            _inherit_from_slot(build, write, reading, slot)
        if not reading.is_loose:
            return
    if reading.source.troubled or reading.source.repairs:
        _inherit_from_table(build, write, reading)


def _inherit_from_slot(build: Build, write: Write, reading: Reading, slot: Slot) -> None:
    # Only a repair outdates what could not have waited for the first write.
    is_routine_exempt = reading.is_loose or reading.edge.is_awaited or slot.end > build.slot.end
    for other in reversed(slot.builds):
        if other.is_seen_by(write):
            if not reading.is_loose:
                build.suspect = build.suspect or other.suspect_at(write.started_at)
            _outdate(build, other.outdated)
            if other.owed_since and build is build.slot.builds[0] and _was_made_good(slot):
                build.owed_since = min(other.owed_since, build.owed_since or NEVER)
            return
        if other.is_older if reading.reader.shape.is_loose else other.owed_since or not is_routine_exempt:
            _outdate(build, _rewritten(other))


def _inherit_from_table(build: Build, write: Write, reading: Reading) -> None:
    source, part, moment = reading.source, build.slot.part, write.started_at
    is_whole = not reading.reader.shape.has_periods or reading.reader.shape.is_loose or reading.kind != "same"
    for other in source.troubled:
        is_read = other.is_seen_by(write) and not (other.replacement and other.replacement.is_seen_by(write))
        if not (is_read and reading.takes(part, other.slot, moment)):
            continue
        build.suspect = build.suspect or other.suspect_at(moment)
        if reading.is_by_period and (not is_whole or _has_own_slot(reading, other)):
            continue
        if other.outdated and other.outdated.since <= moment and not reading.reader.shape.is_loose:
            _outdate(build, other.outdated)
        elif is_whole:
            build.behind = build.behind or other.outdated or other.behind
    if is_whole and source.repairs and not build.behind:
        build.behind = _missed_repair(build, write, reading)


def _missed_repair(build: Build, write: Write, reading: Reading) -> Origin | None:
    """Return a later repair of the input that a whole table's build needs.

    That is one which was owed when it was built, or when it then missed its turn, or else all that is new since.
    """
    part, later = build.slot.part, []
    for other in reversed(reading.source.repairs):
        if other.first_at <= write.started_at:
            break
        if not (other.is_seen_by(write) or (other.is_older and _has_own_slot(reading, other))):
            later += [other] if reading.takes(part, other.slot, write.started_at) else []
    if not later:
        return None
    needed_at = missed_turn(build, reading.now) or write.started_at
    if overdue := [other for other in later if other.owed_since and other.owed_since <= needed_at]:
        return _rewritten(overdue[-1])
    for other in reversed(reading.source.builds):
        if other.first_at <= write.started_at:
            break
        if not (other.owed_since or other.flaw or other.suspect or other.is_seen_by(write)):
            return None
    return _rewritten(later[-1])


def _has_own_slot(reading: Reading, other: Build) -> bool:
    """Tell whether the reader has a run of its own for the period of one of its input's builds."""
    return reading.is_by_period and other.slot in reading.read_slots


def _was_made_good(slot: Slot) -> bool:
    """Tell whether a partition has been repaired after a time in which there was nothing good to read."""
    if slot.builds[0].owed_since:
        return True
    return bool(slot.builds[-1].owed_since and (slot.failures or any(one.flaw or one.suspect for one in slot.builds)))


def _outdate(build: Build, origin: Origin | None) -> None:
    if origin and (build.outdated is None or origin.since < build.outdated.since):
        build.outdated = origin


def _rewritten(build: Build) -> Origin:
    return Origin(build.slot, _written(build.at, is_again=build is not build.slot.builds[0]), build.first_at)


@lru_cache(maxsize=64)
def _written(at: datetime, *, is_again: bool) -> str:
    return f"was written{' again' * is_again} at {format_time(at)}."


def _find_owed(table: Table, readings: Sequence[Reading], now: datetime) -> None:
    """Mark the unwritten partitions that a repair of an input has made possible."""
    for slot in table.all_slots():
        slot.is_owed = False
    if not readings:
        return
    first = min((slot.end for slot in table.all_slots() if slot.builds or slot.failures), default=NEVER)
    for period, part in _unwritten(table, now):
        sources = [slot for reading in readings for slot in reading.same_slots(period, part) if slot.builds]
        # Before its own first partition, a table is owed only what it would have had but for a failure.
        if any(_was_made_good(slot) and (period.end >= first or slot.failures) for slot in sources):
            table.slot(period, part).is_owed = True


def _unwritten(table: Table, now: datetime) -> Iterator[tuple[Period, Part]]:
    shape, grid = table.shape, table.shape.grid
    known = [slot for slot in table.all_slots() if slot.builds or slot.failures or slot.is_expected]
    yield from ((slot.period, slot.part) for slot in known if slot.period and not slot.builds)
    ends = sorted({slot.end for slot in known})
    if grid is None:
        periods = [period for period in shape.gaps(ends, now) if period.end > table.history.since]
    elif grid.partitions.starts_at and not shape.is_inherited:
        periods = [period for period in declared_periods(table, now) if not ends or period.end < ends[0]]
    else:
        return
    parts = grid.parts if grid else sorted({slot.part for slot in known})
    yield from ((period, part) for period in periods for part in parts)


def standing_failure(slot: Slot) -> Failure | None:
    """Return the last failure of a partition, unless something has ended it."""
    if not slot.failures or (failure := slot.failures[-1]).ended_at:
        return None
    builds = slot.table.builds if slot.table.shape.is_loose else slot.builds
    is_fixed = any(one.at > failure.at and one.slot.end >= slot.end and one.slot.part == slot.part for one in builds)
    return None if is_fixed else failure


def state_of(slot: Slot, now: datetime) -> tuple[str | None, Origin | None]:
    """Return a partition's state, and the origin of a suspect or outdated one. One that is not reported has none."""
    history = slot.table.history
    if history.is_dropped:
        return None, None
    if slot.failures and (failure := standing_failure(slot)):
        return (facts.FAILED if failure.at >= history.since or slot.end > history.since else None), None
    if not slot.builds:
        if not (slot.is_expected or slot.is_owed):
            return None, None
        due = due_at(slot)
        return (facts.NOT_DUE if due and now <= due else facts.MISSING), None
    return state_of_data(slot)


def state_of_data(slot: Slot) -> tuple[str | None, Origin | None]:
    """Return the state of what was last written to a partition, whether or not a run has failed since."""
    history, build = slot.table.history, slot.builds[-1]
    if slot.end <= history.since and build.at < history.since:
        return None, None
    is_current = build.replacement is None
    if is_current and (origin := build.suspect_at(NEVER)):
        return facts.SUSPECT, origin
    if origin := build.outdated or (build.behind if is_current else None):
        return facts.OUTDATED, origin
    return facts.PRESENT, None
