"""The partitions and the repair plan of what a user names."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.model.errors import ConfigError
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.results import PartitionStatus, RepairPlan
from pipeledger.model.times import format_time
from pipeledger.repair.survey import Survey
from pipeledger.reports.names import find_pipeline, find_subject
from pipeledger.reports.selection import Selection
from pipeledger.rules.incidents.repairs import subjects_of
from pipeledger.store.incidents.board import alerts_of, find_incident


def list_partitions(
    connection: Connection,
    name: str,
    within: Selection,
    now: datetime,
    *,
    since: datetime | None = None,
) -> list[PartitionStatus]:
    key = find_subject(connection, name, within, prefers_dataset=True).key
    found = Survey(connection, now, since).partitions(key)
    return [one for one in found if not (since and one.period_end and one.period_end <= since)]


@gc_paused()
def repair_plan(connection: Connection, request: RepairRequest, now: datetime) -> RepairPlan:
    if (request.name is None) == (request.incident is None):
        raise ConfigError("Say what to repair: either the name of a dataset or a pipeline, or an incident's number.")
    if request.since and request.since > now:
        raise ConfigError(f"since is {format_time(request.since)}, which is in the future. Give an earlier time.")
    if request.incident is not None:
        incident = find_incident(connection, request.incident)
        keys = subjects_of(incident, alerts_of(connection, [incident.incident_id]).values())
    else:
        name, within = str(request.name), Selection(request.project, request.environment)
        subject = find_subject(connection, name, within, prefers_dataset=True)
        keys = {subject.key}
        # A pipeline often has the name of its table, and may have failed without leaving that any the worse.
        with suppress(ConfigError):
            keys |= {one.key for one in [find_pipeline(connection, name, within)] if one.name == subject.name}
    return replace(Survey(connection, now, request.since, only_since=True).plan(keys), incident=request.incident)
