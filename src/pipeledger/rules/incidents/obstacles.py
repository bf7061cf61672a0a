"""Faults of the orchestrator itself, which hold pipelines back without failing them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pipeledger.model.formatting import as_sentence, counted, listed
from pipeledger.model.ids import stable_id
from pipeledger.model.owners import split_owners
from pipeledger.model.times import EARLIEST, format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.facts import IdleTrigger, Obstacles, SlowQueue, Unloadable
from pipeledger.rules.incidents.model import Alert, AlertSubject, Finding, Hold, new_alert

# A shorter wait for a worker is normal, and explains nothing.
_NOTABLE_WAIT = timedelta(minutes=2)
_MAX_NAMED = 5
_CRITICALITIES = ("High", "Medium", None, "Low")
# Work that stalls much later than another queue's is news, though the same workers may be dead.
_TOGETHER = timedelta(hours=1)
_OWN_LINE, _SHARED_LINE = re.compile(r" \(line \d+\)$"), re.compile(r" \([^()]+, line \d+\)$")


@dataclass(frozen=True)
class PlatformState:
    """What shows how an obstacle ended."""

    #: Those that still have an orchestrator which reports.
    environments: Collection[str]
    #: When each queue last started something, by key.
    moved_at: Mapping[str, datetime]
    #: The keys of the pipelines that their orchestrator no longer has.
    missing: Collection[str]
    #: The keys of the locations that still fail to load.
    unloadable: Collection[str]


def obstacle_findings(obstacles: Obstacles) -> Iterator[Finding]:
    yield from map(_of_location, obstacles.locations)
    yield from _of_queues(obstacles.queues)
    yield from map(_of_trigger, obstacles.triggers)


def obstacle_ending(alert: Alert, state: PlatformState, now: datetime) -> tuple[str, str, datetime | None]:
    """Return the outcome of an alert that is no longer called for, the words for it, and when it was fixed."""
    if alert.environment not in state.environments:
        return model.RETIRED, f"{alert.subject} is no longer checked.", None
    if alert.kind == model.LOAD_ERROR:
        if alert.subject_key in state.unloadable:
            return model.RETIRED, f"{alert.subject} still fails to load, but all that it defined is retired.", None
        if alert.held and all(key in state.missing for _, _, key in alert.held):
            gone = listed([one.name for one in alert.held], _MAX_NAMED)
            return model.RETIRED, f"{alert.subject} no longer fails to load, but what it held is gone: {gone}.", None
        return model.RECOVERED, f"{alert.subject} no longer fails to load.", now
    moved_at = state.moved_at.get(alert.subject_key)
    if moved_at and moved_at >= (alert.began_at or EARLIEST):
        return model.RECOVERED, f"The queue {alert.subject} is moving again.", moved_at
    return model.EXPIRED, f"Nothing waits for the queue {alert.subject} any more, but it was not seen to move.", None


def _of_location(one: Unloadable) -> Finding:
    text = f"The {one.noun} {one.subject.name} fails to load: {as_sentence(one.error)}"
    alert = holding_alert(one.subject, model.LOAD_ERROR, text, one.held, one.since)
    hold = Hold("load_error", _keys(one.held), text)
    return Finding(alert._replace(cause=one.error, url=one.url, outage_key=_outage_of(one)), hold=hold)


def _outage_of(one: Unloadable) -> str | None:
    """Files that fail alike have one cause, such as a missing package or a line of a helper that they share."""
    kind = one.error.partition(":")[0]
    if shared := _SHARED_LINE.search(one.error):
        return stable_id("outage", one.source_key, kind, shared[0])
    if kind in ("SyntaxError", "IndentationError", "TabError") and _OWN_LINE.search(one.error):
        return None
    particulars = rf"0x[0-9a-f]+|\S*{re.escape(one.subject.name)}"
    return stable_id("outage", one.source_key, re.sub(particulars, "", _OWN_LINE.sub("", one.error)))


def _of_queues(queues: Iterable[SlowQueue]) -> Iterator[Finding]:
    stalled: list[SlowQueue] = []
    for one in sorted(queues, key=lambda one: (one.since, one.subject.name)):
        is_overdue = one.limit is not None and (one.waited >= one.limit or one.is_alerted)
        if not is_overdue and (one.waited < _NOTABLE_WAIT or not one.waiting):
            continue
        stalled.append(one)
        # Queues whose workers died together have moved no more since the first of them stalled.
        alike = (
            other for other in stalled if other.source_key == one.source_key and one.since - other.since <= _TOGETHER
        )
        first = next((other for other in alike if (one.moved_at or EARLIEST) < other.since), one)
        has_stopped = (one.moved_at or EARLIEST) < one.since
        text = f"The queue {one.subject.name} has had work waiting since {format_time(one.since)}"
        text += ", and has started none of it." if has_stopped else "."
        advice = "Check that its workers are running." if has_stopped else "Its workers are not keeping up."
        if one.running:
            advice = f"Its slots may all be taken by runs of {listed(one.running, _MAX_NAMED)}."
        waiting = f" Now waiting: {counted(one.waiting, one.noun)}." if one.waiting else ""
        alert = holding_alert(one.subject, model.QUEUE_STUCK, f"{text}{waiting} {advice}", one.held, one.since)
        alert = alert._replace(cause=text, url=one.url, outage_key=stable_id("outage", first.subject.key))
        yield Finding(alert, not is_overdue, hold=Hold("queued", _keys(one.held), text, has_stopped))


def _of_trigger(one: IdleTrigger) -> Finding:
    """A stopped trigger is a cause, and opens no alert: many are off on purpose."""
    name = f"The {one.subject.type} {one.subject.name}"
    if one.error is None:
        hold = Hold("off", _keys(one.held), f"{name} is off.")
    else:
        since = f" since {format_time(one.since)}" if one.since else ""
        hold = Hold("tick_failed", _keys(one.held), f"{name} has been failing{since}: {as_sentence(one.error)}")
    alert = new_alert(one.subject, model.TRIGGER_STOPPED, hold.text)
    return Finding(alert._replace(cause=one.error, url=one.url, began_at=one.since), is_quiet=True, hold=hold)


def holding_alert(subject: AlertSubject, kind: str, text: str, held: Sequence[AlertSubject], since: datetime) -> Alert:
    """Return an alert for the owners of all that is held back, as grave as the most critical of that."""
    everyone = [*held, subject] if subject.type == model.PIPELINE else held
    owners = sorted({owner for one in everyone for owner in split_owners(one.owner)})
    criticality = min((one.criticality for one in everyone), key=_CRITICALITIES.index, default=None)
    entries = sorted([one.type, one.name, one.key] for one in held)
    alert = new_alert(replace(subject, owner=", ".join(owners) or None, criticality=criticality), kind, text)
    return alert._replace(held_json=json.dumps(entries) if held else None, began_at=since, happened_at=since)


def _keys(subjects: Iterable[AlertSubject]) -> frozenset[str]:
    return frozenset(one.key for one in subjects)
