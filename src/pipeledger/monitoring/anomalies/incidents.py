"""Alerts a dataset's owner to each new anomaly, naming the datasets downstream."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import walk
from pipeledger.model.formatting import listed
from pipeledger.model.times import format_time
from pipeledger.monitoring.incidents.lifecycle import NewAlert, open_one_offs
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.incidents.routing import AlertLabels
from pipeledger.store import tables
from pipeledger.store.datasets.anomalies import FoundAnomaly, ReviewedRange, anomalies_in
from pipeledger.store.datasets.declarations import StoredDataset
from pipeledger.store.pipelines.declarations import StoredPipeline, load_pipelines
from pipeledger.store.records import read_tuples_in

# Imported history should not page anyone.
_MAX_ALERT_AGE = timedelta(days=1)
_KINDS = {"volume": "volume_anomaly", "schema": "schema_change"}
_MAX_NAMED = 10


def alert_on(connection: Connection, reviews: Sequence[ReviewedRange], now: datetime) -> int:
    """Open an incident for each new anomaly. It has the anomaly's id, so a load judged twice alerts once."""
    recent = [
        (review.dataset, judgement.load, anomaly)
        for review in reviews
        if review.dataset and review.dataset.state != "retired"
        for judgement in review.judgements
        if now - judgement.load.observed_at <= _MAX_ALERT_AGE
        for anomaly in anomalies_in(judgement)
        # A schema change affects the table from now on, whichever period was written.
        if anomaly.kind == "schema" or not judgement.is_of_older_period
    ]
    if not recent:
        return 0
    pipelines = load_pipelines(connection, {load.pipeline_key for _, load, _ in recent if load.pipeline_key})
    node, node_ids = tables.nodes.c, {load.node_id for _, load, _ in recent if load.node_id}
    urls = dict(read_tuples_in(connection, select(node.node_id, node.url), node.node_id, node_ids))
    downstream = {key: _downstream(connection, key) for key in {dataset.dataset_key for dataset, _, _ in recent}}
    alerts = {}
    for dataset, load, anomaly in recent:
        pipeline, url = pipelines.get(load.pipeline_key or ""), urls.get(load.node_id)
        alerts[anomaly.anomaly_id] = _new_alert(dataset, load, anomaly, pipeline, url, downstream[dataset.dataset_key])
    return open_one_offs(connection, alerts, now)


def _downstream(connection: Connection, key: str) -> tuple[str, ...]:
    return tuple(dataset.name for dataset in walk(connection, [key], "downstream").datasets if dataset.key != key)


def _new_alert(
    dataset: StoredDataset,
    load: Write,
    anomaly: FoundAnomaly,
    pipeline: StoredPipeline | None,
    url: str | None,
    affected: tuple[str, ...],
) -> NewAlert:
    name, when = dataset.dataset_name, format_time(load.observed_at)
    if anomaly.kind == "volume":
        part = f" (partition {load.partition})" if load.partition else ""
        sentences = [f"{name}{part} had an unusual volume at {when}: {anomaly.detail}"]
    else:
        sentences = [f"{name} changed its schema at {when}. {anomaly.detail}"]
    if pipeline and load.kind == "write":
        sentences.append(f"It was written by {pipeline.id.name} / {load.node_name}.")
    if affected:
        sentences.append(f"Downstream: {listed(affected, _MAX_NAMED)}.")

    fallback = pipeline or dataset
    owner, criticality = dataset.owner or fallback.owner, dataset.business_criticality or fallback.business_criticality

    return NewAlert(
        AlertLabels(_KINDS[anomaly.kind], "dataset", name, owner, criticality),
        dataset.dataset_key,
        dataset.project or load.project,
        dataset.environment,
        message=" ".join(sentences),
        cause=anomaly.detail,
        url=url,
        runbook=dataset.runbook or fallback.runbook,
        affected=affected,
    )
