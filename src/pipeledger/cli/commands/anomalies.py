from typing import Annotated

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Limit, Owner, Project, Since, read_time, rows_to_show
from pipeledger.cli.stores import checked_selection, reading
from pipeledger.config.settings import Options
from pipeledger.lineage.lookup import find_dataset
from pipeledger.model.formatting import counted, minute, partition_or_period
from pipeledger.reports.anomalies import AnomalyRecord, list_anomalies
from pipeledger.reports.namesakes import full_names
from pipeledger.store.queues.anomaly_queue import count_waiting_datasets
from pipeledger.store.records import Slice

PANEL = commands.REPORTS


def command(
    options: Options,
    dataset: Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Only this dataset.")] = None,
    since: Since = None,
    limit: Limit = None,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List unusual volumes and schema changes, newest first."""
    start, within = read_time(since, "--since") if since else None, checked_selection(options, project, owner)
    part = Slice(limit or rows_to_show(as_json))

    def read(connection: Connection) -> list[AnomalyRecord]:
        key = find_dataset(connection, dataset, within.environment).key if dataset else None
        return list_anomalies(connection, within, part, dataset_key=key, since=start)

    with reading(options) as store:
        anomalies, waiting = store.read(read), store.read(count_waiting_datasets)
        names = store.read(lambda connection: full_names(connection, within))
    if as_json:
        output.print_json(anomalies)
    elif not anomalies:
        output.say("No anomaly matches.")
    else:
        for anomaly in anomalies:
            partition = partition_or_period(anomaly.partition, anomaly.period_end)
            name = names.get(anomaly.dataset_key, anomaly.dataset_name) + (f" [{partition}]" if partition else "")
            output.item(f"{minute(anomaly.observed_at)} UTC  {anomaly.kind}  {name}", anomaly.detail)
    output.mention_limit(len(anomalies), part.limit, was_asked_for=limit is not None)
    if waiting:
        output.warn(f"The newest writes of {counted(waiting, 'dataset')} are not judged yet. Run: pipeledger tick")
