"""The `partition_missing` alert: one for all of a subject's overdue partitions."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.durations import format_duration
from pipeledger.model.formatting import counted, listed
from pipeledger.model.times import EARLIEST, format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import Alert, AlertSubject, Finding, new_alert
from pipeledger.rules.incidents.named_partitions import named_in, naming
from pipeledger.rules.partitions.gaps import Gap
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.progress import Slot
from pipeledger.rules.partitions.ranges import spell_ranges

_MOST_RANGES = 6


class GapAftermath(NamedTuple):
    """What has become of the partitions that an alert named."""

    subject: AlertSubject
    #: None if none of its partitions can fall due.
    grid: Grid | None
    written: Collection[Slot] = ()
    failed: Collection[Slot] = ()
    #: No period that ends by then is expected.
    expected_after: datetime = EARLIEST
    is_dropped: bool = False


def gap_finding(subject: AlertSubject, gap: Gap, *, hold: bool) -> Finding:
    return Finding(_telling(new_alert(subject, model.PARTITION_MISSING, ""), gap), hold, is_waiting=hold, gap=gap)


def _telling(alert: Alert, gap: Gap) -> Alert:
    grid, first, last = gap.grid, gap.due_at(gap.missing[0][0]), gap.due_at(gap.missing[-1][0])
    due = f"It was due at {format_time(first)}."
    if len(gap.missing) > 1:
        due = f"{'They were' if first == last else 'The first was'} due at {format_time(first)}."
    text, named = f"{alert.subject} is missing {_in_words(grid, gap.missing)}. {due}", naming(grid, gap.missing)
    return alert._replace(message=text, due_at=first, began_at=first, happened_at=last, partitions_json=named.as_json())


def without_dismissed(finding: Finding, until: datetime) -> Finding:
    """Leave out the partitions that were due when somebody closed their incident. With no others, it is dismissed."""
    assert finding.gap is not None
    if later := [slot for slot in finding.gap.missing if finding.gap.due_at(slot[0]) > until]:
        gap = replace(finding.gap, missing=later)
        return replace(finding, alert=_telling(finding.alert, gap), gap=gap)
    return replace(finding, is_dismissed=True)


def continuing(alert: Alert, stored: Alert) -> Alert:
    """Return an alert that still answers for all that it has named, so that it recovers only once that is written."""
    named = named_in(alert.partitions_json).after(named_in(stored.partitions_json))
    newest = max(filter(None, (alert.happened_at, stored.happened_at)))
    return alert._replace(partitions_json=named.as_json(), happened_at=newest)


def has_relapsed(gap: Gap, stored: Alert, quiet_for: timedelta) -> bool:
    """Tell whether a subject has stopped again, well after its alert's last partition and with others in between."""
    newest, start = stored.happened_at or EARLIEST, gap.latest[0][0]
    if gap.due_at(start) - newest <= quiet_for:
        return False
    ends = (spans[-1].end for spans in named_in(stored.partitions_json).spans.values())
    return bool(gap.grid.expected_between(max(ends, default=start.start), start.start))


def gap_ending(alert: Alert, facts: GapAftermath | None) -> tuple[str, str] | None:
    """Return the outcome and its words, or None if a ticker whose clock is behind has yet to find them overdue."""
    name = alert.subject
    if facts is None or facts.subject.is_retired:
        return model.RETIRED, f"{name} has been retired."
    if (grid := facts.grid) is None:
        return model.RETIRED, f"{name} no longer has partitions that fall due."
    named = sorted(named_in(alert.partitions_json).slots(grid))
    unwritten = [slot for slot in named if slot not in facts.written]
    if named and not unwritten:
        return model.RECOVERED, f"{name} now has {_in_words(grid, named)}."
    if facts.is_dropped:
        return model.RETIRED, f"{name} has been dropped."
    parts = set(grid.parts)
    declared = [slot for slot in unwritten if slot[1] in parts and grid.is_expected(slot[0])]
    expected = [slot for slot in declared if slot[0].end > facts.expected_after]
    if any(slot not in facts.failed for slot in expected):
        return None
    if expected:
        return model.SUPERSEDED, f"{name} has since failed to make {_in_words(grid, expected)}."
    if declared:
        back = format_duration(grid.look_back)
        return model.EXPIRED, f"{name} never got {_in_words(grid, declared)}. Only the last {back} are expected."
    return model.RETIRED, f"{name} no longer expects the partitions that it was missing."


def _in_words(grid: Grid, slots: Collection[Slot]) -> str:
    ranges = listed(spell_ranges(grid, slots), _MOST_RANGES)
    return f"the partition {ranges}" if len(slots) == 1 else f"{counted(len(slots), 'partition')}: {ranges}"
