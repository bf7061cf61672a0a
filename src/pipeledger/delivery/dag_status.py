"""How an Airflow's own DAGs stand, for a page inside it."""

from collections.abc import Collection
from datetime import datetime

from pipeledger.delivery.backends.sql import SqlBackend
from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import ConfigError
from pipeledger.reports.pipelines import PipelineStatus, pipeline_statuses
from pipeledger.reports.selection import selection_of_dags


def dag_statuses(channel: Channel, dag_ids: Collection[str], now: datetime) -> list[PipelineStatus]:
    if not isinstance(channel.backend, SqlBackend):
        raise ConfigError("The store is a pipeledger server, which has pages of its own.")
    scope = channel.recorder.settings.scope
    return channel.backend.store.read(lambda db: pipeline_statuses(db, selection_of_dags(db, scope, dag_ids), now))
