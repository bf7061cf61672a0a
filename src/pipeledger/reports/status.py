"""Everything that `pipeledger status` shows."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.reports.ledger_health import Notice, config_notes, spool_notes, store_notes
from pipeledger.reports.pipelines import DatasetSla, PipelineStatus, count_dataset_slas, dataset_slas, pipeline_statuses
from pipeledger.reports.selection import Selection
from pipeledger.store import heartbeats


@dataclass(frozen=True)
class Status:
    at: datetime
    last_tick_at: datetime | None
    pipelines: list[PipelineStatus]
    #: Those that have an SLA.
    datasets: list[DatasetSla]
    notes: list[Notice]


def read_status(
    connection: Connection, settings: Settings, within: Selection, now: datetime, *, skip_met: bool = False
) -> Status:
    """Read the status. `skip_met` omits datasets whose SLA is met, of which there may be many thousands."""
    pipelines = pipeline_statuses(connection, within, now)
    datasets = dataset_slas(connection, within, now, skip_met=skip_met)
    has_slas = any(pipeline.sla for pipeline in pipelines) or count_dataset_slas(connection, within) > 0
    notes = store_notes(connection, within, now, has_slas=has_slas)
    notes += spool_notes(settings) + config_notes(connection, settings)
    tick = heartbeats.last_tick(connection)
    return Status(now, tick.at if tick else None, pipelines, datasets, notes)
