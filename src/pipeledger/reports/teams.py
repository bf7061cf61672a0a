"""How each owner's pipelines and datasets stand. One with two owners counts for both."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.owners import split_owners
from pipeledger.reports.incident_causes import unfixed_causes
from pipeledger.reports.owners import current_owners, list_owners
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.freshness import to_the_second
from pipeledger.store import tables
from pipeledger.store.slas.subjects import SUBJECT_TABLES
from pipeledger.store.views.parts import OWNER, with_latest_run

_PIPELINE, _DATASET, _ALERT = tables.pipelines.c, tables.datasets.c, tables.alerts.c


@dataclass(frozen=True)
class Team:
    #: None stands for all that has no owner.
    owner: str | None
    open_incidents: int
    breached: int
    slas: int
    pipelines: int
    datasets: int


def list_teams(connection: Connection, within: Selection, now: datetime) -> list[Team]:
    """Return the teams, those in most trouble first, and last what nobody owns."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    incidents: dict[str, set[str]] = defaultdict(set)
    for name, query in _counted(within, now):
        of_subjects = query.subquery()
        for text, count in connection.execute(select(of_subjects.c.owner, func.count()).group_by(of_subjects.c.owner)):
            for owner in _each(text):
                counts[owner][name] += count
    is_open = _ALERT.resolved_at.is_(None), *within.conditions(tables.alerts, "subject_key")
    of_alerts = connection.execute(select(_ALERT.owner, _ALERT.incident_id).where(*is_open).distinct()).all()
    causes = unfixed_causes(connection, within)
    owners = current_owners(connection, {key for _, key, _ in causes})
    for text, incident_id in (*of_alerts, *((owners.get(key), incident_id) for incident_id, key, _ in causes)):
        for owner in _each(text) if incident_id else ():
            incidents[owner].add(incident_id)

    def team(owner: str | None) -> Team:
        own = counts[key := (owner or "").lower()]
        return Team(owner, len(incidents[key]), own["breached"], own["slas"], own["pipelines"], own["datasets"])

    teams = sorted(map(team, list_owners(connection, within)), key=lambda one: (-one.breached, -one.open_incidents))
    return [one for one in (*teams, team(None)) if one.pipelines or one.datasets or one.open_incidents]


def _each(text: str | None) -> set[str]:
    return set(split_owners((text or "").lower())) or {""}


def _counted(within: Selection, now: datetime) -> Iterator[tuple[str, Any]]:
    """Yield each count's name, with a query that has the owners of each thing that it counts."""
    pipelines = select(OWNER).select_from(with_latest_run(tables.pipelines))
    yield "pipelines", pipelines.where(_PIPELINE.state != "retired", *within.conditions(tables.pipelines))
    datasets = select(_DATASET.owner).where(_DATASET.state != "retired")
    yield "datasets", datasets.where(*within.across_projects().conditions(tables.datasets, "dataset_key"))
    for kind in SUBJECT_TABLES:
        status = kind.status.c
        slas = select(status.owner).where(*within.conditions(kind.status, kind.key))
        yield "slas", slas
        yield "breached", slas.where(status.state != "UNKNOWN", status.due_at < to_the_second(now))
