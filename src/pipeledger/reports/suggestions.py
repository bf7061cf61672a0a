"""Replays each pipeline's history against the SLA that it has, and against the one that it could have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION, Sla
from pipeledger.rules.slas.freshness import Refresh, find_breaches
from pipeledger.rules.slas.suggestions import suggest
from pipeledger.store.slas.refreshes import refreshes_since
from pipeledger.store.slas.subjects import load_subjects


@dataclass(frozen=True)
class Suggestion:
    pipeline: str
    project: str
    refreshes: int
    #: Both are None with too little history.
    freshness_sla: str | None
    due_by: str | None
    timezone: str
    would_have_fired: int | None
    present_sla: str | None
    present_would_have_fired: int | None


def suggest_slas(
    connection: Connection, keys: Collection[str], days: int, zone: str | None, now: datetime
) -> list[Suggestion]:
    subjects = {key: subject for key, subject in load_subjects(connection, keys).items() if not subject.is_retired}
    by_runs = {
        key: subject if subject.sla and subject.sla.anchor == RUN_COMPLETION else replace(subject, sla_json=None)
        for key, subject in subjects.items()
    }
    history = refreshes_since(connection, by_runs, now - timedelta(days=days), now)
    suggestions = []
    for key, subject in sorted(subjects.items(), key=lambda item: (item[1].project, item[1].name)):
        refreshes, present = history[key], subject.sla
        own_zone = zone or (present.timezone if present else "UTC")
        proposed = suggest([refresh.at for refresh in refreshes if not refresh.is_rerun], own_zone)
        suggestions.append(
            Suggestion(
                subject.name,
                subject.project,
                len(refreshes),
                proposed.freshness_sla if proposed else None,
                proposed.due_by if proposed else None,
                own_zone,
                _count_breaches(proposed, refreshes, now),
                present.label if present else None,
                _count_breaches(present, refreshes, now),
            )
        )
    return suggestions


def _count_breaches(sla: Sla | None, refreshes: Sequence[Refresh], now: datetime) -> int | None:
    return len(find_breaches(sla, refreshes, refreshes[0].at, now)) if sla and refreshes else None
