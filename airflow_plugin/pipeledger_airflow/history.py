"""`pipeledger import airflow`: the runs that Airflow's database already holds."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime

from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import missing_extra
from pipeledger.model.events import RunFinished
from pipeledger.recorder.recorder import Recorder


def import_history(options: Options, since: datetime | None, progress: Callable[[int, int], None]) -> int:
    """Import the runs and return their count. The newest go first, so that no tick sees a stale last run."""
    try:
        import airflow  # noqa: F401
    except ImportError:
        raise missing_extra("airflow", "Importing Airflow's history") from None
    from pipeledger_airflow.options import airflow_options
    from pipeledger_airflow.queries import finished_run_ids
    from pipeledger_airflow.reader import BATCH_RUNS, Reader, airflow_database

    channel = Channel(Recorder(load_valid_settings(airflow_options(options))))
    scope = channel.recorder.settings.scope
    with airflow_database() as connection:
        ids = finished_run_ids(connection, since)
    reader, recorded = Reader(), 0
    with closing(channel):
        reader.read_dags()
        channel.deliver_directly(reader.declarations({}))
        for start in range(0, len(ids), BATCH_RUNS):
            events = reader.runs(ids[start : start + BATCH_RUNS])
            channel.deliver_directly(events)
            runs = [event.run for event in events if isinstance(event, RunFinished)]
            recorded += sum(scope.records(run.pipeline.name) for run in runs)
            progress(min(start + BATCH_RUNS, len(ids)), len(ids))
    return recorded
