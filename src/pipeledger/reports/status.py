"""Everything that `pipeledger status` shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.results import DatasetTrouble
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.ledger_health import Notice, config_notes, spool_notes, store_notes
from pipeledger.reports.pipelines import (
    TROUBLE,
    DatasetSla,
    PipelineStatus,
    count_dataset_slas,
    current_faults,
    dataset_slas,
    pipeline_statuses,
)
from pipeledger.reports.selection import Selection
from pipeledger.reports.troubles import visible
from pipeledger.reports.why import explain_all, is_within
from pipeledger.rules.incidents.model import CHECK_FAILED, DATASET, RUN_FAILURE, Alert, Finding
from pipeledger.store import heartbeats

_MAX_CAUSES = 10


@dataclass(frozen=True)
class DatasetFault:
    """A dataset that failed to be made, or failed a check."""

    dataset_key: str
    dataset_name: str
    owner: str | None
    kind: str
    partition: str | None
    message: str
    #: Of the run that failed it or checked it.
    pipeline_key: str | None
    state: str = "FAILED"

    @property
    def key(self) -> str:
        return self.dataset_key


@dataclass(frozen=True)
class Status:
    at: datetime
    last_tick_at: datetime | None
    pipelines: list[PipelineStatus]
    #: Those that have an SLA.
    datasets: list[DatasetSla]
    notes: list[Notice]
    #: Newest first.
    failed_datasets: list[DatasetFault]
    #: Of the first few subjects in trouble, by key: the words that `why` gives.
    causes: dict[str, str]
    #: The datasets with suspect, outdated, missing or failed partitions, worst first.
    troubles: list[DatasetTrouble]
    #: How many more may have some, and have yet to be looked at.
    unsurveyed: int

    def is_told_by_its_assets(self, pipeline: PipelineStatus) -> bool:
        """Tell whether a pipeline's only trouble is already among the failed datasets: its assets, or dbt's tables."""
        if pipeline.state != "FAILED":
            return False
        names = tuple(f"{fault.dataset_name} " for fault in self.failed_datasets if fault.pipeline_key == pipeline.key)
        # The summary is a dataset's message if the run has no failure of its own.
        is_of_dataset = pipeline.orchestrator == "dagster" or (pipeline.error_summary or "").startswith(names)
        return bool(names) and is_of_dataset


def read_status(
    connection: Connection,
    settings: Settings,
    within: Selection,
    now: datetime,
    *,
    skip_met: bool = False,
    with_causes: bool = True,
    with_idle: bool = False,
) -> Status:
    """Read the status. `skip_met` omits datasets whose SLA is met, of which there may be many thousands.

    `with_idle` adds the pipelines that only their orchestrator declares.
    """
    faults = current_faults(connection, now)
    pipelines = pipeline_statuses(connection, within, now, faults, with_idle=with_idle)
    surveyed = current_troubles(connection, now)
    troubles = visible(connection, surveyed.found, within)
    datasets = dataset_slas(connection, within, now, troubles, skip_met=skip_met)
    has_slas = any(pipeline.sla for pipeline in pipelines) or count_dataset_slas(connection, within) > 0
    notes = _platform_notes(faults, within) + store_notes(connection, within, now, has_slas=has_slas)
    notes += spool_notes(settings) + config_notes(connection, settings)
    tick = heartbeats.last_tick(connection)
    failed = [
        DatasetFault(
            alert.subject_key, alert.subject, alert.owner, alert.kind, alert.partition, alert.message, one.pipeline_key
        )
        for one in reversed(faults)
        if _is_failed_dataset(alert := one.alert)
        and within.has_scope(alert.project, alert.environment)
        and within.has_pipeline(one.pipeline_key)
        and within.has_owner(alert.owner)
    ]
    late = [row for row in datasets if row.sla.state != "MET"]
    troubled = ([row.key for row in rows if row.state in TROUBLE][:_MAX_CAUSES] for rows in (pipelines, late))
    causes = causes_of(connection, [key for keys in troubled for key in keys] if with_causes else [], within, now)
    return Status(
        now, tick.at if tick else None, pipelines, datasets, notes, failed, causes, troubles, surveyed.unsurveyed
    )


def causes_of(connection: Connection, keys: Sequence[str], within: Selection, now: datetime) -> dict[str, str]:
    found = explain_all(connection, keys, now)
    return {key: why.cause for key, why in found.items() if why.cause and is_within(why, within)}


def _platform_notes(faults: Sequence[Finding], within: Selection) -> list[Notice]:
    """Name the load errors and stuck queues. A file that never loaded has no pipeline to show it."""
    alerts = (one.alert for one in faults if one.hold and not one.is_quiet)
    shown = (one for one in alerts if within.has_scope(one.project, one.environment))
    texts = [one.message for one in shown if within.has_pipeline(one.subject_key) and within.has_owner(one.owner)]
    if len(texts) > _MAX_CAUSES:
        texts[_MAX_CAUSES:] = [f"There are {len(texts) - _MAX_CAUSES:,} more. To see them: pipeledger alerts --open"]
    return [Notice("platform", text) for text in texts]


def _is_failed_dataset(alert: Alert) -> bool:
    # A check that fails its run is listed once, as the check.
    return alert.subject_type == DATASET and alert.kind == (CHECK_FAILED if alert.check_name else RUN_FAILURE)
