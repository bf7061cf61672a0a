"""The status of an Airflow deployment's own DAGs, for the page in its UI."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import ConfigError
from pipeledger.reports.pipelines import PipelineStatus, pipeline_statuses
from pipeledger.reports.selection import selection_of_dags
from pipeledger.rules.slas.wording import in_words


def dag_statuses(channel: Channel, dag_ids: Collection[str], now: datetime) -> list[PipelineStatus]:
    if (store := channel.backend.store) is None:
        raise ConfigError("The store is a pipeledger server, which has pages of its own.")
    scope = channel.recorder.settings.scope
    rows = store.read(lambda db: pipeline_statuses(db, selection_of_dags(db, scope, dag_ids), now))
    return [replace(row, sla=replace(row.sla, promise=in_words(row.sla.promise))) if row.sla else row for row in rows]
