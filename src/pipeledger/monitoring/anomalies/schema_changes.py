"""Tells a dataset's owner of each change of its schema, once."""

import json
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import walk
from pipeledger.rules.incidents.detection import NEWS_AGE, anomaly_finding
from pipeledger.rules.incidents.facts import UnusualWrite
from pipeledger.store import tables
from pipeledger.store.datasets.anomalies import ReviewedRange, anomalies_in
from pipeledger.store.incidents.board import add_one_offs
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.subjects import load_subjects


def alert_on_schemas(connection: Connection, reviews: Sequence[ReviewedRange], now: datetime) -> int:
    """Store an alert for each new change. It has the anomaly's id, so a load that is judged twice alerts once."""
    # A change affects the table from now on, whichever period was written.
    changes = [
        (review.dataset.dataset_key, judgement.load, anomaly)
        for review in reviews
        if review.dataset and review.dataset.state != "retired"
        for judgement in review.judgements
        if now - judgement.load.observed_at <= NEWS_AGE
        for anomaly in anomalies_in(judgement)
        if anomaly.kind == "schema"
    ]
    if not changes:
        return 0
    subjects = load_subjects(connection, {key for one, load, _ in changes for key in (one, load.pipeline_key) if key})
    node, node_ids = tables.nodes.c, {load.node_id for _, load, _ in changes if load.node_id}
    urls = dict(read_tuples_in(connection, select(node.node_id, node.url), node.node_id, node_ids))
    alerts = []
    for key, load, anomaly in changes:
        about = anomaly.anomaly_id, key, anomaly.kind, None, load.observed_at, anomaly.detail, load.project
        writer = load.run_id, load.pipeline_key, load.node_name if load.kind == "write" else None
        write = UnusualWrite(*about, *writer, None, urls.get(load.node_id), is_news=True)
        below = [dataset.name for dataset in walk(connection, [key], "downstream").datasets if dataset.key != key]
        alert = anomaly_finding(write, subjects).alert
        alerts.append(alert._replace(alert_id=anomaly.anomaly_id, affected_json=json.dumps(below) if below else None))
    return add_one_offs(connection, alerts, now)
